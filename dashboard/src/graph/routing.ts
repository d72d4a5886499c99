/** The way of an edge: a curve where that touches nothing, and else the shortest way round, in straight lines. */

import { around, type Box, grown, NODE_WIDTH, overlap, type Point } from "./layout";

export interface Ends {
  from: Point;
  /** The way out of the port: -1 is to the left, 1 to the right, and 0 down. */
  side: number;
  to: Point;
}

/** An SVG path, and the place for its label. */
export type Route = [path: string, x: number, y: number];

/** Below a card there is room for the names of its ports. */
const CLEAR = { above: 14, below: 30, least: 3 };
const BEND_COST = 40;
const CORNER = 10;
/** Past these a search would be felt, so the edge is drawn plainly. */
const MOST = { crossings: 4000, steps: 1500 };

const spanning = (one: Point, other: Point) =>
  around([
    { ...one, width: 0, height: 0 },
    { ...other, width: 0, height: 0 },
  ]);
const distance = (one: Point, other: Point) => Math.abs(one.x - other.x) + Math.abs(one.y - other.y);
export const covers = (box: Box, point: Point) => overlap(box, { ...point, width: 0, height: 0 });

/** `lane` is how far beside a card it passes. Edges differ in it, so that they do not cover each other. */
export function route(ends: Ends, boxes: Box[], lane: number): Route | undefined {
  const { from, side, to } = ends;
  const start = side ? { x: from.x + side * lane, y: from.y } : { x: from.x, y: from.y + CLEAR.below - 6 };
  const end = { x: to.x, y: to.y - CLEAR.above + 4 };
  const within = (area: Box) => boxes.filter((box) => overlap(box, area));
  const direct = curve(ends, within(grown(spanning(from, to), 1)));
  if (direct) return direct;
  for (const reach of [NODE_WIDTH, 5 * NODE_WIDTH]) {
    const near = within(grown(spanning(from, to), reach));
    const lines = {
      xs: sorted([start.x, end.x, ...near.flatMap(({ x, width }) => [x - lane, x + width + lane])]),
      ys: sorted([start.y, end.y, ...near.flatMap(({ y, height }) => [y - CLEAR.above, y + height + CLEAR.below])]),
    };
    if (lines.xs.length * lines.ys.length > MOST.crossings) return;
    const walls = within(grown(around([...near, spanning(start, end)]), CLEAR.below + CLEAR.least))
      .map((box) => grown(box, CLEAR.least))
      .filter((box) => !covers(box, start) && !covers(box, end));
    const way = search(start, end, lines, walls);
    if (way) return rounded([from, ...way, to]);
  }
}

const sorted = (numbers: number[]) => [...new Set(numbers)].sort((one, other) => one - other);

function curve({ from, side, to }: Ends, boxes: Box[]): Route | undefined {
  if (to.y <= from.y || (side && side * (to.x - from.x) <= 0)) return;
  const middle = (from.y + to.y) / 2;
  const first = side ? { x: to.x, y: from.y } : { x: from.x, y: middle };
  const second = { x: to.x, y: side ? from.y : middle };
  const along = (axis: "x" | "y", t: number) =>
    (1 - t) ** 3 * from[axis] + 3 * (1 - t) * t * ((1 - t) * first[axis] + t * second[axis]) + t ** 3 * to[axis];
  const at = (t: number) => ({ x: along("x", t), y: along("y", t) });
  const count = Math.min(Math.ceil(distance(from, to) / 8), 400);
  for (let step = 1; step < count; step++) {
    const point = at(step / count);
    if (boxes.some((box) => covers(box, point))) return;
  }
  const path = `M${from.x},${from.y} C${first.x},${first.y} ${second.x},${second.y} ${to.x},${to.y}`;
  return [path, at(0.5).x, at(0.5).y];
}

interface Step {
  column: number;
  row: number;
  point: Point;
  isUpright: boolean;
  cost: number;
  estimate: number;
  before?: Step;
}

const MOVES = [
  [0, 1],
  [1, 0],
  [-1, 0],
  [0, -1],
] as const;

/** A* over the crossings of the lines. */
function search(start: Point, end: Point, { xs, ys }: { xs: number[]; ys: number[] }, walls: Box[]) {
  const [column, row] = [xs.indexOf(start.x), ys.indexOf(start.y)];
  const open: Step[] = [{ column, row, point: start, isUpright: true, cost: 0, estimate: 0 }];
  const keyOf = (step: Step) => (step.column * ys.length + step.row) * 2 + Number(step.isUpright);
  const done = new Set<number>();
  while (open.length && done.size < MOST.steps) {
    const best = open.reduce((one, other) => (other.estimate <= one.estimate ? other : one));
    open.splice(open.indexOf(best), 1);
    if (distance(best.point, end) === 0) return wayTo(best);
    if (done.has(keyOf(best))) continue;
    done.add(keyOf(best));
    for (const [across, down] of MOVES) {
      const [column, row] = [best.column + across, best.row + down];
      const [x, y] = [xs[column], ys[row]];
      if (x === undefined || y === undefined) continue;
      const [point, isUpright] = [{ x, y }, down !== 0];
      const cost = best.cost + distance(best.point, point) + (isUpright === best.isUpright ? 0 : BEND_COST);
      const next = { column, row, point, isUpright, cost, estimate: cost + distance(point, end), before: best };
      const line = spanning(best.point, point);
      if (!done.has(keyOf(next)) && !walls.some((wall) => overlap(wall, line))) open.push(next);
    }
  }
}

const wayTo = ({ before, point }: Step): Point[] => [...(before ? wayTo(before) : []), point];

function rounded(way: Point[]): Route {
  const corners = way.filter((_, index) => {
    const [before, after] = [way[index - 1], way[index + 1]];
    return !before || !after || (before.x !== after.x && before.y !== after.y);
  });
  const towards = (from: Point, to: Point) => {
    const share = Math.min(CORNER / (distance(from, to) || 1), 0.5);
    return `${from.x + (to.x - from.x) * share},${from.y + (to.y - from.y) * share}`;
  };
  const parts = corners.map((point, index) => {
    const [before, after] = [corners[index - 1], corners[index + 1]];
    if (!before || !after) return `${before ? "L" : "M"}${point.x},${point.y}`;
    return `L${towards(point, before)} Q${point.x},${point.y} ${towards(point, after)}`;
  });
  const longest = corners
    .slice(1)
    .map((point, index) => spanning(corners[index] ?? point, point))
    .reduce((one, other) => (other.width + other.height > one.width + one.height ? other : one));
  return [parts.join(" "), longest.x + longest.width / 2, longest.y + longest.height / 2];
}
