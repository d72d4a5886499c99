import { useState } from "react";
import useSWRImmutable from "swr/immutable";
import { Link } from "wouter";
import { call, randomId, refresh, url, useApi } from "../api/client";
import { send } from "../api/sending";
import type { BulkItemList, BulkJobInfo, BulkPreview, OneBulkJob } from "../api/types";
import { Button } from "../ui/Button";
import { Dialog } from "../ui/Dialog";
import { counted, sentence, titleOf } from "../ui/format";
import { Failure, Notice } from "../ui/Notices";
import { useAction } from "../ui/useAction";
import type { Filters } from "./filters";

const JOBS = "/api/bulk-jobs";
const POLL_MS = 500;

const MEANINGS = {
  retry:
    "Each gets a new run of the version that it ran, which keeps its finished results and tries again what failed.",
  undo: "What each has left standing is taken back. It cannot be retried after that.",
  cancel: "They stop, and their effects are undone where their flow says so. They cannot be resumed.",
  pause: "They start nothing more until they are resumed.",
  resume: "They go on from where they were paused.",
};

export interface BulkWish {
  action: BulkJobInfo["action"];
  filter: Filters;
  /** How many runs were chosen. The action may apply to fewer. */
  chosen: number;
}

/** Says what a bulk job would do, starts it, and follows it. */
export function BulkDialog({ wish, onClose }: { wish: BulkWish; onClose: (hasActed: boolean) => void }) {
  const { action, filter, chosen } = wish;
  const [opening] = useState(randomId);
  const preview = useSWRImmutable(opening, () => call<BulkPreview>("POST", `${JOBS}?dryRun=true`, { action, filter }));
  const [job, setJob] = useState<BulkJobInfo>();
  const starting = useAction();
  const total = preview.data?.total;

  async function start() {
    setJob((await send<OneBulkJob>("POST", JOBS, { action, filter }, { lasting: true })).job);
  }

  function close() {
    onClose(Boolean(job));
    refresh("/api/workflows");
  }

  return (
    <Dialog title={`${titleOf(action)} runs`} onClose={close}>
      {job ? (
        <fieldset className="stack" disabled={!starting.ready}>
          <JobProgress started={job} onClose={close} />
        </fieldset>
      ) : (
        <>
          <p>{MEANINGS[action]}</p>
          {total !== undefined && total < chosen && (
            <Notice tone="warn">
              This applies to {total || "none"} of the {counted(chosen, "run")} that you chose.
            </Notice>
          )}
          <Failure error={starting.error ?? preview.error} />
          <div className="row end">
            <Button look="primary" disabled={!total || !starting.ready} onClick={() => starting.run(start)}>
              {titleOf(action)} {total === undefined ? "…" : counted(total, "run")}
            </Button>
          </div>
        </>
      )}
    </Dialog>
  );
}

function JobProgress({ started, onClose }: { started: BulkJobInfo; onClose: () => void }) {
  const path = JOBS + url`/${started.id}`;
  const [isOver, setIsOver] = useState(false);
  const { data, error, mutate } = useApi<OneBulkJob>(path, { refreshInterval: isOver ? 0 : POLL_MS });
  const { status, total, done, skipped, failed } = data?.job ?? started;
  if (!isOver && status !== "running") setIsOver(true);
  const refused = useApi<BulkItemList>(isOver && failed ? `${path}/runs?outcome=failed` : null).data?.runs;
  const stopping = useAction();
  const stop = () => mutate(send<OneBulkJob>("POST", `${path}/stop`));
  const counts = [`${done} of ${total} done`, skipped && `${skipped} needed nothing`, failed && `${failed} refused`];
  return (
    <>
      <progress aria-label="Progress" value={done + skipped + failed} max={total} />
      <p role="status">
        {counts.filter(Boolean).join(", ")}.{" "}
        {status === "stopped" ? "The job was stopped." : !isOver && "It goes on if you close this."}
      </p>
      {refused?.map(({ execution_id: id, message }) => (
        <Notice key={id} tone="warn">
          <Link href={url`/runs/${id}`}>{id.slice(0, 8)}</Link> {sentence(message ?? "")}
        </Notice>
      ))}
      <Failure error={error ?? stopping.error} />
      <div className="row end">
        {isOver ? (
          <Button onClick={onClose}>Done</Button>
        ) : (
          <Button look="danger" disabled={!stopping.ready} onClick={() => stopping.run(stop)}>
            Stop
          </Button>
        )}
      </div>
    </>
  );
}
