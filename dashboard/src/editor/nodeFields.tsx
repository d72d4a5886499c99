/** Where a node's form differs from what its schema alone would give. */

import { useContext } from "react";
import { asText, isMembers, type Members, membersOf } from "../api/json";
import type { PaletteEntry } from "../api/types";
import { type OwnFieldProps, type OwnFields, OwnFieldsContext, TemplateAreaContext } from "../forms/context";
import { Field, Hint } from "../forms/Field";
import { Fields } from "../forms/Form";
import { amended, type Schema, without } from "../forms/schema";
import { useCatalog } from "../graph/catalog";
import { CodeField, ExpressionField, TransformField } from "./CodeFields";
import { SCHEDULE_FIELDS } from "./Timing";
import { OWN, ScopeContext } from "./variables";

/** A setting in which `{{` is no template, so no variable is offered. */
const Literal = (props: OwnFieldProps) => (
  <TemplateAreaContext value={undefined}>
    <Field {...props} />
  </TemplateAreaContext>
);

/** One input variable cannot read another. */
const InputVariables = (props: OwnFieldProps) => (
  <ScopeContext value={useContext(ScopeContext).filter(({ group }) => group !== OWN)}>
    <Field {...props} />
  </ScopeContext>
);

export const INPUT_VARIABLES: OwnFields = { inputVariables: InputVariables };

const HOW_IT_STARTS: Record<string, string> = {
  webhook: "Publish the flow, and then add its address under Triggers.",
  manual: "It is started by its form, a chat or the API.",
};

/** The fields that the type of trigger takes. */
function TriggerConfig(props: OwnFieldProps) {
  const type = asText(props.members.triggerType ?? "manual");
  const rule: Schema | undefined = useCatalog().data?.triggers[type];
  if (!rule) return <Hint text={HOW_IT_STARTS[type]} />;
  const names = Object.keys(membersOf(props.value));
  const isSpeltOtherwise = type === "event" && names.some((name) => /^(event[NT]|name)/.test(name));
  if (isSpeltOtherwise || !isMembers(props.value ?? {})) return <Field {...props} />;
  const schema = amended(without(rule, ["name", "sourceWorkflowSlug"]), {
    sourceWorkflowId: { title: "After the flow", "x-names": "flow" },
    matchStatus: { title: "When it has" },
    input_template: { title: "Input" },
  });
  return (
    <OwnFieldsContext value={SCHEDULE_FIELDS}>
      <Fields key={type} schema={schema} value={props.value} onChange={props.onChange} />
    </OwnFieldsContext>
  );
}

const BY_TYPE: Record<string, OwnFields> = {
  code: { code: CodeField },
  script: { code: CodeField },
  condition: { condition: ExpressionField },
  wait_for: { condition: ExpressionField },
  switch: { expression: ExpressionField },
  transform: { transformExpression: TransformField },
  error_handler: { transformExpression: TransformField },
  trigger: { triggerConfig: TriggerConfig },
};

export const hasCode = (kind: PaletteEntry) => Boolean(BY_TYPE[kind.type]?.code);

export const fieldsFor = (kind: PaletteEntry): OwnFields => ({
  ...Object.fromEntries([...kind.literal, "itemVariable"].map((name) => [name, Literal])),
  ...BY_TYPE[kind.type],
});

/** An imported node may have `input_schema` where the schema has `inputSchema`. The form edits what is there. */
export function asSpelt(schema: Schema, data: Members): Schema {
  const spelt = (name: string) => {
    const snake = name.replace(/[A-Z]/g, (big) => `_${big.toLowerCase()}`);
    return Object.hasOwn(data, snake) && !Object.hasOwn(data, name) ? snake : name;
  };
  const properties = Object.entries(schema.properties ?? {}).map(([name, one]) => [spelt(name), one]);
  return { ...schema, properties: Object.fromEntries(properties), required: schema.required?.map(spelt) };
}
