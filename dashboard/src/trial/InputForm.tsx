import { type Members, membersOf } from "../api/json";
import { Form } from "../forms/Form";
import type { Schema } from "../forms/schema";

const FREE: Schema = {
  properties: { input: { type: "object", description: "The flow declares no inputs. Name any that it reads." } },
};

/** The form for a run's input. */
export function InputForm({
  schema,
  submit,
  onSubmit,
}: {
  schema: Schema;
  submit: string;
  onSubmit: (input: Members) => unknown;
}) {
  const isFree = !Object.keys(schema.properties ?? {}).length && schema.additionalProperties !== false;
  // What was typed for an input that the flow has since lost is left out.
  const declared = (value: Members) =>
    Object.fromEntries(Object.entries(value).filter(([name]) => schema.properties?.[name]));
  const [sample] = (schema as { examples?: Members[] }).examples ?? [];
  return (
    <Form
      key={JSON.stringify(sample)}
      initial={sample}
      schema={isFree ? FREE : schema}
      submit={submit}
      onSubmit={(value) => onSubmit(isFree ? membersOf(value.input) : declared(value))}
    />
  );
}
