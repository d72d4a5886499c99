/** Puts back the members of an effect's arguments that refer to earlier values. It follows `tracing/references.py`. */
import { isMembers, itemsOf, membersOf, withMember } from "../api/json";
import type { RunEvent } from "./progress";

interface Reference {
  at: string[];
  sha256: string;
  length: number;
  start?: boolean;
}

const FIELDS = ["input", "output", "result", "metadata", "arguments"] as const;
const DEPTH = 3;

const referencesOf = (event: RunEvent) => (event.references ?? []) as unknown as Reference[];

const membersIn = (value: unknown, depth: number): unknown[] => [
  value,
  ...(depth ? Object.values(membersOf(value)).flatMap((member) => membersIn(member, depth - 1)) : []),
];

function hasLength(value: unknown, length: number) {
  if (typeof value === "string") return value.length >= length && [...value].length === length;
  return (isMembers(value) ? Object.keys(value) : itemsOf(value)).length === length;
}

async function digestOf(value: unknown) {
  const digest = await crypto.subtle.digest("SHA-256", new TextEncoder().encode(JSON.stringify(value)));
  return Array.from(new Uint8Array(digest), (byte) => byte.toString(16).padStart(2, "0")).join("");
}

async function find(values: unknown[], { length, sha256 }: Reference) {
  for (const value of values) if (hasLength(value, length) && (await digestOf(value)) === sha256) return value;
  return undefined;
}

function replaced(value: unknown, [name, ...deeper]: string[], change: (old: unknown) => unknown): unknown {
  if (name === undefined) return change(value);
  return withMember(membersOf(value), name, replaced(membersOf(value)[name], deeper, change));
}

async function restoredFrom(values: unknown[], event: RunEvent) {
  let whole: unknown = event.arguments;
  const missing: string[] = [];
  for (const reference of referencesOf(event)) {
    const found = await find(values, reference);
    if (found === undefined) missing.push(reference.at.join(".") || "the arguments");
    whole = replaced(whole, reference.at, (rest) => (reference.start ? [...itemsOf(found), ...itemsOf(rest)] : found));
  }
  return { whole, missing };
}

/** The arguments, and the names of the members of which all or a part cannot be found. */
export async function restored(events: RunEvent[], event: RunEvent) {
  const values: unknown[] = [];
  for (const earlier of events.slice(0, event.seq)) {
    // An agent's prompt begins with the whole of the one before it.
    const chained = earlier.references && earlier.nodeId === event.nodeId && earlier.path === event.path;
    const fields = chained ? [(await restoredFrom(values, earlier)).whole] : FIELDS.map((name) => earlier[name]);
    for (const field of fields) if (field) values.push(...membersIn(field, DEPTH));
  }
  return restoredFrom(values, event);
}
