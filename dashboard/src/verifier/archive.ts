/** Checks an export as `tracing/archive.py` does, but for time-stamps, policies and approvers' signatures. */

import { InvalidTrace } from "./bytes";
import { type Entry, fieldOf, InForce, type LedgerRun, readEntry, runsIn } from "./entries";
import {
  CARRIED,
  type Checkpoint,
  checkCheckpoint,
  checkTree,
  ENTRIES,
  type ExportFile,
  isCount,
  linesIn,
  MANIFEST,
  openExport,
  outsidePeriod,
} from "./exportFile";
import { MerkleTree } from "./merkle";
import { verify } from "./trace";

const TOLERANCE_MS = 600_000;
const RUNS_AT_ONCE = 16;

/** `kept` are earlier checkpoints, which the ledger must still extend. Lists of runs are of their ids. */
export async function verifyArchive(
  file: Blob,
  keys: string[],
  kept: Checkpoint[],
  onProgress: (done: number, of: number) => void,
) {
  const source = await openExport(file);
  const { manifest, members } = source;
  const { checkpoint, since, before, first } = manifest;
  for (const one of [checkpoint, ...kept]) {
    await checkCheckpoint(one, keys);
    if (one.tenantId !== checkpoint.tenantId) {
      throw new InvalidTrace("tenant", `A checkpoint is of the tenant ${one.tenantId}, not ${checkpoint.tenantId}.`);
    }
  }
  await checkTree(source, kept);
  const entries = [
    ...source.carried.map((one) => readEntry(one.index, one.entry)),
    ...source.entries.map((line, place) => readEntry(first + place, line)),
  ];
  if (source.isComplete) checkStandings(source, entries, kept);
  else checkBounds(source, entries);
  const runs = runsIn(entries, since, before);
  const present = runs.filter((run) => members.has(traceName(run)));
  const redacted: string[] = [];
  for (let done = 0; done < present.length; done += RUNS_AT_ONCE) {
    onProgress(done, present.length);
    const batch = present.slice(done, done + RUNS_AT_ONCE);
    const found = await Promise.all(batch.map((run) => checkRun(source, run, keys)));
    redacted.push(...found.filter((one) => one.redacted.length).map((one) => one.seal.executionId));
  }
  const expected = new Set([MANIFEST, ENTRIES, CARRIED, ...present.map(traceName)]);
  const stray = [...members.keys()].find((name) => !expected.has(name));
  if (stray) throw new InvalidTrace("archive", `No entry of the period accounts for ${stray}.`);
  for (const old of kept) checkDates(entries, old);
  const anchored = Math.max(0, ...kept.map((old) => old.size));
  return {
    manifest,
    isComplete: source.isComplete,
    entries: entries.filter(({ at }) => since <= at && at < before).length,
    traces: present.length,
    redacted,
    missing: runs.filter((run) => !members.has(traceName(run))).map((run) => run.id),
    open: present.filter((run) => run.isOpen).map((run) => run.id),
    unanchoredEntries: entries.filter(
      ({ index, type }) => index >= anchored && !["standing", "timestamp"].includes(type),
    ).length,
    stamps: entries.filter(({ type }) => type === "timestamp").length,
  };
}

const traceName = (run: LedgerRun) => `${run.sealLine ? "traces" : "open"}/${run.index}.jsonl`;
const areCounts = (value: unknown): value is number[] => Array.isArray(value) && value.every(isCount);

/** An export begins at the ledger's start, or where a `standing` entry from before the period lists what was in force. */
function checkStandings({ manifest: { first, since } }: ExportFile, entries: Entry[], kept: Checkpoint[]) {
  const standings = Map.groupBy(
    entries.filter(({ type }) => type === "standing"),
    (entry) => fieldOf(entry, "size", isCount),
  );
  if (first) {
    const start = standings.get(first)?.find(({ at }) => at < since);
    if (!start) throw new InvalidTrace("period", "The entries do not begin before the period: some may be left out.");
    // Otherwise the list could have been written after the checkpoint, without a run that was open then.
    if (kept.some(({ size }) => size > 0 && size <= start.index)) throw outsidePeriod();
  }
  const inForce = new InForce();
  for (const entry of entries) {
    for (const standing of (entry.index >= first && standings.get(entry.index)) || []) {
      if (inForce.indexes(standing.at).join() !== fieldOf(standing, "indexes", areCounts).join()) {
        throw new InvalidTrace("ledger", `Entry ${standing.index} does not list what was in force: one was dropped.`);
      }
    }
    inForce.add(entry);
  }
}

/** The first format shows a period to be whole by one entry beyond each of its bounds. */
function checkBounds({ manifest: { first, since, before, checkpoint } }: ExportFile, entries: Entry[]) {
  if (entries.some(({ type }) => type === "open" || type === "standing")) {
    throw new InvalidTrace("archive", "This ledger records open runs, and the export's format leaves them out.");
  }
  const [start, end] = [entries[0], entries.at(-1)];
  const cutBefore = start && first > 0 && start.at >= since && start;
  const cut = cutBefore || (end && end.index + 1 < checkpoint.size && end.at < before && end);
  if (cut) throw new InvalidTrace("period", `The entries stop at ${cut.at}, inside the period: some may be left out.`);
}

/** A checkpoint shows that its entries existed by its time, and that the others were not yet there. */
function checkDates(entries: Entry[], { size, signedAt }: Checkpoint) {
  const [earliest = "", latest = ""] = [-1, 1].map((side) =>
    new Date(Date.parse(signedAt) + side * TOLERANCE_MS).toISOString(),
  );
  const wrong = entries.find(({ index, at }) => (index < size ? at > latest : at < earliest));
  if (wrong) {
    const witness = `the kept checkpoint of ${signedAt} ${wrong.index < size ? "already has" : "lacks"} it`;
    const margin = `tolerance ${TOLERANCE_MS / 1000} s`;
    throw new InvalidTrace("time", `Entry ${wrong.index} is dated ${wrong.at}, but ${witness} (${margin}).`);
  }
}

async function checkRun({ members, manifest }: ExportFile, run: LedgerRun, keys: string[]) {
  const refusal = (cause: string) => new InvalidTrace("trace", `Run ${run.id} in ${traceName(run)}: ${cause}`);
  const within = (error: Error) =>
    Promise.reject(error instanceof InvalidTrace && error.check !== "archive" ? refusal(error.message) : error);
  const lines = await linesIn(members, traceName(run)).catch(within);
  const found = await verify(lines, keys).catch(within);
  const { tenantId, executionId } = found.seal;
  if (tenantId !== manifest.checkpoint.tenantId || executionId !== run.id) {
    throw refusal(`It is the trace of run ${executionId}, of the tenant ${tenantId}.`);
  }
  const tree = new MerkleTree();
  for (const { entry, events, root } of run.commitments.toSorted((one, other) => one.events - other.events)) {
    await tree.add(found.leaves.slice(tree.count, events));
    if (tree.count !== events || (await tree.root()) !== root) {
      const cause = `Run ${run.id} does not begin with the ${events} events that entry ${entry} committed to`;
      throw new InvalidTrace("commitment", `${cause}: it was changed while it was open.`);
    }
  }
  if (run.sealLine && run.sealLine !== lines.at(-1)) {
    throw new InvalidTrace("seal", `Run ${run.id} has another seal than the ledger's: it was signed again.`);
  }
  return found;
}
