import { RotateCw } from "lucide-react";
import { type ReactNode, useState } from "react";
import { Link } from "wouter";
import { url, useApi } from "../api/client";
import { useMay } from "../api/session";
import { useRunFeed } from "../api/streams";
import type { FailureGroup, ListedRun, Overview, RunList, StuckRun } from "../api/types";
import { titleOfRequest } from "../inbox/requestText";
import { BulkDialog, type BulkWish } from "../runs/BulkDialog";
import { dayOf, queryOf, runsWhere, startOfDay } from "../runs/filters";
import { Spending } from "../settings/Spending";
import { Button } from "../ui/Button";
import { counted, sentence } from "../ui/format";
import { Failure, Notice } from "../ui/Notices";
import { Page } from "../ui/Page";
import { IfMay } from "../ui/Roles";
import { type Columns, Table } from "../ui/Table";
import { When } from "../ui/When";
import { useOverdue } from "./useOverdue";

const DAYS = 7;
const SHOWN = 10;
const STANDING = { effects: "standing", retried: "false" };
/** A run gets stuck by doing nothing, so no event tells of that. */
const polling = (overview?: Overview) => (overview?.incomplete ? 500 : 30_000);

const runLink = (id: string, name: string) => <Link href={url`/runs/${id}`}>{name}</Link>;

const STUCK: Columns<StuckRun> = {
  Flow: (run) => runLink(run.id, run.flow_name),
  Why: ({ reason, needs }) =>
    reason === "silent" ? "It has work, and nothing happens" : `No worker has ${needs ?? "its code"}`,
  Since: (run) => <When instant={run.since} />,
};

const HALF_DONE: Columns<ListedRun> = {
  Flow: (run) => runLink(run.id, run.flow_name),
  Error: (run) => <p className="clamped">{sentence(run.error ?? "It was cancelled")}</p>,
  Started: (run) => <When instant={run.started_at} />,
};

function Part({ title, total, more, children }: { title: string; total: number; more?: string; children: ReactNode }) {
  if (!total) return null;
  return (
    <section className="stack section" aria-label={title}>
      <div className="row spread">
        <h2>{title}</h2>
        {more && <Link href={more}>Show all</Link>}
      </div>
      {children}
    </section>
  );
}

const Count = ({ name, count, capped }: { name: string; count?: number; capped?: boolean }) => (
  <div className="card" data-tone={count ? "bad" : undefined}>
    <dt>{name}</dt>
    <dd>
      {count?.toLocaleString("en") ?? "…"}
      {capped && "+"}
    </dd>
  </div>
);

/** What needs attention, and what was spent. */
export function HomePage() {
  const since = startOfDay(dayOf(Date.now() - (DAYS - 1) * 86_400_000));
  const { data, error } = useApi<Overview>(url`/api/workflows/overview?since=${since}`, { refreshInterval: polling });
  const halfDone = useApi<RunList>(`/api/workflows/executions?limit=${SHOWN}&${queryOf(STANDING)}`);
  const overdue = useOverdue();
  const [wish, setWish] = useState<BulkWish>();
  const seesRuns = useMay()("viewer");
  useRunFeed();

  const failed = { status: "failed", retried: "false", since };
  const filterOf = ({ cause }: FailureGroup) => ({ ...failed, cause: cause ?? undefined });

  function retry(group: FailureGroup) {
    // A retry that fails for the same cause is a newer run, which was not chosen.
    const until = new Date(Date.parse(group.newest.started_at) + 1).toISOString();
    setWish({ action: "retry", filter: { ...filterOf(group), until }, chosen: group.count });
  }

  const failures: Columns<FailureGroup> = {
    Cause: ({ newest, error, cause }) => (
      <>
        {runLink(newest.id, newest.flow_name)}
        <p className="clamped">
          {sentence(error ?? (cause ? "Its error is too long to list" : "Its error is not known"))}
        </p>
      </>
    ),
    Runs: (group) => <Link href={runsWhere(filterOf(group))}>{counted(group.count, "run")}</Link>,
    Latest: ({ newest }) => <When instant={newest.started_at} />,
    Actions: (group) =>
      group.cause && (
        <IfMay need="runner">
          <Button icon={RotateCw} onClick={() => retry(group)}>
            {group.count > 1 ? "Retry all" : "Retry"}
          </Button>
        </IfMay>
      ),
  };
  const counts = [data?.failed, data?.stuck.length, overdue.total, halfDone.data?.total];
  return (
    <Page title="Home">
      <Failure error={error ?? halfDone.error ?? overdue.error} />
      <dl className="totals attention">
        <Count name={`Failed in ${DAYS} days`} count={data?.failed} capped={data?.failed_capped} />
        <Count name="Overdue requests" count={overdue.total} />
        <Count name="Stuck runs" count={data?.stuck.length} />
        <Count name="Left half done" count={halfDone.data?.total} capped={halfDone.data?.total_capped} />
      </dl>
      {counts.every((count) => count === 0) && <Notice tone="good">Nothing needs your attention.</Notice>}
      <Part title="Failures by cause" total={data?.failed ?? 0} more={runsWhere(failed)}>
        <Table brief rows={data?.failures ?? []} columns={failures} keyOf={({ cause }) => cause ?? ""} />
      </Part>
      <Part title="Overdue requests" total={overdue.total ?? 0}>
        <Table
          rows={overdue.requests.slice(0, SHOWN)}
          keyOf={({ id }) => id}
          columns={{
            Request: (request) => (
              <Link className="clamped" href={seesRuns ? url`/runs/${request.executionId}` : "/inbox"}>
                {titleOfRequest(request)}
              </Link>
            ),
            Flow: (request) => request.workflowName,
            "Waits for": (request) => [...request.waitingForUsers, ...request.waitingForGroups].join(", ") || "Anyone",
            Asked: (request) => <When instant={request.createdAt} />,
          }}
        />
      </Part>
      <Part title="Stuck runs" total={data?.stuck.length ?? 0}>
        <Table brief rows={data?.stuck.slice(0, SHOWN) ?? []} columns={STUCK} keyOf={({ id }) => id} />
      </Part>
      <Part title="Left half done" total={halfDone.data?.total ?? 0} more={runsWhere(STANDING)}>
        <Table brief rows={halfDone.data?.executions ?? []} columns={HALF_DONE} keyOf={({ id }) => id} />
      </Part>
      <IfMay need="viewer">
        <h2 className="section">Spending</h2>
        <Spending />
      </IfMay>
      {wish && <BulkDialog wish={wish} onClose={() => setWish(undefined)} />}
    </Page>
  );
}
