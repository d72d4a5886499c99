/** Bytes, hashes and lines. This folder needs no server, and `docs/reference/trace-format.md` gives what it checks to the byte. */

export type Bytes = Uint8Array<ArrayBuffer>;
export type Fields = Record<string, unknown>;

export const SEAL_START = '{"type":"seal",';
const MAX_LINE_BYTES = 128 * 1024 * 1024;
const BATCH = 2048;
const LF = 10;

/** What was checked is not what was signed. Any other error means that it could not be checked. */
export class InvalidTrace extends Error {
  /** `check` has the same names as in `sealflow verify`. */
  constructor(
    readonly check: string,
    cause: string,
    readonly event?: number,
  ) {
    super(event === undefined ? cause : `Event ${event} ${cause}`);
  }
}

const encoder = new TextEncoder();
const decoder = new TextDecoder("utf-8", { fatal: true, ignoreBOM: true });
const HEX = Array.from({ length: 256 }, (_, byte) => byte.toString(16).padStart(2, "0"));
export const utf8 = (text: string) => encoder.encode(text);
export const toHex = (bytes: Bytes) => bytes.reduce((text, byte) => text + HEX[byte], "");
export const fromHex = (text: string) => Uint8Array.from(text.match(/../g) ?? [], (pair) => Number.parseInt(pair, 16));
export const sha256 = async (bytes: Bytes) => new Uint8Array(await crypto.subtle.digest("SHA-256", bytes));
export const digestOf = async (text: string) => toHex(await sha256(utf8(text)));

/** Without a byte-order mark. Windows PowerShell saves text as UTF-16. */
function asUtf8(bytes: Bytes) {
  const start = toHex(bytes.subarray(0, 3));
  const encoding = { fffe: "utf-16le", feff: "utf-16be" }[start.slice(0, 4)];
  if (!encoding) return start === "efbbbf" ? bytes.subarray(3) : bytes;
  try {
    return utf8(new TextDecoder(encoding, { fatal: true }).decode(bytes));
  } catch {
    throw new InvalidTrace("line", "The file begins as UTF-16, and does not go on so.");
  }
}

export const readText = async (file: Blob) =>
  new TextDecoder().decode(asUtf8(new Uint8Array(await file.arrayBuffer())));

export const readLines = async (file: Blob) => linesOf(new Uint8Array(await file.arrayBuffer()));

/** A file's lines, without their ends or blank ones. */
export function linesOf(file: Bytes) {
  const bytes = asUtf8(file);
  const lines: string[] = [];
  for (let start = 0, end = 0; start < bytes.length; start = end + 1) {
    end = bytes.indexOf(LF, start);
    const hasEnd = end >= 0;
    if (!hasEnd) end = bytes.length;
    const raw = bytes.subarray(start, hasEnd && end > start && bytes[end - 1] === 13 ? end - 1 : end);
    if (raw.length > MAX_LINE_BYTES) throw new InvalidTrace("line", "A line is over 128 MiB.");
    const line = decoded(raw, lines);
    if (/[^ \t-\r]/.test(line)) lines.push(line);
  }
  return lines;
}

function decoded(raw: Bytes, earlier: string[]) {
  try {
    return decoder.decode(raw);
  } catch {
    const cause = "is not UTF-8, and the file must be kept byte for byte.";
    const line = new TextDecoder().decode(raw);
    if (line.includes("\t")) throw new InvalidTrace("json", cause, earlier.filter((one) => one.includes("\t")).length);
    throw new InvalidTrace(line.startsWith(SEAL_START) ? "seal" : "json", `A line ${cause}`);
  }
}

export const isObject = (value: unknown): value is Fields =>
  typeof value === "object" && value !== null && !Array.isArray(value);

type Reviver = (key: string, value: unknown, context?: { source?: string }) => unknown;

/** Undefined unless the text is one JSON object that repeats no key, as readers would disagree on which one counts. */
export function parseObject(text: string, reviver?: Reviver) {
  try {
    const value: unknown = JSON.parse(text, reviver);
    return isObject(value) && membersIn(value) === membersWritten(text) ? value : undefined;
  } catch {
    return undefined;
  }
}

function membersIn(whole: object) {
  let count = 0;
  for (const pending: object[] = [whole]; pending.length; ) {
    const value = pending.pop() ?? {};
    const inner = Object.values(value);
    if (!Array.isArray(value)) count += inner.length;
    for (const one of inner) if (typeof one === "object" && one) pending.push(one);
  }
  return count;
}

/** In valid JSON, each colon outside a string follows a key. */
function membersWritten(text: string) {
  let count = 0;
  for (let at = 0, inString = false; at < text.length; at++) {
    const character = text[at];
    if (character === "\\") at++;
    else if (character === '"') inString = !inString;
    else if (character === ":" && !inString) count++;
  }
  return count;
}

/** Between batches the page can draw and take input. */
export async function inBatches<Item, Result>(items: Item[], work: (item: Item, index: number) => Promise<Result>) {
  const results: Result[] = [];
  for (let start = 0; start < items.length; start += BATCH) {
    if (items.length > BATCH) await new Promise((resolve) => setTimeout(resolve));
    const batch = items.slice(start, start + BATCH);
    results.push(...(await Promise.all(batch.map((item, index) => work(item, start + index)))));
  }
  return results;
}
