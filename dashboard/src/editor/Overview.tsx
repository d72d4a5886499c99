/** The Edit tab, where it has no node's form to show. */

import type { ReactNode } from "react";
import type { Members } from "../api/json";
import type { Graph } from "../api/types";
import { Field } from "../forms/Field";
import { flatten } from "../graph/GraphView";
import { typeTitle } from "../ui/format";
import { Value } from "../ui/Value";
import { type DrawnNode, labelOf } from "./definition";

const KEYS = {
  "/": "Search the palette",
  Enter: "Add the first match",
  "{{": "Insert a variable in a field",
  Delete: "Remove the selection",
  "Shift + drag": "Select several",
  "Ctrl + C, V, D": "Copy, paste, duplicate",
  "Ctrl + Z, Y": "Undo, redo",
  "Ctrl + S": "Save a draft",
};

export const Overview = ({
  description,
  onDescribe,
}: {
  description: unknown;
  onDescribe: (text: unknown) => void;
}) => (
  <>
    <Field
      label="Description"
      schema={{ type: "string", description: "Shown in the list of flows, and above its form." }}
      value={description}
      onChange={(text) => onDescribe(text ?? "")}
    />
    <p className="muted ruled">
      Select a node to edit it. Add one with a <strong>+</strong> under a node or on an edge, or from the palette. Drag
      from a port to connect two nodes; the port on the right is taken on an error.
    </p>
    <dl className="facts keys">
      {Object.entries(KEYS).map(([keys, action]) => [
        <dt key={keys}>
          <kbd>{keys}</kbd>
        </dt>,
        <dd key={action}>{action}</dd>,
      ])}
    </dl>
  </>
);

interface ReadOnlyProps {
  definition: Members;
  graph?: Graph;
  /** The selected node as it is drawn. Without it, the node is looked up in the graph. */
  node?: DrawnNode;
  nodeId?: string;
  /** Why the flow cannot be changed here. */
  children: ReactNode;
}

export function ReadOnly({ definition, graph, node: drawn, nodeId, children }: ReadOnlyProps) {
  const node = drawn
    ? { ...drawn, label: labelOf(drawn), settings: drawn.data }
    : graph && flatten(graph).nodes.find(({ id }) => id === nodeId);
  if (node) {
    return (
      <>
        <h2 className="titled">
          {typeTitle(node.type)} <code className="muted">{node.label ?? node.id}</code>
        </h2>
        <Value title="Settings" value={node.settings ?? {}} />
      </>
    );
  }
  return (
    <>
      <p className="muted">{children} Select a node to see its settings.</p>
      <details className="more" open={!graph}>
        <summary>Its document</summary>
        <Value title="Document" value={definition} code />
      </details>
    </>
  );
}
