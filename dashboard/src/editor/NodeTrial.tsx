import { FlaskConical } from "lucide-react";
import { useState } from "react";
import { flowPath, url } from "../api/client";
import { asText, type Members } from "../api/json";
import { launch } from "../api/sending";
import type { NodeCatalog } from "../api/types";
import { Field } from "../forms/Field";
import { Form } from "../forms/Form";
import type { Schema } from "../forms/schema";
import type { Run } from "../runs/useRun";
import { Result } from "../trial/UsePage";
import { Button } from "../ui/Button";
import { Dialog } from "../ui/Dialog";
import { titleOf } from "../ui/format";
import { type Drawing, type DrawnNode, labelOf } from "./definition";
import { itemNameOf, surroundingsOf, typesIn } from "./surroundings";

interface Props {
  flowId: string;
  drawing: Drawing;
  node: DrawnNode;
  catalog: NodeCatalog;
  lastRun?: Run;
}

const MOST_ITEMS = 200;
/** Keeps the field of a loop's item apart from the others, whatever the item is called. */
const fieldOf = (loop: DrawnNode) => `item ${itemNameOf(loop)}`;

/** Runs one node alone, with values that begin as those of the last run. */
export function NodeTrial(props: Props) {
  const [isOpen, setOpen] = useState(false);
  return (
    <>
      <Button icon={FlaskConical} onClick={() => setOpen(true)}>
        Try this node alone
      </Button>
      {isOpen && (
        <Dialog title={`Try “${labelOf(props.node)}” alone`} onClose={() => setOpen(false)}>
          <Values {...props} />
        </Dialog>
      )}
    </>
  );
}

function Values({ flowId, drawing, node, catalog, lastRun }: Props) {
  const [runId, setRunId] = useState<string>();
  const [index, setIndex] = useState<number>();
  const { snapshot, loops, earlier, isFirstInLoop, inputOf } = surroundingsOf(
    drawing,
    node.id,
    catalog,
    lastRun,
    index,
  );
  const { __loopIndex, __loopTotal, ...items } = snapshot.loopVariables;
  const chatVariables = Object.keys(typesIn(drawing.chatVariables));
  const known = (entries: (readonly [string, unknown])[]) =>
    Object.fromEntries(entries.filter(([, value]) => value !== undefined));
  const assigned = snapshot.variablesAt(node.id);
  const initial = known([
    ...loops.map((loop) => [fieldOf(loop), items[itemNameOf(loop)]] as const),
    ["input", inputOf(isFirstInLoop ? (loops[0] as DrawnNode).id : node.id).value],
    ["trigger", snapshot.trigger],
    ["outputs", known(earlier.map(({ id }) => [id, snapshot.outputOf(id)]))],
    ["variables", known(chatVariables.map((name) => [name, assigned[name]]))],
  ]);
  const itemFields = loops.map((loop) => [
    fieldOf(loop),
    { title: titleOf(itemNameOf(loop)), description: `One item of “${labelOf(loop)}”.` },
  ]);
  const properties: Record<string, Schema> = {
    ...Object.fromEntries(itemFields),
    input: isFirstInLoop
      ? { title: "Input of the loop", description: "An item that is an object is laid over it." }
      : { description: "What the node before it gives." },
    trigger: { title: "Input of the run" },
    outputs: { type: "object", title: "Outputs of earlier nodes" },
    ...(chatVariables.length ? { variables: { type: "object", title: "Chat variables" } } : {}),
  };

  async function start(values: Members) {
    const lacking = loops.find((loop) => values[fieldOf(loop)] === undefined);
    if (lacking) throw new Error(`This node runs for each item of “${labelOf(lacking)}”. Give one to try it with.`);
    const given = loops.map((loop) => [itemNameOf(loop), values[fieldOf(loop)]]);
    const loopVariables = { ...Object.fromEntries(given), __loopIndex, __loopTotal };
    const { input, trigger, outputs, variables } = values;
    const path = flowPath(flowId) + url`/nodes/${node.id}/trial?async=true`;
    setRunId(await launch(path, { input, trigger, outputs, variables, loopVariables, definition: drawing }));
  }

  const choices = snapshot.items
    .slice(0, MOST_ITEMS)
    .map((item, at) => [at, `${at + 1}. ${asText(item).slice(0, 60)}`]);
  return (
    <>
      {choices.length > 1 && (
        <Field
          label="Begin with an item of the last run"
          schema={{ enum: choices.map(([at]) => at), default: 0, "x-labels": Object.fromEntries(choices) }}
          value={snapshot.index}
          onChange={(at) => setIndex(Number(at))}
        />
      )}
      <Form
        key={`${snapshot.index} ${Boolean(lastRun)}`}
        schema={{ properties, required: loops.map(fieldOf) }}
        initial={initial}
        submit="Try"
        onSubmit={start}
      />
      {runId && (
        <div key={runId} ref={reveal}>
          <Result id={runId} />
        </div>
      )}
    </>
  );
}

/** The result comes below a long form, and grows as it arrives. */
function reveal(element: HTMLElement | null) {
  if (!element) return;
  const watcher = new ResizeObserver(() => element.scrollIntoView({ block: "nearest" }));
  watcher.observe(element);
  return () => watcher.disconnect();
}
