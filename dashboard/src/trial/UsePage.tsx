import { Link, useLocation } from "wouter";
import { flowPath, runPath, url, useApi } from "../api/client";
import type { Members } from "../api/json";
import { launch, send } from "../api/sending";
import type { FlowForm } from "../api/types";
import { OpenRequests } from "../inbox/Requests";
import { RunFiles } from "../runs/RunFiles";
import { Offline } from "../runs/RunPage";
import { useRun } from "../runs/useRun";
import { Button } from "../ui/Button";
import { Failure, Loading, Status } from "../ui/Notices";
import { Page } from "../ui/Page";
import { useAction } from "../ui/useAction";
import { Value } from "../ui/Value";
import { Chat } from "./Chat";
import { InputForm } from "./InputForm";
import { useReply } from "./useReply";

/** A published flow for those who only use it: as a form, or as a chat. */
export function UsePage({ id, way, runId }: { id: string; way: string; runId?: string }) {
  const { data, error } = useApi<FlowForm>(`${flowPath(id)}/form`);
  const [, navigate] = useLocation();
  if (!data) return <Loading error={error} />;

  async function start(input: Members) {
    const runId = await launch(`${flowPath(id)}/execute?async=true`, { input });
    navigate(url`/use/${id}/form/${runId}`, { replace: true });
  }

  return (
    <Page title={data.name} narrow={way !== "chat"}>
      {data.description && <p className="muted">{data.description}</p>}
      <div className="card">
        {way === "chat" ? (
          <Chat flowId={id} form={data.schema} />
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
  const reply = useReply(run && !run.progress.ending ? id : undefined);
  const stopping = useAction();
  if (!run) return <Failure error={error} />;
  const { status, ending } = run.progress;
  const stop = () => confirm("Stop this run? It cannot be resumed.") && send("POST", `${runPath(id)}/cancel`);
  return (
    <section className="card stack" aria-label="Result">
      <div className="row">
        <Status status={status} />
        <span className="grow" />
        <Link href={url`/runs/${id}`}>Open this run</Link>
        {!ending && (
          <Button look="danger" disabled={!stopping.ready} onClick={() => stopping.run(stop)}>
            Stop
          </Button>
        )}
      </div>
      {offline && <Offline />}
      <OpenRequests id={id} run={run} />
      <Failure error={ending ? ending.error : stopping.error} />
      <Value title="Output" value={ending ? ending.output : reply || undefined} />
      <RunFiles id={id} state={status} />
    </section>
  );
}
