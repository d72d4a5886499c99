import { useCallback, useEffect, useState } from "react";
import { call } from "../api/client";
import type { Members } from "../api/json";
import type { Preflight } from "../api/types";

const QUIET_MS = 300;

/** The server's findings, renewed when the typing pauses. `check` asks at once. Its form begins with `sample`. */
export function usePreflight(definition: Members, flowId: string | undefined, sample: unknown) {
  const [findings, setFindings] = useState<Preflight>();
  const check = useCallback(
    async (signal?: AbortSignal) => {
      const draft = { definition: sample ? { defaultInputs: sample, ...definition } : definition, workflowId: flowId };
      const found = await call<Preflight>("POST", "/api/workflows/preflight", draft, { signal });
      setFindings(found);
      return found;
    },
    [definition, flowId, sample],
  );
  useEffect(() => {
    const stale = new AbortController();
    function unchecked({ message }: Error) {
      const warning = { code: "NOT_CHECKED", message, fix: "the flow was not checked" };
      if (!stale.signal.aborted) setFindings({ valid: true, errors: [], warnings: [warning], missingSecrets: [] });
    }
    const timer = setTimeout(() => check(stale.signal).catch(unchecked), QUIET_MS);
    return () => {
      clearTimeout(timer);
      stale.abort();
    };
  }, [check]);
  return { findings, check };
}
