import { ChevronDown } from "lucide-react";
import { type ComponentProps, useId } from "react";
import { url, useApi } from "../api/client";
import { asText, isMembers, parseOrText } from "../api/json";
import type { ChoiceList } from "../api/types";
import type { FieldProps } from "./context";

const useChoices = (kind?: string) => useApi<ChoiceList>(kind ? url`/api/choices?kind=${kind}` : null).data?.choices;

interface Props extends ComponentProps<"input"> {
  kind?: string;
  label: string;
  onText: (text: string) => void;
}

/** Offers the things of a kind that exist. Any other text is taken too: a template, or a name that is yet to be. */
export function NameInput({ kind, label, onText, ...rest }: Props) {
  const list = useId();
  const options = useChoices(kind)?.map(({ value, label }) => (
    <option key={value} value={value}>
      {label}
    </option>
  ));
  return (
    <div className="names">
      <input list={list} autoComplete="off" {...rest} onChange={({ target }) => onText(target.value)} />
      <datalist id={list}>{options}</datalist>
      {/* A data list shows only what matches the text, so it would not lead from one choice to another. */}
      {Boolean(options?.length) && (
        <span>
          <ChevronDown size={14} aria-hidden />
          <select aria-label={`Choose ${label}`} value="" onChange={({ target }) => onText(target.value)}>
            <option value="" hidden />
            {options}
          </select>
        </span>
      )}
    </div>
  );
}

/** Nobody knows a flow by its id, so it is only chosen. */
function FlowChoice({ id, value, onChange }: FieldProps & { id: string }) {
  const [choices, chosen] = [useChoices("flow") ?? [], asText(value ?? "")];
  const isListed = !chosen || choices.some((choice) => choice.value === chosen);
  return (
    <select id={id} value={chosen} onChange={({ target }) => onChange(target.value || undefined)}>
      <option value="" />
      {!isListed && <option>{chosen}</option>}
      {choices.map(({ value, label }) => (
        <option key={value} value={value}>
          {label}
        </option>
      ))}
    </select>
  );
}

export function NameControl(props: FieldProps & { id: string }) {
  const { id, label, schema, value, onChange, required } = props;
  if (schema["x-names"] === "flow" && !String(value).includes("{{")) return <FlowChoice {...props} />;
  // A model or a tool may also be described in full.
  const read = (text: string) => (schema.anyOf && isMembers(parseOrText(text)) ? parseOrText(text) : text || undefined);
  return (
    <NameInput
      id={id}
      kind={schema["x-names"]}
      label={label}
      value={asText(value ?? "")}
      placeholder={asText(schema.default ?? "")}
      aria-required={required}
      aria-describedby={`${id}-hint`}
      onText={(text) => onChange(read(text))}
    />
  );
}
