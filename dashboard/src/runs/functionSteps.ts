/** The steps of a `@flow` function, which are units of its one node. They are drawn as a flow that the node calls. */
import type { Graph } from "../api/types";
import type { Frame, RunEvent, Step } from "./progress";

const STEP_KEY = /([\p{L}\p{N}_.-]+):[0-9a-f]{24}:\d+/u;

const BEGINNINGS: Partial<Record<RunEvent["type"], [type: string, status: Step["status"]]>> = {
  effect_requested: ["tool", "running"],
  call_start: ["tool", "running"],
  scope_start: ["workflow", "running"],
  wait_start: ["wait", "waiting"],
  event_wait: ["wait_for_event", "waiting"],
  approval_required: ["human_approval", "awaiting_approval"],
  needs_input: ["human_input", "awaiting_input"],
};

function endOf(event: RunEvent, step: Step): Step["status"] | undefined {
  switch (event.type) {
    case "call_complete":
    case "tool.execution":
      return event.failed ? "failed" : "completed";
    case "approval_received":
      return event.partial ? undefined : event.approved ? "completed" : "failed";
    case "input_received":
    case "event_received":
      return "completed";
    case "wait_end":
      return step.start.type === "wait_start" ? "completed" : "failed";
    case "unit_withdrawn":
      return "cancelled";
    default:
      return undefined;
  }
}

/** Steps of one name share a card, as the turns of a loop do. An edge leads from a result to each step that followed. */
export class FunctionSteps {
  readonly frame: Frame;
  readonly open = new Map<string, Step>();
  /** Those that run a flow, in the order of their scopes. */
  readonly callers: Step[] = [];
  /** The open ones of them. */
  readonly calling = new Set<Step>();
  private readonly edges = new Set<string>();
  private causes: string[] = [];
  private hasBegunSince = false;

  constructor(
    private readonly node: Step,
    private readonly onBegin: (step: Step) => void,
  ) {
    this.frame = { byNode: new Map(), caller: node, graph: { nodes: [], edges: [] } };
  }

  /** Returns the step that the event is about, if any. */
  add(event: RunEvent) {
    const [key, name] = STEP_KEY.exec(event.unit ?? event.call ?? "") ?? [];
    if (!key || !name) return undefined;
    const [type, status] = BEGINNINGS[event.type] ?? [];
    const step =
      this.open.get(key) ?? (type ? this.begin(key, name, event.unit === key ? type : "tool", event) : undefined);
    if (!step) return undefined;
    step.events.push(event);
    if (event.type === "scope_start") {
      this.callers.push(step);
      this.calling.add(step);
    }
    const ended = event.unit === key ? endOf(event, step) : event.type === "unit_withdrawn" ? "cancelled" : undefined;
    if (ended) this.end(step, ended, event);
    else step.status = status ?? step.status;
    return step;
  }

  private begin(key: string, name: string, type: string, event: RunEvent) {
    const { frame, node } = this;
    const start = { ...event, nodeType: type, inputs: [] };
    const step: Step = {
      nodeId: name,
      path: node.path,
      status: "running",
      start,
      events: [],
      frame,
      parent: node,
      key,
    };
    let { nodes, edges } = frame.graph as Graph;
    if (!frame.byNode.get(name)?.push(step)) {
      frame.byNode.set(name, [step]);
      nodes = [...nodes, { id: name, type }];
    }
    for (const source of this.causes) {
      if (source === name || this.edges.has(`${source} ${name}`)) continue;
      this.edges.add(`${source} ${name}`);
      edges = [...edges, { source, target: name }];
    }
    if (nodes !== frame.graph?.nodes || edges !== frame.graph.edges) frame.graph = { nodes, edges };
    this.hasBegunSince = true;
    this.open.set(key, step);
    this.onBegin(step);
    return step;
  }

  end(step: Step, status: Step["status"], event: RunEvent) {
    if (!this.open.delete(step.key ?? "")) return;
    this.calling.delete(step);
    const output = event.metadata?.result ?? event.result ?? event.values ?? event.event ?? event.output;
    Object.assign(step, { status, end: { ...event, output, error: event.metadata?.error ?? event.error } });
    if (status === "cancelled") return;
    this.causes = [...new Set([...(this.hasBegunSince ? [] : this.causes), step.nodeId])];
    this.hasBegunSince = false;
  }
}
