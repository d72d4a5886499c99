import useSWR, { mutate, type SWRConfiguration } from "swr";
import { parse } from "./json";
import type { ProblemInfo } from "./types";

export const ME = "/api/me";
const PAGE_KEY = "sealflow.page";

export class ApiError extends Error {
  constructor(
    message: string,
    readonly status: number,
    readonly problems: ProblemInfo[] = [],
  ) {
    super(message);
  }
}

export const randomId = () =>
  Array.from(crypto.getRandomValues(new Uint8Array(16)), (byte) => byte.toString(16).padStart(2, "0")).join("");

/** The half of the session's secret that the page keeps. No other origin can read it. */
function pageKey() {
  const key = localStorage.getItem(PAGE_KEY) ?? randomId();
  localStorage.setItem(PAGE_KEY, key);
  return key;
}

/** A template tag for paths, which escapes what is filled in. */
export const url = (parts: TemplateStringsArray, ...values: (string | number)[]) =>
  String.raw(parts, ...values.map(encodeURIComponent));

export const flowPath = (id: string) => url`/api/workflows/${id}`;
export const runPath = (id: string) => url`/api/workflows/executions/${id}`;

interface Options {
  headers?: Record<string, string>;
  signal?: AbortSignal;
}

export async function request(method: string, path: string, body?: unknown, { headers, signal }: Options = {}) {
  const response = await fetch(path, {
    method,
    signal,
    body: body instanceof Blob ? body : JSON.stringify(body),
    headers: { Accept: "application/json", "X-Sealflow-Page": pageKey(), ...headers },
  }).catch(() => {
    throw new ApiError("The server cannot be reached.", 0);
  });
  if (response.ok) return response;
  if (response.status === 401 && path !== ME) void mutate(ME);
  const said = await response.json().catch(() => ({}));
  const message = said.message ?? said.error ?? `The server answered ${response.status}.`;
  throw new ApiError(message, response.status, said.errors);
}

/** For requests that change nothing. The others go through `send`. */
export async function call<T = unknown>(method: string, path: string, body?: unknown, options?: Options) {
  return parse<T>(await (await request(method, path, body, options)).text());
}

/** Reads a route, and again when the window regains focus. With null it reads nothing. */
export function useApi<T>(path: string | null, options?: SWRConfiguration<T, ApiError>) {
  // By default a view that is back within two seconds keeps its old answer, although something was saved meanwhile.
  return useSWR<T, ApiError>(path, (found: string) => call<T>("GET", found), { dedupingInterval: 0, ...options });
}

/** Reads every route again whose path begins so. */
export const refresh = (prefix: string) => mutate((key) => typeof key === "string" && key.startsWith(prefix));

export function saveFile(name: string, content: BlobPart) {
  const href = URL.createObjectURL(new Blob([content], { type: "application/octet-stream" }));
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

export const download = async (path: string, name: string) => saveFile(name, await (await request("GET", path)).blob());
