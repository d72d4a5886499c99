import {
  applyNodeChanges,
  Background,
  Controls,
  type Edge,
  ReactFlow,
  type ReactFlowProps,
  useReactFlow,
  useStore,
  ViewportPortal,
} from "@xyflow/react";
import { useEffect, useMemo, useRef, useState } from "react";
import { ObstaclesContext } from "./context";
import { type Body, boxAt, framesOf, NODE_HEIGHT, NODE_WIDTH } from "./layout";
import { Minimap } from "./Minimap";
import { type Card, NodeCard } from "./NodeCard";
import { RoutedEdge } from "./RoutedEdge";

const NODE_TYPES = { card: NodeCard };
const EDGE_TYPES = { default: RoutedEdge };
/** One element for good, which React passes over when a drag draws the canvas again. */
const MINIMAP = <Minimap />;
export const FIT = { maxZoom: 1, padding: 0.12 };
const FAR_ZOOM = 0.4;
const MANY = 150;

/** Keeps the very object of each card that has not changed, so that only the others are drawn again. */
function reconcile(shown: Card[], wanted: Card[]): Card[] {
  const before = new Map(shown.map((card) => [card.id, card]));
  const looks = ({ position, selected, data }: Card) =>
    JSON.stringify([position, selected, { ...data, kind: data.kind?.type }]);
  return wanted.map((card) => {
    const old = before.get(card.id);
    if (old && (old.dragging || looks(old) === looks(card))) return old;
    return { ...card, width: NODE_WIDTH, height: NODE_HEIGHT, measured: old?.measured };
  });
}

/** From far away a card shows only its name. Painting the rest, which is too small to read, is what slows a drag. */
function Ground() {
  return useStore(({ transform: [, , zoom] }) => zoom < FAR_ZOOM) ? <i className="far" /> : <Background gap={20} />;
}

/** A turned phone or a narrowed window would otherwise leave the flow out of sight. */
function Refit() {
  const { fitView } = useReactFlow();
  const width = useStore((state) => state.width);
  const fitted = useRef(innerWidth);
  useEffect(() => {
    if (width && fitted.current !== innerWidth) fitView(FIT);
    fitted.current = innerWidth;
  }, [width, fitView]);
  return null;
}

const placesOf = (cards: Card[]) => new Map(cards.map(({ id, position }) => [id, position]));

function Frames({ bodies, cards }: { bodies: Body[]; cards: Card[] }) {
  return (
    <ViewportPortal>
      {framesOf(bodies, placesOf(cards))
        .toReversed()
        .map(({ owner, title, x, y, width, height }) => (
          <div key={owner} className="frame" data-owner={owner} style={{ left: x, top: y, width, height }}>
            {title}
          </div>
        ))}
    </ViewportPortal>
  );
}

/** They are the same objects until something moves, as every edge is routed anew when they change. */
function useObstacles(cards: Card[], bodies: Body[]) {
  const arrangement = useMemo(
    () => JSON.stringify([[...placesOf(cards)], bodies.map(({ owner, members }) => [owner, ...members])]),
    [cards, bodies],
  );
  return useMemo(
    () => ({
      cards: new Map(cards.map(({ id, position }) => [id, boxAt(position)])),
      frames: framesOf(bodies, placesOf(cards)),
    }),
    [arrangement],
  );
}

type Props = { cards: Card[]; bodies: Body[] } & ReactFlowProps<Card, Edge>;

/** Draws cards and edges. A drag stays in here until it ends, so nothing else is drawn again meanwhile. */
export function Canvas({ cards, bodies, onNodesChange, ...rest }: Props) {
  const [state, setState] = useState({ cards, shown: reconcile([], cards) });
  if (state.cards !== cards) setState({ cards, shown: reconcile(state.shown, cards) });
  return (
    <ObstaclesContext value={useObstacles(cards, bodies)}>
      <ReactFlow
        edgeTypes={EDGE_TYPES}
        nodes={state.shown}
        nodeTypes={NODE_TYPES}
        onNodesChange={(changes) => {
          setState((now) => ({ ...now, shown: applyNodeChanges(changes, now.shown) }));
          onNodesChange?.(changes);
        }}
        fitView
        fitViewOptions={FIT}
        minZoom={0.25}
        onlyRenderVisibleElements={cards.length > MANY}
        deleteKeyCode={null}
        attributionPosition="bottom-right"
        {...rest}
      >
        <Ground />
        <Refit />
        <Controls showInteractive={false} fitViewOptions={FIT} />
        {bodies.length > 0 && <Frames bodies={bodies} cards={state.shown} />}
        {MINIMAP}
      </ReactFlow>
    </ObstaclesContext>
  );
}
