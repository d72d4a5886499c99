import { BaseEdge, EdgeLabelRenderer, type EdgeProps, getBezierPath, Position, useReactFlow } from "@xyflow/react";
import { Plus, X } from "lucide-react";
import { memo, useContext, useMemo, useState } from "react";
import { AddContext, ObstaclesContext, type Spot } from "./context";
import { grown, NODE_WIDTH, type Point } from "./layout";
import { PLAIN_PORT } from "./NodeCard";
import { covers, route } from "./routing";

const LANES = [14, 20, 26];
const SIDES: Partial<Record<Position, number>> = { [Position.Left]: -1, [Position.Right]: 1 };
/** How far from its card an edge may begin or end. */
const PORT_SIZE = 8;

export const RoutedEdge = memo((edge: EdgeProps) => {
  const { id, source, target, sourceX, sourceY, targetX, targetY, sourcePosition } = edge;
  const { cards, frames } = useContext(ObstaclesContext);
  const mayAdd = useContext(AddContext) && edge.selectable;
  const [hovered, setHovered] = useState(false);
  const found = useMemo(() => {
    const ends = { from: { x: sourceX, y: sourceY }, side: SIDES[sourcePosition] ?? 0, to: { x: targetX, y: targetY } };
    const [first, last] = [cards.get(source), cards.get(target)];
    const isAtRest =
      first &&
      last &&
      covers(grown(first, PORT_SIZE), ends.from) &&
      Math.hypot(last.x + NODE_WIDTH / 2 - targetX, last.y - targetY) < PORT_SIZE;
    if (!isAtRest) return;
    const foreign = frames.filter(({ members }) => !members.has(source) && !members.has(target));
    const lane = [...id].reduce((sum, letter) => sum + letter.charCodeAt(0), 0) % LANES.length;
    return route(ends, [...cards.values(), ...foreign], LANES[lane] as number);
  }, [id, source, target, sourceX, sourceY, targetX, targetY, sourcePosition, cards, frames]);
  const [path, x, y] = found ?? getBezierPath(edge);
  return (
    <g onPointerEnter={() => setHovered(true)} onPointerLeave={() => setHovered(false)}>
      <BaseEdge path={path} label={edge.label} labelX={x} labelY={y} />
      {mayAdd && (hovered || edge.selected) && (
        <EdgeTools at={{ x, y }} spot={{ source, port: edge.sourceHandleId ?? PLAIN_PORT, edge: Number(id) }} />
      )}
    </g>
  );
});

function EdgeTools({ at, spot }: { at: Point; spot: Spot }) {
  const add = useContext(AddContext);
  const { deleteElements } = useReactFlow();
  const tools = [
    { name: "Insert a node here", Icon: Plus, act: () => add?.(spot) },
    { name: "Remove this edge", Icon: X, act: () => deleteElements({ edges: [{ id: String(spot.edge) }] }) },
  ];
  return (
    <EdgeLabelRenderer>
      <div className="edge-tools nodrag nopan" style={{ left: at.x, top: at.y }}>
        {tools.map(({ name, Icon, act }) => (
          <button
            key={name}
            type="button"
            className="plus"
            aria-label={name}
            title={name}
            onClick={(event) => {
              event.stopPropagation();
              act();
            }}
          >
            <Icon size={13} aria-hidden />
          </button>
        ))}
      </div>
    </EdgeLabelRenderer>
  );
}
