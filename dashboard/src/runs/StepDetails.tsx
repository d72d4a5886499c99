import { ChevronLeft, ChevronRight } from "lucide-react";
import type { ReactNode } from "react";
import { Button } from "../ui/Button";
import { typeTitle } from "../ui/format";
import { Failure, Notice, Status } from "../ui/Notices";
import { Value } from "../ui/Value";
import { Arguments } from "./Arguments";
import { CallTree } from "./CallTree";
import { activityOf, callsOf, requestOf } from "./calls";
import { usageOf } from "./cost";
import { EventList } from "./EventList";
import { Figures } from "./Figures";
import { PluginCard } from "./PluginCard";
import { outputOf, type Step, streamedText } from "./progress";
import { Timeline } from "./Timeline";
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
  // A function's calls are steps of their own, and a lone call is shown as the step itself.
  const found = step.called || step.key ? [] : callsOf(step);
  const calls = found.length === 1 && !found[0]?.inside.length ? [] : found;
  const isOwn = !calls.length && !step.called;
  const text = isOwn ? streamedText(step) : "";
  const requested = isOwn ? requestOf(step.events) : undefined;
  const activity = isOwn ? activityOf(step.end) : undefined;
  const word = step.key ? "Call" : "Iteration";
  const move = (by: number) => ({ disabled: !turns[turn + by], onClick: () => onSelect(turns[turn + by] ?? step) });
  return (
    <>
      <div>
        <div className="row">
          <h2 className="grow">{labelOf(run, step)}</h2>
          <Status status={step.hasFailedItem && step.status === "completed" ? "partly_failed" : step.status} />
        </div>
        <p className="muted">{typeTitle(step.start.nodeType ?? "")}</p>
      </div>
      <Figures span={step} usage={usageOf(step.events)} />
      {turns.length > 1 && (
        <div className="row">
          <Button icon={ChevronLeft} label={`Previous ${word.toLowerCase()}`} {...move(-1)} />
          <span>
            {word} {turn + 1} of {turns.length}
          </span>
          <Button icon={ChevronRight} label={`Next ${word.toLowerCase()}`} {...move(1)} />
        </div>
      )}
      {step.events.some((event) => event.redacted) && <Notice tone="warn">Its data was redacted.</Notice>}
      {children}
      <Failure error={step.end?.error} />
      <Value title="Input" value={inputOf(run, step)} />
      {activity && <PluginCard activity={activity} />}
      {requested ? <Arguments run={run} event={requested} /> : <Value title="Arguments" value={activity?.arguments} />}
      {text && <Value title="Streamed text" value={text} />}
      {calls.length > 0 && (
        <section aria-label="Turns and calls">
          <h3>Turns and calls</h3>
          <CallTree run={run} calls={calls} />
        </section>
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
