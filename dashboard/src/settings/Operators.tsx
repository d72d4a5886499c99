import { Upload } from "lucide-react";
import { useState } from "react";
import { call, refresh, url } from "../api/client";
import { asText, type Members } from "../api/json";
import { send } from "../api/sending";
import type { OperatorImported, OperatorList } from "../api/types";
import { Form } from "../forms/Form";
import type { Schema } from "../forms/schema";
import { FileButton } from "../ui/Button";
import { counted } from "../ui/format";
import { Notice } from "../ui/Notices";
import { Value } from "../ui/Value";
import { Collection } from "./Collection";
import { FormDialog } from "./FormDialog";

const PATH = "/api/operators";
const IMPORT: Schema = {
  properties: {
    name: { type: "string", description: "Its methods appear in the palette under this name." },
    connection: { type: "string", "x-names": "http connection", description: "It has the address and credentials." },
  },
  required: ["name", "connection"],
};

function Import() {
  const [imported, setImported] = useState<OperatorImported>();
  const [file, setFile] = useState<File>();

  async function submit({ name, connection }: Members) {
    if (!name || !file) throw new Error("Give the operator a name, and choose a file.");
    const { operators } = await call<OperatorList>("GET", PATH);
    if (operators.some((one) => one.name === name) && !confirm(`Replace the operator “${name}”?`)) return;
    const body = { connection, document: await file.text() };
    setImported(await send<OperatorImported>("POST", PATH + url`/${asText(name)}/import`, body));
    await refresh("/api");
  }

  if (!imported) {
    return (
      <>
        <div className="row">
          <FileButton icon={Upload} onFile={setFile}>
            Choose a file
          </FileButton>
          <span className="muted" role="status">
            {file?.name ?? "OpenAPI 3, as JSON or YAML"}
          </span>
        </div>
        <Form final schema={IMPORT} submit="Import" onSubmit={submit} />
      </>
    );
  }
  return (
    <>
      <Notice tone="good">Imported {counted(imported.operator.methods.length, "method")}.</Notice>
      {Object.keys(imported.skipped).length > 0 && <Value title="Left out, and why" value={imported.skipped} />}
    </>
  );
}

export const Operators = () => (
  <Collection
    title="Operators"
    noun="operator"
    subject="operator"
    about="Typed methods of an HTTP connection. They appear in the palette."
    path={PATH}
    member="operators"
    rowKey="name"
    edit="PUT"
    whole="operator"
    adders={
      <FormDialog icon={Upload} action="Import OpenAPI" title="Import an OpenAPI file">
        {() => <Import />}
      </FormDialog>
    }
    columns={{ Name: "name", Connection: "connection", Methods: "methods" }}
  />
);
