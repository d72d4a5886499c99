import { Pencil, Plus, Trash2 } from "lucide-react";
import { type ReactNode, useState } from "react";
import { call, refresh, url, useApi } from "../api/client";
import { asText, itemsOf, type Members, membersOf } from "../api/json";
import { send } from "../api/sending";
import { FoldingContext } from "../forms/context";
import { Form } from "../forms/Form";
import { amended, leadingWith, type Schema, tagsOf, variantsOf } from "../forms/schema";
import { Button } from "../ui/Button";
import { Dialog } from "../ui/Dialog";
import { Failure } from "../ui/Notices";
import { PAGE_SIZE, Pager } from "../ui/Page";
import { type Columns, Table } from "../ui/Table";
import { useAction } from "../ui/useAction";
import { useBodies } from "./openapi";
import { confirmDeletion } from "./uses";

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
  /** Without one, rows cannot be changed. */
  edit?: "PUT" | "PATCH";
  /** The member of a row's own route that holds all of it, where the list has less. */
  whole?: string;
  /** The server gives the list a page at a time. */
  paged?: boolean;
  /** What the server calls a row when it is asked what uses one. */
  subject?: string;
  /** Which rows it lists, and which kinds its form offers. */
  only?: (row: Members) => boolean;
  initial?: Members;
  /** Fields that are typed unseen. */
  concealed?: string[];
  columns: Record<string, string | ((row: Members) => ReactNode)>;
  actions?: (row: Members) => ReactNode;
  /** Other ways to add a row. */
  adders?: ReactNode;
  /** Fits the API's schema, or each of its kinds, to people. Values that it gives no field are sent as they are. */
  shape?: (schema: Schema, row?: Members) => Schema;
  toForm?: (values: Members, row: Members) => Members;
  toBody?: (values: Members, row?: Members) => Members;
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

export function requireFreeName(name: unknown, noun: string, rows: Members[] = []) {
  if (!name) throw new Error(`Give the ${noun} a name.`);
  if (rows.some((row) => row.name === name)) throw new Error(`The name ${asText(name)} is taken.`);
}

const asGiven = <T,>(value: T) => value;

/** A list of the API's, with forms to add, change and delete that come from its description. */
export function Collection(props: CollectionProps) {
  const { title, noun, about, member, rowKey = "id", edit, whole, concealed = [] } = props;
  const { shape = asGiven, toForm = asGiven, toBody = asGiven } = props;
  const path = props.path.replace(/\{\w+\}/, encodeURIComponent(props.within ?? ""));
  const [offset, setOffset] = useState(0);
  const page = props.paged ? `?limit=${PAGE_SIZE}&offset=${offset}` : "";
  const { data, error } = useApi<Members>((props.list ?? path) + page);
  const bodyOf = useBodies();
  const [editing, setEditing] = useState<{ row?: Members; values: Members }>();
  const [receipt, setReceipt] = useState<ReactNode>();
  const acting = useAction();
  const named = rowKey === "name" && edit === "PUT";
  const nameOf = (row: Members) => asText(row.name || row[rowKey]);
  const pathOf = (row: Members) => path + url`/${asText(row[rowKey])}`;
  const described = named ? bodyOf("PUT", `${props.path}/{name}`) : bodyOf("POST", props.path);
  const isListed = props.only ?? Boolean;
  const all = data && itemsOf(data[member]).map(membersOf);
  const rows = all?.filter(isListed);

  function bodyFor(row?: Members) {
    const changed = row && edit ? bodyOf(edit, `${props.path}/{key}`) : undefined;
    return changed?.properties ? changed : (described ?? {});
  }

  function schemaFor(row?: Members) {
    const schema = amended(bodyFor(row), Object.fromEntries(concealed.map((name) => [name, { format: "password" }])));
    const properties = { ...(named && !row ? { name: { type: "string" } } : {}), ...schema.properties };
    const required = [...(named ? ["name"] : []), ...(schema.required ?? [])];
    const oneOf = variantsOf(schema, schema.$defs ?? {})
      .filter((variant) => isListed({ kind: tagsOf(variant, "kind")[0] }))
      .map((variant) => shape(variant, row));
    return shape(leadingWith({ ...schema, properties, required, oneOf }, required), row);
  }

  async function open(row: Members) {
    const values = whole ? membersOf((await call<Members>("GET", pathOf(row)))[whole]) : valuesFor(bodyFor(row), row);
    setEditing({ row, values: toForm(values, row) });
  }

  async function save(values: Members) {
    const { row, values: before } = editing ?? {};
    if (named) {
      const { name, ...body } = toBody(values, row);
      if (!row) requireFreeName(name, noun, all);
      await send("PUT", pathOf(row ?? { name }), body);
    } else if (row && edit) {
      const cleared = Object.fromEntries(Object.keys(before ?? {}).map((name) => [name, null]));
      await send(edit, pathOf(row), toBody({ ...cleared, ...values }, row));
    } else {
      const reply = await send<Members>("POST", path, toBody(values));
      setReceipt(props.receipt?.(reply));
    }
    await refresh("/api");
    // It may have been closed meanwhile, and another opened.
    setEditing((now) => (now === editing ? undefined : now));
  }

  async function remove(row: Members) {
    const name = nameOf(row);
    if (await confirmDeletion(`Delete the ${noun} “${name}”? That cannot be undone.`, props.subject, name))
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
      {bodyOf("DELETE", `${props.path}/{key}`) && (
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
      <div className="row wrap titled-list">
        <div className="grow">
          <h2>{title}</h2>
          <p className="hint">{about}</p>
        </div>
        {described && (
          <div className="row">
            {props.adders}
            <Button icon={Plus} aria-label={`Add ${noun}`} onClick={() => setEditing({ values: props.initial ?? {} })}>
              Add
            </Button>
          </div>
        )}
      </div>
      <Failure error={error ?? acting.error} />
      {receipt}
      {rows?.length === 0 && <p className="none">None yet.</p>}
      {rows && rows.length > 0 && <Table rows={rows} columns={columns} keyOf={(row) => asText(row[rowKey])} />}
      {props.paged && <Pager offset={offset} total={Number(data?.total ?? 0)} onChange={setOffset} />}
      {editing && (
        <Dialog
          title={editing.row ? `Change the ${noun} ${nameOf(editing.row)}` : `Add ${noun}`}
          onClose={() => setEditing(undefined)}
        >
          <FoldingContext value>
            <Form final schema={schemaFor(editing.row)} initial={editing.values} submit="Save" onSubmit={save} />
          </FoldingContext>
        </Dialog>
      )}
    </section>
  );
}
