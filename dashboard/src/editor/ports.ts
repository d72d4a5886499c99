import { asText, itemsOf, membersOf } from "../api/json";
import type { PaletteEntry } from "../api/types";
import { DONE_PORT, ERROR_PORT, ITEM_PORT, PLAIN_PORT } from "../graph/NodeCard";
import type { DrawnEdge, DrawnNode } from "./definition";

/** A type that chooses and has no two ports of its own gets one for each `name` or `value` in its list of cases. */
function declaredPorts(node: DrawnNode, kind?: PaletteEntry) {
  if (!kind?.chooses || kind.ports.length > 1) return kind?.ports ?? [PLAIN_PORT];
  const cases = Object.keys(kind.settings.properties ?? {}).flatMap((name) =>
    itemsOf(node.data?.[name]).map(membersOf),
  );
  const named = cases.map((one) => asText(one.name ?? one.value)).filter(Boolean);
  return [...named, ...kind.ports.filter((port) => port !== PLAIN_PORT || !named.length)];
}

export const isLoop = (kind?: PaletteEntry) => Boolean(kind?.ports.includes(ITEM_PORT));

/** An edge names its port by its handle, or else by its label. */
export function portOf({ sourceHandle, label }: DrawnEdge, kind?: PaletteEntry) {
  if (sourceHandle && sourceHandle !== PLAIN_PORT) return String(sourceHandle);
  if (label && (kind?.chooses || label === ERROR_PORT)) return String(label);
  if (!isLoop(kind)) return PLAIN_PORT;
  return label === DONE_PORT ? DONE_PORT : ITEM_PORT;
}

export function portsOf(node: DrawnNode, outgoing: DrawnEdge[], kind?: PaletteEntry) {
  const canFail = kind?.starts || kind?.ports.length === 0 ? [] : [ERROR_PORT];
  return [...new Set([...declaredPorts(node, kind), ...outgoing.map((edge) => portOf(edge, kind)), ...canFail])];
}
