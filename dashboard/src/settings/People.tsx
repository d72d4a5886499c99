import { useApi } from "../api/client";
import type { Members } from "../api/json";
import { send } from "../api/sending";
import type { SignInLink, UserList } from "../api/types";
import { amended, only, type Schema } from "../forms/schema";
import { moment } from "../ui/format";
import { Status } from "../ui/Notices";
import { Value } from "../ui/Value";
import { Collection } from "./Collection";
import { Report } from "./Report";

const USERS = "/api/admin/users";
const ROLES = `A viewer reads all flows and runs, and a runner starts flows. An editor does both, and changes flows. An
approver decides on requests. An auditor is a viewer who also reads the audit log. An admin does everything.`;

const when = (name: string) => (row: Members) => moment(row[name] as string) || "Never";

async function signInLink({ userId }: Members) {
  const { path } = await send<SignInLink>("POST", "/api/admin/sign-in-links", { userId });
  return <Value title={`It signs ${userId} in once, within an hour`} value={location.origin + path} code />;
}

const userForm = (schema: Schema, user?: Members) =>
  amended(only(schema, ["userId", "email", "roles", "groups", ...(user ? ["disabled"] : [])]), {
    userId: { description: "It cannot be changed later." },
    email: { title: "E-mail address", description: "Notices of requests are sent there." },
    roles: { description: ROLES },
  });

export function People() {
  const users = useApi<UserList>(USERS).data?.users;

  // The API would make a user of a misspelt id.
  function forKnownUser(token: Members) {
    if (token.userId && users?.every(({ userId }) => userId !== token.userId))
      throw new Error(`There is no user “${token.userId}”. Choose one, or add them first.`);
    return token;
  }

  return (
    <>
      <Collection
        title="Users"
        noun="user"
        subject="user"
        about="A change of roles holds at once, for every token and session."
        path={USERS}
        member="users"
        rowKey="userId"
        edit="PATCH"
        initial={{ roles: ["viewer"] }}
        shape={userForm}
        toBody={(values, user) => (user ? values : { ...values, new: true })}
        columns={{
          User: "userId",
          "E-mail": "email",
          Roles: "roles",
          Groups: "groups",
          Status: ({ disabled }) => <Status status={disabled ? "disabled" : "active"} />,
        }}
        actions={(user) =>
          !user.disabled && (
            <Report action="Sign-in link" title={`A link for ${user.userId}`} make={() => signInLink(user)} />
          )
        }
      />
      <Collection
        title="Tokens"
        noun="token"
        about="For the API, and for signing in here. A token has its user's roles."
        path="/api/admin/tokens"
        member="tokens"
        only={(token) => !token.revoked_at}
        shape={(schema) => only(schema, ["userId", "name", "expiresInDays"])}
        toBody={forKnownUser}
        columns={{ User: "user_id", For: "name", Created: when("created_at"), Expires: when("expires_at") }}
        receipt={({ token }) => <Value title="Copy the new token now: it is not shown again" value={token} code />}
      />
    </>
  );
}
