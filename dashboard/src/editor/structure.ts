/** What a drawing's edges and settings make of its nodes: bodies of loops, undos and fallbacks. */

import { type Members, membersOf, withMember } from "../api/json";
import type { NodeCatalog } from "../api/types";
import { typeNamed } from "../graph/catalog";
import { type Body, innermostFirst } from "../graph/layout";
import { DONE_PORT, ERROR_PORT } from "../graph/NodeCard";
import { bodyTitle } from "../graph/summary";
import { type Drawing, type DrawnEdge, edgesOf } from "./definition";
import { isLoop, portOf } from "./ports";

type Link = { source: string; target: string };

/** These nodes and all that the edges lead to from them, the nearest first. */
export function reachedFrom(ids: string[], edges: Link[]) {
  const outgoing = Map.groupBy(edges, (edge) => edge.source);
  const found = new Set(ids);
  for (const id of found) for (const edge of outgoing.get(id) ?? []) found.add(edge.target);
  return found;
}

/** As on the server, a body is what can be reached only through the loop. A draft with errors has bodies too. */
export function bodiesOf(drawing: Drawing, catalog: NodeCatalog): Body[] {
  const edges = edgesOf(drawing);
  const kinds = new Map(drawing.nodes.map((node) => [node.id, typeNamed(catalog, node.type)]));
  const starts = [...kinds].flatMap(([id, kind]) => (kind?.starts ? id : []));
  return drawing.nodes
    .filter(({ id }) => isLoop(kinds.get(id)))
    .map(({ id, data }) => {
      const enters = (edge: DrawnEdge) =>
        edge.source === id && ![DONE_PORT, ERROR_PORT].includes(portOf(edge, kinds.get(id)));
      const others = edges.filter((edge) => !enters(edge));
      const members = reachedFrom([id], edges).difference(reachedFrom([...starts, id], others));
      return { owner: id, members, title: bodyTitle(data) };
    });
}

/** The nodes that are directly in a loop's body, and not in that of a loop within it. */
export const ownMembers = ({ members }: Body, bodies: Body[]) =>
  bodies.filter(({ owner }) => members.has(owner)).reduce((left, inner) => left.difference(inner.members), members);

export const bodiesAround = (id: string, bodies: Body[]) =>
  innermostFirst(bodies).filter(({ members }) => members.has(id));

/** The node at which a body ends when nothing fails, if there is only one. */
function lastOf(drawing: Drawing, body: Body, bodies: Body[]) {
  const own = ownMembers(body, bodies);
  const usual = edgesOf(drawing).filter((edge) => own.has(edge.target) && portOf(edge) !== ERROR_PORT);
  const goesOn = new Set(usual.map((edge) => edge.source));
  const last = [...reachedFrom([body.owner], usual)].filter((id) => own.has(id) && !goesOn.has(id));
  return last.length === 1 ? last[0] : undefined;
}

/**
 * A loop collects the outputs of its last node, and goes on doing so as its body grows or shrinks. One that names
 * another node keeps it, and so does an imported one, which collects those of its first.
 */
export function withOutputNodes(before: Drawing, after: Drawing, catalog: NodeCatalog): Drawing {
  if (before.edges === after.edges) return after;
  const [old, bodies] = [bodiesOf(before, catalog), bodiesOf(after, catalog)];
  const nodes = after.nodes.map((node) => {
    const [was, body] = [old, bodies].map((all) => all.find(({ owner }) => owner === node.id));
    if (!was || !body) return node;
    const named = node.data?.outputNode as string | undefined;
    const [wasLast, last] = [lastOf(before, was, old), lastOf(after, body, bodies)];
    const follows = named ? named === wasLast : was.members.size <= 1;
    const isGone = named && !body.members.has(named);
    if (!isGone && !(follows && last && last !== wasLast)) return node;
    return { ...node, data: withMember(node.data ?? {}, "outputNode", last) };
  });
  return { ...after, nodes };
}

const undoOf = (data?: Members) => membersOf(data?.compensate).node;
const fallbackOf = (data?: Members) => membersOf(membersOf(data?.errorRecovery).fallback).fallbackNodeId;

/** From each node to those that its settings name to run in its stead, or to take it back. */
export function asidesOf({ nodes }: Drawing) {
  const ids = new Set<unknown>(nodes.map(({ id }) => id));
  return nodes
    .flatMap(({ id, data }) => [
      { source: id, target: undoOf(data) as string, label: "undo" },
      { source: id, target: fallbackOf(data) as string, label: "fallback" },
    ])
    .filter(({ source, target }) => ids.has(target) && target !== source);
}
