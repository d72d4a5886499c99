import { type LucideIcon, Pause, Play, RotateCw, Square, Undo2, X } from "lucide-react";
import { useState } from "react";
import { ENDED_STATUSES, type RunList, type RunStatus } from "../api/types";
import { Button } from "../ui/Button";
import { titleOf } from "../ui/format";
import { BulkDialog, type BulkWish } from "./BulkDialog";
import type { Filters } from "./filters";

const isUnfinished = (status: RunStatus) => status === "failed" || status === "cancelled";
const isOpen = (status: RunStatus) => !ENDED_STATUSES.includes(status);

const ACTIONS: [BulkWish["action"], LucideIcon, (status: RunStatus, filters: Filters) => boolean][] = [
  ["retry", RotateCw, isUnfinished],
  ["undo", Undo2, (_, filters) => filters.effects === "standing"],
  ["pause", Pause, (status) => isOpen(status) && status !== "paused"],
  ["resume", Play, (status) => status === "paused"],
  ["cancel", Square, isOpen],
];

interface Props {
  list: RunList;
  ids: Set<string>;
  filters: Filters;
  onClear: () => void;
}

/** What can be done to the selected runs, or to all that match. */
export function Selection({ list, ids, filters, onClear }: Props) {
  const [wantsAll, setWantsAll] = useState(false);
  const [wish, setWish] = useState<BulkWish>();
  const { executions: runs, total, offset } = list;
  const mayWiden = offset === 0 && ids.size === runs.length && total > runs.length;
  const isAll = wantsAll && mayWiden;
  const statuses = runs.filter(({ id }) => ids.has(id)).map(({ status }) => status);
  const matching = `${total.toLocaleString("en")}${list.total_capped ? "+" : ""}`;

  function wishFor(action: BulkWish["action"]): BulkWish {
    if (isAll) {
      // A run that starts from now on was not chosen.
      const until = new Date(Math.max(...runs.map((run) => Date.parse(run.started_at))) + 1).toISOString();
      return { action, filter: { ...filters, until }, chosen: total };
    }
    // A job leaves cancelled runs alone unless it is asked for them.
    const wantsCancelled = ["retry", "undo"].includes(action) && !statuses.includes("failed");
    return { action, filter: { id: [...ids], status: wantsCancelled ? "cancelled" : undefined }, chosen: ids.size };
  }

  return (
    <section className="selection row wrap" aria-label="Selection">
      <strong>{isAll ? `All ${matching}` : ids.size} selected</strong>
      {mayWiden && !isAll && (
        <button type="button" className="link" onClick={() => setWantsAll(true)}>
          Select all {matching} that match
        </button>
      )}
      <span className="grow" />
      {ACTIONS.filter(([, , applies]) => statuses.some((status) => applies(status, filters))).map(([action, icon]) => (
        <Button
          key={action}
          icon={icon}
          look={action === "cancel" ? "danger" : undefined}
          onClick={() => setWish(wishFor(action))}
        >
          {titleOf(action)}
        </Button>
      ))}
      <Button icon={X} label="Clear the selection" onClick={onClear} />
      {wish && <BulkDialog wish={wish} onClose={(hasActed) => (hasActed ? onClear() : setWish(undefined))} />}
    </section>
  );
}
