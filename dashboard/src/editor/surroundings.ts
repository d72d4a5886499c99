/** What lies before a node in its flow, and what that gives it. */

import { isMembers, itemsOf, type Members, membersOf } from "../api/json";
import type { NodeCatalog } from "../api/types";
import { typeNamed } from "../graph/catalog";
import { ERROR_PORT } from "../graph/NodeCard";
import type { Run } from "../runs/useRun";
import { type Drawing, type DrawnNode, edgesOf } from "./definition";
import { Snapshot } from "./lastRun";
import { portOf } from "./ports";
import { asidesOf, bodiesAround, bodiesOf, reachedFrom } from "./structure";

/** What is known of a value: what it was in the last run, and the types of the members that are declared. */
export interface Shape {
  value?: unknown;
  type?: string;
  declared?: Members;
}

export const typesIn = (list: unknown): Members =>
  Object.fromEntries(
    itemsOf(list)
      .map(membersOf)
      .flatMap(({ name, type }) => (typeof name === "string" ? [[name, type ?? "string"]] : [])),
  );

export const itemNameOf = (loop?: DrawnNode) => String(loop?.data?.itemVariable || "item");

export function surroundingsOf(drawing: Drawing, id: string, catalog: NodeCatalog, run?: Run, item?: number) {
  const nodes = new Map(drawing.nodes.map((node) => [node.id, node]));
  const kindOf = (one: string) => typeNamed(catalog, nodes.get(one)?.type ?? "");
  // An undo or a fallback has no edges, and sees what the node that names it does.
  const aside = asidesOf(drawing).find(({ target }) => target === id);
  const standpoint = aside?.source ?? id;
  const bodies = bodiesOf(drawing, catalog);
  const loops = bodiesAround(standpoint, bodies);
  const snapshot = new Snapshot(run, loops, item);
  const bodyOf = (owner: string) => bodies.find((body) => body.owner === owner)?.members;
  // An edge back to a loop only says "next item".
  const edges = edgesOf(drawing).filter(({ source, target }) => !bodyOf(target)?.has(source));
  const incoming = Map.groupBy(edges, (edge) => edge.target);

  // What follows a loop can read what its body gave for the last item.
  const backwards = edges.flatMap(({ source, target }) => {
    const body = bodyOf(source);
    return [source, ...(body && !body.has(target) ? body : [])].map((one) => ({ source: target, target: one }));
  });
  const earlier = [...reachedFrom([standpoint], backwards)]
    .slice(1)
    .filter((one) => !loops.some(({ owner }) => owner === one))
    .flatMap((one) => nodes.get(one) ?? []);

  function outputOf({ id, data }: DrawnNode): Shape {
    if (!kindOf(id)?.starts) return { value: snapshot.outputOf(id), declared: typesIn(data?.outputs) };
    const named = membersOf(data?.inputSchema ?? data?.input_schema);
    const sampled = Object.fromEntries(Object.keys(membersOf(drawing.defaultInputs)).map((name) => [name, undefined]));
    return {
      value: snapshot.outputOf(id) ?? snapshot.trigger,
      declared: { ...sampled, ...named, ...typesIn(data?.inputs) },
    };
  }

  /** It follows the edges as they are now, so that a node which has never run has an input too. */
  function inputOf(one: string, seen = new Set<string>()): Shape {
    const [edge, ...others] = incoming.get(one) ?? [];
    const source = edge && nodes.get(edge.source);
    if (!edge || !source || others.length || seen.has(one)) return { value: snapshot.inputOf(one) };
    const passedOn = () => inputOf(source.id, seen.add(one));
    if (portOf(edge, kindOf(source.id)) === ERROR_PORT)
      return { value: snapshot.inputOf(one), declared: { error: "string" } };
    if (kindOf(source.id)?.forwards || source.data?.disabled === true) return passedOn();
    if (!bodyOf(source.id)?.has(one)) return outputOf(source);
    const name = itemNameOf(source);
    const value = snapshot.loopVariables[name];
    return { value: isMembers(value) ? { ...membersOf(passedOn().value), ...value, [name]: value } : value };
  }

  return {
    snapshot,
    /** The loops around it, the innermost first. */
    loops: loops.flatMap(({ owner }) => nodes.get(owner) ?? []),
    /** The nodes that have ended when it begins, the nearest first. */
    earlier,
    standpoint: nodes.get(standpoint) as DrawnNode,
    isUndo: aside?.label === "undo",
    isFirstInLoop: Boolean(incoming.get(id)?.some(({ source }) => source === loops[0]?.owner)),
    inputOf,
    outputOf,
  };
}

export type Surroundings = ReturnType<typeof surroundingsOf>;
