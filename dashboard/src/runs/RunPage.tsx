import { Download, FileText, GitBranch, Pause, Play, Square, WifiOff } from "lucide-react";
import { Link, useLocation } from "wouter";
import { download, runPath, url, useApi } from "../api/client";
import { launch, send } from "../api/sending";
import { useMay } from "../api/session";
import type { ChildRunList } from "../api/types";
import { useVerdict, Verdict } from "../audit/Verdict";
import { OpenRequests } from "../inbox/Requests";
import { Button } from "../ui/Button";
import { moment } from "../ui/format";
import { Failure, Loading, Notice, Status } from "../ui/Notices";
import { useAction } from "../ui/useAction";
import { Recovery } from "./Recovery";
import { Relatives } from "./Relatives";
import { RunFiles } from "./RunFiles";
import { RunView } from "./RunView";
import { useRun } from "./useRun";

export const Offline = () => (
  <Notice tone="warn" icon={WifiOff}>
    Reconnecting. The run does not depend on this page.
  </Notice>
);

const FOLLOWING = { refreshInterval: 10_000 };

export function RunPage({ id }: { id: string }) {
  const { run, offline, error } = useRun(id);
  const outcome = useVerdict(run?.sealed ? run.lines : undefined);
  const [, navigate] = useLocation();
  const acting = useAction();
  const mayRun = useMay()("runner");
  const offspring = useApi<ChildRunList>(run?.sealed ? `${runPath(id)}/children` : null, FOLLOWING).data?.children;
  const start = run?.progress.events[0];
  if (!run || !start) return <Loading error={error} />;

  const { progress, flow, sealed } = run;
  const act = (action: () => unknown) => ({ disabled: !acting.ready, onClick: () => acting.run(action) });
  const order = (what: string) => send("POST", `${runPath(id)}/${what}`);
  const fetchFile = (what: string, ending: string) => act(() => download(`${runPath(id)}/${what}`, `${id}.${ending}`));
  const fork = async (nodeId: string) => navigate(url`/runs/${await launch(`${runPath(id)}/fork`, { nodeId })}`);
  const starter = start.startedBy?.userId;
  const saved = start.workflow;
  return (
    <div className="workspace">
      <title>{`${flow.name} · sealflow`}</title>
      <header className="bar">
        <h1>{flow.name}</h1>
        <Status status={progress.status} />
        <span className="muted grow">
          {moment(start.timestamp)}
          {typeof starter === "string" && ` by ${starter}`}
          {saved && (
            <>
              {" · "}
              <Link href={url`/flows/${String(saved.id)}`}>Flow</Link>
              {saved.version ? `, version ${saved.version}` : ", with unsaved changes"}
            </>
          )}
        </span>
        <div className="row wrap">
          {mayRun && !sealed && !progress.effects.order && (
            <>
              {progress.status === "paused" ? (
                <Button icon={Play} {...act(() => order("resume"))}>
                  Resume
                </Button>
              ) : (
                <Button icon={Pause} {...act(() => order("pause"))}>
                  Pause
                </Button>
              )}
              <Button
                icon={Square}
                look="danger"
                {...act(() => confirm("Cancel this run? It cannot be resumed.") && order("cancel"))}
              >
                Cancel
              </Button>
            </>
          )}
          {mayRun && offspring && <Recovery id={id} run={run} offspring={offspring} disabled={!acting.ready} />}
          <Button icon={Download} {...fetchFile("trace", "jsonl")}>
            Trace
          </Button>
          <Button icon={FileText} {...fetchFile("report", "html")}>
            Report
          </Button>
        </div>
      </header>
      <Failure error={error ?? acting.error} />
      {offline && <Offline />}
      {sealed && <Verdict outcome={outcome} runId={id} />}
      <RunView
        run={run}
        about={
          <>
            <Relatives fork={progress.fork} offspring={offspring ?? []} />
            <RunFiles id={id} state={progress.status} />
          </>
        }
        nodeActions={(nodeId) =>
          mayRun &&
          sealed && (
            <Button icon={GitBranch} {...act(() => fork(nodeId))}>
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
