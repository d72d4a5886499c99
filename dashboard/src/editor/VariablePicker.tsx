import { Braces } from "lucide-react";
import { type ComponentProps, useContext, useId, useRef, useState } from "react";
import { flushSync } from "react-dom";
import { keepInView, useChoosing } from "./useChoosing";
import { matchingVariables, previewOf, ScopeContext, type Variable } from "./variables";

const MOST_SHOWN = 150;

/** The variables that match, for a control that keeps the focus and passes on its keys. */
function useVariableList(variables: Variable[], search: string | undefined, onPick: (variable: Variable) => void) {
  const id = useId();
  const found = search === undefined ? [] : matchingVariables(variables, search).slice(0, MOST_SHOWN);
  const { index, onKeyDown } = useChoosing(found, search, onPick);
  const list = found.length > 0 && (
    <div id={id} role="listbox" aria-label="Variables" tabIndex={0} onMouseDown={(event) => event.preventDefault()}>
      {[...Map.groupBy(found, ({ group }) => group)].map(([group, members]) => (
        <fieldset key={group} aria-label={group}>
          <p className="hint">{group}</p>
          {members.map((variable) => (
            <button
              key={variable.path}
              id={variable === found[index] ? `${id}-active` : undefined}
              ref={variable === found[index] ? keepInView : undefined}
              type="button"
              role="option"
              tabIndex={-1}
              aria-selected={variable === found[index]}
              onClick={() => onPick(variable)}
            >
              <code>{variable.path}</code>
              <samp>{previewOf(variable.value)}</samp>
              <small>{variable.type}</small>
            </button>
          ))}
        </fieldset>
      ))}
    </div>
  );
  const aria = list ? { "aria-controls": id, "aria-activedescendant": `${id}-active` } : {};
  return { list, onKeyDown, aria };
}

interface Props {
  label: string;
  variables: Variable[];
  onPick: (variable: Variable) => void;
}

/** A button in the corner of a field, which opens the variables to search in. */
export function VariablePicker({ label, variables, onPick }: Props) {
  const [search, setSearch] = useState<string>();
  const button = useRef<HTMLButtonElement>(null);
  const { list, onKeyDown, aria } = useVariableList(variables, search, (variable) => {
    setSearch(undefined);
    onPick(variable);
  });
  return (
    <fieldset
      className="variable-picker"
      onBlur={({ currentTarget, relatedTarget }) => currentTarget.contains(relatedTarget) || setSearch(undefined)}
      onKeyDown={({ key }) => {
        if (key !== "Escape") return;
        setSearch(undefined);
        button.current?.focus();
      }}
    >
      <button
        ref={button}
        type="button"
        className="picker"
        aria-label={`Insert a variable in ${label}`}
        aria-expanded={search !== undefined}
        title="Insert a variable, or type {{"
        onClick={() => setSearch(search === undefined ? "" : undefined)}
      >
        <Braces size={14} aria-hidden />
      </button>
      {search !== undefined && (
        <div className="variables" ref={keepInView}>
          <input
            ref={focus}
            aria-label="Search variables"
            placeholder="Search variables"
            value={search}
            onChange={({ target }) => setSearch(target.value)}
            onKeyDown={onKeyDown}
            {...aria}
          />
          {list || <p className="hint">Nothing matches.</p>}
          {variables.every(({ value }) => value === undefined) && (
            <p className="hint">After a trial run, this shows what each node gave.</p>
          )}
        </div>
      )}
    </fieldset>
  );
}

const focus = (input: HTMLElement | null) => input?.focus();

/** A template that is begun and not ended, and the rest of one that the caret is in. */
const BEGUN = /\{\{\s*([^{}|\s"']*)$/;
const REST = /^[^{}|\s]*\s*\}\}/;

type AreaProps = ComponentProps<"textarea"> & { label: string; value: string; onText: (text: string) => void };

/** A text area in which `{{` completes to a variable. */
export function TemplateArea({ label, onText, ...rest }: AreaProps) {
  const variables = useContext(ScopeContext);
  const area = useRef<HTMLTextAreaElement>(null);
  const [begun, setBegun] = useState<string>();
  const { list, onKeyDown, aria } = useVariableList(variables, begun, insert);

  function insert({ path }: Variable) {
    if (!area.current) return;
    const { value, selectionStart, selectionEnd } = area.current;
    const [before, after] = [value.slice(0, selectionStart), value.slice(selectionEnd)];
    const head = `${before.replace(BEGUN, "")}{{${path}}}`;
    setBegun(undefined);
    flushSync(() => onText(head + (BEGUN.test(before) ? after.replace(REST, "") : after)));
    area.current.focus();
    area.current.setSelectionRange(head.length, head.length);
  }

  return (
    <>
      <textarea
        {...rest}
        {...aria}
        ref={area}
        aria-autocomplete="list"
        onChange={({ target: { value, selectionStart } }) => {
          onText(value);
          setBegun(BEGUN.exec(value.slice(0, selectionStart))?.[1]);
        }}
        onKeyDown={(event) => (/^(Escape|Arrow(Left|Right))$/.test(event.key) ? setBegun(undefined) : onKeyDown(event))}
        onClick={() => setBegun(undefined)}
        onBlur={() => setBegun(undefined)}
      />
      <VariablePicker label={label} variables={variables} onPick={insert} />
      {list && (
        <div className="variables" ref={keepInView}>
          {list}
        </div>
      )}
    </>
  );
}
