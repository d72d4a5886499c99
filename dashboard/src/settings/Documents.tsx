import { Trash2 } from "lucide-react";
import { type ComponentProps, useState } from "react";
import { ApiError, call, refresh, url, useApi } from "../api/client";
import { asText, type Members } from "../api/json";
import { send } from "../api/sending";
import { useMay } from "../api/session";
import type { DocumentList, Passage, PassageList } from "../api/types";
import { Form } from "../forms/Form";
import { only } from "../forms/schema";
import { Button } from "../ui/Button";
import { Failure, Status } from "../ui/Notices";
import { PAGE_SIZE, Pager } from "../ui/Page";
import { Table } from "../ui/Table";
import { useAction } from "../ui/useAction";
import { When } from "../ui/When";
import { AddFile } from "./AddFile";
import { useBodies } from "./openapi";

const QUESTION = { properties: { query: { type: "string", title: "Try a question" } } };

const addOrReplace: ComponentProps<typeof AddFile>["onAdd"] = async (post, options, file) => {
  try {
    await post({ ...options, replace: false });
  } catch (error) {
    if (!(error instanceof ApiError && error.status === 409)) throw error;
    if (!confirm(`There is already another document named “${options.source ?? file.name}”. Replace it?`)) return false;
    await post(options);
  }
  return true;
};

/** Results are shown only for as long as the documents are those that were searched. */
function Search({ path, documents }: { path: string; documents: string }) {
  const [last, setLast] = useState<{ found: Passage[]; among: string }>();
  const found = last?.among === documents ? last.found : undefined;
  const search = async (question: Members) =>
    setLast({ found: (await call<PassageList>("POST", `${path}/search`, question)).results, among: documents });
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

export function Documents({ path }: { path: string }) {
  const [offset, setOffset] = useState(0);
  const { data, error } = useApi<DocumentList>(`${path}/documents?limit=${PAGE_SIZE}&offset=${offset}`);
  const removing = useAction();
  const may = useMay();
  const adding = useBodies()("POST", "/api/knowledge-bases/{name}/documents");
  const remove = (source: string) =>
    confirm(`Remove ${source}?`) && send("DELETE", path + url`/documents?source=${source}`).then(() => refresh("/api"));
  return (
    <>
      {adding && (
        <AddFile path={`${path}/documents`} options={only(adding, ["source", "encoding"])} onAdd={addOrReplace} />
      )}
      {data?.total === 0 && <p className="none">No documents yet.</p>}
      <Failure error={error ?? removing.error} />
      {data && data.total > 0 && (
        <Table
          rows={data.documents}
          keyOf={({ source }) => source}
          columns={{
            Document: ({ source }) => source,
            Status: ({ status }) => <Status status={status} />,
            Passages: ({ chunks }) => chunks,
            Changed: ({ updatedAt }) => <When instant={updatedAt} />,
            Actions: ({ source }) =>
              may("editor") && (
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
      {data && data.total > 0 && may("runner") && <Search path={path} documents={asText(data)} />}
    </>
  );
}
