import useSWR from "swr";
import { call } from "../api/client";
import type { Members } from "../api/json";
import type { VersionComparison } from "../api/types";
import { Changes } from "../ui/Changes";
import { Failure } from "../ui/Notices";

/** What differs between a version, and another version or a definition. `path` is that of the flow's versions. */
export function Comparison({ path, from, to }: { path: string; from: number; to: number | Members }) {
  const { data, error } = useSWR([path, from, to], () =>
    typeof to === "number"
      ? call<VersionComparison>("GET", `${path}/compare?from=${from}&to=${to}`)
      : call<VersionComparison>("POST", `${path}/compare`, { from: String(from), definition: to }),
  );
  return data ? <Changes changes={data.changes} /> : <Failure error={error} />;
}
