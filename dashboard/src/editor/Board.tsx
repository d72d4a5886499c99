import { type Edge, type EdgeChange, type NodeChange, useReactFlow } from "@xyflow/react";
import { useMemo, useRef, useState } from "react";
import { parse, parseOrText, pretty } from "../api/json";
import type { NodeCatalog } from "../api/types";
import { Canvas, FIT } from "../graph/Canvas";
import { typeNamed } from "../graph/catalog";
import { NODE_HEIGHT, NODE_WIDTH, type Point } from "../graph/layout";
import { type Card, ERROR_PORT, type Mark, PLAIN_PORT, wasTaken } from "../graph/NodeCard";
import {
  added,
  connected,
  type Drawing,
  edgesOf,
  excerpt,
  freePlace,
  isDrawing,
  labelOf,
  moved,
  pasted,
  removed,
} from "./definition";
import { DRAGGED, Palette } from "./Palette";
import { ITEM_PORT, portOf, portsOf } from "./ports";
import type { Stencil } from "./tools";
import { isElsewhere, useDocumentEvent, useShortcuts } from "./useShortcuts";

interface Props {
  /** Every node has its position. */
  drawing: Drawing;
  catalog: NodeCatalog;
  marks: Map<string, Mark>;
  selected: string[];
  onSelect: (update: (selected: string[]) => string[]) => void;
  onChange: (drawing: Drawing) => void;
}

const SMALL_FLOW = 15;

function selectionAfter(selected: string[], changes: (NodeChange | EdgeChange)[]) {
  const ids = new Set(selected);
  for (const change of changes) if (change.type === "select") ids[change.selected ? "add" : "delete"](change.id);
  return [...ids];
}

function draw(drawing: Drawing, catalog: NodeCatalog) {
  const outgoing = Map.groupBy(edgesOf(drawing), (edge) => edge.source);
  const kinds = new Map(drawing.nodes.map((node) => [node.id, typeNamed(catalog, node.type)]));
  const cards = drawing.nodes.map((node): Card => {
    const kind = kinds.get(node.id);
    const data = {
      label: labelOf(node),
      type: node.type,
      kind,
      ports: portsOf(node, outgoing.get(node.id) ?? [], kind),
    };
    return { id: node.id, type: "card", position: node.position as Point, data };
  });
  const edges = edgesOf(drawing).map((edge, index): Edge => {
    const sourceHandle = portOf(edge, kinds.get(edge.source));
    const className = sourceHandle === ERROR_PORT ? "on-error" : undefined;
    return { id: String(index), source: edge.source, target: edge.target, sourceHandle, className };
  });
  return { cards, edges };
}

/** The palette and the canvas on which a flow is edited. */
export function Board({ drawing, catalog, marks, selected, onSelect, onChange }: Props) {
  const { screenToFlowPosition, fitView, setCenter, getZoom } = useReactFlow();
  const stage = useRef<HTMLDivElement>(null);
  const [selectedEdges, setSelectedEdges] = useState<string[]>([]);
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
    onChange(changed);
    onSelect(() => ids);
    setSelectedEdges([]);
  }

  function centredOn(x: number, y: number) {
    const point = screenToFlowPosition({ x, y });
    return { x: Math.round(point.x - NODE_WIDTH / 2), y: Math.round(point.y - NODE_HEIGHT / 2) };
  }

  /** After the selected node, joined to its first free port; or else in the middle of the view. */
  function append({ type, data }: Stencil) {
    const after = selected.length === 1 ? cards.find((card) => card.selected) : undefined;
    const { x, y, width, height } = stage.current?.getBoundingClientRect() ?? new DOMRect();
    const wanted = after
      ? { x: after.position.x, y: after.position.y + NODE_HEIGHT + 56 }
      : centredOn(x + width / 2, y + height / 2);
    const place = freePlace(drawing, wanted);
    const [changed, id] = added(drawing, type, data, place);
    const ports = typeNamed(catalog, type)?.starts
      ? []
      : (after?.data.ports.filter((port) => port !== ERROR_PORT) ?? []);
    const port =
      ports.find((one) => !edges.some((edge) => edge.source === after?.id && edge.sourceHandle === one)) ?? ports[0];
    commit(after && port ? connected(changed, after.id, port, id) : changed, [id]);
    if (cards.length < SMALL_FLOW) requestAnimationFrame(() => fitView(FIT));
    else setCenter(place.x + NODE_WIDTH / 2, place.y, { zoom: getZoom() });
  }

  function onNodesChange(changes: NodeChange[]) {
    if (changes.some((change) => change.type === "select")) onSelect((before) => selectionAfter(before, changes));
    const places = changes.flatMap((change) =>
      change.type === "position" && change.position && !change.dragging
        ? [[change.id, { x: Math.round(change.position.x), y: Math.round(change.position.y) }] as const]
        : [],
    );
    if (places.length) onChange(moved(drawing, new Map(places)));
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
    if (!isElsewhere(event) && isDrawing(copied)) commit(...pasted(drawing, copied));
  });
  useShortcuts({
    delete: remove,
    backspace: remove,
    "mod+a": () => onSelect(() => cards.map((card) => card.id)),
    "mod+d": () => selected.length && commit(...pasted(drawing, excerpt(drawing, selected))),
    "/": () => document.querySelector<HTMLElement>(".palette input")?.focus(),
  });

  return (
    <>
      <Palette catalog={catalog} onAdd={append} />
      <div className="stage" ref={stage}>
        <Canvas
          cards={cards}
          edges={edges}
          onNodesChange={onNodesChange}
          onEdgesChange={(changes) => setSelectedEdges((before) => selectionAfter(before, changes))}
          onConnect={({ source, sourceHandle, target }) =>
            onChange(connected(drawing, source, sourceHandle ?? PLAIN_PORT, target))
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
      </div>
    </>
  );
}
