import { useId } from "react";
import { asText, itemsOf, type Members } from "../api/json";
import { SECRETS } from "../editor/SecretsWizard";
import { HIDDEN } from "../forms/CredentialControl";
import { type FieldProps, OwnFieldsContext } from "../forms/context";
import { amended, type Schema } from "../forms/schema";
import { moment } from "../ui/format";
import { Collection } from "./Collection";

const SCOPES: Record<string, string> = { global: "Every flow", workflow: "One flow", group: "One group" };

function accessOf(secret: Members) {
  const limits = Object.entries(secret)
    .filter(([name]) => name.startsWith("allowed"))
    .flatMap(([, allowed]) => itemsOf(allowed));
  return limits.join(", ") || "Any node, user and host";
}

/** An instant, in the browser's own time zone. */
function MomentField({ label, value, onChange }: FieldProps) {
  const id = useId();
  const instant = new Date(asText(value));
  const local = new Date(instant.getTime() - instant.getTimezoneOffset() * 60_000).toJSON()?.slice(0, 16);
  return (
    <div className="field">
      <label htmlFor={id}>{label}</label>
      <input
        id={id}
        type="datetime-local"
        max="9999-12-31T00:00"
        defaultValue={local}
        onChange={({ target }) => onChange(new Date(target.value).toJSON() ?? undefined)}
      />
    </div>
  );
}

const OWN_FIELDS = { expiresAt: MomentField };

const shape = (schema: Schema) =>
  amended(
    { ...schema, required: ["name", "value"] },
    { scope: { title: "For", description: undefined, default: "global", "x-labels": SCOPES } },
  );

export const Secrets = () => (
  <OwnFieldsContext value={OWN_FIELDS}>
    <Collection
      title="Secrets"
      noun="secret"
      subject="secret"
      about="Flows name them as {{secret:NAME}}. A value can be replaced, and never read back."
      path={SECRETS}
      member="secrets"
      paged
      edit="PUT"
      concealed={["value"]}
      shape={shape}
      toForm={(values) => ({ ...values, value: HIDDEN })}
      toBody={({ value, ...rest }) => (value === HIDDEN ? rest : { ...rest, value })}
      columns={{
        Name: "name",
        For: ({ scope }) => SCOPES[String(scope)],
        "Limited to": accessOf,
        Expires: (secret) => moment(secret.expires_at as string) || "Never",
      }}
    />
  </OwnFieldsContext>
);
