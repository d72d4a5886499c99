import { call, url } from "../api/client";
import { itemsOf, type Members } from "../api/json";
import { send } from "../api/sending";
import type { Check, SignInLink } from "../api/types";
import { SECRETS } from "../editor/SecretsWizard";
import { moment } from "../ui/format";
import { Notice, Status } from "../ui/Notices";
import { Value } from "../ui/Value";
import { Collection, type CollectionProps } from "./Collection";
import { Report } from "./Report";

const when = (name: string) => (row: Members) => moment(row[name] as string) || "Never";
const SCOPES: Record<string, string> = { global: "Every flow", workflow: "One flow", group: "One group" };

function accessOf(secret: Members) {
  const limits = Object.entries(secret)
    .filter(([name]) => name.startsWith("allowed"))
    .flatMap(([, allowed]) => itemsOf(allowed));
  return limits.join(", ") || "Any node, user and host";
}

export const Secrets = () => (
  <Collection
    title="Secrets"
    noun="secret"
    about="Flows name them as {{secret:NAME}}. A value can be replaced, and never read back."
    path={SECRETS}
    member="secrets"
    edit="PUT"
    concealed={["value"]}
    columns={{
      Name: "name",
      For: ({ scope }) => SCOPES[String(scope)],
      "Limited to": accessOf,
      Expires: when("expires_at"),
    }}
  />
);

async function probe({ name }: Members) {
  const { ok, message } = await call<Check>("POST", url`/api/connections/${String(name)}/test`);
  return <Notice tone={ok ? "good" : "bad"}>{message}</Notice>;
}

const CONNECTIONS = {
  path: "/api/connections",
  member: "connections",
  rowKey: "name",
  edit: "PUT",
  whole: "connection",
  columns: { Name: "name", Kind: "kind", Description: "description" },
  actions: (row) => <Report action="Test" title={`Test of ${row.name}`} make={() => probe(row)} />,
} satisfies Partial<CollectionProps>;

export const Connections = () => (
  <>
    <Collection
      {...CONNECTIONS}
      title="Connections"
      noun="connection"
      about="Outside services and databases, with their credentials."
      only={(row) => row.kind !== "mcp"}
    />
    <Collection
      title="Operators"
      noun="operator"
      about="Typed methods of an HTTP connection. They appear in the palette."
      path="/api/operators"
      member="operators"
      rowKey="name"
      edit="PUT"
      whole="operator"
      columns={{ Name: "name", Connection: "connection", Methods: "methods" }}
    />
  </>
);

export const McpServers = () => (
  <Collection
    {...CONNECTIONS}
    title="MCP servers"
    noun="MCP server"
    about="Their tools appear in the palette."
    only={(row) => row.kind === "mcp"}
    initial={{ kind: "mcp" }}
    columns={{ Name: "name", Description: "description" }}
  />
);

export const Models = () => (
  <Collection
    title="Models"
    noun="model"
    about="Flows choose one by its name. The one named “default” serves those that name none."
    path="/api/admin/models"
    list="/api/models"
    member="models"
    rowKey="name"
    edit="PUT"
    concealed={["apiKey"]}
    objection={({ hasKey }, { apiKey, secret }) =>
      hasKey && !apiKey && !secret ? "A model is replaced whole: give its key again." : undefined
    }
    columns={{ Name: "name", Provider: "provider", Model: "model", "Has a key": "hasKey" }}
  />
);

async function signInLink({ userId }: Members) {
  const { path } = await send<SignInLink>("POST", "/api/admin/sign-in-links", { userId });
  return <Value title={`It signs ${userId} in once, within an hour`} value={location.origin + path} code />;
}

export const People = () => (
  <>
    <Collection
      title="Users"
      noun="user"
      about="A change of roles holds at once, for every token and session."
      path="/api/admin/users"
      member="users"
      rowKey="userId"
      edit="POST"
      permanent
      columns={{
        User: "userId",
        "E-mail": "email",
        Roles: "roles",
        Groups: "groups",
        Status: ({ disabled }) => <Status status={disabled ? "disabled" : "active"} />,
      }}
      actions={(user) => (
        <Report action="Sign-in link" title={`A link for ${user.userId}`} make={() => signInLink(user)} />
      )}
    />
    <Collection
      title="Tokens"
      noun="token"
      about="For the API, and for signing in here."
      path="/api/admin/tokens"
      member="tokens"
      only={(token) => !token.revoked_at}
      columns={{ User: "user_id", For: "name", Created: when("created_at"), Expires: when("expires_at") }}
      receipt={({ token }) => <Value title="Copy the new token now: it is not shown again" value={token} code />}
    />
  </>
);
