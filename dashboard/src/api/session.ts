import { createContext, useContext } from "react";
import { call } from "./client";
import type { Me } from "./types";

/** The roles that meet each need, besides `admin`. */
const MET_BY = {
  "runner or viewer": ["runner", "viewer", "editor", "auditor"],
  viewer: ["viewer", "editor", "auditor"],
  runner: ["runner", "editor"],
  editor: ["editor"],
  approver: ["approver"],
  auditor: ["auditor"],
  admin: [],
};

/** The role that a route requires, as the API's description names it. */
export type Need = keyof typeof MET_BY;

export const MeContext = createContext<Me | undefined>(undefined);

/** Only decides what is offered. The server decides what is allowed. */
export function useMay() {
  const roles = useContext(MeContext)?.roles ?? [];
  return (need: Need) => ["admin", ...MET_BY[need]].some((role) => roles.includes(role));
}

export const signIn = (token: string) => call("POST", "/api/session", { token });

export async function signOut() {
  // If no reply comes, the reload shows whether the session has ended.
  await call("DELETE", "/api/session").then(
    () => sessionStorage.clear(),
    () => undefined,
  );
  location.reload();
}

const linkSecret = () => /^#token=(once_.+)/.exec(location.hash)?.[1];

/** Uses up the sign-in link that the page was opened with, if any, and says what was wrong with it. */
export async function redeemLink(): Promise<string | undefined> {
  const secret = linkSecret();
  addEventListener("hashchange", () => linkSecret() && location.reload());
  if (location.hash.startsWith("#token=")) history.replaceState(null, "", "/");
  return (
    secret &&
    signIn(secret).then(
      () => undefined,
      (error: Error) => error.message,
    )
  );
}
