import { type ReactNode, useState } from "react";
import { type Members, membersOf } from "../api/json";
import { Button } from "../ui/Button";
import { Failure } from "../ui/Notices";
import { useAction } from "../ui/useAction";
import { DefinitionsContext } from "./context";
import { Properties, Variant } from "./Groups";
import { effective, type Schema, withFlags } from "./schema";
import { withUploads } from "./uploads";
import { refusalOf } from "./wording";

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
  /** It goes away once it is taken, so nothing can be typed into it while it is on its way. */
  final?: boolean;
  /** Shown in place of its button. */
  outcome?: ReactNode;
  onSubmit: (value: Members) => unknown;
}

/** A form that shows what the server refused, and keeps what was typed. */
export function Form({ schema, initial = {}, submit, final, outcome, onSubmit }: Props) {
  const [value, setValue] = useState(initial);
  const sending = useAction();
  return (
    <form
      className="stack"
      onSubmit={(event) => {
        event.preventDefault();
        sending.run(() => onSubmit(withFlags(schema, withUploads(effective(schema, value)))));
      }}
    >
      <fieldset className="stack" disabled={final && sending.busy}>
        <Fields schema={schema} value={value} onChange={setValue} />
      </fieldset>
      {outcome ?? (
        <div className="stack submit">
          <Failure error={refusalOf(sending.error, schema)} />
          <Button type="submit" look="primary" disabled={!sending.ready}>
            {submit}
          </Button>
        </div>
      )}
    </form>
  );
}
