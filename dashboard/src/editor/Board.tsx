import { type EdgeChange, type NodeChange, type OnConnectEnd, useReactFlow } from "@xyflow/react";
import { useMemo, useRef, useState } from "react";
import { parse, parseOrText, pretty } from "../api/json";
import type { NodeCatalog } from "../api/types";
import { Canvas, FIT } from "../graph/Canvas";
import { typeNamed } from "../graph/catalog";
import { AddContext, type Spot } from "../graph/context";
import { NODE_HEIGHT, NODE_WIDTH } from "../graph/layout";
import { ASIDE_PORT, ERROR_PORT, ITEM_PORT, type Mark, PLAIN_PORT, wasTaken } from "../graph/NodeCard";
import { Dialog } from "../ui/Dialog";
import { addedAt, pasted } from "./adding";
import { draw } from "./cards";
import { added, connected, type Drawing, excerpt, isDrawing, moved, removed } from "./definition";
import { DRAGGED, Palette } from "./Palette";
import { freePlace, placesIn } from "./placing";
import type { Stencil } from "./tools";
import { isElsewhere, useDocumentEvent, useShortcuts } from "./useShortcuts";

interface Props {
  /** Every node has its position. */
  drawing: Drawing;
  catalog: NodeCatalog;
  marks: Map<string, Mark>;
  selected: string[];
  onSelect: (update: (selected: string[]) => string[]) => void;
  /** Without it, the flow is only shown. */
  onChange?: (drawing: Drawing) => void;
}

const SMALL_FLOW = 15;
const FIXED = { className: "read-only", nodesDraggable: false, nodesConnectable: false, edgesFocusable: false };

function selectionAfter(selected: string[], changes: (NodeChange | EdgeChange)[]) {
  const ids = new Set(selected);
  for (const change of changes) if (change.type === "select") ids[change.selected ? "add" : "delete"](change.id);
  return [...ids];
}

/** The palette and the canvas on which a flow is edited. */
export function Board({ drawing, catalog, marks, selected, onSelect, onChange }: Props) {
  const { screenToFlowPosition, fitView, setCenter, getZoom } = useReactFlow();
  const stage = useRef<HTMLDivElement>(null);
  const [selectedEdges, setSelectedEdges] = useState<string[]>([]);
  const [spot, setSpot] = useState<Spot>();
  const drawn = useMemo(() => draw(drawing, catalog), [drawing, catalog]);
  const cards = useMemo(
    () =>
      drawn.cards.map((card) => ({
        ...card,
        selected: selected.includes(card.id),
        data: { ...card.data, ...marks.get(card.id) },
      })),
    [drawn, selected, marks],
  );
  const edges = useMemo(
    () =>
      drawn.edges.map((edge) => {
        if (selectedEdges.includes(edge.id)) return { ...edge, selected: true };
        const port = [PLAIN_PORT, ITEM_PORT].includes(edge.sourceHandle ?? "") ? undefined : edge.sourceHandle;
        return wasTaken(marks, edge.source, edge.target, port ?? undefined) ? { ...edge, className: "taken" } : edge;
      }),
    [drawn, selectedEdges, marks],
  );

  function commit(changed: Drawing, ids: string[]) {
    if (!onChange) return;
    onChange(changed);
    onSelect(() => ids);
    setSelectedEdges([]);
  }

  function centredOn(x: number, y: number) {
    const point = screenToFlowPosition({ x, y });
    return { x: Math.round(point.x - NODE_WIDTH / 2), y: Math.round(point.y - NODE_HEIGHT / 2) };
  }

  function show([changed, id]: [Drawing, string]) {
    commit(changed, [id]);
    const { x = 0, y = 0 } = placesIn(changed).get(id) ?? {};
    if (cards.length < SMALL_FLOW) requestAnimationFrame(() => fitView(FIT));
    else setCenter(x + NODE_WIDTH / 2, y, { zoom: getZoom() });
  }

  /** After the selected node, joined to its first free port; or else in the middle of the view. */
  function append(stencil: Stencil) {
    const after = selected.length === 1 ? cards.find((card) => card.selected) : undefined;
    const port = after?.data.free?.[0] ?? after?.data.ports.find((one) => one !== ERROR_PORT && one !== ASIDE_PORT);
    if (after && port && fits(stencil)) return show(addedAt(drawing, { source: after.id, port }, stencil, catalog));
    const { x, y, width, height } = stage.current?.getBoundingClientRect() ?? new DOMRect();
    const place = freePlace(placesIn(drawing), centredOn(x + width / 2, y + height / 2));
    show(added(drawing, stencil.type, stencil.data, place));
  }

  /** Nothing leads to a trigger, and no edge goes on from an end. */
  function fits({ type }: Stencil) {
    const kind = typeNamed(catalog, type);
    return !kind?.starts && (spot?.edge === undefined || kind?.ports.length !== 0);
  }

  /** A line that is let go on a card leads to that card, and one on the ground to a new node. */
  const onConnectEnd: OnConnectEnd = (event, { isValid, fromHandle }) => {
    if (isValid || fromHandle?.type !== "source") return;
    const { clientX, clientY } = "changedTouches" in event ? (event.changedTouches[0] as Touch) : event;
    const under = document.elementFromPoint(clientX, clientY);
    const target = cards.find(({ id }) => id === under?.closest<HTMLElement>(".react-flow__node")?.dataset.id);
    const [source, port] = [fromHandle.nodeId, fromHandle.id ?? PLAIN_PORT];
    if (target && target.id !== source && !target.data.kind?.starts)
      onChange?.(connected(drawing, source, port, target.id));
    else if (under?.matches(".react-flow__pane"))
      setSpot({ source, port, place: centredOn(clientX, clientY + (getZoom() * NODE_HEIGHT) / 2) });
  };

  function onEdgesChange(changes: EdgeChange[]) {
    setSelectedEdges((before) => selectionAfter(before, changes));
    const gone = changes.flatMap((change) => (change.type === "remove" ? Number(change.id) : []));
    if (gone.length) commit(removed(drawing, [], gone), selected);
  }

  function onNodesChange(changes: NodeChange[]) {
    if (changes.some((change) => change.type === "select")) onSelect((before) => selectionAfter(before, changes));
    const places = changes.flatMap((change) =>
      change.type === "position" && change.position && !change.dragging
        ? [[change.id, { x: Math.round(change.position.x), y: Math.round(change.position.y) }] as const]
        : [],
    );
    if (places.length) onChange?.(moved(drawing, new Map(places)));
  }

  const remove = () =>
    selected.length + selectedEdges.length > 0 && commit(removed(drawing, selected, selectedEdges.map(Number)), []);

  function copy(event: ClipboardEvent) {
    if (isElsewhere(event) || !selected.length) return;
    event.preventDefault();
    event.clipboardData?.setData("text/plain", pretty(excerpt(drawing, selected)));
    if (event.type === "cut") remove();
  }

  useDocumentEvent("copy", copy);
  useDocumentEvent("cut", copy);
  useDocumentEvent("paste", (event) => {
    const copied = parseOrText(event.clipboardData?.getData("text/plain") ?? "");
    if (!isElsewhere(event) && isDrawing(copied)) commit(...pasted(drawing, copied, catalog));
  });
  useShortcuts({
    delete: remove,
    backspace: remove,
    "mod+a": () => onSelect(() => cards.map((card) => card.id)),
    "mod+d": () => selected.length && commit(...pasted(drawing, excerpt(drawing, selected), catalog)),
    "/": () => document.querySelector<HTMLElement>(".palette input")?.focus(),
  });

  return (
    <>
      {onChange && <Palette catalog={catalog} onAdd={append} />}
      <div className="stage" ref={stage}>
        <AddContext value={onChange && setSpot}>
          <Canvas
            {...(onChange ? {} : FIXED)}
            cards={cards}
            bodies={drawn.bodies}
            onConnectEnd={onConnectEnd}
            edges={edges}
            onNodesChange={onNodesChange}
            onEdgesChange={onEdgesChange}
            onConnect={({ source, sourceHandle, target }) =>
              onChange?.(connected(drawing, source, sourceHandle ?? PLAIN_PORT, target))
            }
            onDragOver={(event) => event.preventDefault()}
            onDrop={(event) => {
              event.preventDefault();
              if (!event.dataTransfer.types.includes(DRAGGED)) return;
              const { type, data } = parse<Stencil>(event.dataTransfer.getData(DRAGGED));
              const [changed, id] = added(drawing, type, data, centredOn(event.clientX, event.clientY));
              commit(changed, [id]);
            }}
          />
        </AddContext>
      </div>
      {spot && (
        <Dialog title={spot.edge === undefined ? "Add a node" : "Insert a node"} onClose={() => setSpot(undefined)}>
          <Palette
            catalog={catalog}
            fits={fits}
            onAdd={(stencil) => {
              show(addedAt(drawing, spot, stencil, catalog));
              setSpot(undefined);
            }}
          />
        </Dialog>
      )}
    </>
  );
}
