import { type Edge, ReactFlowProvider } from "@xyflow/react";
import { useMemo } from "react";
import type { Graph } from "../api/types";
import { Canvas } from "./Canvas";
import { typeNamed, useCatalog } from "./catalog";
import { layOut } from "./layout";
import { type Card, ERROR_PORT, type Mark, PLAIN_PORT, wasTaken } from "./NodeCard";

type Flat = { nodes: Graph["nodes"]; edges: (Graph["edges"][number] & { inward: boolean })[] };

/** The nodes and edges of a graph and of all the bodies in it. A body hangs from the node that runs it. */
export function flatten(graph: Graph, owner = ""): Flat {
  const bodies = graph.nodes.flatMap((node) => (node.bodies ?? []).map((body) => flatten(body, node.id)));
  const edges = graph.edges.map((edge) => ({
    ...edge,
    inward: !edge.source,
    source: edge.carries ?? (edge.source || owner),
  }));
  const nodes = [...graph.nodes, ...bodies.flatMap((body) => body.nodes)];
  return {
    nodes: [...new Map(nodes.map((node) => [node.id, node])).values()],
    edges: [...edges.filter((edge) => edge.source), ...bodies.flatMap((body) => body.edges)],
  };
}

interface Props {
  graph: Graph;
  marks?: Map<string, Mark>;
  selected?: string;
  onSelect?: (nodeId?: string) => void;
}

/** A flow of any format, read-only. */
export function GraphView({ graph, marks, selected, onSelect }: Props) {
  const catalog = useCatalog().data;
  const flat = useMemo(() => flatten(graph), [graph]);
  const places = useMemo(
    () =>
      layOut(
        flat.nodes.map((node) => node.id),
        flat.edges,
      ),
    [flat],
  );
  const cards = useMemo(
    () =>
      flat.nodes.map(
        ({ id, type, label }): Card => ({
          id,
          type: "card",
          position: places.get(id) ?? { x: 0, y: 0 },
          selected: id === selected,
          data: {
            label: label ?? undefined,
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
        const className = taken ? "taken" : ports.includes(ERROR_PORT) ? "on-error" : undefined;
        return {
          id,
          source,
          target,
          className,
          label: group
            .map((edge) => portOf(edge) ?? (edge.inward && "inside"))
            .filter(Boolean)
            .join(", "),
        };
      },
    );
  }, [flat, marks]);
  return (
    <ReactFlowProvider>
      <Canvas
        cards={cards}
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
