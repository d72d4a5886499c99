import { ArrowLeft, Workflow } from "lucide-react";
import { type ReactNode, useMemo, useState } from "react";
import { GraphView } from "../graph/GraphView";
import { Button } from "../ui/Button";
import { moment } from "../ui/format";
import { Failure, Notice } from "../ui/Notices";
import { Tabs } from "../ui/Tabs";
import { Value } from "../ui/Value";
import { EffectList } from "./EffectList";
import { EventList } from "./EventList";
import { isOfUndoing } from "./effects";
import { Figures } from "./Figures";
import { Labels } from "./Labels";
import { hasFailed, latestOf, marksOf, Progress, type Step, streamedText } from "./progress";
import { StepDetails } from "./StepDetails";
import { Timeline } from "./Timeline";
import { flowOf, type Run } from "./useRun";

/** A node, and which of its executions by the seq that began it: by default its latest. */
export type Focus = { nodeId: string; seq?: number; call?: number } | undefined;

const focusOn = ({ nodeId, start, frame }: Step) => ({ nodeId, seq: start.seq, call: frame.caller?.start.seq });

/** `call` is the seq that began the step which called a flow. Without one it is the run's own flow. */
const frameOf = (progress: Progress, call?: number) => (call === undefined ? progress.top : progress.calls.get(call));

/** The execution of a node that is under way, else its last that failed, else its last. */
function mostTelling(steps: Step[]) {
  const latest = latestOf(steps);
  return (latest.end && steps.findLast(hasFailed)) || latest;
}

const TABS = ["Overview", "Events"] as const;

interface PanelProps {
  run: Run;
  focus: Focus;
  onFocus: (focus: Focus) => void;
  nodeActions?: (nodeId: string) => ReactNode;
  /** What the server knows of the run besides its events. */
  about?: ReactNode;
  /** Draws the flow that a step called. */
  onEnter?: (call: number) => void;
}

/** The run as a whole, or the one step that is in focus. */
export function RunPanel({ run, focus, onFocus, nodeActions, about, onEnter }: PanelProps) {
  const [tab, setTab] = useState<(typeof TABS)[number]>("Overview");
  const { progress } = run;
  const select = (step: Step) => onFocus(focusOn(step));
  if (focus) {
    const steps = frameOf(progress, focus.call)?.byNode.get(focus.nodeId);
    const step = steps && (steps.find((one) => one.start.seq === focus.seq) ?? mostTelling(steps));
    const called = step?.called && flowOf(run, step.called);
    return (
      <>
        <div className="row spread">
          <Button icon={ArrowLeft} look="quiet" onClick={() => onFocus(undefined)}>
            Whole run
          </Button>
          {step?.frame === progress.top && !isOfUndoing(step) && nodeActions?.(step.nodeId)}
        </div>
        {step ? (
          <StepDetails key={step.nodeId} run={run} step={step} onSelect={select}>
            {called && onEnter && (
              <Button icon={Workflow} onClick={() => onEnter(step.start.seq)}>
                Show {called.name}
              </Button>
            )}
          </StepDetails>
        ) : (
          <p className="muted">This node has not started.</p>
        )}
      </>
    );
  }
  const [start] = progress.events;
  const writing = progress.steps.findLast((step) => !step.end);
  return (
    <>
      <Tabs names={TABS} current={tab} onChange={setTab} />
      {tab === "Events" ? (
        <EventList events={progress.events.slice(0, progress.count)} />
      ) : (
        <>
          {start && <Figures span={{ start, end: progress.ending }} usage={progress.usage} />}
          <Labels labels={progress.labels} />
          <Hindrance progress={progress} />
          <Failure error={progress.ending?.error} />
          <EffectList run={run} onSelect={select} />
          {about}
          <Value title="Input" value={start?.input} />
          <Value title="Streamed text" value={(writing && streamedText(writing)) || undefined} />
          <Value title="Output" value={progress.ending?.output} />
          <section>
            <h3>Timeline</h3>
            <Timeline steps={progress.steps} run={run} onSelect={select} />
          </section>
        </>
      )}
    </>
  );
}

/** Why an open run does not go on as one would expect. */
function Hindrance({ progress }: { progress: Progress }) {
  const { stall, queued, effects, ending, events, steps } = progress;
  if (ending) return null;
  const startAt = events[0]?.startAt ?? "";
  const held = steps.map((step) => step.events.at(-1)).find((last) => last?.type === "node_waiting" && last.needs);
  if (held)
    return <Notice tone="warn">The workers' code no longer fits this run, so it is held. It needs {held.needs}</Notice>;
  if (stall)
    return (
      <Notice tone="warn">
        No process has <code>{stall.needs}</code>. The run goes on once a server or a worker is started with the{" "}
        <code>--app</code> that registers it.
      </Notice>
    );
  if (effects.order) return <Notice tone="warn">The run will not complete, so its effects are being undone.</Notice>;
  if (!queued) return null;
  return (
    <Notice tone="plain">
      {Date.parse(startAt) > Date.now()
        ? `It is queued until ${moment(startAt)}.`
        : "It is queued, and starts when a concurrency limit has room for it."}
    </Notice>
  );
}

/** In a flow whose nodes choose the next as they run, the edges are the moves that were made. */
function jumpsOf({ steps }: Progress) {
  const visited = steps.filter((step) => !step.path && step.status !== "skipped").map((step) => step.nodeId);
  const moves = visited.slice(1).map((target, index) => ({ source: visited[index], target }));
  return [...new Map(moves.map((move) => [JSON.stringify(move), move])).values()];
}

/** A run on its graph, with a slider through its events. `children` stand above the panel. */
export function RunView({
  run,
  nodeActions,
  about,
  children,
}: Pick<PanelProps, "run" | "nodeActions" | "about"> & { children?: ReactNode }) {
  const [focus, setFocus] = useState<Focus>();
  const [entered, setEntered] = useState<{ call?: number }>();
  const setCall = (call?: number) => setEntered({ call });
  // A function is one node, so its run opens on its steps.
  const [first] = run.progress.steps;
  const isFunction = run.flow.graph.nodes.length === 1 && first?.called?.graph?.nodes.length;
  const call = entered ? entered.call : isFunction ? first.start.seq : undefined;
  const [rewound, setRewound] = useState<number>();
  const { events } = run.progress;
  const shown = useMemo(
    () => (rewound ? { ...run, progress: new Progress(run.progress.events).advance(rewound) } : run),
    [run, rewound],
  );
  const frame = frameOf(shown.progress, call) ?? shown.progress.top;
  const flow = flowOf(run, frame) ?? run.flow;
  // A frame grows in place, and `shown` says when.
  const marks = useMemo(() => marksOf(frame), [frame, shown]);
  const jumps = JSON.stringify(flow.graph.jumps ? jumpsOf(run.progress) : []);
  const graph = useMemo(
    () => ({ ...flow.graph, edges: [...flow.graph.edges, ...JSON.parse(jumps)] }),
    [flow.graph, jumps],
  );
  const { count } = shown.progress;
  const { caller } = frame;

  function turnTo(wanted: Focus) {
    setFocus(wanted);
    setEntered(wanted && { call: wanted.call });
  }

  return (
    <div className="split">
      <div className="stage">
        {caller && (
          <div className="crumbs row">
            <Button icon={ArrowLeft} look="quiet" onClick={() => turnTo(focusOn(caller))}>
              {flowOf(run, caller.frame)?.name}
            </Button>
            <strong>{flow.name}</strong>
          </div>
        )}
        <GraphView
          key={frame.digest ?? caller?.start.seq}
          graph={graph}
          marks={marks}
          selected={focus?.call === call ? focus?.nodeId : undefined}
          onSelect={(nodeId) => setFocus(nodeId ? { nodeId, call } : undefined)}
        />
        <div className="slider">
          <input
            type="range"
            aria-label="Event"
            min={1}
            max={events.length}
            value={count}
            onChange={({ target }) =>
              setRewound(target.valueAsNumber < events.length ? target.valueAsNumber : undefined)
            }
          />
          <span>
            {count} of {events.length} <code>{events[count - 1]?.type}</code>
          </span>
        </div>
      </div>
      <aside className="panel stack" aria-label="Details">
        {children}
        <RunPanel
          run={shown}
          focus={focus}
          onFocus={turnTo}
          nodeActions={nodeActions}
          about={about}
          onEnter={setCall}
        />
      </aside>
    </div>
  );
}
