/** JSON in which a number too long for a double keeps its digits: it is held as raw JSON, and written back as it came. */

declare global {
  interface JSON {
    rawJSON(text: string): object;
    isRawJSON(value: unknown): boolean;
  }
}

export type Members = Record<string, unknown>;

export const keepsDigits = "rawJSON" in JSON;
const LONG_NUMBER = /(^|[:,[\s])-?[\d.]{16}/;
const WHOLE_FLOAT = /(^|[:,[\s])-?\d+\.0+($|[,\]}\s])/;
const FLOW_MEMBER = /"(definition|document)":/;

/** Within a flow, `1.0` is kept too, as the engine tells it from `1`. Elsewhere the page computes with such numbers. */
function reviver() {
  const floats = new Map<unknown, Members>();

  function restoreFloats(value: unknown) {
    if (!isMembers(value) && !Array.isArray(value)) return;
    Object.assign(value, floats.get(value));
    for (const [name, inner] of Object.entries(value)) if (name !== "position") restoreFloats(inner);
  }

  return function (this: unknown, key: string, value: unknown, context?: { source?: string }) {
    const source = context?.source ?? "";
    if (FLOW_MEMBER.test(`"${key}":`) && floats.size) restoreFloats(value);
    if (typeof value !== "number" || String(value) === source) return value;
    if (LONG_NUMBER.test(source)) return JSON.rawJSON(source);
    if (WHOLE_FLOAT.test(source))
      floats.set(this, Object.assign(floats.get(this) ?? {}, { [key]: JSON.rawJSON(source) }));
    return value;
  };
}

export function parse<T = unknown>(text: string): T {
  // A reviver makes parsing several times slower, so it is used only where it could matter.
  const matters = LONG_NUMBER.test(text) || (FLOW_MEMBER.test(text) && WHOLE_FLOAT.test(text));
  return matters ? JSON.parse(text, reviver()) : JSON.parse(text);
}

/** The value that the text spells as JSON, or else the text. */
export function parseOrText(text: string): unknown {
  try {
    return parse(text);
  } catch {
    return text;
  }
}

export const pretty = (value: unknown) => JSON.stringify(value, null, 2) ?? "";

export const asText = (value: unknown) => (typeof value === "string" ? value : (JSON.stringify(value) ?? ""));

export const isNumber = (value: unknown) => typeof value === "number" || JSON.isRawJSON(value);

export const isMembers = (value: unknown): value is Members =>
  typeof value === "object" && value !== null && !Array.isArray(value) && !JSON.isRawJSON(value);

export const membersOf = (value: unknown): Members => (isMembers(value) ? value : {});

export const itemsOf = (value: unknown): unknown[] => (Array.isArray(value) ? value : []);

/** A copy with one member set, or removed if the value is undefined. */
export function withMember<T extends Members>(members: T, name: string, value: unknown): T {
  const changed = { ...members, [name]: value };
  if (value === undefined) delete changed[name];
  return changed;
}
