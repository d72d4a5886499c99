import { Braces } from "lucide-react";
import { useContext, useRef, useState } from "react";
import { asText, isMembers, isNumber, parseOrText, pretty } from "../api/json";
import { type FieldProps, VariablesContext } from "./context";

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
  const variables = useContext(VariablesContext);
  const area = useRef<HTMLTextAreaElement>(null);
  // What was typed is shown for as long as it spells the value, so that "1." does not turn into "1".
  const [typed, setTyped] = useState<{ text: string; spells?: string }>({ text: "" });
  const text = typed.spells === JSON.stringify(value) ? typed.text : value == null ? "" : codec.show(value);

  function type(text: string) {
    const read = text === "" ? undefined : codec.read(text);
    setTyped({ text, spells: JSON.stringify(read) });
    onChange(read);
  }

  function insert(path: string) {
    const { selectionStart = text.length, selectionEnd = text.length } = area.current ?? {};
    type(`${text.slice(0, selectionStart)}{{${path}}}${text.slice(selectionEnd)}`);
    area.current?.focus();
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
  if (schema.format === "password") {
    // Not a password input, which would silently drop the line breaks of a pasted key in PEM.
    return (
      <textarea
        className="concealed"
        rows={1}
        spellCheck={false}
        autoComplete="off"
        autoCapitalize="off"
        {...shared}
        onChange={({ target }) => type(target.value.replace(/^(.*)\n$/, "$1"))}
        onKeyDown={(event) => {
          if (event.key !== "Enter") return;
          event.preventDefault();
          event.currentTarget.form?.requestSubmit();
        }}
      />
    );
  }
  if (kind === "number" && !variables) return <input autoComplete="off" {...shared} />;
  return (
    <div className="text-control">
      <textarea
        ref={area}
        className={isMembers(value) || Array.isArray(value) || label === "Code" ? "mono" : undefined}
        rows={1}
        spellCheck={false}
        {...shared}
      />
      {variables && (
        <span className="picker">
          <Braces size={14} aria-hidden />
          <select
            aria-label={`Insert a variable in ${label}`}
            title="Insert a variable"
            value=""
            onChange={({ target }) => insert(target.value)}
          >
            <option value="" hidden />
            {Object.entries(variables).map(([group, paths]) => (
              <optgroup key={group} label={group}>
                {paths.map((path) => (
                  <option key={path}>{path}</option>
                ))}
              </optgroup>
            ))}
          </select>
        </span>
      )}
    </div>
  );
}
