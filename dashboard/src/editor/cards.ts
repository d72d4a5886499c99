/** A drawing as the canvas takes it. */

import type { Edge } from "@xyflow/react";
import { membersOf } from "../api/json";
import type { NodeCatalog } from "../api/types";
import { typeNamed } from "../graph/catalog";
import type { Point } from "../graph/layout";
import { ASIDE_PORT, type Card, ERROR_PORT } from "../graph/NodeCard";
import { summaryOf } from "../graph/summary";
import { titleOf } from "../ui/format";
import { type Drawing, type DrawnNode, edgesOf, labelOf } from "./definition";
import { portOf, portsOf } from "./ports";
import { asidesOf, bodiesOf } from "./structure";

export function draw(drawing: Drawing, catalog: NodeCatalog) {
  const outgoing = Map.groupBy(edgesOf(drawing), (edge) => edge.source);
  const kinds = new Map(drawing.nodes.map((node) => [node.id, typeNamed(catalog, node.type)]));
  const asides = asidesOf(drawing);
  const parts = new Map(asides.map(({ target, label }) => [target, titleOf(label)]));
  const results = new Set(drawing.nodes.map(({ data }) => data?.outputNode));

  function tagOf({ id, data }: DrawnNode) {
    if (data?.disabled === true) return "Off";
    if (data?.usePinnedData === true) return "Pinned";
    if (results.has(id)) return "Result";
    return parts.get(id) ?? (membersOf(data?.compensate).tool ? "Has an undo" : undefined);
  }

  const cards = drawing.nodes.map((node): Card => {
    const [kind, leaving] = [kinds.get(node.id), outgoing.get(node.id) ?? []];
    // An undo or a fallback runs alone.
    const ports = parts.has(node.id) && !leaving.length ? [] : portsOf(node, leaving, kind);
    const data = {
      label: labelOf(node),
      type: node.type,
      kind,
      ports: asides.some(({ source }) => source === node.id) ? [...ports, ASIDE_PORT] : ports,
      free: ports.filter((port) => port !== ERROR_PORT && !leaving.some((edge) => portOf(edge, kind) === port)),
      summary: summaryOf(kind?.type ?? node.type, membersOf(node.data)),
      tag: tagOf(node),
    };
    return { id: node.id, type: "card", position: node.position as Point, data };
  });
  const edges = edgesOf(drawing).map((edge, index): Edge => {
    const sourceHandle = portOf(edge, kinds.get(edge.source));
    const className = sourceHandle === ERROR_PORT ? "on-error" : undefined;
    return { id: String(index), source: edge.source, target: edge.target, sourceHandle, className };
  });
  const lines = asides.map(
    ({ source, target, label }): Edge => ({
      id: `${label} ${source}`,
      source,
      target,
      sourceHandle: ASIDE_PORT,
      className: "aside",
      selectable: false,
      focusable: false,
    }),
  );
  return { cards, edges: [...edges, ...lines], bodies: bodiesOf(drawing, catalog) };
}
