/** A ledger's entries: which are in force, and which runs they put in a period. It follows `tracing/ledger/`. */

import { type Fields, InvalidTrace, parseObject } from "./bytes";
import { isCount } from "./exportFile";

const RUN_TYPES = ["open", "seal", "abandoned"];

export interface Entry {
  index: number;
  type: string;
  at: string;
  fields: Fields;
  line: string;
}

export function readEntry(index: number, line: string): Entry {
  const fields = parseObject(line) ?? {};
  const { type } = fields;
  const at = type === "seal" ? fields.signedAt : fields.at;
  if (typeof type === "string" && typeof at === "string" && line.startsWith(`{"type":"${type}",`)) {
    return { index, type, at, fields, line };
  }
  throw new InvalidTrace("ledger", `Entry ${index} is not a JSON object that begins with its type, and has a time.`);
}

export function fieldOf<Value>(entry: Entry, name: string, isValid: (value: unknown) => value is Value) {
  const value = entry.fields[name];
  if (isValid(value)) return value;
  throw new InvalidTrace("ledger", `Entry ${entry.index} has no valid '${name}'.`);
}

const isText = (value: unknown) => typeof value === "string";

/** An entry is in force until a later one about its run or subject, or until it expires. */
export class InForce {
  private entries = new Map<string, Entry>();

  add(entry: Entry) {
    const { type, fields } = entry;
    const isOfRun = RUN_TYPES.includes(type);
    if (!isOfRun && !("subject" in fields)) return;
    const key = JSON.stringify(isOfRun ? ["open", fields.executionId] : [type, fields.subject]);
    if (isOfRun ? type !== "open" : fields.withdrawn === true) this.entries.delete(key);
    else this.entries.set(key, entry);
  }

  indexes(at: string) {
    for (const [key, { fields }] of this.entries)
      if (isText(fields.until) && fields.until < at) this.entries.delete(key);
    return [...this.entries.values()].map((entry) => entry.index).sort((one, other) => one - other);
  }
}

export interface LedgerRun {
  id: string;
  startedAt: string;
  lastAt: string;
  /** The index of its last entry, which names its trace. */
  index: number;
  /** What entries have said of its first events while it was open. */
  commitments: { entry: number; events: number; root: string }[];
  sealLine?: string;
  isOpen: boolean;
}

/** The runs that were active in a period: those that ended in their order, and then those that are still open. */
export function runsIn(entries: Entry[], since: string, before: string) {
  const open = new Map<string, LedgerRun>();
  const ended: LedgerRun[] = [];
  for (const entry of entries.filter(({ type }) => RUN_TYPES.includes(type))) {
    const id = fieldOf(entry, "executionId", isText);
    const run = open.get(id) ?? { id, startedAt: entry.at, lastAt: "", index: 0, commitments: [], isOpen: true };
    const startedAt = String(entry.fields.startedAt ?? entry.at);
    if (startedAt < run.startedAt) run.startedAt = startedAt;
    if (entry.at > run.lastAt) run.lastAt = entry.at;
    run.index = entry.index;
    if (entry.type === "open") {
      const [events, root] = [fieldOf(entry, "eventCount", isCount), fieldOf(entry, "contentHash", isText)];
      run.commitments.push({ entry: entry.index, events, root });
      open.set(id, run);
    } else {
      open.delete(id);
      if (run.lastAt >= since)
        ended.push({ ...run, isOpen: false, sealLine: entry.type === "seal" ? entry.line : undefined });
    }
  }
  return [...ended, ...open.values()].filter((run) => run.startedAt < before);
}
