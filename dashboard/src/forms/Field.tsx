import { useContext, useId } from "react";
import { asText } from "../api/json";
import { CredentialControl } from "./CredentialControl";
import { DefinitionsContext, type FieldProps } from "./context";
import { FileControl } from "./FileControl";
import { ListField, MapField, ObjectField, VariantField } from "./Groups";
import { NameControl } from "./NameControl";
import { controlFor, hintOf, resolve } from "./schema";
import { TextControl } from "./TextControl";

const GROUPS = { list: ListField, map: MapField, object: ObjectField, variant: VariantField };

/** The control for one value of any JSON Schema. */
export function Field(given: FieldProps) {
  const id = useId();
  const props = { ...given, schema: resolve(given.schema, useContext(DefinitionsContext)) };
  const { label, schema, value, onChange, required, bare } = props;
  const control = schema["x-file"] ? "file" : controlFor(schema, value);
  if (control === "list" || control === "map" || control === "object" || control === "variant") {
    const Group = GROUPS[control];
    return <Group {...props} />;
  }
  return (
    <div className="field" data-control={control}>
      <label htmlFor={id} className={bare ? "unseen" : undefined} data-required={required}>
        {label}
      </label>
      {control === "flag" ? (
        <input
          id={id}
          type="checkbox"
          checked={Boolean(value ?? schema.default)}
          onChange={({ target }) => onChange(target.checked)}
        />
      ) : control === "choice" ? (
        <Choice id={id} {...props} />
      ) : control === "file" ? (
        <FileControl id={id} {...props} />
      ) : control === "name" ? (
        <NameControl id={id} {...props} />
      ) : schema.format === "password" ? (
        <CredentialControl id={id} {...props} />
      ) : (
        <TextControl id={id} kind={control} {...props} />
      )}
      <Hint id={`${id}-hint`} text={hintOf(schema)} />
    </div>
  );
}

function Choice({ id, schema, value, onChange }: FieldProps & { id: string }) {
  const shown = asText(value ?? schema.default ?? "");
  const options = new Map([...(value == null ? [] : [value]), ...(schema.enum ?? [])].map((one) => [asText(one), one]));
  const labels = new Map(Object.entries(schema["x-labels"] ?? {}));
  return (
    <select id={id} value={shown} onChange={({ target }) => onChange(options.get(target.value))}>
      {schema.default == null && <option value="" />}
      {[...new Set([...(schema.enum ?? []).map(asText), ...options.keys()])].map((text) => (
        <option key={text} value={text}>
          {labels.get(text) ?? text}
        </option>
      ))}
    </select>
  );
}

/** A description, in which backticks mark code. */
export function Hint({ id, text }: { id?: string; text?: string }) {
  if (!text) return null;
  const parts = [...text.matchAll(/`([^`]+)`|[^`]+/g)];
  return (
    <p id={id} className="hint">
      {parts.map((part) => (part[1] ? <code key={part.index}>{part[1]}</code> : part[0]))}
    </p>
  );
}
