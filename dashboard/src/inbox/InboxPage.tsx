import { Inbox } from "lucide-react";
import { useState } from "react";
import { Link } from "wouter";
import { useApi } from "../api/client";
import { useMay } from "../api/session";
import { useRunFeed } from "../api/streams";
import type { ApprovalList, InputRequestList } from "../api/types";
import { KEYS_PAGE } from "../passkeys/signing";
import { Button } from "../ui/Button";
import { Empty, Failure } from "../ui/Notices";
import { Page } from "../ui/Page";
import { Tabs } from "../ui/Tabs";
import { History } from "./History";
import { RequestCards } from "./Requests";

const POLLING = { refreshInterval: 10_000, keepPreviousData: true };
const BATCH = 100;
const MOST = 1000;

/** What waits for this user: the oldest of each kind, up to `limit`. */
export function useInbox(limit: number) {
  const query = `?order=oldest&limit=${limit}`;
  const path = useMay()("approver") ? `/api/workflows/approvals${query}` : null;
  const approvals = useApi<ApprovalList>(path, POLLING);
  const questions = useApi<InputRequestList>(`/api/workflows/data-requests${query}`, POLLING);
  const requests = [...(approvals.data?.approvals ?? []), ...(questions.data?.requests ?? [])];
  return {
    requests: requests.sort((one, other) => one.createdAt.localeCompare(other.createdAt)),
    total: (approvals.data?.total ?? 0) + (questions.data?.total ?? 0),
    loading: [approvals, questions].some(({ isLoading, data }) => isLoading && !data),
    error: approvals.error ?? questions.error,
  };
}

const TABS = ["Waiting", "History"] as const;

export function InboxPage() {
  const [tab, setTab] = useState<(typeof TABS)[number]>("Waiting");
  const maySign = useMay()("approver");
  useRunFeed();
  return (
    <Page title="Inbox" narrow actions={maySign && <Link href={KEYS_PAGE}>Signing keys</Link>}>
      <Tabs names={TABS} current={tab} onChange={setTab} />
      {/* The cards keep what was typed into them. */}
      <div className="stack" hidden={tab !== "Waiting"}>
        <Waiting />
      </div>
      {tab === "History" && <History />}
    </Page>
  );
}

/** Whatever comes and goes is below the cards, so that it moves none of them. */
function Waiting() {
  const [limit, setLimit] = useState(BATCH);
  const { requests, total, loading, error } = useInbox(limit);
  return (
    <>
      <RequestCards open={loading ? [] : requests} namesFlow />
      <Failure error={error} />
      {!loading && !error && total === 0 && (
        <Empty icon={Inbox} title="Nothing waits for you">
          When a run needs your approval or an answer, it appears here.
        </Empty>
      )}
      {total > requests.length && (
        <div className="row spread">
          <p className="muted">{total - requests.length} more appear as you answer these.</p>
          {limit < MOST && <Button onClick={() => setLimit(limit + BATCH)}>Show more</Button>}
        </div>
      )}
    </>
  );
}
