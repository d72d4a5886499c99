import { Upload } from "lucide-react";
import type { ComponentProps } from "react";
import { url } from "../api/client";
import type { Members } from "../api/json";
import { useMay } from "../api/session";
import type { DatasetInfo } from "../api/types";
import { leadingWith, type Schema, without } from "../forms/schema";
import { AddFile } from "./AddFile";
import { Collection } from "./Collection";
import { DATASETS, DatasetFromFile } from "./DatasetFromFile";
import { Documents } from "./Documents";
import { FormDialog } from "./FormDialog";
import { useBodies } from "./openapi";
import { Records } from "./Records";
import { Report } from "./Report";

const BASES = "/api/knowledge-bases";
const FIXED_ONCE_FILLED = ["milvus", "fields", "idField", "vectorFields"];

const pathOf = (base: string, { name }: Members) => base + url`/${String(name)}`;

const importRecords: ComponentProps<typeof AddFile>["onAdd"] = async (post, options, file) => {
  if (options.mode === "replace" && !confirm(`Delete every record that is not in ${file.name}?`)) return false;
  await post(options);
  return true;
};

export function Knowledge() {
  const may = useMay();
  const importing = useBodies()("POST", `${DATASETS}/{name}/import`);
  const shape = (schema: Schema, row?: Members) =>
    without(schema, [
      ...(may("admin") ? [] : ["milvus"]),
      ...(row ? ["embeddingModel"] : []),
      ...(row?.count ? FIXED_ONCE_FILLED : []),
    ]);
  return (
    <>
      <Collection
        title="Knowledge bases"
        noun="knowledge base"
        subject="knowledge base"
        about="Documents that flows search for passages."
        path={BASES}
        member="knowledgeBases"
        rowKey="name"
        edit="PUT"
        shape={shape}
        columns={{ Name: "name", Description: "description", Passages: "count" }}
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
        subject="dataset"
        about="Records that flows query, from CSV, Excel or JSON files."
        path={DATASETS}
        member="datasets"
        rowKey="name"
        edit="PUT"
        shape={shape}
        adders={
          <FormDialog icon={Upload} action="From a file" title="Make a dataset from a file">
            {(close) => <DatasetFromFile onDone={close} />}
          </FormDialog>
        }
        columns={{ Name: "name", Description: "description", Records: "count" }}
        actions={(dataset) => (
          <>
            {importing && (
              <Report
                action="Import"
                title={`Import into ${dataset.name}`}
                make={async () => (
                  <AddFile
                    path={`${pathOf(DATASETS, dataset)}/import`}
                    options={leadingWith(without(importing, ["fileId", "records"]), ["mode"])}
                    onAdd={importRecords}
                  />
                )}
              />
            )}
            {may("runner") && (
              <Report
                wide
                action="Records"
                title={`Records in ${dataset.name}`}
                make={async () => <Records path={pathOf(DATASETS, dataset)} dataset={dataset as DatasetInfo} />}
              />
            )}
          </>
        )}
      />
    </>
  );
}
