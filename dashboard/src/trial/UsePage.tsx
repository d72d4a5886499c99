import { Link, useLocation } from "wouter";
import { call, flowPath, url, useApi } from "../api/client";
import type { Members } from "../api/json";
import type { Schema } from "../forms/schema";
import { OpenRequests } from "../inbox/Requests";
import { streamedText } from "../runs/progress";
import { Offline } from "../runs/RunPage";
import { useRun } from "../runs/useRun";
import { Failure, Loading, Status } from "../ui/Notices";
import { Page } from "../ui/Page";
import { Value } from "../ui/Value";
import { Chat } from "./Chat";
import { InputForm } from "./InputForm";

/** A published flow for those who only use it: as a form, or as a chat. */
export function UsePage({ id, way, runId }: { id: string; way: string; runId?: string }) {
  const { data, error } = useApi<{ name: string; description: string | null; schema: Schema }>(`${flowPath(id)}/form`);
  const [, navigate] = useLocation();
  if (!data) return <Loading error={error} />;

  async function start(input: Members) {
    const { executionId } = await call<{ executionId: string }>("POST", `${flowPath(id)}/execute?async=true`, {
      input,
    });
    navigate(url`/use/${id}/form/${executionId}`, { replace: true });
  }

  return (
    <Page title={data.name} narrow>
      {data.description && <p className="muted">{data.description}</p>}
      <div className="card">
        {way === "chat" ? (
          <Chat workflowId={id} form={data.schema} />
        ) : (
          <InputForm schema={data.schema} submit="Run" onSubmit={start} />
        )}
      </div>
      {runId && <Result id={runId} />}
    </Page>
  );
}

export function Result({ id }: { id: string }) {
  const { run, offline, error } = useRun(id);
  if (!run) return <Failure error={error} />;
  const { status, steps, ending } = run.progress;
  return (
    <section className="card stack" aria-label="Result">
      <div className="row spread">
        <Status status={status} />
        <Link href={url`/runs/${id}`}>Open this run</Link>
      </div>
      {offline && <Offline />}
      <OpenRequests id={id} run={run} />
      <Failure error={ending?.error} />
      <Value title="Output" value={ending ? ending.output : steps.map(streamedText).findLast(Boolean)} />
    </section>
  );
}
