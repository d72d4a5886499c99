/** Adding nodes to a drawing in which every node has its place. */

import { type Members, membersOf, parse } from "../api/json";
import type { NodeCatalog } from "../api/types";
import { typeNamed } from "../graph/catalog";
import type { Spot } from "../graph/context";
import { around, boxAt, type Point } from "../graph/layout";
import { DONE_PORT, ERROR_PORT, PLAIN_PORT } from "../graph/NodeCard";
import { added, connected, type Drawing, type DrawnNode, edgesOf, freeName, idsOf, moved } from "./definition";
import { COLUMN, freePlace, placed, placesIn, ROW } from "./placing";
import { isLoop, portsOf } from "./ports";
import { bodiesAround, bodiesOf, reachedFrom } from "./structure";
import type { Stencil } from "./tools";

/** What the frame of a loop needs above and below its body. */
const FRAME_ROOM = 16;

/** Below its port, and for what follows a loop, below the body too. */
function placeAfter(drawing: Drawing, { source, port }: Spot, catalog: NodeCatalog): Point {
  const places = placesIn(drawing);
  const node = drawing.nodes.find(({ id }) => id === source) as DrawnNode;
  const [{ x, y }, kind] = [node.position as Point, typeNamed(catalog, node.type)];
  if (port === ERROR_PORT) return { x: x + COLUMN, y: y + ROW };
  if (isLoop(kind)) {
    const body = bodiesOf(drawing, catalog).find(({ owner }) => owner === source)?.members ?? [];
    const below = port === DONE_PORT ? [...body].map((id) => places.get(id)?.y ?? y) : [];
    return { x, y: Math.max(y, ...below) + ROW + FRAME_ROOM };
  }
  const branches = portsOf(node, [], kind).filter((one) => one !== ERROR_PORT);
  const offset = branches.includes(port) ? branches.indexOf(port) - (branches.length - 1) / 2 : 0;
  return { x: x + offset * COLUMN, y: y + ROW + (branches.length > 1 ? FRAME_ROOM : 0) };
}

/** Moves down what comes after a new node, if that is not yet below it: the next nodes, and what follows its loops. */
function withRoomBelow(drawing: Drawing, id: string, catalog: NodeCatalog) {
  const places = placesIn(drawing);
  const loops = bodiesAround(id, bodiesOf(drawing, catalog));
  const next = edgesOf(drawing).filter(
    ({ source, target }) =>
      source === id || loops.some(({ owner, members }) => source === owner && !members.has(target)),
  );
  const earlier = reachedFrom(
    [id],
    edgesOf(drawing).map(({ source, target }) => ({ source: target, target: source })),
  );
  const targets = next.map(({ target }) => target);
  const later = [...reachedFrom(targets, edgesOf(drawing)).difference(earlier)].flatMap((one) => {
    const place = places.get(one);
    return place ? [[one, place] as const] : [];
  });
  const wanted = (places.get(id) as Point).y + ROW + loops.length * FRAME_ROOM;
  const by = wanted - Math.min(wanted, ...later.map(([, { y }]) => y));
  return moved(drawing, new Map(later.map(([one, { x, y }]) => [one, { x, y: y + by }])));
}

/** The edge now leads to the node, and another from there. Both keep its place in the list, as the order matters. */
function splitAt(drawing: Drawing, index: number, id: string, port: string): Drawing {
  const edges = edgesOf(drawing);
  const edge = edges[index];
  if (!edge) return drawing;
  const onward = edgesOf(connected(drawing, id, port, edge.target)).slice(edges.length);
  return { ...drawing, edges: edges.toSpliced(index, 1, { ...edge, target: id }, ...onward) };
}

export function addedAt(drawing: Drawing, spot: Spot, stencil: Stencil, catalog: NodeCatalog): [Drawing, string] {
  const wanted = spot.place ?? placeAfter(drawing, spot, catalog);
  const [grown, id] = added(drawing, stencil.type, stencil.data, wanted);
  const kind = typeNamed(catalog, stencil.type);
  const onward = isLoop(kind) ? DONE_PORT : (kind?.ports[0] ?? PLAIN_PORT);
  const joined =
    spot.edge === undefined ? connected(grown, spot.source, spot.port, id) : splitAt(grown, spot.edge, id, onward);
  if (spot.place) return [joined, id];
  const roomy = withRoomBelow(joined, id, catalog);
  const others = placesIn(roomy);
  others.delete(id);
  return [moved(roomy, new Map([[id, freePlace(others, wanted)]])), id];
}

/** A copy of a node's settings that names the copies of other nodes, in its templates and elsewhere. */
function renamedIn(data: Members, renamed: (id: string) => string) {
  const copy = parse<Members>(JSON.stringify(data).replace(/(?<=\{\{\s*steps\.)[^.\s}]+/g, renamed));
  const holders = { outputNode: copy, node: copy.compensate, fallbackNodeId: membersOf(copy.errorRecovery).fallback };
  for (const [name, holder] of Object.entries(holders)) {
    const members = membersOf(holder);
    if (typeof members[name] === "string") members[name] = renamed(members[name]);
  }
  return copy;
}

/** The copies get ids of their own, name each other instead of the originals, and keep their arrangement. */
export function pasted(drawing: Drawing, copy: Drawing, catalog: NodeCatalog): [Drawing, string[]] {
  const [nodeIds, edgeIds] = [idsOf(drawing.nodes), idsOf(edgesOf(drawing))];
  const names = new Map(copy.nodes.map(({ id }) => [id, freeName(id, nodeIds)]));
  const renamed = (id: string) => names.get(id) ?? id;
  const [places, taken] = [placesIn(placed(copy, catalog)), placesIn(drawing)];
  const width = around([...places.values()].map(boxAt)).width;
  const isFree = (by: number) => places.values().every(({ x, y }) => freePlace(taken, { x: x + by, y }).x === x + by);
  let shift = 0;
  while (!isFree(shift)) shift += Math.ceil(width / COLUMN) * COLUMN;
  const nodes = copy.nodes.map((node) => {
    const { x, y } = places.get(node.id) as Point;
    return { ...node, id: renamed(node.id), position: { x: x + shift, y }, data: renamedIn(node.data ?? {}, renamed) };
  });
  const edges = edgesOf(copy).map((edge) => {
    const [source, target] = [renamed(edge.source), renamed(edge.target)];
    return { ...edge, id: freeName(`${source}-${target}`, edgeIds), source, target };
  });
  return [
    { ...drawing, nodes: [...drawing.nodes, ...nodes], edges: [...edgesOf(drawing), ...edges] },
    [...names.values()],
  ];
}
