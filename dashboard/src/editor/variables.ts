/** The variables that a node can read, with their types and the values that they had in the last run. */

import { createContext } from "react";
import { asText, isMembers, isNumber, membersOf } from "../api/json";
import type { NodeCatalog } from "../api/types";
import { typeNamed } from "../graph/catalog";
import { type Drawing, type DrawnNode, labelOf } from "./definition";
import { itemNameOf, type Shape, type Surroundings, typesIn } from "./surroundings";
import { isSecret } from "./VariablesPanel";

export interface Variable {
  /** As a template spells it. */
  path: string;
  group: string;
  type?: string;
  value?: unknown;
}

/** What the fields below may read. */
export const ScopeContext = createContext<Variable[]>([]);

/** The group of the node's input variables. */
export const OWN = "Its own variables";
const SYSTEM = ["user_id", "user_name", "user_real_name", "conversation_id", "agent_id", "agent_name"];
const MOST = { depth: 3, members: 60, nodes: 200, preview: 80 };
/** A member with one of these in its name cannot be written in a path. */
const UNSPELLABLE = /[.{}|]|^\s|\s$|^$|^__/;

function typeOf(value: unknown) {
  if (value === undefined) return undefined;
  return value === null ? "null" : Array.isArray(value) ? "list" : isNumber(value) ? "number" : typeof value;
}

export function previewOf(value: unknown) {
  if (value === undefined) return "";
  if (Array.isArray(value)) return `${value.length} ${value.length === 1 ? "item" : "items"}`;
  if (isMembers(value)) return `{ ${Object.keys(value).slice(0, 6).join(", ")} }`;
  return JSON.stringify(typeof value === "string" ? value.slice(0, MOST.preview) : value);
}

/** The value itself and its members. The first item of a list stands for the others. */
function within(group: string, path: string, { value, type, declared = {} }: Shape, depth = 0): Variable[] {
  const members = Array.isArray(value)
    ? { length: value.length, ...(value.length ? { 0: value[0] } : {}) }
    : membersOf(value);
  const names = depth < MOST.depth ? [...new Set([...Object.keys(declared), ...Object.keys(members)])] : [];
  const inner = names
    .filter((name) => !UNSPELLABLE.test(name))
    .slice(0, MOST.members)
    .flatMap((name) => {
      const type = typeof declared[name] === "string" ? declared[name] : undefined;
      return within(group, `${path}.${name}`, { value: membersOf(members)[name], type }, depth + 1);
    });
  return [{ path, group, type: type ?? typeOf(value) ?? (names.length ? "object" : undefined), value }, ...inner];
}

const texts = (group: string, paths: string[]) => paths.map((path) => ({ path, group, type: "string" }));

/** What an undo has, beside all that its effect had. */
export const undoVariables = ({ outputOf, standpoint }: Surroundings) => [
  ...within("The effect", "output", outputOf(standpoint)),
  ...texts("The effect", ["effectKey", "outcome"]),
];

function fromNode(earlier: DrawnNode, shape: Shape, catalog: NodeCatalog) {
  const [kind, group] = [typeNamed(catalog, earlier.type), `From ${labelOf(earlier)}`];
  if (kind?.starts) return within(group, "trigger", shape);
  if (UNSPELLABLE.test(earlier.id)) return [];
  const stem = `steps.${earlier.id}`;
  const [whole, ...members] = within(group, stem, shape) as [Variable, ...Variable[]];
  if (!isMembers(shape.value) && !Object.keys(shape.declared ?? {}).length)
    return within(group, `${stem}.output`, shape);
  const primary = members.find(({ path }) => path === `${stem}.${kind?.primary}`);
  return [...(primary ? [{ ...primary, path: `${stem}.output` }] : []), whole, ...members];
}

export function variablesFor(
  drawing: Drawing,
  node: DrawnNode,
  around: Surroundings,
  catalog: NodeCatalog,
  secrets: string[],
): Variable[] {
  const { snapshot, loops, earlier, standpoint } = around;
  const { loopVariables } = snapshot;
  // A secret is refused in a node that only moves data.
  const acts = typeNamed(catalog, node.type)?.kind === "effect";
  const assigned = snapshot.variablesAt(standpoint.id);
  const given = [
    ...(around.isUndo ? undoVariables(around) : []),
    ...loops.flatMap((loop) => {
      const name = itemNameOf(loop);
      return within(`Item of ${labelOf(loop)}`, name, { value: loopVariables[name] });
    }),
    ...(loops.length ? ["__loopIndex", "__loopTotal"] : []).map((path) => ({
      path,
      group: `Item of ${labelOf(loops[0] as DrawnNode)}`,
      type: "number",
      value: loopVariables[path],
    })),
    ...within("Input", "input", around.inputOf(standpoint.id)),
    ...earlier
      .filter(({ type }, distance) => distance < MOST.nodes || typeNamed(catalog, type)?.starts)
      .flatMap((one) => fromNode(one, around.outputOf(one), catalog)),
    ...Object.entries(membersOf(drawing.variables)).flatMap(([name, value]) =>
      isSecret(value) ? texts("Variables", acts ? [`env.${name}`] : []) : within("Variables", `env.${name}`, { value }),
    ),
    ...Object.entries(typesIn(drawing.chatVariables)).flatMap(([name, type]) =>
      within("Variables", `vars.${name}`, { type: asText(type), value: assigned[name] }),
    ),
    ...texts("Secrets", acts ? secrets.map((name) => `secret:${name}`) : []),
    ...texts("The run", ["now", "today", "execution.id", ...SYSTEM.map((name) => `sys.${name}`)]),
  ];
  const own = Object.entries(membersOf(node.data?.inputVariables)).flatMap(([name, set]) => {
    const source = asText(set).includes("{{") ? given.find(({ path }) => set === `{{${path}}}`) : { value: set };
    return within(OWN, name, source ?? {});
  });
  // Of two with one path, a template reads the first.
  return [...Map.groupBy([...own, ...given], ({ path }) => path).values()].map(([first]) => first as Variable);
}

/** Those that have every word in their path or their group, the one that is spelt so first. */
export function matchingVariables(variables: Variable[], search: string) {
  const asked = search.trim().toLowerCase();
  const words = asked.split(/\s+/);
  const found = variables.filter(({ path, group }) =>
    words.every((word) => `${path} ${group}`.toLowerCase().includes(word)),
  );
  const isExact = ({ path }: Variable) => Number(path.toLowerCase() === asked);
  const best = found.toSorted((one, other) => isExact(other) - isExact(one));
  return [...Map.groupBy(best, ({ group }) => group).values()].flat();
}
