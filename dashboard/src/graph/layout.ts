import dagre from "@dagrejs/dagre";

export interface Point {
  x: number;
  y: number;
}

export interface Box extends Point {
  width: number;
  height: number;
}

/** A loop, and the nodes that it runs for each item, at any depth. */
export interface Body {
  owner: string;
  members: Set<string>;
  title: string;
}

type Link = { source: string; target: string };

export const NODE_WIDTH = 208;
export const NODE_HEIGHT = 56;
export const GAP = { across: 40, down: 64 };
/** dagre recurses along paths and is slow on many nodes, so larger graphs are set out in rows. */
const MOST_FOR_DAGRE = 600;

export const boxAt = ({ x, y }: Point): Box => ({ x, y, width: NODE_WIDTH, height: NODE_HEIGHT });

export const grown = ({ x, y, width, height }: Box, by: number): Box => ({
  x: x - by,
  y: y - by,
  width: width + 2 * by,
  height: height + 2 * by,
});

export const overlap = (one: Box, other: Box) =>
  one.x < other.x + other.width &&
  other.x < one.x + one.width &&
  one.y < other.y + other.height &&
  other.y < one.y + one.height;

export function around(boxes: Box[]): Box {
  const [x, y] = [Math.min(...boxes.map((box) => box.x)), Math.min(...boxes.map((box) => box.y))];
  const right = Math.max(...boxes.map((box) => box.x + box.width));
  return { x, y, width: right - x, height: Math.max(...boxes.map((box) => box.y + box.height)) - y };
}

export const innermostFirst = (bodies: Body[]) =>
  bodies.toSorted((one, other) => one.members.size - other.members.size);

/** The frame round each body, with room for its title above and for a "+" below. */
export function framesOf(bodies: Body[], places: Map<string, Point>) {
  const frames: (Body & Box)[] = [];
  for (const body of innermostFirst(bodies)) {
    const cards = [...body.members].flatMap((id) => places.get(id) ?? []).map(boxAt);
    if (!cards.length) continue;
    const { x, y, width, height } = around(cards);
    const inner = frames.filter(({ owner }) => body.members.has(owner)).map((frame) => grown(frame, 8));
    frames.push({ ...body, ...around([{ x: x - 14, y: y - 26, width: width + 28, height: height + 64 }, ...inner]) });
  }
  return frames;
}

/** Positions from top to bottom, with few crossings. A body is kept together, and above what follows its loop. */
export function layOut(ids: string[], edges: Link[], bodies: Body[] = []): Map<string, Point> {
  if (ids.length > MOST_FOR_DAGRE) return inRows(ids);
  // Numbers stand in for the ids, which could be names that mean something to an object.
  const numbers = new Map(ids.map((id, index) => [id, `n${index}`]));
  const framed = innermostFirst(bodies).filter(({ members }) => members.size);
  const graph = new dagre.graphlib.Graph({ compound: framed.length > 0 });
  graph.setGraph({ nodesep: GAP.across, ranksep: framed.length ? GAP.down / 3 : GAP.down });
  for (const number of numbers.values()) graph.setNode(number, { width: NODE_WIDTH, height: NODE_HEIGHT });
  const groupOf = (id: string) => framed.findIndex(({ members }) => members.has(id));
  for (const index of framed.keys()) graph.setNode(`body${index}`, {});
  for (const [id, number] of numbers) if (groupOf(id) >= 0) graph.setParent(number, `body${groupOf(id)}`);
  for (const [index, { owner }] of framed.entries())
    if (groupOf(owner) > index) graph.setParent(`body${index}`, `body${groupOf(owner)}`);
  // Given in reverse, a node's first edge ends up on the left, where its first port is.
  for (const { source, target } of framed.reduce(leavingFromBelow, edges).toReversed()) {
    const [from, to] = [numbers.get(source), numbers.get(target)];
    if (from && to) graph.setEdge(from, to, {});
  }
  dagre.layout(graph);
  const places = new Map([...numbers].map(([id, number]) => [id, graph.node(number) as Point]));
  // dagre leaves rows empty for the borders of groups, so the rows that have nodes are spaced anew.
  const rows = [...new Set([...places.values()].map(({ y }) => y))].sort((one, other) => one - other);
  const step = NODE_HEIGHT + GAP.down + (framed.length ? 16 : 0);
  return new Map([...places].map(([id, { x, y }]) => [id, { x: Math.round(x), y: rows.indexOf(y) * step }]));
}

/** The edges, with those from a loop to what follows it moved to the last nodes of its body. */
function leavingFromBelow(edges: Link[], { owner, members }: Body) {
  const goesOn = new Set(edges.filter(({ target }) => members.has(target)).map(({ source }) => source));
  const last = [...members].filter((id) => !goesOn.has(id));
  return edges.flatMap((edge) => {
    if (members.has(edge.source) && edge.target === owner) return [];
    const leaves = edge.source === owner && !members.has(edge.target) && last.length > 0;
    return leaves ? last.map((source) => ({ source, target: edge.target })) : [edge];
  });
}

function inRows(ids: string[]) {
  const columns = Math.ceil(Math.sqrt(ids.length / 2));
  const at = (index: number) => ({
    x: (index % columns) * (NODE_WIDTH + GAP.across),
    y: Math.floor(index / columns) * (NODE_HEIGHT + GAP.down),
  });
  return new Map(ids.map((id, index) => [id, at(index)]));
}
