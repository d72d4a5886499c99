import { Trash2, X } from "lucide-react";
import { type ReactNode, useMemo, useState } from "react";
import { useApi } from "../api/client";
import type { Members } from "../api/json";
import { useMay } from "../api/session";
import type { NodeCatalog, PaletteEntry, SecretHeadingList } from "../api/types";
import { FoldingContext, OwnFieldsContext, TemplateAreaContext } from "../forms/context";
import { Hint } from "../forms/Field";
import { Fields } from "../forms/Form";
import { amended, only, type Schema, without } from "../forms/schema";
import { typeNamed } from "../graph/catalog";
import { TypeIcon } from "../graph/TypeIcon";
import type { Run } from "../runs/useRun";
import { Button } from "../ui/Button";
import { titleOf } from "../ui/format";
import { JsonEditor } from "./CodeFields";
import { connected, type Drawing, type DrawnNode, edgesOf, labelOf, removed, withNode } from "./definition";
import { asSpelt, fieldsFor, hasCode, INPUT_VARIABLES } from "./nodeFields";
import { portOf, portsOf } from "./ports";
import { bodiesOf, ownMembers } from "./structure";
import { surroundingsOf } from "./surroundings";
import { KindContext, useTools, withArguments } from "./tools";
import { UndoField } from "./UndoField";
import { TemplateArea } from "./VariablePicker";
import { ScopeContext, undoVariables, variablesFor } from "./variables";

interface Props {
  drawing: Drawing;
  node: DrawnNode;
  catalog: NodeCatalog;
  lastRun?: Run;
  onChange: (drawing: Drawing, topic?: string) => void;
}

const editOf = ({ drawing, node, onChange }: Props) => ({
  value: node.data ?? {},
  onChange: (data: Members) => onChange(withNode(drawing, { ...node, data }), `node ${node.id}`),
});

export function NodePanel({ children, ...props }: Props & { children: ReactNode }) {
  const { drawing, node, catalog, onChange } = props;
  const kind = typeNamed(catalog, node.type);
  const [asJson, setAsJson] = useState(false);
  return (
    <>
      <div className="row">
        <TypeIcon type={node.type} group={kind?.group} />
        <h2 className="grow titled">
          {titleOf(node.type)} <code className="muted">{node.id}</code>
        </h2>
        <Button look="quiet" aria-pressed={asJson} onClick={() => setAsJson(!asJson)}>
          JSON
        </Button>
        <Button icon={Trash2} label="Delete this node" onClick={() => onChange(removed(drawing, [node.id]))} />
      </div>
      <Hint text={kind?.description} />
      {children}
      {asJson || !kind ? <JsonEditor {...editOf(props)} /> : <NodeForm {...props} kind={kind} />}
    </>
  );
}

const choiceOf = (nodes: DrawnNode[]): Schema => ({
  enum: nodes.map(({ id }) => id),
  "x-labels": Object.fromEntries(nodes.map((one) => [one.id, labelOf(one)])),
});

/** The schemas of a node's own settings and of the common ones, with a choice wherever they name another node. */
function withNodeChoices({ drawing, node, catalog }: Props, own: Schema) {
  const bodies = bodiesOf(drawing, catalog);
  const body = bodies.find(({ owner }) => owner === node.id);
  const members = body && ownMembers(body, bodies);
  const outputNode = {
    ...choiceOf(drawing.nodes.filter(({ id }) => members?.has(id))),
    title: "Result of each item",
    description: "The node whose output is collected. If none is chosen, that is the first.",
  };
  const fallbackNodeId = choiceOf(drawing.nodes.filter(({ id }) => id !== node.id));
  const { $defs = {} } = catalog.common;
  const RecoveryFallback = amended($defs.RecoveryFallback ?? {}, { fallbackNodeId });
  return { own: amended(own, { outputNode }), common: { ...catalog.common, $defs: { ...$defs, RecoveryFallback } } };
}

function NodeForm({ kind, ...props }: Props & { kind: PaletteEntry }) {
  const { drawing, node, catalog, lastRun } = props;
  const edit = editOf(props);
  const secrets = useApi<SecretHeadingList>(useMay()("editor") ? "/api/workflows/secrets" : null).data?.secrets;
  const tools = useTools(false)?.tools;
  const around = useMemo(() => surroundingsOf(drawing, node.id, catalog, lastRun), [drawing, node, catalog, lastRun]);
  const variables = useMemo(
    () => variablesFor(drawing, node, around, catalog, secrets?.map(({ name }) => name) ?? []),
    [drawing, node, around, catalog, secrets],
  );
  const { own, common } = withNodeChoices(props, asSpelt(withArguments(kind.settings, node, tools), edit.value));
  const isAside = around.standpoint.id !== node.id;
  const area = kind.starts ? undefined : TemplateArea;
  const inputVariables = area && (
    <TemplateAreaContext value={area}>
      <OwnFieldsContext value={INPUT_VARIABLES}>
        <Fields schema={only(common, ["inputVariables"])} {...edit} />
      </OwnFieldsContext>
    </TemplateAreaContext>
  );
  const elsewhere = ["label", "inputVariables", "compensate", ...Object.keys(kind.settings.properties ?? {})];
  return (
    <ScopeContext value={variables}>
      <Fields schema={{ properties: { label: { type: "string" } } }} {...edit} />
      <TemplateAreaContext value={area}>
        <FoldingContext value>
          <KindContext value={kind}>
            <OwnFieldsContext value={fieldsFor(kind)}>
              <Fields key={kind.type} schema={own} {...edit} />
            </OwnFieldsContext>
          </KindContext>
          {hasCode(kind) && inputVariables}
          {((kind.kind === "effect" && !around.isUndo) || edit.value.compensate != null) && (
            <UndoField {...props} variables={undoVariables(around)} />
          )}
        </FoldingContext>
      </TemplateAreaContext>
      {isAside && (
        <Hint
          text={`It needs no edge: it ${around.isUndo ? "undoes" : "stands in for"} “${labelOf(around.standpoint)}”.`}
        />
      )}
      {!around.isUndo && <Connections {...props} />}
      <details className="more">
        <summary>Retries, time-out and more</summary>
        <div className="stack">
          {!hasCode(kind) && inputVariables}
          <Fields schema={without(common, elsewhere)} {...edit} />
        </div>
      </details>
    </ScopeContext>
  );
}

/** The node's edges, for those who do not drag. */
function Connections({ drawing, node, catalog, onChange }: Props) {
  const kind = typeNamed(catalog, node.type);
  const outgoing = [...edgesOf(drawing).entries()].filter(([, edge]) => edge.source === node.id);
  const labels = new Map(drawing.nodes.map((one) => [one.id, labelOf(one)]));
  const ports = portsOf(
    node,
    outgoing.map(([, edge]) => edge),
    kind,
  );
  if (!ports.length) return null;
  return (
    <fieldset className="group">
      <legend>Then</legend>
      {ports.map((port) => (
        <div key={port} className="row wrap connection">
          <code>{port}</code>
          {outgoing
            .filter(([, edge]) => portOf(edge, kind) === port)
            .map(([index, { target }]) => (
              <Button
                key={index}
                aria-label={`Disconnect ${labels.get(target)}`}
                onClick={() => onChange(removed(drawing, [], [index]))}
              >
                {labels.get(target) ?? target} <X size={14} aria-hidden />
              </Button>
            ))}
          <select
            aria-label={`Connect ${port} to`}
            value=""
            onChange={({ target }) => onChange(connected(drawing, node.id, port, target.value))}
          >
            <option value="">Connect…</option>
            {[...labels].map(
              ([id, label]) =>
                id !== node.id && (
                  <option key={id} value={id}>
                    {label}
                  </option>
                ),
            )}
          </select>
        </div>
      ))}
    </fieldset>
  );
}
