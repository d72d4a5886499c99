/** The verifier as one HTML file, for an auditor who has no server. */

import { verifyArchive } from "./archive";
import { InvalidTrace, parseObject, readLines, readText } from "./bytes";
import { type Checkpoint, isCheckpoint } from "./exportFile";
import { readKeys } from "./keys";
import { verify } from "./trace";

const input = (id: string) => document.getElementById(id) as HTMLInputElement;
const chosen = (id: string) => [...(input(id).files ?? [])];
const verdicts = input("verdicts") as HTMLElement;

function element(tag: string, text: string) {
  return Object.assign(document.createElement(tag), { textContent: text });
}

function refuseUnless(option: string, check: string, cause: string, event?: number) {
  if (!input(option).checked) throw new InvalidTrace(check, `${cause} You can accept that above.`, event);
}

async function trustedKeys() {
  const typed = input("keys").value;
  const files = await Promise.all(chosen("key-files").map(async (file) => [file.name, await readText(file)]));
  const keys = [...(typed.trim() ? [["The field", typed]] : []), ...files].flatMap(([source, text = ""]) => {
    const found = readKeys(text);
    if (!found) throw new Error(`${source} holds no public key in hex (64 or 130 digits), PEM or a server's JSON.`);
    return found;
  });
  if (!keys.length) throw new Error("Give the public key that you trust.");
  return keys;
}

async function keptCheckpoint(file: File) {
  const checkpoint = parseObject(await readText(file));
  if (!isCheckpoint(checkpoint)) throw new Error(`${file.name} is not a checkpoint.`);
  return checkpoint;
}

async function factsOfTrace(file: File, keys: string[]) {
  const { seal, flowDigest, outcome, redacted } = await verify(await readLines(file), keys);
  if (seal.state === "open") refuseUnless("allow-open", "open", "The run had not ended when this was signed.");
  if (redacted.length) {
    refuseUnless("allow-redacted", "redaction", `is redacted, among ${redacted.length} in all.`, redacted[0]);
  }
  return [
    `Tenant ${seal.tenantId}, run ${seal.executionId}, ${seal.eventCount} events, key ${seal.keyId}`,
    `Flow ${flowDigest}`,
    `Outcome ${outcome ?? "none yet"}, seal ${seal.state} on ${seal.signedAt}, ${redacted.length} events redacted`,
  ];
}

async function factsOfExport(file: File, keys: string[], kept: Checkpoint[], progress: (text: string) => void) {
  const found = await verifyArchive(file, keys, kept, (done, of) => progress(`${done} of ${of} traces`));
  const { checkpoint, since, before } = found.manifest;
  const first = (ids: string[]) => `Run ${ids[0]}, among ${ids.length} in all,`;
  if (found.missing.length) {
    refuseUnless("allow-missing", "deletion", `${first(found.missing)} is in the ledger, and its trace is gone.`);
  }
  if (found.redacted.length) refuseUnless("allow-redacted", "redaction", `${first(found.redacted)} is redacted.`);
  // An export shows nothing of the time after it was made, whatever period it names.
  const until = before < checkpoint.signedAt ? before : `${checkpoint.signedAt}, when it was made`;
  const lists = { Open: found.open, Redacted: found.redacted, Missing: found.missing };
  return [
    `Tenant ${checkpoint.tenantId}, ${checkpoint.size} entries on ${checkpoint.signedAt}, key ${checkpoint.keyId}`,
    `From ${since} to ${until}: ${found.entries} entries, ${found.traces} traces`,
    ...Object.entries(lists).map(([name, ids]) => ids.length > 0 && `${name} (${ids.length}): ${ids.join(", ")}`),
    ...kept.map((old) => `Extends the checkpoint of ${old.signedAt}, with ${old.size} entries`),
    !kept.length && "You gave no checkpoint, so a ledger that was rewritten as a whole would not show.",
    kept.length > 0 && `${found.unanchoredEntries} entries are later than your checkpoints, and not yet anchored.`,
    !found.isComplete && "This export is in the first format, which has only the runs that ended in the period.",
    found.stamps > 0 && `Its ${found.stamps} time-stamps were not checked.`,
  ].filter((fact) => fact !== false);
}

async function check(file: File, section: HTMLElement) {
  const show = (tone: string, verdict: string, ...facts: string[]) => {
    section.className = tone;
    section.replaceChildren(element("h2", `${file.name}: ${verdict}`), ...facts.map((fact) => element("p", fact)));
  };
  try {
    show("", "checking…");
    const keys = await trustedKeys();
    if ((await file.slice(0, 2).text()) === "PK") {
      const kept = await Promise.all(chosen("checkpoints").map(keptCheckpoint));
      show("valid", "valid", ...(await factsOfExport(file, keys, kept, (text) => show("", "checking…", text))));
    } else show("valid", "valid", ...(await factsOfTrace(file, keys)));
  } catch (error) {
    if (error instanceof InvalidTrace) show("invalid", "NOT VALID", `${error.check}: ${error.message}`);
    else show("", "NOT CHECKED", error instanceof Error ? error.message : String(error));
  }
}

/** Any change takes the earlier verdicts off the page, so that none is shown for other keys than it was reached with. */
async function checkAll() {
  const checks = chosen("files").map((file) => ({ file, section: document.createElement("section") }));
  verdicts.replaceChildren(...checks.map(({ section }) => section));
  for (const { file, section } of checks) if (section.isConnected) await check(file, section);
}

document.querySelector("form")?.addEventListener("input", checkAll);
