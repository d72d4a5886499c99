import { url } from "../api/client";
import { isMembers } from "../api/json";
import { send } from "../api/sending";
import type { OneFile } from "../api/types";

export const upload = async (file: File, signal?: AbortSignal) =>
  (await send<OneFile>("POST", url`/api/files?name=${file.name}`, file, { signal })).file;

/** A field's value from the moment that a file is chosen. The end of its upload thus changes no field. */
export class Upload {
  reference?: unknown;
  error?: Error;
  readonly ended: Promise<unknown>;
  readonly stop = new AbortController();

  constructor(readonly file: File) {
    this.ended = upload(file, this.stop.signal).then(
      (reference) => Object.assign(this, { reference }),
      (error) => Object.assign(this, { error }),
    );
  }
}

/** The value with each upload replaced by the reference that flows take. Throws unless all have arrived. */
export function withUploads<T>(value: T): T {
  if (value instanceof Upload) {
    const { reference, error, file } = value;
    if (error) throw new Error(`${file.name} was not uploaded. Choose a file again, or remove it.`);
    if (!reference) throw new Error(`${file.name} is still being uploaded. Try again in a moment.`);
    return reference as T;
  }
  if (Array.isArray(value)) return value.map(withUploads) as T;
  if (!isMembers(value)) return value;
  return Object.fromEntries(Object.entries(value).map(([name, inner]) => [name, withUploads(inner)])) as T;
}
