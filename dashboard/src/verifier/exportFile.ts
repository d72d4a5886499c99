/** An export as a ZIP file, checkpoints, and the check that the entries are a ledger's. */

import { BlobReader, type FileEntry, ZipReader } from "@zip.js/zip.js/lib/zip-core-custom.js";
import { fromHex, InvalidTrace, inBatches, isObject, linesOf, parseObject, sha256, utf8 } from "./bytes";
import { checkSignature, fits, hexOf, isCertificate, type Signed } from "./keys";
import { alignedWidths, MerkleTree, provesConsistency } from "./merkle";
import { NAME } from "./seal";

export const [MANIFEST, ENTRIES, CARRIED] = ["manifest.json", "entries.jsonl", "carried.jsonl"];
const FIRST_FORMAT = "sealflow-export/1";
const CHECKPOINT = {
  format: /^sealflow-ledger\/[12]$/,
  tenantId: NAME,
  root: hexOf(32),
  signedAt: NAME,
  keyId: NAME,
  ed25519: hexOf(64),
};

export type Checkpoint = Record<keyof typeof CHECKPOINT, string> & Signed & { size: number };

interface Manifest {
  format?: string;
  checkpoint: Checkpoint;
  since: string;
  before: string;
  first: number;
  peaks: string[];
  consistency?: Record<number, string[]>;
}

/** An entry from before `first` that is in force there, after the roots of the subtrees that lead to it. */
interface Carried {
  index: number;
  entry: string;
  skipped: string[];
}

export const isCount = (value: unknown): value is number => Number.isSafeInteger(value) && Number(value) >= 0;
const areHashes = (value: unknown) =>
  Array.isArray(value) && value.every((one) => typeof one === "string" && CHECKPOINT.root.test(one));
export const isCheckpoint = (value: unknown): value is Checkpoint =>
  isObject(value) &&
  fits(value, CHECKPOINT) &&
  isCount(value.size) &&
  (value.certificate === undefined || isCertificate(value.certificate));

export function checkCheckpoint(checkpoint: Checkpoint, keys: string[]) {
  const { format, tenantId, size, root, signedAt, keyId } = checkpoint;
  return checkSignature("checkpoint", checkpoint, keys, [format, tenantId, size, root, signedAt, keyId]);
}

const damaged = (cause: unknown) => new InvalidTrace("archive", `This is not a whole export of a ledger: ${cause}.`);

async function membersOf(file: Blob) {
  const reader = new ZipReader(new BlobReader(file), { useWebWorkers: false, checkCrc32: true });
  const entries = await reader.getEntries().catch((error) => Promise.reject(damaged(error.message)));
  const files = entries.filter((entry) => !entry.directory);
  const members = new Map(files.map((entry) => [entry.filename, entry]));
  if (members.size < files.length) throw damaged("two of its files have one name");
  return members;
}

export async function linesIn(members: Map<string, FileEntry>, name: string) {
  const member = members.get(name);
  if (!member) throw damaged(`it has no ${name}`);
  const content = await member.arrayBuffer().catch((error) => Promise.reject(damaged(`${name}: ${error.message}`)));
  return linesOf(new Uint8Array(content));
}

function readManifest(text: string) {
  const fields = parseObject(text) ?? {};
  const { format = FIRST_FORMAT, checkpoint, since, before, first, peaks, consistency = {} } = fields;
  if (format !== FIRST_FORMAT && format !== "sealflow-export/2") throw damaged("its format is unknown here");
  const hasProofs = areHashes(peaks) && isObject(consistency) && Object.values(consistency).every(areHashes);
  const hasPeriod = typeof since === "string" && typeof before === "string" && isCount(first);
  if (!(isCheckpoint(checkpoint) && hasProofs && hasPeriod)) throw damaged("its manifest is malformed");
  return fields as unknown as Manifest;
}

function readCarried(line: string) {
  const { index, entry, skipped } = parseObject(line) ?? {};
  if (!(isCount(index) && typeof entry === "string" && areHashes(skipped))) throw damaged(`${CARRIED} is malformed`);
  return { index, entry, skipped } as Carried;
}

/** Reads an export's directory, manifest and entries. Nothing is verified yet. */
export async function openExport(file: Blob) {
  const members = await membersOf(file);
  const manifest = readManifest((await linesIn(members, MANIFEST)).join("\n"));
  /** The first format has only the runs that were sealed in the period, and one entry beyond each bound. */
  const isComplete = (manifest.format ?? FIRST_FORMAT) !== FIRST_FORMAT;
  const carried = isComplete ? (await linesIn(members, CARRIED)).map(readCarried) : [];
  return { members, manifest, isComplete, carried, entries: await linesIn(members, ENTRIES) };
}

export type ExportFile = Awaited<ReturnType<typeof openExport>>;

const entryLeaf = (entry: string) => sha256(utf8(`\0${entry}`));

async function skip(tree: MerkleTree, to: number, roots: string[]) {
  const widths = alignedWidths(tree.count, to);
  if (to < tree.count || widths.length !== roots.length) {
    throw new InvalidTrace("ledger", `The hashes that lead to entry ${to} do not fit its index.`);
  }
  for (const [place, width] of widths.entries()) await tree.addSubtree(fromHex(roots[place] ?? ""), width);
}

/** Checks that the entries give the export's checkpoint, and that the ledger still extends those that were kept. */
export async function checkTree({ manifest, isComplete, carried, entries }: ExportFile, kept: Checkpoint[]) {
  const { checkpoint: signed, first, consistency = {} } = manifest;
  const tree = new MerkleTree();
  for (const one of carried) {
    await skip(tree, one.index, one.skipped);
    await tree.add([await entryLeaf(one.entry)]);
  }
  await skip(tree, first, manifest.peaks);
  const leaves = await inBatches(entries, entryLeaf);
  const end = first + entries.length;
  const roots = new Map<number, string>();
  for (const size of [...kept.map((old) => old.size), end].sort((one, other) => one - other)) {
    if (size < first || size > end) continue;
    await tree.add(leaves.slice(tree.count - first, size - first));
    roots.set(size, await tree.root());
  }
  const extended = (size: number, root: string) =>
    provesConsistency(
      (consistency[size] ?? []).map(fromHex),
      { size, root: fromHex(root) },
      { size: signed.size, root: fromHex(signed.root) },
    );
  const isCut = isComplete ? end !== signed.size : signed.size > 0 && end === first;
  if (isCut || !(await extended(end, await tree.root()))) {
    throw new InvalidTrace(
      "ledger",
      "The entries do not give the checkpoint's root: one was altered, added or removed.",
    );
  }
  for (const { size, root, signedAt } of kept) {
    if (size > signed.size) {
      const cause = `The ledger had ${size} entries on ${signedAt}, and this export has ${signed.size}`;
      throw new InvalidTrace("consistency", `${cause}: some were removed, or the export is the older of the two.`);
    }
    if (!(size === 0 || size === signed.size || roots.has(size) || size in consistency)) throw outsidePeriod();
    if (!(roots.has(size) ? roots.get(size) === root : await extended(size, root))) {
      throw new InvalidTrace("consistency", `The ledger was rewritten since the checkpoint of ${signedAt}.`);
    }
  }
}

export const outsidePeriod = () =>
  new InvalidTrace("proof", "The kept checkpoint lies outside the period: ask for an export with --checkpoint.");
