import { Pencil, Plus, Trash2 } from "lucide-react";
import { useState } from "react";
import useSWR from "swr";
import { call, refresh } from "../api/client";
import { asText, type Members } from "../api/json";
import { send } from "../api/sending";
import { useMay } from "../api/session";
import type { DatasetField, DatasetInfo, RecordList } from "../api/types";
import { Form } from "../forms/Form";
import { type Schema, without } from "../forms/schema";
import { Button } from "../ui/Button";
import { counted } from "../ui/format";
import { Failure } from "../ui/Notices";
import { PAGE_SIZE, Pager } from "../ui/Page";
import { type Columns, Table } from "../ui/Table";
import { useAction } from "../ui/useAction";

const CONTROLS: Record<string, Schema> = {
  boolean: { enum: [true, false], "x-labels": { true: "Yes", false: "No" } },
  date: { type: "string", description: "Such as 2027-01-31." },
  datetime: { type: "string", format: "date-time" },
  json: {},
};

function controlFor({ type, description }: DatasetField): Schema {
  const control = CONTROLS[type] ?? { type };
  return description ? { ...control, description } : control;
}

const schemaOf = ({ fields, idField }: DatasetInfo): Schema => ({
  properties: Object.fromEntries(fields.map((field) => [field.name, controlFor(field)])),
  required: fields.filter(({ name, required }) => required || name === idField).map(({ name }) => name),
});

export function Records({ path, dataset }: { path: string; dataset: DatasetInfo }) {
  const [offset, setOffset] = useState(0);
  const [editing, setEditing] = useState<{ record?: Members }>();
  const query = (asked: Members) => call<RecordList>("POST", `${path}/query`, asked);
  const { data, error } = useSWR(`${path}/query#${offset}`, () => query({ limit: PAGE_SIZE, offset }), {
    keepPreviousData: true,
    dedupingInterval: 0,
  });
  const removing = useAction();
  const mayEdit = useMay()("editor");
  const idOf = (record: Members) => asText(record[dataset.idField]);

  async function save(record: Members) {
    const id = record[dataset.idField];
    const [taken] = editing?.record || id == null ? [] : (await query({ ids: [id] })).results;
    // The same record again replaces nothing, and may be one whose reply was lost.
    if (taken && Object.keys(taken).some((name) => asText(taken[name] ?? "") !== asText(record[name] ?? "")))
      throw new Error(`There is already a record ${idOf(record)}. Change that one, or choose another id.`);
    await send("POST", `${path}/import`, { records: [record] });
    await refresh("/api");
    setEditing(undefined);
  }

  async function remove(record: Members) {
    if (!confirm(`Delete the record ${idOf(record)}?`)) return;
    await send("POST", `${path}/delete-records`, { ids: [record[dataset.idField]] });
    await refresh("/api");
  }

  if (editing) {
    const { record } = editing;
    const schema = without(schemaOf(dataset), record ? [dataset.idField] : []);
    return (
      <>
        <div className="row spread">
          <h2>{record ? `Record ${idOf(record)}` : "New record"}</h2>
          <Button onClick={() => setEditing(undefined)}>Back to the records</Button>
        </div>
        <Form final schema={schema} initial={record} submit="Save" onSubmit={save} />
      </>
    );
  }
  // The space keeps a field that is named "Actions" apart from the table's own column.
  const columns: Columns<Members> = Object.fromEntries(
    dataset.fields.map(({ name }) => [`${name} `, (record: Members) => asText(record[name] ?? "")]),
  );
  if (mayEdit) {
    columns.Actions = (record) => (
      <>
        <Button icon={Pencil} label={`Change the record ${idOf(record)}`} onClick={() => setEditing({ record })} />
        <Button
          icon={Trash2}
          label={`Delete the record ${idOf(record)}`}
          disabled={!removing.ready}
          onClick={() => removing.run(() => remove(record))}
        />
      </>
    );
  }
  return (
    <>
      <div className="row spread">
        <p className="muted">{data && counted(data.count ?? 0, "record")}</p>
        {mayEdit && (
          <Button icon={Plus} onClick={() => setEditing({})}>
            Add a record
          </Button>
        )}
      </div>
      <Failure error={error ?? removing.error} />
      {data && data.results.length > 0 && <Table rows={data.results} columns={columns} keyOf={idOf} />}
      <Pager offset={offset} total={data?.count ?? 0} onChange={setOffset} />
    </>
  );
}
