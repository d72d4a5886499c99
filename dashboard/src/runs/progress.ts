/** Folds a run's events into what is shown of it. Any prefix of the events gives the run as it was then. */

import type { AnyEvent, Graph, RunStatus } from "../api/types";
import { ERROR_PORT, type Mark } from "../graph/NodeCard";
import { duration } from "../ui/format";
import { FunctionSteps } from "./functionSteps";

export interface ToolActivity {
  toolName?: string;
  arguments?: unknown;
  result?: unknown;
  error?: string;
  pluginId?: string;
}

type FieldName<Event> = Event extends unknown ? keyof Event : never;
type Field<Event, Name> = Event extends unknown ? Event[Name & keyof Event] : never;

/** An event of any type, as it is read. Any field but the journal's own may be absent, as it is once redacted. */
export type RunEvent = { [Name in FieldName<AnyEvent>]?: Field<AnyEvent, Name> } & Required<
  Pick<AnyEvent, "seq" | "type" | "timestamp" | "executionId">
> & { redacted?: string };

type ByEventType<Value> = Partial<Record<AnyEvent["type"], Value>>;
type StepStatus = RunStatus | "fell_back" | "skipped";

/** One execution of a node. In a loop or a sub-flow, `path` says which. */
export interface Step {
  nodeId: string;
  path: string;
  status: StepStatus;
  start: RunEvent;
  end?: RunEvent;
  events: RunEvent[];
  frame: Frame;
  /** The loop or the call that it runs in. */
  parent?: Step;
  /** The flow that it called. */
  called?: Frame;
  /** For a step of a function, the key of its unit. */
  key?: string;
}

/** The steps of the run's own flow, or those of one call of another. A node's id means something only within one. */
export interface Frame {
  byNode: Map<string, Step[]>;
  digest?: string;
  caller?: Step;
  /** For the steps of a function, what they have made so far. */
  graph?: Graph;
}

const ENDINGS: ByEventType<RunStatus> = {
  execution_complete: "completed",
  execution_error: "failed",
  execution_cancelled: "cancelled",
};
const STEP_ENDINGS: ByEventType<StepStatus> = {
  node_complete: "completed",
  node_error: "failed",
  node_fallback: "fell_back",
  node_skipped: "skipped",
};
const STEP_CHANGES: ByEventType<StepStatus> = {
  node_resume: "running",
  node_waiting: "waiting",
  node_retry: "waiting",
  approval_required: "awaiting_approval",
  needs_input: "awaiting_input",
};

export class Progress {
  readonly steps: Step[] = [];
  readonly top: Frame = { byNode: new Map() };
  /** By the seq that began the calling step. */
  readonly calls = new Map<number, Frame>();
  count = 0;
  ending?: RunEvent;
  /** Set while no process has the code of a node that is due. */
  stall?: RunEvent;
  /** Null once a call had no price. */
  cost: number | null = 0;
  readonly tokens = { input: 0, output: 0 };
  private paused = false;
  private readonly open = new Map<string, Step>();
  private readonly functions = new Map<Step, FunctionSteps>();

  constructor(readonly events: RunEvent[]) {}

  /** Takes in the events that it has not seen, up to this many in all. */
  advance(count = this.events.length) {
    for (const event of this.events.slice(this.count, count)) this.add(event);
    this.count = count;
    return this;
  }

  private add(event: RunEvent) {
    if (event.type === "model_usage") {
      this.cost = this.cost === null || event.cost == null ? null : this.cost + event.cost;
      this.tokens.input += event.usage?.prompt_tokens ?? 0;
      this.tokens.output += event.usage?.completion_tokens ?? 0;
    }
    if (event.type === "execution_stalled") this.stall = event;
    else if (event.type === "node_start" || event.type === "node_resume" || event.type in ENDINGS)
      this.stall = undefined;
    if (event.type in ENDINGS) {
      this.ending = event;
      for (const step of this.open.values()) Object.assign(step, { status: "cancelled", end: event });
    } else if (event.nodeId) {
      this.addToStep(event, event.nodeId);
    } else if (event.type === "execution_paused" || event.type === "execution_resumed") {
      this.paused = event.type === "execution_paused";
    }
  }

  private addToStep(event: RunEvent, nodeId: string) {
    const key = `${event.path ?? ""}\n${nodeId}`;
    let step = this.open.get(key);
    if (!step && (event.type === "node_start" || event.type in STEP_ENDINGS)) {
      const { path = "" } = event;
      const parent = this.openerOf(path);
      const frame = parent?.called ?? parent?.frame ?? this.top;
      step = { nodeId, path, status: "running", start: event, events: [], frame, parent };
      this.open.set(key, step);
      this.steps.push(step);
      if (!frame.byNode.get(nodeId)?.push(step)) frame.byNode.set(nodeId, [step]);
    }
    if (!step) return;
    step.events.push(event);
    const caller = step.start.nodeType === "function" ? this.addToFunction(step, event) : step;
    if (caller && event.flowDigest) {
      caller.called ??= { byNode: new Map(), digest: event.flowDigest, caller };
      this.calls.set(caller.start.seq, caller.called);
    }
    const stillAsks = event.type === "node_waiting" && step.status.startsWith("awaiting");
    if (!stillAsks) step.status = STEP_ENDINGS[event.type] ?? STEP_CHANGES[event.type] ?? step.status;
    if (event.type in STEP_ENDINGS) {
      step.end = event;
      if (event.reason === "stopped") step.status = "cancelled";
      this.open.delete(key);
    }
  }

  private addToFunction(node: Step, event: RunEvent) {
    let steps = this.functions.get(node);
    if (!steps) {
      steps = new FunctionSteps(node, (step) => this.steps.push(step));
      this.functions.set(node, steps);
      node.called = steps.frame;
      this.calls.set(node.start.seq, steps.frame);
    }
    // No event ends a called flow, so it is taken to be over when the function goes on and none of its nodes runs.
    const isOver = event.type in STEP_ENDINGS;
    for (const step of [...(isOver ? steps.open.values() : steps.calling)]) {
      const inside = [...(step.called?.byNode.values() ?? [])].flat();
      const last = inside.find(({ status }) => status === "failed") ?? inside.at(-1);
      if (last?.end && inside.every(({ end }) => end))
        steps.end(step, last.status === "failed" ? "failed" : "completed", last.end);
      else if (isOver) steps.end(step, "cancelled", event);
    }
    return steps.add(event);
  }

  /** A path ends in `/NODE:INDEX`, with the node's id escaped. */
  private openerOf(path: string) {
    if (!path) return undefined;
    const cut = path.lastIndexOf("/");
    const nodeId = decodeURIComponent(path.slice(cut + 1, path.lastIndexOf(":")));
    const opener = this.open.get(`${path.slice(0, Math.max(cut, 0))}\n${nodeId}`);
    return (opener && this.functions.get(opener)?.callers[indexOf({ path })]) ?? opener;
  }

  get status(): RunStatus {
    const ended = this.ending && ENDINGS[this.ending.type];
    if (ended) return ended;
    if (this.paused) return "paused";
    const held = new Set([...this.open.values()].map((step) => step.status));
    if (this.stall) held.add("waiting");
    const ranked: RunStatus[] = ["awaiting_approval", "awaiting_input", "running", "waiting"];
    return ranked.find((status) => held.has(status)) ?? "running";
  }
}

export function marksOf({ byNode }: Frame): Map<string, Mark> {
  return new Map(
    [...byNode].map(([nodeId, steps]) => {
      const step = latestOf(steps);
      const note = steps.length > 1 ? `×${steps.length}` : step.status === "skipped" ? "" : duration(elapsed(step));
      return [nodeId, { status: step.status, note, took: new Set(steps.flatMap(branchesOf)) }];
    }),
  );
}

function branchesOf({ status, end }: Step) {
  return status === "failed" ? [ERROR_PORT] : (end?.branch ?? []);
}

/** The execution that stands for a node: one that is under way, else the last that was not skipped. */
export const latestOf = (steps: Step[]) =>
  (steps.findLast((step) => !step.end) ?? steps.findLast((step) => step.status !== "skipped") ?? steps[0]) as Step;

/** Which item or branch of its parent it ran for, from 0. */
export const indexOf = ({ path }: Pick<Step, "path">) => Number(path.split(":").at(-1));

export const outputOf = (end?: RunEvent) => (end && "output" in end ? end.output : end?.fallbackResult);

export const elapsed = ({ start, end }: Pick<Step, "start" | "end">) =>
  end && Date.parse(end.timestamp) - Date.parse(start.timestamp);

/** What a step's model calls have written so far. A new attempt at a call replaces the text of the one before. */
export function streamedText(step: Step) {
  const calls = new Map<string | undefined, { attempt?: number; text: string }>();
  for (const { type, call, attempt, delta = "" } of step.events) {
    if (type !== "node_stream") continue;
    const before = calls.get(call);
    calls.set(call, { attempt, text: before && before.attempt === attempt ? before.text + delta : delta });
  }
  return [...calls.values()].map(({ text }) => text).join("\n\n");
}
