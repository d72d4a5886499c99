import useSWRImmutable from "swr/immutable";
import { call } from "../api/client";
import type { Me, RunList } from "../api/types";

const startView = () =>
  call<RunList>("GET", "/api/workflows/executions?limit=1").then(
    ({ total }) => (total ? "/home" : "/flows"),
    () => "/flows",
  );

/** The view that `/` shows: the flows until there are runs to watch. It is chosen once, when the page loads. */
export const useStartView = (me?: Me) => useSWRImmutable(me ? ["start", me.tenant, me.userId] : null, startView).data;
