import { useApi } from "../api/client";
import { asText } from "../api/json";
import type { FlowList, UsageGroup, UsageReport } from "../api/types";
import { dollars } from "../ui/format";
import { Failure } from "../ui/Notices";
import { Table } from "../ui/Table";

const USAGE = "/api/workflows/usage";
const DAYS = 30;
const DAY_MS = 86_400_000;
const DAY = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric", timeZone: "UTC" });

/** The top of the axis: the next round amount that halves evenly. */
function ceilingOf(amount: number) {
  const unit = 10 ** Math.floor(Math.log10(amount));
  return unit * ([1, 1.5, 2, 3, 4, 6, 8].find((step) => step * unit >= amount) ?? 10);
}

function Chart({ days, groups }: { days: string[]; groups: UsageGroup[] }) {
  const costs = new Map(groups.map((group) => [group.day, group.usage.known_cost]));
  const highest = Math.max(0, ...costs.values());
  if (!highest) return <p className="none">No model call has cost anything in the last {DAYS} days.</p>;
  const top = ceilingOf(highest);
  return (
    <div className="card stack">
      <h2>Cost by day, in UTC</h2>
      <div className="chart hint" role="img" aria-label={`Cost of model calls by day, at most ${dollars(highest)}`}>
        <div className="axis">
          {[top, top / 2, 0].map((amount) => (
            <span key={amount}>{dollars(amount)}</span>
          ))}
        </div>
        <div className="bars">
          {days.map((day) => {
            const [name, cost] = [DAY.format(new Date(day)), costs.get(day) ?? 0];
            return (
              <span key={day} data-day={name} title={`${name}: ${dollars(cost)}`}>
                <i style={{ height: `${(cost / top) * 100}%` }} />
              </span>
            );
          })}
        </div>
      </div>
    </div>
  );
}

function Breakdown({ by, since, names }: { by: "Model" | "Flow"; since?: string; names?: Map<string, string> }) {
  const member = by === "Model" ? "model" : "flow";
  const groups = useApi<UsageReport>(`${USAGE}?by=${member}&since=${since}`).data?.groups ?? [];
  if (!groups.length) return null;
  const keyOf = (row: UsageGroup) => asText(row[member]);
  return (
    <Table
      rows={groups.toSorted((one, other) => other.usage.known_cost - one.usage.known_cost)}
      keyOf={keyOf}
      columns={{
        [by]: (row) => names?.get(keyOf(row)) ?? keyOf(row),
        Tokens: (row) => row.usage.total_tokens.toLocaleString("en"),
        Cost: (row) => dollars(row.cost),
      }}
    />
  );
}

/** What model calls have cost, beside the month's budget in dollars if there is one. */
export function Spending({ budget }: { budget?: number | null }) {
  const days = Array.from({ length: DAYS }, (_, index) =>
    new Date(Date.now() - (DAYS - 1 - index) * DAY_MS).toISOString().slice(0, 10),
  );
  const { data, error } = useApi<UsageReport>(`${USAGE}?by=day&since=${days[0]}`);
  const month = useApi<UsageReport>(USAGE).data?.usage.known_cost ?? 0;
  const flows = useApi<FlowList>("/api/workflows?limit=200").data?.workflows;
  if (!data) return <Failure error={error} />;
  return (
    <section className="stack">
      <dl className="totals">
        <div className="card">
          <dt>This month</dt>
          <dd>
            {dollars(month)} {budget && <small className="muted">of {dollars(budget)}</small>}
            {budget && (
              <meter aria-label="Share of the monthly budget" value={month} max={budget} data-spent={month >= budget} />
            )}
          </dd>
        </div>
        <div className="card">
          <dt>Last {DAYS} days</dt>
          <dd>{dollars(data.usage.known_cost)}</dd>
        </div>
        <div className="card">
          <dt>Tokens in {DAYS} days</dt>
          <dd>{data.usage.total_tokens.toLocaleString("en", { notation: "compact" })}</dd>
        </div>
      </dl>
      {data.cost === null && (
        <p className="hint">Calls without a price are left out: their model needs a rate, under Budgets.</p>
      )}
      <Chart days={days} groups={data.groups} />
      <Breakdown by="Model" since={days[0]} />
      <Breakdown by="Flow" since={days[0]} names={new Map(flows?.map(({ id, name }) => [id, name]))} />
    </section>
  );
}
