import { useContext, useId, useState } from "react";
import { asText, type Members, membersOf, withMember } from "../api/json";
import type { NodeCatalog } from "../api/types";
import { Hint } from "../forms/Field";
import { Fields } from "../forms/Form";
import { only } from "../forms/schema";
import { typeNamed } from "../graph/catalog";
import type { Point } from "../graph/layout";
import { Dialog } from "../ui/Dialog";
import { added, type Drawing, type DrawnNode, edgesOf, labelOf, withNode } from "./definition";
import { Palette } from "./Palette";
import { COLUMN, freePlace, placesIn, ROW } from "./placing";
import { type Stencil, useTools, withArguments } from "./tools";
import { ScopeContext, type Variable } from "./variables";

interface Props {
  drawing: Drawing;
  node: DrawnNode;
  catalog: NodeCatalog;
  /** What only an undo can read. */
  variables: Variable[];
  onChange: (drawing: Drawing, topic?: string) => void;
}

const [TOOL, NEW_NODE, NODE] = ["tool", "new", "node "];

/** What takes a node's effect back: a tool, or a node that has no edges. */
export function UndoField({ drawing, node, catalog, variables, onChange }: Props) {
  const id = useId();
  const [isChoosing, setChoosing] = useState(false);
  const [scope, tools] = [useContext(ScopeContext), useTools(false)?.tools];
  const given = node.data?.compensate;
  const undo = membersOf(given);
  const way = undo.node ? NODE + asText(undo.node) : given ? TOOL : "";
  const wired = new Set([node.id, ...edgesOf(drawing).flatMap(({ source, target }) => [source, target])]);
  const acts = ({ type }: Pick<Stencil, "type">) => typeNamed(catalog, type)?.kind === "effect";
  const names = new Map(
    drawing.nodes
      .filter((one) => one.id === undo.node || (!wired.has(one.id) && acts(one)))
      .map((one) => [one.id, labelOf(one)]),
  );
  if (undo.node && !names.has(asText(undo.node))) names.set(asText(undo.node), `${asText(undo.node)}, which is gone`);
  const withUndo = (within: Drawing, compensate?: Members) =>
    withNode(within, { ...node, data: withMember(node.data ?? {}, "compensate", compensate) });

  function choose(next: string) {
    if (next === NEW_NODE) return setChoosing(true);
    onChange(withUndo(drawing, next === TOOL ? {} : next ? { node: next.slice(NODE.length) } : undefined));
  }

  function add({ type, data }: Stencil) {
    const { x, y } = node.position as Point;
    const place = freePlace(placesIn(drawing), { x: x - COLUMN, y: y + ROW / 2 + 8 }, -1);
    const [grown, undoId] = added(drawing, type, { ...data, label: `Undo ${labelOf(node)}` }, place);
    onChange(withUndo(grown, { node: undoId }));
    setChoosing(false);
  }

  const { $defs = {} } = catalog.common;
  const settings = {
    ...only($defs.Compensation ?? {}, ["tool", "arguments", "retryPolicy"]),
    $defs,
    required: ["tool"],
  };
  return (
    <>
      <div className="field ruled">
        <label htmlFor={id}>Undo step</label>
        <select id={id} value={way} onChange={({ target }) => choose(target.value)}>
          <option value="">None</option>
          <option value={TOOL}>Call a tool</option>
          {[...names].map(([one, name]) => (
            <option key={one} value={NODE + one}>
              Run “{name}”
            </option>
          ))}
          <option value={NEW_NODE}>Run a new node…</option>
        </select>
        <Hint text="Takes back what this node did, if the run then fails or is cancelled." />
      </div>
      {way === TOOL && (
        <ScopeContext value={[...variables, ...scope]}>
          <fieldset className="stack inset" aria-label="The tool that undoes it">
            <Fields
              schema={withArguments(settings, { type: "tool", data: undo }, tools)}
              value={undo}
              onChange={(changed) => onChange(withUndo(drawing, changed), `undo ${node.id}`)}
            />
          </fieldset>
        </ScopeContext>
      )}
      {isChoosing && (
        <Dialog title={`Undo “${labelOf(node)}” with`} onClose={() => setChoosing(false)}>
          <Palette catalog={catalog} fits={acts} onAdd={add} />
        </Dialog>
      )}
    </>
  );
}
