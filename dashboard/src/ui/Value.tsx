import { Braces } from "lucide-react";
import { useState } from "react";
import { isMembers, parseOrText, pretty } from "../api/json";
import { Button, CopyButton } from "./Button";
import { counted } from "./format";

const SHOWN_AT_FIRST = 20_000;
/** Characters that reorder text or take no room, and so could make a value look like another. */
const UNSEEN = /[\u200b\u202a-\u202e\u2060\u2066-\u2069\ufeff]/g;
const spelt = (text: string) => text.replace(UNSEEN, (character) => `\\u${character.charCodeAt(0).toString(16)}`);

const entriesOf = (value: unknown): [string, unknown][] =>
  Array.isArray(value)
    ? value.map((item, index) => [String(index), item])
    : isMembers(value)
      ? Object.entries(value)
      : [];

/** Text that could be taken for another value, such as "12" or "ada ", is not, and so is shown in quotes. */
const isProse = (value: unknown): value is string =>
  typeof value === "string" &&
  parseOrText(value) === value &&
  (/^\S(.*\S)?$/.test(value) || value.trim().includes("\n"));

/** Names beside their values. */
export function Tree({ value }: { value: unknown }) {
  const entries = entriesOf(value);
  if (!entries.length) {
    return isProse(value) ? <span className="prose">{spelt(value)}</span> : <code>{spelt(pretty(value))}</code>;
  }
  return (
    <dl className="tree">
      {entries.map(([name, member]) => (
        <div key={name} className={entriesOf(member).length ? "branch" : undefined}>
          <dt>{Array.isArray(value) ? `[${name}]` : spelt(name)}</dt>
          <dd>
            <Tree value={member} />
          </dd>
        </div>
      ))}
    </dl>
  );
}

/** Any value of a run: laid out for reading, or as JSON. With `code`, text keeps its columns. */
export function Value({ title, value, code }: { title: string; value: unknown; code?: boolean }) {
  const [whole, setWhole] = useState(false);
  const [asJson, setAsJson] = useState(false);
  if (value === undefined) return null;
  const text = typeof value === "string" ? value : pretty(value);
  const isLong = text.length > SHOWN_AT_FIRST;
  const isTree = !code && !isLong && entriesOf(value).length > 0;
  const shown = spelt(whole ? text : text.slice(0, SHOWN_AT_FIRST));
  return (
    <figure className="value" aria-label={title}>
      <figcaption className="row">
        <span className="grow">{title}</span>
        {isTree && (
          <Button icon={Braces} label="Show as JSON" aria-pressed={asJson} onClick={() => setAsJson(!asJson)} />
        )}
        <CopyButton text={text} />
      </figcaption>
      <div className="well">
        {isTree && !asJson ? (
          <Tree value={value} />
        ) : typeof value === "string" && !code ? (
          <p className="prose">{shown}</p>
        ) : (
          <pre>{shown}</pre>
        )}
      </div>
      {isLong && !whole && <Button onClick={() => setWhole(true)}>Show all {counted(text.length, "character")}</Button>}
    </figure>
  );
}
