/** A native flow's document, and the edits of it. Each edit copies what it changes and keeps every other member. */

import { isMembers, type Members, membersOf } from "../api/json";
import type { Point } from "../graph/layout";
import { PLAIN_PORT } from "../graph/NodeCard";

export type DrawnNode = Members & { id: string; type: string; data?: Members; position?: Point };
export type DrawnEdge = Members & { source: string; target: string; sourceHandle?: string | null; label?: string };
export type Drawing = Members & { nodes: DrawnNode[]; edges?: DrawnEdge[] };

const hasTexts = (value: unknown, ...names: string[]) =>
  isMembers(value) && names.every((name) => typeof value[name] === "string");

/** Whether the canvas can edit it. Anything else is shown read-only. */
export function isDrawing(definition: unknown): definition is Drawing {
  const { nodes, edges = [], component_type } = membersOf(definition);
  if (component_type || !Array.isArray(nodes) || !Array.isArray(edges)) return false;
  return (
    nodes.every((node) => hasTexts(node, "id", "type")) && edges.every((edge) => hasTexts(edge, "source", "target"))
  );
}

export const edgesOf = (drawing: Drawing) => drawing.edges ?? [];

export const labelOf = (node: DrawnNode) => (typeof node.data?.label === "string" && node.data.label) || node.id;

export const hasPlace = ({ position }: DrawnNode) => Number.isFinite(position?.x) && Number.isFinite(position?.y);

export function moved(drawing: Drawing, places: Map<string, Point>): Drawing {
  const nodes = drawing.nodes.map((node) => (places.has(node.id) ? { ...node, position: places.get(node.id) } : node));
  return { ...drawing, nodes };
}

export const withNode = (drawing: Drawing, node: DrawnNode): Drawing => ({
  ...drawing,
  nodes: drawing.nodes.map((one) => (one.id === node.id ? node : one)),
});

export function freeName(stem: string, taken: Set<unknown>) {
  let name = stem;
  for (let number = 2; taken.has(name); number++) name = `${stem}_${number}`;
  taken.add(name);
  return name;
}

export const idsOf = (items: Members[]) => new Set(items.map((item) => item.id));

export function added(drawing: Drawing, type: string, data: Members, position: Point): [Drawing, string] {
  const id = freeName(type, idsOf(drawing.nodes));
  return [{ ...drawing, nodes: [...drawing.nodes, { id, type, position, data }] }, id];
}

export function connected(drawing: Drawing, source: string, port: string, target: string): Drawing {
  const edges = edgesOf(drawing);
  const exists = edges.some(
    (edge) => edge.source === source && edge.target === target && (edge.sourceHandle ?? PLAIN_PORT) === port,
  );
  const edge = {
    id: freeName(`${source}-${target}`, idsOf(edges)),
    source,
    target,
    ...(port === PLAIN_PORT ? {} : { sourceHandle: port }),
  };
  return exists ? drawing : { ...drawing, edges: [...edges, edge] };
}

/** Edges need no id, so they are named by their index. */
export function removed(drawing: Drawing, nodeIds: string[], edgeIndexes: number[] = []): Drawing {
  const gone = new Set(nodeIds);
  const stays = (edge: DrawnEdge, index: number) =>
    !edgeIndexes.includes(index) && !gone.has(edge.source) && !gone.has(edge.target);
  return {
    ...drawing,
    nodes: drawing.nodes.filter((node) => !gone.has(node.id)),
    edges: edgesOf(drawing).filter(stays),
  };
}

export function excerpt(drawing: Drawing, nodeIds: string[]): Drawing {
  const { nodes, edges } = removed(
    drawing,
    drawing.nodes.map((node) => node.id).filter((id) => !nodeIds.includes(id)),
  );
  return { nodes, edges };
}
