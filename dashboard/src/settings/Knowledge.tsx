import { Trash2, Upload } from "lucide-react";
import { useState } from "react";
import useSWR from "swr";
import { call, refresh, url, useApi } from "../api/client";
import { asText, type Members } from "../api/json";
import { send } from "../api/sending";
import type { DocumentList, Passage, PassageList, RecordList } from "../api/types";
import { Form } from "../forms/Form";
import { upload } from "../forms/uploads";
import { Button, FileButton } from "../ui/Button";
import { counted } from "../ui/format";
import { Failure, Notice, Status } from "../ui/Notices";
import { PAGE_SIZE, Pager } from "../ui/Page";
import { Table } from "../ui/Table";
import { useAction } from "../ui/useAction";
import { When } from "../ui/When";
import { Collection } from "./Collection";
import { Report } from "./Report";

const BASES = "/api/knowledge-bases";
const DATASETS = "/api/datasets";
const QUESTION = { properties: { query: { type: "string", title: "Try a question" } } };

function AddFile({ path }: { path: string }) {
  const adding = useAction();
  const [added, setAdded] = useState<string>();
  async function add(file: File) {
    setAdded(undefined);
    await send("POST", path, { fileId: (await upload(file)).fileId }, { lasting: true, identity: file });
    setAdded(file.name);
    await refresh("/api");
  }
  return (
    <>
      <div className="row">
        <FileButton icon={Upload} disabled={!adding.ready} onFile={(file) => adding.run(() => add(file))}>
          {adding.busy ? "Adding…" : "Add a file"}
        </FileButton>
      </div>
      <Failure error={adding.error} />
      {added && <Notice tone="good">Added {added}.</Notice>}
    </>
  );
}

function Search({ path }: { path: string }) {
  const [found, setFound] = useState<Passage[]>();
  const search = async (question: Members) =>
    setFound((await call<PassageList>("POST", `${path}/search`, question)).results);
  return (
    <div className="stack ruled">
      <Form schema={QUESTION} submit="Search" onSubmit={search} />
      {found?.length === 0 && <p className="none">No passage matches.</p>}
      {found?.map(({ content, score, source, place }) => (
        <article key={`${source} ${place} ${content}`} className="well">
          <h3 className="row spread">
            <span>{[source, place].filter(Boolean).join(", ")}</span>
            <span>Score {score.toFixed(2)}</span>
          </h3>
          <p className="prose">{content}</p>
        </article>
      ))}
    </div>
  );
}

function Records({ path }: { path: string }) {
  const [offset, setOffset] = useState(0);
  const { data, error } = useSWR(
    [path, offset],
    () => call<RecordList>("POST", `${path}/query`, { limit: PAGE_SIZE, offset }),
    { keepPreviousData: true },
  );
  if (!data?.count) return error ? <Failure error={error} /> : data && <p className="none">No records yet.</p>;
  const names = new Set(data.results.flatMap(Object.keys));
  const cells = [...names].map((name) => [name, (record: Members) => asText(record[name] ?? "")]);
  return (
    <>
      <p className="muted">{counted(data.count, "record")}</p>
      <Table rows={data.results} columns={Object.fromEntries(cells)} keyOf={asText} />
      <Pager offset={offset} total={data.count} onChange={setOffset} />
    </>
  );
}

function Documents({ path }: { path: string }) {
  const [offset, setOffset] = useState(0);
  const { data, error } = useApi<DocumentList>(`${path}/documents?limit=${PAGE_SIZE}&offset=${offset}`);
  const removing = useAction();
  const remove = (source: string) =>
    confirm(`Remove ${source}?`) && send("DELETE", path + url`/documents?source=${source}`).then(() => refresh(BASES));
  return (
    <>
      <AddFile path={`${path}/documents`} />
      <Failure error={error ?? removing.error} />
      {data && data.total > 0 && (
        <Table
          rows={data.documents}
          keyOf={({ source }) => source}
          columns={{
            Document: ({ source }) => source,
            Status: ({ status }) => <Status status={status} />,
            Chunks: ({ chunks }) => chunks,
            Changed: ({ updatedAt }) => <When instant={updatedAt} />,
            Actions: ({ source }) => (
              <Button
                icon={Trash2}
                label={`Remove ${source}`}
                disabled={!removing.ready}
                onClick={() => removing.run(() => remove(source))}
              />
            ),
          }}
        />
      )}
      <Pager offset={offset} total={data?.total ?? 0} onChange={setOffset} />
      {data && data.total > 0 && <Search path={path} />}
    </>
  );
}

const pathOf = (base: string, { name }: Members) => base + url`/${String(name)}`;

export const Knowledge = () => (
  <>
    <Collection
      title="Knowledge bases"
      noun="knowledge base"
      about="Documents that flows search for passages."
      path={BASES}
      member="knowledgeBases"
      rowKey="name"
      edit="PUT"
      columns={{ Name: "name", Description: "description", Chunks: "count" }}
      actions={(base) => (
        <Report
          wide
          action="Documents"
          title={`Documents in ${base.name}`}
          make={async () => <Documents path={pathOf(BASES, base)} />}
        />
      )}
    />
    <Collection
      title="Datasets"
      noun="dataset"
      about="Records that flows query, from CSV, Excel or JSON files."
      path={DATASETS}
      member="datasets"
      rowKey="name"
      edit="PUT"
      columns={{ Name: "name", Description: "description", Records: "count" }}
      actions={(dataset) => (
        <>
          <Report
            action="Import"
            title={`Import into ${dataset.name}`}
            make={async () => <AddFile path={`${pathOf(DATASETS, dataset)}/import`} />}
          />
          <Report
            wide
            action="Records"
            title={`Records in ${dataset.name}`}
            make={async () => <Records path={pathOf(DATASETS, dataset)} />}
          />
        </>
      )}
    />
  </>
);
