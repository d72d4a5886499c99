import { asText, type Members, membersOf } from "../api/json";
import { amended, type Schema, tagsOf, variantsOf, without } from "../forms/schema";
import { LastCheck, TestButton } from "./Checks";
import { Collection, type CollectionProps } from "./Collection";
import { Operators } from "./Operators";
import { useBodies } from "./openapi";

const PATH = "/api/connections";
/** A test of these would post a message, or cost money. */
const UNTESTABLE = ["slack", "webhook", "provider"];
/** Only the service key may name a command or a file of the server's. */
const OF_THE_HOST = ["command", "args", "cwd", "env", "plainEnv", "path"];

const isTestable = ({ kind }: Members) => !UNTESTABLE.includes(String(kind));

const shape = (schema: Schema): Schema =>
  amended(
    { ...without(schema, OF_THE_HOST), required: [...(schema.required ?? []), "url", "fileId"] },
    {
      fileId: { title: "Database file", description: undefined, "x-file": "*" },
      database: {
        title: tagsOf(schema, "kind").includes("oracle") ? "Service name" : undefined,
        description: undefined,
      },
    },
  );

const SHARED = {
  path: PATH,
  member: "connections",
  subject: "connection",
  rowKey: "name",
  edit: "PUT",
  whole: "connection",
  shape,
  toForm: (values) =>
    values.fileId ? { ...values, fileId: { fileId: values.fileId, name: "The uploaded database" } } : values,
  toBody: (values) => (values.fileId ? { ...values, fileId: membersOf(values.fileId).fileId } : values),
  actions: (row) => isTestable(row) && <TestButton path={PATH} name={asText(row.name)} />,
} satisfies Partial<CollectionProps>;

const status = (row: Members) => isTestable(row) && <LastCheck among="connections" name={asText(row.name)} />;

export function Connections() {
  const body = useBodies()("PUT", `${PATH}/{name}`) ?? {};
  const kinds = Object.assign(
    {},
    ...variantsOf(body, body.$defs ?? {}).map((one) => one.properties?.kind?.["x-labels"]),
  );
  return (
    <>
      <Collection
        {...SHARED}
        title="Connections"
        noun="connection"
        about="Outside services and databases, with their credentials."
        only={(row) => row.kind !== "mcp"}
        columns={{
          Name: "name",
          Kind: ({ kind }) => kinds[String(kind)] ?? kind,
          Description: "description",
          Status: status,
        }}
      />
      <Operators />
    </>
  );
}

export const McpServers = () => (
  <Collection
    {...SHARED}
    title="MCP servers"
    noun="MCP server"
    about="Their tools appear in the palette. One that is a command is set up on the command line."
    only={(row) => row.kind === "mcp"}
    initial={{ kind: "mcp" }}
    columns={{ Name: "name", Description: "description", Status: status }}
  />
);
