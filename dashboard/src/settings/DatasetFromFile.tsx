import { useState } from "react";
import { call, refresh, url } from "../api/client";
import { asText, type Members, membersOf } from "../api/json";
import { send } from "../api/sending";
import type { DatasetList, OneFile, ProposedDataset } from "../api/types";
import { FoldingContext } from "../forms/context";
import { Form } from "../forms/Form";
import { only, type Schema } from "../forms/schema";
import { counted } from "../ui/format";
import { requireFreeName } from "./Collection";
import { useBodies } from "./openapi";

export const DATASETS = "/api/datasets";
const TYPES = {
  string: "Text",
  integer: "Whole number",
  number: "Number",
  boolean: "Yes or no",
  date: "Date",
  datetime: "Date and time",
  json: "JSON",
};
const PROPOSALS = "/api/dataset-proposals";
const NOTATION = ["decimalMark", "dateFormat"];

interface Sample {
  file: OneFile["file"];
  reading: Members;
  proposal: ProposedDataset;
}

/** Reads a file, proposes a type for each column, and makes a dataset with its records. */
export function DatasetFromFile({ onDone }: { onDone: () => void }) {
  const options = useBodies()("POST", PROPOSALS) ?? {};
  const [sample, setSample] = useState<Sample>();
  // If the records are refused, the dataset is there already, and another try may use its name.
  const [made, setMade] = useState<unknown>();

  async function read({ file, ...reading }: Members) {
    if (!file) throw new Error("Choose a file.");
    const proposal = await call<ProposedDataset>("POST", PROPOSALS, { ...reading, fileId: membersOf(file).fileId });
    setSample({ file: file as Sample["file"], reading, proposal });
  }

  if (!sample) {
    const file = { "x-file": "*", description: "CSV, Excel, JSON or JSON Lines." };
    const { properties } = only(options, ["sheet", "delimiter", "encoding", ...NOTATION]);
    const schema = { properties: { file, ...properties }, required: ["file"] };
    return <Form key="file" final schema={schema} submit="Read the file" onSubmit={read} />;
  }
  const { file, reading, proposal } = sample;
  const names = proposal.fields.map(({ name }) => name);

  async function create({ name, idField, types, ...changed }: Members) {
    if (!name || name !== made) requireFreeName(name, "dataset", (await call<DatasetList>("GET", DATASETS)).datasets);
    const path = DATASETS + url`/${asText(name)}`;
    const fields = names.map((one) => ({ name: one, type: membersOf(types)[one] }));
    setMade(name);
    await send("PUT", path, { fields, idField });
    try {
      await send("POST", `${path}/import`, { ...changed, fileId: file.fileId });
    } finally {
      await refresh("/api");
    }
    onDone();
  }

  const type = { enum: Object.keys(TYPES), default: "string", "x-labels": TYPES };
  const schema: Schema = {
    properties: {
      name: { type: "string" },
      idField: {
        title: "Column that identifies a record",
        enum: names,
        description: "No two records may share its value.",
      },
      types: {
        type: "object",
        title: "Types of the columns",
        properties: Object.fromEntries(names.map((name) => [name, type])),
      },
      ...only(options, NOTATION).properties,
    },
    required: ["name", "idField", "types"],
  };
  const initial = {
    ...reading,
    name: file.name.replace(/\.\w+$/, "").replace(/[^\w-]+/g, "-"),
    idField: proposal.idField ?? undefined,
    types: Object.fromEntries(proposal.fields.map(({ name, type }) => [name, type])),
  };
  return (
    <FoldingContext value={false}>
      <p className="muted">
        {file.name} has {counted(proposal.count, "record")}.
      </p>
      <Form key="dataset" final schema={schema} initial={initial} submit="Make the dataset" onSubmit={create} />
    </FoldingContext>
  );
}
