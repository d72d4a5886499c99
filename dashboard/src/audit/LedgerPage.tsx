import { Download, Search } from "lucide-react";
import { type ComponentProps, useState } from "react";
import { Link } from "wouter";
import { call, download, url } from "../api/client";
import type { LedgerAnswer, ListedEffect } from "../api/types";
import { Hint } from "../forms/Field";
import { Button } from "../ui/Button";
import { counted, moment, sentence } from "../ui/format";
import { Failure, Notice, Status } from "../ui/Notices";
import { Page } from "../ui/Page";
import { type Columns, Table } from "../ui/Table";
import { useAction } from "../ui/useAction";
import { Tree } from "../ui/Value";

type Asked = Record<"from" | "to" | "tool" | "host" | "where", string>;

const queryOf = (asked: Partial<Asked> & { format?: string }) =>
  new URLSearchParams(Object.entries(asked).filter(([, value]) => value.trim()));

const COLUMNS: Columns<ListedEffect> = {
  Time: (row) => moment(row.at),
  Effect: (row) => (
    <>
      <Link href={url`/runs/${row.runId}`}>{row.target || row.runId}</Link>
      {row.runState === "open" && <span className="muted"> in an open run</span>}
    </>
  ),
  Arguments: (row) => (row.unreadable ? `Unreadable: ${row.unreadable}.` : <Tree value={row.arguments} />),
  Outcome: (row) => row.outcome && <Status status={row.outcome} />,
  Undo: (row) => row.undo && <Status status={row.undo} />,
  "Approved by": (row) =>
    [...(row.approvers ?? []), ...(row.earlierApprovers ?? []).map((name) => `${name} (an earlier step)`)].join(", "),
};

function Answer({ asked, answer }: { asked: Asked; answer: LedgerAnswer }) {
  const saving = useAction();
  const { verdict, matched, unreadable, effects } = answer;
  const files = {
    CSV: [`report?${queryOf({ ...asked, format: "csv" })}`, "effects.csv"],
    Report: [`report?${queryOf({ ...asked, format: "html" })}`, "report.html"],
    Export: [`export?${queryOf({ from: asked.from, to: asked.to })}`, "ledger.zip"],
  } as const;
  return (
    <section className="stack" aria-label="Answer">
      <Notice tone={unreadable ? "warn" : "good"}>
        <strong>
          {counted(matched, "effect")} found in {counted(verdict.traces, "run")}
          {unreadable > 0 && `, and ${unreadable.toLocaleString("en")} more that cannot be read`}.
        </strong>
        {verdict.limits.map((limit) => (
          <Hint key={limit} text={`${sentence(limit)}.`} />
        ))}
      </Notice>
      <div className="row wrap">
        <span className="muted grow">
          {effects.length < matched + unreadable && `These are the first ${effects.length}. The files have all.`}
        </span>
        {Object.entries(files).map(([title, [path, name]]) => (
          <Button
            key={title}
            icon={Download}
            disabled={!saving.ready}
            onClick={() => saving.run(() => download(`/api/ledger/${path}`, name))}
          >
            {title}
          </Button>
        ))}
      </div>
      <Failure error={saving.error} />
      {effects.length > 0 && <Table rows={effects} columns={COLUMNS} keyOf={(row) => `${row.event} ${row.runId}`} />}
    </section>
  );
}

/** Asks what a period's runs did, and hands over the files with which an auditor checks that offline. */
export function LedgerPage() {
  const [asked, setAsked] = useState<Asked>({ from: "", to: "", tool: "", host: "", where: "" });
  const [answered, setAnswered] = useState<ComponentProps<typeof Answer>>();
  const asking = useAction();
  const signing = useAction();

  async function ask() {
    setAnswered(undefined);
    setAnswered({ asked, answer: await call<LedgerAnswer>("GET", `/api/ledger/effects?${queryOf(asked)}`) });
  }

  const field = (name: keyof Asked, label: string, rest: ComponentProps<"input">) => (
    <div className="field">
      <label htmlFor={`ledger-${name}`}>{label}</label>
      <input
        id={`ledger-${name}`}
        spellCheck={false}
        value={asked[name]}
        onChange={({ target }) => setAsked({ ...asked, [name]: target.value })}
        {...rest}
      />
    </div>
  );
  const checkpoint = (
    <Button
      icon={Download}
      title="Keep it out of the operator's reach. It later shows whether anything up to now has changed."
      disabled={!signing.ready}
      onClick={() => signing.run(() => download("/api/ledger/checkpoint", "checkpoint.json"))}
    >
      Checkpoint
    </Button>
  );
  return (
    <Page title="Ledger" actions={checkpoint}>
      <form
        className="stack"
        onSubmit={(event) => {
          event.preventDefault();
          void asking.run(ask);
        }}
      >
        <div className="filters">
          {field("from", "From (UTC)", { type: "date", max: "8999-12-31" })}
          {field("to", "To (UTC)", { type: "date", max: "8999-12-31" })}
          {field("tool", "Tool", { placeholder: "Any" })}
          {field("host", "Host", { placeholder: "Any" })}
        </div>
        {field("where", "Condition", { placeholder: "arguments.amount > 10000" })}
        <div className="row">
          <Button type="submit" look="primary" icon={Search} disabled={!asking.ready}>
            Find effects
          </Button>
          <span className="muted" role="status">
            {asking.busy && "Verifying the period's runs…"}
          </span>
        </div>
      </form>
      <Failure error={asking.error ?? signing.error} />
      {answered && <Answer {...answered} />}
    </Page>
  );
}
