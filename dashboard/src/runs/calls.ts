/** A step's model turns and calls as a tree. Their keys, which `unit_keys.py` makes, say where each belongs. */
import { asText, itemsOf, membersOf } from "../api/json";
import { type RunEvent, type Step, streamedTexts, type ToolActivity } from "./progress";

export interface Call {
  key: string;
  kind: "agent" | "turn" | "tool";
  name: string;
  status: Step["status"];
  start: RunEvent;
  end?: RunEvent;
  events: RunEvent[];
  /** What a model has written in this turn. */
  text?: string;
  inside: Call[];
}

const MODEL_REQUEST = /^(.*?)(~\d+)?#\d+$/;
const AGENT_TURN = /^(.*)\/(\d+)$/;
const ASKED_IN_TURN = /^(.*\/\d+)\.(\d+)$/;
const SIGN_OFF = /^sign-off (.*\/\d+\.\d+)( \d+)?$/;

const CHANGES: Partial<Record<RunEvent["type"], Step["status"]>> = {
  effect_requested: "running",
  call_start: "running",
  approval_required: "awaiting_approval",
  needs_input: "awaiting_input",
};

/** The parts of the reply that ended a turn. */
export const partsOf = (turn?: Call, type?: string) =>
  itemsOf(membersOf(turn?.end?.result).parts)
    .map(membersOf)
    .filter((part) => part.type === type);

export const activityOf = (end?: RunEvent) => end?.metadata as ToolActivity | undefined;

/** The event that holds a call's arguments. A tool's own come before those of the requests that it makes. */
export const requestOf = (events: RunEvent[]) =>
  events.findLast(
    ({ type, tool, toolName }) => (type === "effect_requested" && tool) || (type === "approval_required" && toolName),
  ) ?? events.findLast(({ type }) => type === "effect_requested");

function endOf(event: RunEvent): Step["status"] | undefined {
  if (event.type === "call_complete" || event.type === "tool.execution") return event.failed ? "failed" : "completed";
  if (event.type === "approval_received" && !event.approved) return "rejected";
  return event.type === "unit_withdrawn" ? "cancelled" : undefined;
}

export function callsOf(step: Step): Call[] {
  const [byKey, top] = [new Map<string, Call>(), [] as Call[]];

  function begin(key: string, kind: Call["kind"], name: string, start: RunEvent, parent?: Call) {
    const call: Call = { key, kind, name, status: "running", start, events: [], inside: [] };
    byKey.set(key, call);
    (parent?.inside ?? top).push(call);
    return call;
  }

  /** An agent that another has asked has the key of that call. */
  function beginCall(key: string, kind: Call["kind"], name: string | undefined, start: RunEvent) {
    const [, turnKey = "", number] = ASKED_IN_TURN.exec(key) ?? [];
    const turn = byKey.get(turnKey);
    const asked = partsOf(turn, "tool_call")[Number(number) - 1]?.tool;
    return begin(key, kind, name ?? asText(asked ?? key), start, turn);
  }

  function beginTurn(key: string, start: RunEvent) {
    const [, agentKey, number] = AGENT_TURN.exec(key) ?? [];
    if (!agentKey) return begin(key, "turn", "Model call", start);
    const agent = byKey.get(agentKey) ?? beginCall(agentKey, "agent", undefined, start);
    return begin(key, "turn", `Turn ${number}`, start, agent);
  }

  for (const event of step.events) {
    const unit = event.unit ?? event.call;
    if (!unit || event.type === "node_stream" || event.type === "node_canonical") continue;
    const turnKey = MODEL_REQUEST.exec(unit)?.[1];
    const key = turnKey ?? SIGN_OFF.exec(unit)?.[1] ?? unit;
    const tool = event.tool ?? event.toolName ?? activityOf(event)?.toolName;
    let call = byKey.get(key);
    if (!call && turnKey) call = beginTurn(key, event);
    else if (!call && (tool || event.type === "effect_requested") && !key.startsWith("sign-off"))
      call = beginCall(key, "tool", tool ?? event.host ?? event.via, event);
    else if (!call && event.type === "call_start" && ASKED_IN_TURN.test(key))
      call = beginCall(key, "tool", event.name, event);
    if (!call) continue;
    call.events.push(event);
    const [ended, changed] = [endOf(event), CHANGES[event.type]];
    if (ended || changed) Object.assign(call, { status: ended ?? changed, end: ended && event });
  }
  const texts = streamedTexts(step);
  for (const call of byKey.values()) {
    if (call.kind === "turn") call.text = texts.get(call.key);
    if (step.end && !call.end) Object.assign(call, { status: "cancelled", end: step.end });
  }
  return top.length === 1 && top[0]?.kind === "agent" ? top[0].inside : top;
}
