/**
 * Requests that change something. Each carries an idempotency key, which is kept in the tab until the server has
 * answered. So the same request after a lost reply, or after a reload, has the same key and is not done again.
 */

import { ApiError, randomId, request } from "./client";
import { isMembers, parse } from "./json";
import type { RunAccepted } from "./types";

const STORAGE_KEY = "sealflow.unanswered";
/** After this long, the same request is taken for a new wish. */
const KEPT_MS = 3_600_000;
const NO_REPLY = "No reply came from the server. Try again: it will not be done twice.";

type Unanswered = Record<string, { key: string; until: number; lasting?: boolean }>;

interface Options<T> {
  /** Its key outlasts other changes. Without this it does not, as a pause after a resume is a new pause. */
  lasting?: boolean;
  /** What tells this request from others to its path, if not its body. */
  identity?: unknown;
  headers?: Record<string, string>;
  signal?: AbortSignal;
  read?: (response: Response) => Promise<T>;
}

function unanswered(): Unanswered {
  const kept: Unanswered = JSON.parse(sessionStorage.getItem(STORAGE_KEY) ?? "{}");
  return Object.fromEntries(Object.entries(kept).filter(([, { until }]) => until > Date.now()));
}

const keep = (requests: Unanswered) => sessionStorage.setItem(STORAGE_KEY, JSON.stringify(requests));

const forget = (isOver: (request: Unanswered[string]) => boolean) =>
  keep(Object.fromEntries(Object.entries(unanswered()).filter(([, one]) => !isOver(one))));

/** FNV-1a, so that no typed secret is stored. WebCrypto is missing over plain HTTP. */
function digestOf(parts: unknown[]) {
  const text = JSON.stringify(parts.map((one) => (one instanceof File ? [one.name, one.size, one.lastModified] : one)));
  let hash = 0x811c9dc5;
  for (let index = 0; index < text.length; index++) hash = Math.imul(hash ^ text.charCodeAt(index), 0x01000193);
  return `${text.length}:${hash}`;
}

export async function send<T = unknown>(method: string, path: string, body?: unknown, options: Options<T> = {}) {
  const { lasting, identity = body, signal, read = async (response) => parse<T>(await response.text()) } = options;
  const [earlier, digest] = [unanswered(), digestOf([method, path, identity])];
  const key = earlier[digest]?.key ?? randomId();
  keep({ ...earlier, [digest]: { key, until: Date.now() + KEPT_MS, lasting } });
  try {
    const headers = { ...options.headers, "Idempotency-Key": key };
    const result = await read(await request(method, path, body, { headers, signal }));
    const overtaken = Object.values(earlier).flatMap((one) => (one.lasting ? [] : one.key));
    forget((one) => one.key === key || overtaken.includes(one.key));
    return result;
  } catch (error) {
    if (!(error instanceof ApiError) || error.status === 0) throw new ApiError(NO_REPLY, 0);
    if (isRefusal(error)) forget((one) => one.key === key);
    throw error;
  }
}

/** Whether it is certain that nothing was done. A 401 or a 403 says nothing about an earlier try. */
export const isRefusal = (error: unknown) =>
  error instanceof ApiError && error.status >= 400 && error.status < 500 && ![401, 403].includes(error.status);

const inOrder = (_name: string, value: unknown) =>
  isMembers(value) ? Object.fromEntries(Object.entries(value).sort(([one], [other]) => (one < other ? -1 : 1))) : value;

/** Starts a run, and gives its id. A form that is filled in again is the same request, in whatever order. */
export async function launch(path: string, body: unknown) {
  const identity = JSON.stringify(body, inOrder);
  return (await send<RunAccepted>("POST", path, body, { lasting: true, identity })).executionId;
}
