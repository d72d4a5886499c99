/** Fields for code. A variable is inserted as the code can read it, since no template in code is filled in. */

import { lazy, Suspense, useContext, useRef, useState } from "react";
import { asText, isMembers, type Members, membersOf, parseOrText, pretty, withMember } from "../api/json";
import type { OwnFieldProps } from "../forms/context";
import { Hint } from "../forms/Field";
import { Failure } from "../ui/Notices";
import type { Handle, Language, Props } from "./CodeEditor";
import { freeName } from "./definition";
import { KindContext } from "./tools";
import { VariablePicker } from "./VariablePicker";
import { OWN, previewOf, ScopeContext, type Variable } from "./variables";

const LazyEditor = lazy(() => import("./CodeEditor"));

const CodeEditor = (props: Props) => (
  <Suspense fallback={<div className="code-editor" data-expression={props.isExpression} />}>
    <LazyEditor {...props} />
  </Suspense>
);

const IDENTIFIER = /^[\p{L}_][\p{L}\p{N}_]*$/u;
/** Names that a variable cannot have: the keywords of the languages, what they need themselves, and templates' own. */
const TAKEN =
  `input steps env vars trigger now today and as assert async await break case catch class const continue def
  default del delete do elif else enum except export extends false finally for from function global if import in
  instanceof is lambda let new nonlocal not null or pass raise return static super switch this throw true try typeof
  var void while with yield len list dict str int float sum min max range main`.split(/\s+/);

const isInScope = ({ path, group }: Variable) => group === OWN || /^input(\.|$)/.test(path);

/** A path as code spells it. */
function accessorOf(path: string, language: Language) {
  const [root = "", ...members] = path.split(".");
  return members.reduce((code, name) => {
    if (/^\d+$/.test(name)) return `${code}[${name}]`;
    if (language === "python") return name === "length" ? `len(${code})` : `${code}[${JSON.stringify(name)}]`;
    return IDENTIFIER.test(name) ? `${code}.${name}` : `${code}[${JSON.stringify(name)}]`;
  }, root);
}

/** The last word of a path that says something, as `price` in `item.price` and `lookup` in `steps.lookup.output`. */
function nameFor(path: string) {
  const words = path.split(/[.:]/).filter((word, index) => !index || !/^(\d+|output)$/.test(word));
  const last = words.slice(words.at(-1) === "length" ? -2 : -1).join("_");
  const name = last.replace(/[^\p{L}\p{N}_]/gu, "_").replace(/^_+/, "");
  return IDENTIFIER.test(name) ? name : `value${name}`;
}

interface FieldProps extends Pick<OwnFieldProps, "label" | "schema" | "value" | "required"> {
  language: Language;
  isExpression?: boolean;
  variables: Variable[];
  spell: (variable: Variable) => string;
  onText: (text: string) => void;
}

function Written({ label, schema, value, required, variables, spell, onText, ...rest }: FieldProps) {
  const editor = useRef<Handle>(null);
  const offers = variables.map((variable) => ({
    label: variable.path,
    detail: previewOf(variable.value) || (variable.type ?? ""),
    spell: () => spell(variable),
  }));
  return (
    <fieldset className="group code-field">
      <legend data-required={required}>{label}</legend>
      <div className="text-control">
        <CodeEditor
          ref={editor}
          label={label}
          value={asText(value ?? "")}
          offers={offers}
          onChange={onText}
          {...rest}
        />
        <VariablePicker label={label} variables={variables} onPick={(one) => editor.current?.insert(spell(one))} />
      </div>
      <Hint text={schema.description} />
    </fieldset>
  );
}

/** A variable that the code cannot reach becomes one of the node's input variables. */
export function CodeField({ name, label, schema, value, required, members, onMembers }: OwnFieldProps) {
  const usual = useContext(KindContext)?.settings.properties?.language?.default;
  const given = members.language ?? usual;
  const language = (["python", "bash"] as const).find((one) => one === given) ?? "javascript";
  const named = membersOf(members.inputVariables);
  // Bash has no way to a member, and one input variable cannot read another.
  const variables = useContext(ScopeContext).filter(
    ({ group, path }) => language !== "bash" || group !== OWN || !path.includes("."),
  );
  // What was chosen is set together with the text that names it.
  const chosen: Members = {};

  function spell(variable: Variable) {
    const { path } = variable;
    if (language !== "bash" && isInScope(variable)) return accessorOf(path, language);
    if (language === "bash" && isInScope(variable) && !path.includes("."))
      return path === "input" ? "$INPUT" : `$${path}`;
    const template = `{{${path}}}`;
    const declared = /(?<=\b(?:const|let|var|def|function)\s+)\w+|\b\w+(?=\s*=[^=])/g;
    const taken = new Set([...TAKEN, ...Object.keys(named), ...(asText(value ?? "").match(declared) ?? [])]);
    const own = Object.keys(named).find((one) => named[one] === template) ?? freeName(nameFor(path), taken);
    chosen[own] = template;
    return language === "bash" ? `$${own}` : own;
  }

  function onText(text: string) {
    const variables = Object.keys(chosen).length ? { inputVariables: { ...named, ...chosen } } : {};
    onMembers({ ...withMember(members, name, text || undefined), ...variables });
  }

  return (
    <Written
      {...{ label, schema, value, required }}
      language={language}
      variables={variables}
      spell={spell}
      onText={onText}
    />
  );
}

/** JavaScript in which templates are values. */
export function ExpressionField({ label, schema, value, required, onChange }: OwnFieldProps) {
  return (
    <Written
      {...{ label, schema, value, required }}
      isExpression
      language="javascript"
      variables={useContext(ScopeContext)}
      spell={({ path }) => `{{${path}}}`}
      onText={(text) => onChange(text || undefined)}
    />
  );
}

/** JavaScript without templates. It sees the input, or if it is applied to a list, one item of that. */
export function TransformField({ label, schema, value, required, members, onChange }: OwnFieldProps) {
  const input = useContext(ScopeContext).filter(({ path }) => /^input(\.|$)/.test(path));
  const renamed = (from: string, to: string) =>
    input.flatMap((one) => (`${one.path}.`.startsWith(`${from}.`) ? { ...one, path: one.path.replace(from, to) } : []));
  const bare = (...paths: string[]) => paths.map((path) => ({ path, group: "Input" }));
  const item = renamed("input.0", "item");
  const variables = members.errorAction
    ? bare("error", "input")
    : (members.transformType ?? "extract") === "extract"
      ? input
      : [
          ...(item.length ? item : bare("item")),
          ...bare("index", ...(members.transformType === "reduce" ? ["acc"] : [])),
        ];
  return (
    <Written
      {...{ label, schema, value, required, variables }}
      isExpression
      language="javascript"
      spell={({ path }) => accessorOf(path, "javascript")}
      onText={(text) => onChange(text || undefined)}
    />
  );
}

/** All of a node's settings, also those that its form does not know. */
export function JsonEditor({ value, onChange }: { value: Members; onChange: (value: Members) => void }) {
  const [typed, setTyped] = useState<string>();
  const broken = typed !== undefined && !isMembers(parseOrText(typed));
  return (
    <>
      <CodeEditor
        label="Settings as JSON"
        language="json"
        value={typed ?? pretty(value)}
        onBlur={() => broken || setTyped(undefined)}
        onChange={(text) => {
          const read = parseOrText(text);
          setTyped(text);
          if (isMembers(read)) onChange(read);
        }}
      />
      <Failure error={broken ? "This is not a JSON object, so it has not been applied." : undefined} />
    </>
  );
}
