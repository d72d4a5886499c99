/** A request to a person, in words. */
import type { AnyRequest, Approval, Me, RequestEvent } from "../api/types";
import { UNDOING } from "../runs/effects";
import { titleOf } from "../ui/format";

export const titleOfRequest = (request: AnyRequest) =>
  request.kind === "approval" ? (request.message ?? "Approval needed") : (request.title ?? "Input needed");

export const isOverdue = ({ status, dueAt }: AnyRequest) =>
  status === "pending" && dueAt !== null && Date.parse(dueAt) <= Date.now();

export const hasStarted = ({ notBy }: Approval, me?: Me) => Boolean(me?.userId && notBy?.includes(me.userId));

export const waitsFor = (approval: Approval, me?: Me) =>
  !hasStarted(approval, me) &&
  (approval.openToAll ||
    approval.waitingForUsers.some((user) => user === me?.userId) ||
    approval.waitingForGroups.some((group) => me?.groups.includes(group)));

export function reasonFor({ kind, nodeId, toolName }: AnyRequest) {
  if (nodeId === UNDOING) return "An undo keeps failing";
  if (kind === "approval" && toolName) return `${toolName} may not be called without an approval`;
  return `The step “${nodeId}” needs ${kind === "approval" ? "a decision" : "an answer"}`;
}

export function wordsFor({ action, userId, to, groups }: RequestEvent) {
  const others = [...to, ...groups].join(", ");
  if (action === "reminded") return "A reminder was sent";
  if (action === "escalated") return userId ? `${userId} added ${others}` : `It was escalated to ${others}`;
  if (action === "delegated") return others === userId ? `${userId} took it back` : `${userId} handed it to ${others}`;
  return userId ? `${userId} ${action}` : titleOf(action);
}

/** Its status and the words for it, unless this user can still act on it. */
export function outcomeOf(request: AnyRequest, userId?: string | null): [status: string, words: string] | undefined {
  const { status } = request;
  const by = (...names: (string | null)[]) => {
    const known = names.filter(Boolean).map((name) => (name === userId ? "you" : name));
    return known.length ? ` by ${known.join(", ")}` : "";
  };
  if (status === "expired") return [status, "Expired"];
  if (status === "cancelled") return [status, "Withdrawn, as its run or its step was stopped"];
  const delegate = delegateOf(request, userId);
  if (delegate) return ["waiting", `You handed it to ${delegate}`];
  if (request.kind === "input") return status === "pending" ? undefined : [status, `Answered${by(request.providedBy)}`];
  if (status === "rejected") return [status, `Rejected${by(request.rejectedBy)}`];
  if (status === "approved") return [status, `Approved${by(...request.approvedBy)}`];
  return userId && request.approvedBy.includes(userId) ? ["waiting", "You approved. It waits for others"] : undefined;
}

/** To whom a user has handed their part in a request that is still open. */
export const delegateOf = ({ status, delegations }: AnyRequest, userId?: string | null) =>
  status === "pending" && userId && Object.hasOwn(delegations, userId) ? delegations[userId] : undefined;
