import { type Edge, ReactFlowProvider } from "@xyflow/react";
import { useMemo } from "react";
import type { Graph } from "../api/types";
import { Canvas } from "./Canvas";
import { typeNamed, useCatalog } from "./catalog";
import { type Body, layOut, type Point } from "./layout";
import { type Card, ERROR_PORT, type Mark, PLAIN_PORT, wasTaken } from "./NodeCard";
import { bodyTitle, summaryOf } from "./summary";

/** `into` is set on an edge from a node to a graph that it holds. */
type Flat = { nodes: Graph["nodes"]; edges: (Graph["edges"][number] & { into?: "inside" | "undo" })[] };

/** The nodes and edges of a graph, and of all the bodies and undos in it. Each hangs from the node that has it. */
export function flatten(graph: Graph, owner = "", into: "inside" | "undo" = "inside"): Flat {
  const inner = graph.nodes.flatMap((node) => [
    ...(node.bodies ?? []).map((body) => flatten(body, node.id)),
    ...(node.undo ? [flatten(node.undo, node.id, "undo")] : []),
  ]);
  const edges = graph.edges.map((edge) => ({
    ...edge,
    into: edge.source ? undefined : into,
    source: edge.carries ?? (edge.source || owner),
  }));
  const nodes = [...graph.nodes, ...inner.flatMap((body) => body.nodes)];
  return {
    nodes: [...new Map(nodes.map((node) => [node.id, node])).values()],
    edges: [...edges.filter((edge) => edge.source), ...inner.flatMap((body) => body.edges)],
  };
}

const bodiesIn = ({ nodes }: Flat): Body[] =>
  nodes.flatMap(({ id, settings, bodies: [body] = [] }) =>
    body && settings?.itemVariable
      ? { owner: id, members: new Set(flatten(body).nodes.map((node) => node.id)), title: bodyTitle(settings) }
      : [],
  );

interface Props {
  graph: Graph;
  /** By default it is laid out. */
  places?: Map<string, Point>;
  marks?: Map<string, Mark>;
  selected?: string;
  onSelect?: (nodeId?: string) => void;
}

/** A flow of any format, read-only. */
export function GraphView({ graph, places: given, marks, selected, onSelect }: Props) {
  const catalog = useCatalog().data;
  const flat = useMemo(() => flatten(graph), [graph]);
  const bodies = useMemo(() => bodiesIn(flat), [flat]);
  const places = useMemo(() => {
    const ids = flat.nodes.map((node) => node.id);
    return given ?? layOut(ids, flat.edges, bodies);
  }, [given, flat, bodies]);
  const cards = useMemo(
    () =>
      flat.nodes.map(
        ({ id, type, label, settings }): Card => ({
          id,
          type: "card",
          position: places.get(id) ?? { x: 0, y: 0 },
          selected: id === selected,
          data: {
            label: label ?? id.replace(/^(.*):undo$/, "Undo $1"),
            summary: summaryOf(type, settings),
            type,
            kind: typeNamed(catalog, type),
            ports: [PLAIN_PORT],
            ...marks?.get(id),
          },
        }),
      ),
    [flat, places, catalog, marks, selected],
  );
  const edges = useMemo(() => {
    const portOf = ({ branch, onError }: Graph["edges"][number]) => (onError ? ERROR_PORT : branch);
    // Edges between the same two nodes would cover each other, so they are drawn as one.
    return [...Map.groupBy(flat.edges, ({ source, target }) => JSON.stringify([source, target]))].map(
      ([id, group]): Edge => {
        const [source, target] = JSON.parse(id);
        const ports = group.map(portOf);
        const taken = ports.some((port) => wasTaken(marks, source, target, port ?? undefined));
        const className = group.some(({ into }) => into === "undo")
          ? "aside"
          : ports.includes(ERROR_PORT) && "on-error";
        return {
          id,
          source,
          target,
          className: taken ? "taken" : className || undefined,
          label: group
            .map(
              (edge) =>
                portOf(edge) ??
                (bodies.some(({ owner }) => owner === source) && edge.into === "inside" ? undefined : edge.into),
            )
            .filter(Boolean)
            .join(", "),
        };
      },
    );
  }, [flat, bodies, marks]);
  return (
    <ReactFlowProvider>
      <Canvas
        cards={cards}
        bodies={bodies}
        edges={edges}
        className="read-only"
        nodesDraggable={false}
        nodesConnectable={false}
        edgesFocusable={false}
        onPaneClick={() => onSelect?.(undefined)}
        onNodesChange={(changes) => {
          for (const change of changes) if (change.type === "select" && change.selected) onSelect?.(change.id);
        }}
      />
    </ReactFlowProvider>
  );
}
