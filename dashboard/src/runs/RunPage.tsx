import { Download, FileText, GitBranch, Pause, Play, Square, WifiOff } from "lucide-react";
import { Link, useLocation } from "wouter";
import { call, download, runPath, url } from "../api/client";
import { useMay } from "../api/session";
import { useVerdict, Verdict } from "../audit/Verdict";
import { OpenRequests } from "../inbox/Requests";
import { Button } from "../ui/Button";
import { moment } from "../ui/format";
import { Failure, Loading, Notice, Status } from "../ui/Notices";
import { useAction } from "../ui/useAction";
import { RunView } from "./RunView";
import { useRun } from "./useRun";

export const Offline = () => (
  <Notice tone="warn" icon={WifiOff}>
    Reconnecting. The run does not depend on this page.
  </Notice>
);

export function RunPage({ id }: { id: string }) {
  const { run, offline, error } = useRun(id);
  const outcome = useVerdict(run?.sealed ? run.lines : undefined);
  const [, navigate] = useLocation();
  const acting = useAction();
  const mayRun = useMay()("runner");
  const start = run?.progress.events[0];
  if (!run || !start) return <Loading error={error} />;

  const { progress, flow, sealed } = run;
  const order = (what: string) => () => acting.run(() => call("POST", `${runPath(id)}/${what}`));
  const fetchFile = (what: string, ending: string) => () =>
    acting.run(() => download(`${runPath(id)}/${what}`, `${id}.${ending}`));
  const fork = (nodeId: string) =>
    acting.run(async () => {
      const { executionId } = await call<{ executionId: string }>("POST", `${runPath(id)}/fork`, { nodeId });
      navigate(url`/runs/${executionId}`);
    });
  const saved = start.workflow;
  return (
    <div className="workspace">
      <title>{`${flow.name} · sealflow`}</title>
      <header className="bar">
        <h1>{flow.name}</h1>
        <Status status={progress.status} />
        <span className="muted grow">
          {moment(start.timestamp)}
          {saved && (
            <>
              {" · "}
              <Link href={url`/flows/${saved.id}`}>Flow</Link>
              {saved.version ? `, version ${saved.version}` : ", with unsaved changes"}
            </>
          )}
        </span>
        <div className="row wrap">
          {mayRun && !sealed && (
            <>
              {progress.status === "paused" ? (
                <Button icon={Play} onClick={order("resume")}>
                  Resume
                </Button>
              ) : (
                <Button icon={Pause} onClick={order("pause")}>
                  Pause
                </Button>
              )}
              <Button
                icon={Square}
                look="danger"
                onClick={() => confirm("Cancel this run? It cannot be resumed.") && order("cancel")()}
              >
                Cancel
              </Button>
            </>
          )}
          <Button icon={Download} onClick={fetchFile("trace", "jsonl")}>
            Trace
          </Button>
          <Button icon={FileText} onClick={fetchFile("report", "html")}>
            Report
          </Button>
        </div>
      </header>
      <Failure error={error ?? acting.error} />
      {offline && <Offline />}
      {sealed && <Verdict outcome={outcome} runId={id} />}
      <RunView
        run={run}
        nodeActions={(nodeId) =>
          mayRun &&
          sealed && (
            <Button icon={GitBranch} disabled={acting.busy} onClick={() => fork(nodeId)}>
              Fork from here
            </Button>
          )
        }
      >
        <OpenRequests id={id} run={run} />
      </RunView>
    </div>
  );
}
