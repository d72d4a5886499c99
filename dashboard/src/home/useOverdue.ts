import { useApi } from "../api/client";
import { useMay } from "../api/session";
import type { OverdueList } from "../api/types";
import { useInbox } from "../inbox/InboxPage";
import { isOverdue } from "../inbox/requestText";

const DAY_SECONDS = 86_400;

/** The requests that are past their time or have waited a day. An auditor sees everyone's, and others their own. */
export function useOverdue() {
  const seesAll = useMay()("auditor");
  const path = `/api/workflows/requests/overdue?olderThan=${DAY_SECONDS}`;
  const all = useApi<OverdueList>(seesAll ? path : null, { refreshInterval: 30_000 });
  const own = useInbox(seesAll ? 1 : 100);
  if (seesAll) return { requests: all.data?.requests ?? [], total: all.data?.total, error: all.error };
  const requests = own.requests.filter(
    (request) => isOverdue(request) || Date.now() - Date.parse(request.createdAt) > DAY_SECONDS * 1000,
  );
  return { requests, total: own.loading ? undefined : requests.length, error: own.error };
}
