import { KeyRound, X } from "lucide-react";
import { isMembers, type Members, membersOf, withMember } from "../api/json";
import type { NodeCatalog } from "../api/types";
import { FoldingContext } from "../forms/context";
import { Field, Hint } from "../forms/Field";
import { Fields } from "../forms/Form";
import { NewName } from "../forms/Groups";
import { only } from "../forms/schema";
import { Button } from "../ui/Button";

const SECRET = { type: "secret" };
export const isSecret = (value: unknown) => isMembers(value) && String(value.type).toLowerCase() === SECRET.type;

interface Props {
  definition: Members;
  catalog: NodeCatalog;
  onChange: (definition: Members) => void;
}

/** A secret variable's value is never in the drawing: the wizard asks for it, as for any other secret. */
export function VariablesPanel({ definition, catalog, onChange }: Props) {
  const variables = membersOf(definition.variables);
  const set = (name: string, value: unknown) =>
    onChange({ ...definition, variables: withMember(variables, name, value) });
  return (
    <FoldingContext value>
      <fieldset className="group">
        <legend>Variables</legend>
        <Hint text="Read-only values, as `{{env.NAME}}`. The key makes one a secret." />
        {Object.entries(variables).map(([name, value]) => (
          <div key={name} className="variable">
            <code>{name}</code>
            {isSecret(value) ? (
              <span className="hint">The secret of this name</span>
            ) : (
              <Field bare label={name} schema={{}} value={value} onChange={(changed) => set(name, changed ?? "")} />
            )}
            <Button
              icon={KeyRound}
              label={`Keep ${name} secret`}
              aria-pressed={isSecret(value)}
              onClick={() => set(name, isSecret(value) ? "" : SECRET)}
            />
            <Button icon={X} label={`Remove ${name}`} onClick={() => set(name, undefined)} />
          </div>
        ))}
        <NewName label="Variables" onAdd={(name) => Object.hasOwn(variables, name) || set(name, "")} />
      </fieldset>
      {["chatVariables", "settings"].map((name) => (
        <div key={name} className="ruled">
          <Fields schema={only(catalog.document, [name])} value={definition} onChange={onChange} />
        </div>
      ))}
    </FoldingContext>
  );
}
