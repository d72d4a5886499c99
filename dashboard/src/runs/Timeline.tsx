import { useState } from "react";
import { duration } from "../ui/format";
import { toneOf } from "../ui/Notices";
import { PAGE_SIZE, Pager } from "../ui/Page";
import { UNDOING } from "./effects";
import { elapsed, indexOf, type Step } from "./progress";
import { labelOf, type Run } from "./useRun";

interface Props {
  steps: Step[];
  run: Run;
  onSelect: (step: Step) => void;
}

const depthOf = (step?: Step): number => (step ? 1 + depthOf(step.parent) : 0);

export function Timeline({ steps, run, onSelect }: Props) {
  const { progress } = run;
  const now = progress.events[progress.count - 1];
  const [wanted, setOffset] = useState(0);
  const ran = steps.filter((step) => step.status !== "skipped");
  const offset = wanted < ran.length ? wanted : 0;
  const shown = ran.slice(offset, offset + PAGE_SIZE);
  const spanOf = ({ start, end = now ?? start }: Step) =>
    [Date.parse(start.timestamp), Date.parse(end.timestamp)] as const;
  const first = Math.min(...shown.flatMap(spanOf));
  const whole = Math.max(...shown.flatMap(spanOf)) - first || 1;
  return (
    <div className="timeline">
      {shown.map((step) => {
        const [from, to] = spanOf(step);
        const bar = { left: `${((from - first) / whole) * 97}%`, width: `${((to - from) / whole) * 97}%` };
        return (
          <button key={step.start.seq} type="button" onClick={() => onSelect(step)}>
            <span style={{ paddingLeft: `${Math.max(0, depthOf(step) - depthOf(ran[0])) * 12}px` }}>
              {labelOf(run, step)}{" "}
              {step.parent && !step.parent.called && step.parent.nodeId !== UNDOING && (
                <small className="muted">#{indexOf(step) + 1}</small>
              )}
            </span>
            <span className="track">
              <i data-tone={toneOf(step.status)} style={bar} />
            </span>
            <small className="muted">{duration(elapsed(step)) || "…"}</small>
          </button>
        );
      })}
      <Pager offset={offset} total={ran.length} onChange={setOffset} />
    </div>
  );
}
