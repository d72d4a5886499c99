import { Activity } from "lucide-react";
import { useContext, useState } from "react";
import { Link } from "wouter";
import { url, useApi } from "../api/client";
import { MeContext } from "../api/session";
import { useRunFeed } from "../api/streams";
import { type FlowList, type ListedRun, RUN_STATUSES, type RunList } from "../api/types";
import { dollars, duration, titleOf } from "../ui/format";
import { Empty, Failure, Status } from "../ui/Notices";
import { PAGE_SIZE, Page, Pager } from "../ui/Page";
import { type Columns, Table } from "../ui/Table";
import { When } from "../ui/When";

const COLUMNS: Columns<ListedRun> = {
  Flow: (run) => <Link href={url`/runs/${run.id}`}>{run.flow_name}</Link>,
  Status: (run) => <Status status={run.status} />,
  Started: (run) => <When instant={run.started_at} />,
  Took: (run) => duration(run.execution_time_ms),
  Cost: (run) => (run.cost ? dollars(run.cost) : null),
  Trigger: (run) => titleOf(run.trigger_type),
  By: (run) => run.started_by,
  Run: (run) => <code title={run.id}>{run.id.slice(0, 8)}</code>,
};

export function RunsPage({ flowId = "" }: { flowId?: string }) {
  const me = useContext(MeContext);
  const [filters, setFilters] = useState<Record<string, string>>({ workflow_id: flowId });
  const [offset, setOffset] = useState(0);
  const given = Object.entries(filters).filter(([, value]) => value);
  const query = new URLSearchParams([...given, ["limit", `${PAGE_SIZE}`], ["offset", `${offset}`]]);
  const { data, error } = useApi<RunList>(`/api/workflows/executions?${query}`, {
    keepPreviousData: true,
  });
  const flows = useApi<FlowList>("/api/workflows?limit=200").data?.workflows;
  useRunFeed();

  function filter(name: string, value: string) {
    setFilters({ ...filters, [name]: value });
    setOffset(0);
  }

  const choice = (name: string, label: string, options: [string, string][]) => (
    <select aria-label={label} value={filters[name] ?? ""} onChange={({ target }) => filter(name, target.value)}>
      <option value="">{label}: any</option>
      {options.map(([value, text]) => (
        <option key={value} value={value}>
          {text}
        </option>
      ))}
    </select>
  );
  return (
    <Page title="Runs">
      <div className="filters">
        {choice(
          "status",
          "Status",
          RUN_STATUSES.map((status) => [status, titleOf(status)]),
        )}
        {choice("workflow_id", "Flow", flows?.map((flow) => [flow.id, flow.name]) ?? [])}
        {choice("started_by", "Started by", [[me?.userId ?? "", "Me"]])}
        <label className="prefixed">
          Since
          <input
            type="date"
            max="9999-12-31"
            onChange={({ target }) => filter("since", target.value && new Date(`${target.value}T00:00`).toISOString())}
          />
        </label>
      </div>
      <Failure error={error} />
      {data?.total === 0 && (
        <Empty icon={Activity} title={given.length ? "No run matches" : "No runs yet"}>
          Runs appear here as they start. <Link href="/">Open a flow or an example</Link> to start one.
        </Empty>
      )}
      {data && data.total > 0 && <Table brief rows={data.executions} columns={COLUMNS} keyOf={(run) => run.id} />}
      <Pager offset={offset} total={data?.total ?? 0} capped={data?.total_capped} onChange={setOffset} />
    </Page>
  );
}
