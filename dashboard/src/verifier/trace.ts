/** Checks a trace. It makes the checks of `tracing/verifier.py`, and one set of damaged traces is tried on both. */

import {
  type Bytes,
  digestOf,
  type Fields,
  InvalidTrace,
  inBatches,
  parseObject,
  SEAL_START,
  sha256,
  utf8,
} from "./bytes";
import { MerkleTree } from "./merkle";
import { checkSeal, readSeal, type Seal } from "./seal";

const REDACTED = /^"redacted":"([0-9a-f]{64})"\}$/;
const SALTED = /^"salt":"[0-9a-f]{32}"[,}]/;
const ENDINGS = ["execution_complete", "execution_error", "execution_cancelled"];

export interface Verified {
  seal: Seal;
  publicKey: string;
  flowDigest: string;
  outcome?: string;
  /** The seqs of the redacted events. */
  redacted: number[];
  leaves: Bytes[];
}

/** `keys`, in hex, are those that the user trusts. The caller decides whether an open or redacted trace will do. */
export async function verify(lines: string[], keys: string[]): Promise<Verified> {
  const events = new Events();
  let seal: Seal | undefined;
  for (const line of lines) {
    if (seal) throw new InvalidTrace("seal", "Something follows the seal.");
    if (line.includes("\t")) events.add(line);
    else if (line.startsWith(SEAL_START)) seal = readSeal(line);
    else events.attach(line);
  }
  if (!seal) throw new InvalidTrace("seal", "The last line is not a seal: this is no trace, or it was cut short.");
  const publicKey = await checkSeal(seal, keys);
  const leaves = await inBatches(
    lines.filter((line) => line.includes("\t")),
    leafOf,
  );
  await events.match(seal, leaves);
  return { seal, publicKey, flowDigest: events.flowDigest, outcome: events.outcome, redacted: events.redacted, leaves };
}

/** To JavaScript 1.0 is 1, and a seq must be written as an integer. */
const withExactSeq = (key: string, value: unknown, context?: { source?: string }) =>
  key === "seq" && /[.eE]/.test(context?.source ?? "") ? context?.source : value;

function parsed(text: string, seq: number, reviver?: typeof withExactSeq) {
  const fields = parseObject(text, reviver);
  if (!fields) throw new InvalidTrace("json", "is not valid JSON, or repeats a key.", seq);
  return fields;
}

class Events {
  flowDigest = "";
  outcome?: string;
  redacted: number[] = [];
  private count = 0;
  private runId: unknown;
  private attached = new Set<string>();
  private named = new Set<string>();

  attach(line: string) {
    if ((!line.startsWith('{"type":"flow"') && line.includes('"seq"')) || ["{", "["].includes(line.trim())) {
      const cause = "has no TAB: the file was reformatted, and a trace must be kept byte for byte.";
      throw new InvalidTrace("line", cause, this.count);
    }
    if (this.count) throw new InvalidTrace("seal", "A line among or after the events has no TAB, and is not a seal.");
    const fields = parseObject(line);
    if (!fields)
      throw new InvalidTrace("json", "The first lines are not valid JSON: this is no trace, or was altered.");
    if (fields.type !== "flow") throw new InvalidTrace("attachment", "A line before the first event is not a flow.");
    if (this.attached.has(line)) throw new InvalidTrace("attachment", "A flow is attached twice.");
    this.attached.add(line);
  }

  add(line: string) {
    const seq = this.count++;
    const [shown = "", hidden = "", ...more] = line.split("\t");
    if (more.length || !(shown.startsWith("{") && shown.endsWith(",") && hidden.endsWith("}"))) {
      throw new InvalidTrace("line", "is not one object with one TAB, after a comma.", seq);
    }
    // The parts are parsed separately, so the TAB cannot hide inside a value, nor a public field in the private part.
    const fields = parsed(`${shown.slice(0, -1)}}`, seq, shown.startsWith(`{"seq":${seq},`) ? undefined : withExactSeq);
    if ("salt" in fields || "redacted" in fields) {
      throw new InvalidTrace("line", "has `salt` or `redacted` in its public part.", seq);
    }
    if (SALTED.test(hidden)) {
      const names = Object.keys(parsed(`{${hidden}`, seq));
      if (names.some((name) => name === "redacted" || Object.hasOwn(fields, name))) {
        throw new InvalidTrace("line", "repeats a key, or is both salted and redacted.", seq);
      }
    } else if (REDACTED.test(hidden)) this.redacted.push(seq);
    else throw new InvalidTrace("line", "has a private part that is neither salted nor redacted.", seq);
    this.checkPlace(fields, seq);
  }

  private checkPlace({ seq: written, type, executionId, flowDigest }: Fields, seq: number) {
    if (written !== seq) {
      throw new InvalidTrace("sequence", `is missing, and seq ${JSON.stringify(written)} stands in its place.`, seq);
    }
    if (typeof type !== "string" || type === "seal" || type === "flow") {
      throw new InvalidTrace("type", `cannot have the type ${JSON.stringify(type)}.`, seq);
    }
    if (seq === 0) {
      if (type !== "execution_start" || typeof flowDigest !== "string") {
        throw new InvalidTrace("start", "is not an execution_start with a flowDigest.", seq);
      }
      [this.runId, this.flowDigest] = [executionId ?? "", flowDigest];
    }
    if (executionId !== this.runId) throw new InvalidTrace("run", `belongs to another run than ${this.runId}.`, seq);
    if (this.outcome) throw new InvalidTrace("ending", "comes after the run's ending.", seq);
    if (ENDINGS.includes(type)) this.outcome = type;
    if (typeof flowDigest === "string") this.named.add(flowDigest);
  }

  async match(seal: Seal, leaves: Bytes[]) {
    if (this.count !== seal.eventCount) {
      throw new InvalidTrace("count", `The seal covers ${seal.eventCount} events, and there are ${this.count}.`);
    }
    if (this.runId !== seal.executionId) {
      throw new InvalidTrace("run", `The seal is for run ${seal.executionId}, and the events for ${this.runId}.`);
    }
    const tree = new MerkleTree();
    await tree.add(leaves);
    if ((await tree.root()) !== seal.contentHash) {
      throw new InvalidTrace("hash", "The events do not give the sealed hash: one of them was altered.");
    }
    if (seal.state === "final" && !this.outcome) {
      throw new InvalidTrace("ending", "The seal is final, and the last event does not end the run.");
    }
    // The flows are outside the tree. Each counts because a signed event names its digest.
    for (const flow of this.attached) {
      if (!this.named.has(await digestOf(flow))) {
        throw new InvalidTrace("attachment", "An attached flow is not one that ran: it was altered.");
      }
    }
  }
}

async function leafOf(line: string) {
  const [shown, hidden = ""] = line.split("\t");
  return sha256(utf8(`\0${shown}\t${REDACTED.exec(hidden)?.[1] ?? (await digestOf(hidden))}`));
}
