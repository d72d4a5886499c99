/** Folds a run's events into what is shown of it. Any prefix of the events gives the run as it was then. */

import type { AnyEvent, Graph, RunStatus } from "../api/types";
import { ERROR_PORT, type Mark } from "../graph/NodeCard";
import { duration } from "../ui/format";
import { addUsage, NO_USAGE } from "./cost";
import { Effects } from "./effects";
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
/** A node that has its answer keeps that as its status until it goes on, which in a paused run is not at once. */
type StepStatus = RunStatus | "fell_back" | "skipped" | "approved" | "rejected" | "answered" | "undone";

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
  /** Its open requests to people, by unit. */
  asks?: Map<string, StepStatus>;
  /** A step has failed in one of the items or branches that it runs. */
  hasFailedItem?: boolean;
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
};
const REQUESTS: ByEventType<StepStatus> = {
  approval_required: "awaiting_approval",
  needs_input: "awaiting_input",
};

/** Follows a step's requests. Returns the status that the event gives the step, if it is about one. */
function noteRequest(step: Step, event: RunEvent): StepStatus | undefined {
  const { type, unit = "" } = event;
  const asked = REQUESTS[type];
  if (asked) step.asks = (step.asks ?? new Map()).set(unit, asked);
  if (!step.asks) return undefined;
  const answer = type === "input_received" ? "answered" : event.approved ? "approved" : "rejected";
  const isAnswer = type === "input_received" || (type === "approval_received" && !event.partial);
  const isClosed = (isAnswer || type === "wait_end" || type === "unit_withdrawn") && step.asks.delete(unit);
  const [stillOpen] = step.asks.values();
  if (isClosed) return stillOpen ?? (isAnswer ? answer : "running");
  return asked ?? (type === "node_waiting" ? stillOpen : undefined);
}

/** A step that fell back has failed too, although its flow went on. */
export const hasFailed = ({ status }: Step) => status === "failed" || status === "fell_back";

const runsItems = ({ events }: Step) =>
  events.some(({ type, repeats, items, count = 1 }) => type === "scope_start" && !repeats && (items || count > 1));

export class Progress {
  readonly steps: Step[] = [];
  readonly top: Frame = { byNode: new Map() };
  /** By the seq that began the calling step. */
  readonly calls = new Map<number, Frame>();
  count = 0;
  ending?: RunEvent;
  /** Set while no process has the code of a node that is due. */
  stall?: RunEvent;
  /** The event that says whose fork, retry or undo the run is. */
  fork?: RunEvent;
  usage = NO_USAGE;
  labels: Record<string, string> = {};
  readonly effects = new Effects();
  queued = false;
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
    const { type } = event;
    if (type === "model_usage") this.usage = addUsage(this.usage, event);
    if (event.labels) this.labels = { ...this.labels, ...event.labels };
    if (type === "node_start" || type === "node_resume") this.stall = undefined;
    this.effects.add(event, event.nodeId ? this.addToStep(event, event.nodeId) : this.addToRun(event));
  }

  private addToRun(event: RunEvent): undefined {
    const { type } = event;
    if (type === "execution_forked") this.fork = event;
    else if (type === "execution_stalled") this.stall = event;
    else if (type === "execution_paused" || type === "execution_resumed") this.paused = type === "execution_paused";
    else if (type === "execution_queued" || type === "execution_admitted") this.queued = type === "execution_queued";
    else if (type === "execution_stopping" || type in ENDINGS)
      Object.assign(this, { paused: false, queued: false, stall: undefined });
    if (!(type in ENDINGS)) return;
    this.ending = event;
    for (const step of this.open.values()) Object.assign(step, { status: "cancelled", end: event });
  }

  /** Returns the step that the event is about. */
  private addToStep(event: RunEvent, nodeId: string) {
    const key = `${event.path ?? ""}\n${nodeId}`;
    let step = this.open.get(key);
    if (!step && (event.type === "node_start" || event.type in STEP_ENDINGS)) {
      const { path = "" } = event;
      const parent = this.openerOf(path);
      const undone = this.effects.undoneBy({ path })?.step;
      const frame = undone?.frame.graph ? this.top : (undone?.frame ?? parent?.called ?? parent?.frame ?? this.top);
      step = { nodeId, path, status: "running", start: event, events: [], frame, parent };
      this.open.set(key, step);
      this.steps.push(step);
      if (!frame.byNode.get(nodeId)?.push(step)) frame.byNode.set(nodeId, [step]);
    }
    if (!step) return undefined;
    step.events.push(event);
    const caller = step.start.nodeType === "function" ? this.addToFunction(step, event) : step;
    if (caller && event.flowDigest) {
      caller.called ??= { byNode: new Map(), digest: event.flowDigest, caller };
      this.calls.set(caller.start.seq, caller.called);
    }
    step.status = STEP_ENDINGS[event.type] ?? noteRequest(step, event) ?? STEP_CHANGES[event.type] ?? step.status;
    if (event.type in STEP_ENDINGS) {
      step.end = event;
      if (event.reason === "stopped") step.status = "cancelled";
      if (hasFailed(step) && step.parent && runsItems(step.parent)) step.parent.hasFailedItem = true;
      this.open.delete(key);
    }
    return caller ?? step;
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

  /** By the server's rules, so that a run's page and the list agree. */
  get status(): RunStatus {
    const ended = this.ending && ENDINGS[this.ending.type];
    if (ended) return ended;
    if (this.paused) return "paused";
    if (this.stall && !this.queued) return "waiting";
    if (this.queued || this.count === 1) return "pending";
    const held = new Set([...this.open.values()].map((step) => step.status));
    const ranked: RunStatus[] = ["running", "awaiting_approval", "awaiting_input", "waiting"];
    return ranked.find((status) => held.has(status)) ?? "running";
  }
}

export const marksOf = ({ byNode }: Frame): Map<string, Mark> =>
  new Map([...byNode].map(([nodeId, steps]) => [nodeId, markOf(steps)]));

function markOf(steps: Step[]): Mark {
  const [step, ran] = [latestOf(steps), steps.filter(({ status }) => status !== "skipped")];
  const failed = ran.filter(hasFailed).length;
  const isMixed = failed ? failed < ran.length : step.hasFailedItem && step.status === "completed";
  const count = failed ? `${failed} of ${ran.length}` : `×${ran.length}`;
  return {
    status: step.end && isMixed ? "partly_failed" : step.status,
    note: ran.length > 1 ? count : ran.length ? duration(elapsed(step)) : "",
    took: new Set(steps.flatMap(branchesOf)),
  };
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

/** What a step's model calls have written so far, by call. A new attempt replaces the text of the one before. */
export function streamedTexts(step: Step) {
  const calls = new Map<string | undefined, { attempt?: number; text: string }>();
  for (const { type, call, attempt, delta = "" } of step.events) {
    if (type !== "node_stream") continue;
    const before = calls.get(call);
    calls.set(call, { attempt, text: before && before.attempt === attempt ? before.text + delta : delta });
  }
  return new Map([...calls].map(([call, { text }]) => [call, text]));
}

export const streamedText = (step: Step) => [...streamedTexts(step).values()].join("\n\n");
