import { Trash2, X } from "lucide-react";
import { type ReactNode, useState } from "react";
import { useApi } from "../api/client";
import { isMembers, type Members, parseOrText, pretty } from "../api/json";
import { useMay } from "../api/session";
import type { NodeCatalog, SecretHeadingList } from "../api/types";
import { FoldingContext, VariablesContext } from "../forms/context";
import { Hint } from "../forms/Field";
import { Fields } from "../forms/Form";
import { without } from "../forms/schema";
import { typeNamed } from "../graph/catalog";
import { TypeIcon } from "../graph/TypeIcon";
import type { Progress } from "../runs/progress";
import { Button } from "../ui/Button";
import { titleOf } from "../ui/format";
import { Failure } from "../ui/Notices";
import { connected, type Drawing, type DrawnNode, edgesOf, labelOf, removed, withNode } from "./definition";
import { portOf, portsOf } from "./ports";
import { useTools, withArguments } from "./tools";
import { variablesFor } from "./variables";

interface Props {
  drawing: Drawing;
  node: DrawnNode;
  catalog: NodeCatalog;
  trial?: Progress;
  onChange: (drawing: Drawing, topic?: string) => void;
}

export function NodePanel({ children, ...props }: Props & { children: ReactNode }) {
  const { drawing, node, catalog, trial, onChange } = props;
  const kind = typeNamed(catalog, node.type);
  const secrets = useApi<SecretHeadingList>(useMay()("editor") ? "/api/workflows/secrets" : null).data?.secrets ?? [];
  const tools = useTools(false)?.tools;
  const [asJson, setAsJson] = useState(false);
  const edit = {
    value: node.data ?? {},
    onChange: (data: Members) => onChange(withNode(drawing, { ...node, data }), `node ${node.id}`),
  };
  const variables = kind?.starts
    ? undefined
    : variablesFor(
        drawing,
        node,
        catalog,
        secrets.map(({ name }) => name),
        trial,
      );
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
      {asJson || !kind ? (
        <JsonEditor {...edit} />
      ) : (
        <>
          <Fields schema={{ properties: { label: { type: "string" } } }} {...edit} />
          <VariablesContext value={variables}>
            <FoldingContext value>
              <Fields key={kind.type} schema={withArguments(kind.settings, node, tools)} {...edit} />
            </FoldingContext>
            <Connections {...props} />
            <details className="more">
              <summary>Retries, time-out and more</summary>
              <div className="stack">
                <Fields
                  schema={without(catalog.common, ["label", ...Object.keys(kind.settings.properties ?? {})])}
                  {...edit}
                />
              </div>
            </details>
          </VariablesContext>
        </>
      )}
    </>
  );
}

/** All of a node's settings, also those that its form does not know. */
function JsonEditor({ value, onChange }: { value: Members; onChange: (value: Members) => void }) {
  const [typed, setTyped] = useState<string>();
  const broken = typed !== undefined && !isMembers(parseOrText(typed));
  return (
    <>
      <textarea
        className="code"
        aria-label="Settings as JSON"
        spellCheck={false}
        value={typed ?? pretty(value)}
        onBlur={() => broken || setTyped(undefined)}
        onChange={({ target }) => {
          const read = parseOrText(target.value);
          setTyped(target.value);
          if (isMembers(read)) onChange(read);
        }}
      />
      <Failure error={broken ? "This is not a JSON object, so it has not been applied." : undefined} />
    </>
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
