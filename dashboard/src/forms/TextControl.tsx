import { useContext, useState } from "react";
import { asText, isMembers, isNumber, parseOrText, pretty } from "../api/json";
import { type FieldProps, TemplateAreaContext } from "./context";

interface Codec {
  show: (value: unknown) => string;
  read: (text: string) => unknown;
}

const CODECS = {
  text: { show: asText, read: (text) => text },
  // What is not a number stays text: it may be a template or a duration, and otherwise the server says what is wrong.
  number: { show: asText, read: (text) => (isNumber(parseOrText(text)) ? parseOrText(text) : text) },
  any: {
    show: (value) => (typeof value === "string" && parseOrText(value) === value ? value : pretty(value)),
    read: parseOrText,
  },
} satisfies Record<string, Codec>;

interface Props extends FieldProps {
  id: string;
  kind: keyof typeof CODECS;
}

export function TextControl({ id, kind, label, schema, value, onChange, required }: Props) {
  const codec: Codec = CODECS[kind];
  const TemplateArea = useContext(TemplateAreaContext);
  // What was typed is shown for as long as it spells the value, so that "1." does not turn into "1".
  const [typed, setTyped] = useState<{ text: string; spells?: string }>({ text: "" });
  const text = typed.spells === JSON.stringify(value) ? typed.text : value == null ? "" : codec.show(value);

  function type(text: string) {
    const read = text === "" ? undefined : codec.read(text);
    setTyped({ text, spells: JSON.stringify(read) });
    onChange(read);
  }

  const shared = {
    id,
    value: text,
    "aria-required": required,
    "aria-describedby": `${id}-hint`,
    placeholder:
      schema.default == null
        ? schema.format === "date-time"
          ? "2027-01-31T09:30:00Z"
          : undefined
        : asText(schema.default),
    onChange: (event: { target: { value: string } }) => type(event.target.value),
  };
  if (kind === "number" && !TemplateArea) return <input autoComplete="off" {...shared} />;
  const area = {
    ...shared,
    rows: 1,
    spellCheck: false,
    className: isMembers(value) || Array.isArray(value) ? "mono" : undefined,
  };
  return (
    <div className="text-control">
      {TemplateArea ? <TemplateArea {...area} label={label} onText={type} /> : <textarea {...area} />}
    </div>
  );
}
