import { ChevronLeft, ChevronRight } from "lucide-react";
import type { ReactNode } from "react";
import { Button } from "../ui/Button";
import { typeTitle } from "../ui/format";
import { Failure, Notice, Status } from "../ui/Notices";
import { Value } from "../ui/Value";
import { EventList } from "./EventList";
import { Figures } from "./Figures";
import { outputOf, Progress, type Step, streamedText } from "./progress";
import { Timeline } from "./Timeline";
import { ToolCard } from "./ToolCard";
import { inputOf, labelOf, type Run } from "./useRun";

interface Props {
  run: Run;
  step: Step;
  onSelect: (step: Step) => void;
  children: ReactNode;
}

export function StepDetails({ run, step, onSelect, children }: Props) {
  const turns = step.frame.byNode.get(step.nodeId) ?? [];
  const turn = turns.indexOf(step);
  const inside = run.progress.steps.filter(({ parent }) => parent === step);
  const text = streamedText(step);
  const move = (by: number) => ({ disabled: !turns[turn + by], onClick: () => onSelect(turns[turn + by] ?? step) });
  return (
    <>
      <div>
        <div className="row">
          <h2 className="grow">{labelOf(run, step)}</h2>
          <Status status={step.status} />
        </div>
        <p className="muted">{typeTitle(step.start.nodeType ?? "")}</p>
      </div>
      <Figures span={step} spent={new Progress(step.events).advance()} />
      {turns.length > 1 && (
        <div className="row">
          <Button icon={ChevronLeft} label="Previous iteration" {...move(-1)} />
          <span>
            Iteration {turn + 1} of {turns.length}
          </span>
          <Button icon={ChevronRight} label="Next iteration" {...move(1)} />
        </div>
      )}
      {step.events.some((event) => event.redacted) && <Notice tone="warn">Its data was redacted.</Notice>}
      {children}
      <Failure error={step.end?.error} />
      <Value title="Input" value={inputOf(run, step)} />
      {text && <Value title="Streamed text" value={text} />}
      {step.events.map(
        ({ seq, type, metadata }) =>
          type === "tool.execution" && metadata && <ToolCard key={seq} activity={metadata} />,
      )}
      <Value title="Output" value={outputOf(step.end)} />
      {step.end?.stack && (
        <details className="more">
          <summary>Where it failed</summary>
          <Value title="Stack" value={step.end.stack} code />
        </details>
      )}
      {inside.length > 0 && (
        <section>
          <h3>Inside it</h3>
          <Timeline steps={inside} run={run} onSelect={onSelect} />
        </section>
      )}
      <section>
        <h3>Log</h3>
        <EventList events={step.events.filter(({ type }) => type !== "node_stream" && type !== "node_canonical")} />
      </section>
    </>
  );
}
