import useSWRImmutable from "swr/immutable";
import { Value } from "../ui/Value";
import type { RunEvent } from "./progress";
import { restored } from "./references";
import type { Run } from "./useRun";

const TITLES: Record<string, string> = { model: "Prompt", http: "Request" };

/** What an effect was asked to do. It is recorded before the effect begins, and so is known while that is in flight. */
export function Arguments({ run, event }: { run: Run; event: RunEvent }) {
  const { data, error } = useSWRImmutable(event.references ? event : null, () => restored(run.progress.events, event));
  if (event.references && !data && !error) return null;
  const missing = error ? "its large values" : data?.missing.join(", ");
  return (
    <>
      <Value title={TITLES[event.via ?? ""] ?? "Arguments"} value={data ? data.whole : event.arguments} />
      {missing && <p className="hint">Not shown in full: {missing}. The trace names it by its digest.</p>}
    </>
  );
}
