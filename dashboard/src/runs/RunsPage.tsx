import { Activity } from "lucide-react";
import { useState } from "react";
import { Link } from "wouter";
import { url, useApi } from "../api/client";
import { asText, isMembers } from "../api/json";
import { useMay } from "../api/session";
import { useRunFeed } from "../api/streams";
import type { ListedRun, RunList } from "../api/types";
import { duration, sentence, titleOf } from "../ui/format";
import { Empty, Failure, Notice, Status } from "../ui/Notices";
import { PAGE_SIZE, Page, Pager } from "../ui/Page";
import { type Columns, Table } from "../ui/Table";
import { When } from "../ui/When";
import { costOf } from "./cost";
import { queryOf, useFilters } from "./filters";
import { Labels } from "./Labels";
import { RunFilters } from "./RunFilters";
import { Selection } from "./Selection";

const whileIndexing = (list?: RunList) => (list?.incomplete ? 500 : 0);

function gistOf(input: unknown) {
  const parts = isMembers(input) ? Object.entries(input).map(([name, value]) => `${name}: ${asText(value)}`) : [];
  return (isMembers(input) ? parts.join(", ") : asText(input ?? "")).slice(0, 200);
}

const RunName = ({ run }: { run: ListedRun }) => (
  <div className="grow">
    <Link href={url`/runs/${run.id}`}>
      {run.flow_name}{" "}
      <code className="muted" title={run.id}>
        {run.id.slice(0, 8)}
      </code>
    </Link>
    <p className="hint clamped">{gistOf(run.input)}</p>
  </div>
);

const RunState = ({ run: { status, continued_by: next } }: { run: ListedRun }) => (
  <>
    <Status status={status} />
    {next && (
      <Link className="hint sequel" href={url`/runs/${next.id}`}>
        {next.kind === "retry" ? "See its retry" : "See its undo"}
      </Link>
    )}
  </>
);

export function RunsPage() {
  const { filters, offset, change } = useFilters();
  const query = queryOf({ ...filters, limit: `${PAGE_SIZE}`, offset: `${offset}`, partial: "true" });
  const { data, error, isLoading } = useApi<RunList>(`/api/workflows/executions?${query}`, {
    keepPreviousData: true,
    refreshInterval: whileIndexing,
  });
  useRunFeed();
  // While runs are selected the list stands still, so that no other row comes under the pointer.
  const [held, setHeld] = useState<{ query: string; list: RunList; ids: Set<string> }>();
  if (held && held.query !== query) setHeld(undefined);
  const list = held?.list ?? (error?.status === 400 ? undefined : data);
  const runs = list?.executions ?? [];
  const mayAct = useMay()("runner");

  function tick(label: string, some: ListedRun[]) {
    const ids = new Set(held?.ids);
    const checked = some.every(({ id }) => ids.has(id));
    function toggle() {
      for (const { id } of some) checked ? ids.delete(id) : ids.add(id);
      setHeld(list && ids.size ? { query, list, ids } : undefined);
    }
    return (
      mayAct && <input type="checkbox" aria-label={label} checked={checked} disabled={isLoading} onChange={toggle} />
    );
  }

  const byLabel = (pair: string) => change({ label: [...new Set([filters.label ?? [], pair].flat())] });
  const columns: Columns<ListedRun> = {
    Flow: (run) => (
      <div className="row top">
        {tick(`Select run ${run.id}`, [run])}
        <RunName run={run} />
      </div>
    ),
    Status: (run) => <RunState run={run} />,
    ...(runs.some(({ labels }) => Object.keys(labels).length) && {
      Labels: (run: ListedRun) => <Labels labels={run.labels} onChoose={byLabel} />,
    }),
    ...(runs.some((run) => run.error) && {
      Error: ({ error }: ListedRun) =>
        error && (
          <p className="clamped" title={error}>
            {sentence(error)}
          </p>
        ),
    }),
    Started: (run) => (
      <>
        <When instant={run.started_at} />
        <p className="hint">{[run.started_by, titleOf(run.trigger_type)].filter(Boolean).join(" · ")}</p>
      </>
    ),
    Took: (run) => duration(run.execution_time_ms),
    ...(runs.some(({ usage }) => usage.calls) && { Cost: (run: ListedRun) => costOf(run.usage) }),
  };
  const heading = (
    <div className="row top">
      {tick("Select all on this page", runs)}
      Flow
    </div>
  );
  return (
    <Page title="Runs" wide>
      <RunFilters filters={filters} onChange={change} />
      <Failure error={error} />
      {list?.incomplete && <Notice tone="busy">Older runs are still being indexed, so more may appear.</Notice>}
      {list?.total === 0 &&
        (queryOf(filters) ? (
          <Empty icon={Activity} title="No run matches">
            A search finds whole words. <Link href="/runs">Show all runs</Link>
          </Empty>
        ) : (
          <Empty icon={Activity} title="No runs yet">
            Runs appear here as they start. <Link href="/flows">Open a flow or an example</Link> to start one.
          </Empty>
        ))}
      {runs.length > 0 && (
        <div className="runs">
          <Table brief rows={runs} columns={columns} headings={{ Flow: heading }} keyOf={(run) => run.id} />
        </div>
      )}
      <Pager
        offset={offset}
        total={list?.total ?? 0}
        capped={list?.total_capped}
        onChange={(next) => change({ offset: next ? `${next}` : undefined })}
      />
      {held && <Selection list={held.list} ids={held.ids} filters={filters} onClear={() => setHeld(undefined)} />}
    </Page>
  );
}
