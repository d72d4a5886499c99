import { useState } from "react";
import { type Members, membersOf } from "../api/json";
import { Button } from "../ui/Button";
import { Failure } from "../ui/Notices";
import { useAction } from "../ui/useAction";
import { DefinitionsContext } from "./context";
import { Properties, Variant } from "./Groups";
import { type Schema, withFlags } from "./schema";

/** The fields of an object's schema, which holds the definitions that it refers to. */
export function Fields({
  schema,
  value,
  onChange,
}: {
  schema: Schema;
  value: unknown;
  onChange: (value: Members) => void;
}) {
  const props = { schema, value, onChange: (changed: unknown) => onChange(membersOf(changed)) };
  return (
    <DefinitionsContext value={schema.$defs ?? {}}>
      <Properties {...props} />
      {schema.discriminator && <Variant {...props} />}
    </DefinitionsContext>
  );
}

interface Props {
  schema: Schema;
  initial?: Members;
  submit: string;
  onSubmit: (value: Members) => unknown;
}

/** A form that shows what the server refused, and keeps what was typed. */
export function Form({ schema, initial = {}, submit, onSubmit }: Props) {
  const [value, setValue] = useState(initial);
  const sending = useAction();
  return (
    <form
      className="stack"
      onSubmit={(event) => {
        event.preventDefault();
        const uploading = event.currentTarget.querySelector("[aria-busy]");
        sending.run(() => {
          if (uploading) throw new Error("A file is still being uploaded. Try again in a moment.");
          return onSubmit(withFlags(schema, value));
        });
      }}
    >
      <Fields schema={schema} value={value} onChange={setValue} />
      <div className="stack submit">
        <Failure error={sending.error} />
        <Button type="submit" look="primary" disabled={sending.busy}>
          {submit}
        </Button>
      </div>
    </form>
  );
}
