import { Pencil, Plus, Trash2 } from "lucide-react";
import { type ReactNode, useState } from "react";
import { call, refresh, url, useApi } from "../api/client";
import { asText, type Members } from "../api/json";
import { send } from "../api/sending";
import { FoldingContext } from "../forms/context";
import { Form } from "../forms/Form";
import { leadingWith, type Schema, tagsOf, variantsOf } from "../forms/schema";
import { Button } from "../ui/Button";
import { Dialog } from "../ui/Dialog";
import { Failure } from "../ui/Notices";
import { type Columns, Table } from "../ui/Table";
import { useAction } from "../ui/useAction";
import { useBodies } from "./openapi";

export interface CollectionProps {
  title: string;
  noun: string;
  about: string;
  /** As the API's description spells it. `within` fills its parameter. */
  path: string;
  within?: string;
  /** Where the list is read, if not at `path`. */
  list?: string;
  member: string;
  /** The member that tells rows apart. Rows with the key `name` are created by a PUT to that name. */
  rowKey?: string;
  /** A POST goes to `path` itself, and the others to the row. Without one, rows cannot be changed. */
  edit?: "PUT" | "PATCH" | "POST";
  /** The member of a row's own route that holds all of it, where the list has less. */
  whole?: string;
  permanent?: boolean;
  /** Which rows it lists, and which kinds its form offers. */
  only?: (row: Members) => boolean;
  initial?: Members;
  /** Fields that are typed unseen. */
  concealed?: string[];
  columns: Record<string, string | ((row: Members) => ReactNode)>;
  actions?: (row: Members) => ReactNode;
  /** Says why a row must not be replaced by these values. */
  objection?: (row: Members, values: Members) => string | undefined;
  /** What to show of the reply to a creation, such as a token that is shown only once. */
  receipt?: (reply: Members) => ReactNode;
}

const shown = (value: unknown) =>
  Array.isArray(value)
    ? value.map(asText).join(", ")
    : typeof value === "boolean"
      ? value
        ? "Yes"
        : "No"
      : asText(value ?? "");

/** Lists may spell in snake case what bodies spell in camel case. */
function valuesFor({ properties }: Schema, row: Members) {
  if (!properties) return row;
  const entries = Object.keys(properties).map((name) => [
    name,
    row[name] ?? row[name.replace(/[A-Z]/g, (big) => `_${big.toLowerCase()}`)],
  ]);
  return Object.fromEntries(entries.filter(([, value]) => value != null));
}

/** A list of the API's, with forms to add, change and delete that come from its description. */
export function Collection(props: CollectionProps) {
  const { title, noun, about, member, rowKey = "id", edit, whole, concealed = [] } = props;
  const path = props.path.replace(/\{\w+\}/, encodeURIComponent(props.within ?? ""));
  const { data, error } = useApi<Record<string, Members[]>>(props.list ?? path);
  const bodyOf = useBodies();
  const [editing, setEditing] = useState<{ row?: Members; values: Members }>();
  const [receipt, setReceipt] = useState<ReactNode>();
  const acting = useAction();
  const named = rowKey === "name" && edit === "PUT";
  const pathOf = (row: Members) => path + url`/${asText(row[rowKey])}`;
  const described = named ? bodyOf("PUT", `${props.path}/{name}`) : bodyOf("POST", props.path);
  const isListed = props.only ?? Boolean;
  const rows = data?.[member]?.filter(isListed);

  function schemaFor(row?: Members) {
    const changed = row && edit ? bodyOf(edit, `${props.path}/{key}`) : undefined;
    const schema = changed?.properties ? changed : (described ?? {});
    const properties: Record<string, Schema> = {
      ...(named && !row ? { name: { type: "string" } } : {}),
      ...schema.properties,
    };
    for (const name of concealed) if (properties[name]) properties[name] = { ...properties[name], format: "password" };
    const required = [...(named ? ["name"] : []), ...(schema.required ?? [])];
    const oneOf = variantsOf(schema, schema.$defs ?? {}).filter((variant) =>
      isListed({ kind: tagsOf(variant, "kind")[0] }),
    );
    return leadingWith({ ...schema, properties, required, oneOf }, required);
  }

  async function open(row: Members) {
    const all = whole ? ((await call<Members>("GET", pathOf(row)))[whole] as Members) : valuesFor(schemaFor(row), row);
    setEditing({ row, values: all });
  }

  async function save(values: Members) {
    const { row, values: before } = editing ?? {};
    const objection = row && props.objection?.(row, values);
    if (objection) throw new Error(objection);
    if (named) {
      const { name, ...body } = values;
      if (!row && !name) throw new Error(`Give the ${noun} a name.`);
      if (!row && data?.[member]?.some((one) => one.name === name)) throw new Error(`The name ${name} is taken.`);
      await send("PUT", pathOf(row ?? { name }), body);
    } else if (row && edit) {
      const cleared = Object.fromEntries(Object.keys(before ?? {}).map((name) => [name, null]));
      await send(edit, edit === "POST" ? path : pathOf(row), { ...cleared, ...values });
    } else {
      const reply = await send<Members>("POST", path, values);
      setReceipt(props.receipt?.(reply));
    }
    await refresh("/api");
    // It may have been closed meanwhile, and another opened.
    setEditing((now) => (now === editing ? undefined : now));
  }

  async function remove(row: Members) {
    if (confirm(`Delete the ${noun} “${asText(row.name || row[rowKey])}”? That cannot be undone.`))
      await send("DELETE", pathOf(row)).then(() => refresh("/api"));
  }

  const columns: Columns<Members> = {};
  for (const [heading, cell] of Object.entries(props.columns))
    columns[heading] = typeof cell === "string" ? (row) => shown(row[cell]) : cell;
  columns.Actions = (row) => (
    <>
      {props.actions?.(row)}
      {edit && described && (
        <Button
          icon={Pencil}
          label={`Change this ${noun}`}
          disabled={!acting.ready}
          onClick={() => acting.run(() => open(row))}
        />
      )}
      {!props.permanent && (
        <Button
          icon={Trash2}
          label={`Delete this ${noun}`}
          disabled={!acting.ready}
          onClick={() => acting.run(() => remove(row))}
        />
      )}
    </>
  );
  return (
    <section className="stack">
      <div className="row">
        <div className="grow">
          <h2>{title}</h2>
          <p className="hint">{about}</p>
        </div>
        <Button
          icon={Plus}
          aria-label={`Add ${noun}`}
          disabled={!described}
          onClick={() => setEditing({ values: props.initial ?? {} })}
        >
          Add
        </Button>
      </div>
      <Failure error={error ?? acting.error} />
      {receipt}
      {rows?.length === 0 && <p className="none">None yet.</p>}
      {rows && rows.length > 0 && <Table rows={rows} columns={columns} keyOf={(row) => asText(row[rowKey])} />}
      {editing && (
        <Dialog title={`${editing.row ? "Change" : "Add"} ${noun}`} onClose={() => setEditing(undefined)}>
          <FoldingContext value>
            <Form final schema={schemaFor(editing.row)} initial={editing.values} submit="Save" onSubmit={save} />
          </FoldingContext>
        </Dialog>
      )}
    </section>
  );
}
