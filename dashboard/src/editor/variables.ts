import { membersOf } from "../api/json";
import type { NodeCatalog } from "../api/types";
import { typeNamed } from "../graph/catalog";
import { latestOf, outputOf, type Progress } from "../runs/progress";
import { type Drawing, type DrawnNode, edgesOf, labelOf, namesIn } from "./definition";
import { ITEM_PORT } from "./ports";

const MOST_NODES = 40;
const SYSTEM = ["conversation_id", "user_id", "user_name", "user_real_name", "agent_id", "agent_name"];

/** The nodes that lead to this one, nearest first. */
function upstreamOf(drawing: Drawing, node: DrawnNode) {
  const incoming = Map.groupBy(edgesOf(drawing), (edge) => edge.target);
  const found = new Set([node.id]);
  for (const id of found) for (const edge of incoming.get(id) ?? []) found.add(edge.source);
  const nodes = new Map(drawing.nodes.map((one) => [one.id, one]));
  return [...found].slice(1).flatMap((id) => nodes.get(id) ?? []);
}

/** The template paths that a node can read, by group. A trial run adds the members that earlier nodes really gave. */
export function variablesFor(
  drawing: Drawing,
  node: DrawnNode,
  catalog: NodeCatalog,
  secrets: string[],
  trial?: Progress,
) {
  const groups: Record<string, string[]> = {
    "This node": ["input", ...Object.keys(membersOf(node.data?.inputVariables))],
  };
  for (const [distance, earlier] of upstreamOf(drawing, node).entries()) {
    const kind = typeNamed(catalog, earlier.type);
    if (!kind?.starts && distance >= MOST_NODES) continue;
    const steps = trial?.top.byNode.get(earlier.id);
    const seen = Object.keys(membersOf(steps && outputOf(latestOf(steps).end)));
    const members = kind?.starts ? namesIn(earlier.data?.inputs) : ["output", ...namesIn(earlier.data?.outputs)];
    const stem = kind?.starts ? "trigger" : `steps.${earlier.id}`;
    const item = kind?.ports.includes(ITEM_PORT) ? [String(earlier.data?.itemVariable ?? "item")] : [];
    groups[`From ${labelOf(earlier)} (${earlier.id})`] = [
      ...item,
      ...new Set([...members, ...seen].map((name) => `${stem}.${name}`)),
    ];
  }
  groups.Variables = [
    ...Object.keys(membersOf(drawing.variables)).map((name) => `env.${name}`),
    ...namesIn(drawing.chatVariables).map((name) => `vars.${name}`),
  ];
  groups.Secrets = [...new Set(secrets)].map((name) => `secret:${name}`);
  groups.Run = ["now", "today", "execution.id", ...SYSTEM.map((name) => `sys.${name}`)];
  return Object.fromEntries(Object.entries(groups).filter(([, paths]) => paths.length));
}
