import { useEffect, useState } from "react";
import { request, runPath } from "../api/client";
import { itemsOf, parse } from "../api/json";
import { keepReading, linesOf } from "../api/streams";
import type { FlowAttachment, Graph, Node } from "../api/types";
import { flatten } from "../graph/GraphView";
import { SEAL_START } from "../verifier/bytes";
import { type Effect, UNDOING } from "./effects";
import { type Frame, indexOf, outputOf, Progress, type RunEvent, type Step } from "./progress";

interface RanFlow {
  name: string;
  graph: Graph;
  /** At any depth. */
  nodes: Map<string, Node>;
}

/** A run as far as it is known. `lines` are those of its trace, and everything that is shown is read from them. */
export interface Run {
  lines: string[];
  flow: RanFlow;
  /** The flows that it calls, by digest. */
  called: Map<string, RanFlow>;
  progress: Progress;
  sealed: boolean;
}

function readFlow(line: string): RanFlow {
  const { flow } = parse<FlowAttachment>(line);
  return { ...flow, nodes: new Map(flatten(flow.graph).nodes.map((node) => [node.id, node])) };
}

/** The lines so far may grow later: `addLines` takes in more. */
export function startRun(flowLine: string): Run {
  return { lines: [flowLine], flow: readFlow(flowLine), called: new Map(), progress: new Progress([]), sealed: false };
}

export function addFlow(run: Run, digest: string, line: string) {
  if (!run.lines.includes(line)) run.lines.unshift(line);
  run.called.set(digest, readFlow(line));
}

/** A trace may come without the flows that it called. */
export function flowOf(run: Run, { digest, graph }: Frame): RanFlow | undefined {
  if (graph) return { name: "its steps", graph, nodes: new Map() };
  return digest ? run.called.get(digest) : run.flow;
}

export const nodeOf = (run: Run, step: Step) => flowOf(run, step.frame)?.nodes.get(step.nodeId);

export function labelOf(run: Run, step: Step): string {
  if (step.nodeId === UNDOING) return "Undo";
  const undone = run.progress.effects.undoneBy(step);
  return undone && !step.key ? `Undo of ${effectLabel(run, undone)}` : (nodeOf(run, step)?.label ?? step.nodeId);
}

export const effectLabel = (run: Run, { step, tool, nodeId, path }: Effect) =>
  tool ?? (step ? labelOf(run, step) : (!path && run.flow.nodes.get(nodeId)?.label) || nodeId);

export function addLines(run: Run, lines: string[]) {
  for (const line of lines) {
    run.lines.push(line);
    if (line.startsWith(SEAL_START)) run.sealed = true;
    else if (line.includes("\t")) run.progress.events.push(parse<RunEvent>(line));
  }
  run.progress.advance();
}

/** What a step was given. The journal points at the events that hold it, and does not repeat it. */
export function inputOf(run: Run, step: Step): unknown {
  if (step.key) return step.start.items ?? step.start.message ?? step.start.title;
  const { events } = run.progress;
  const values = (step.start.inputs ?? [])
    .flatMap((seq) => events[seq] ?? [])
    .map((source) => {
      if (source.seq === 0) return source.input;
      if (source.type === "scope_start") return itemsOf(source.items)[indexOf(step)] ?? source.input;
      if (source.effect) return source.values ?? source.output;
      if (source.type === "node_error") return { error: source.error };
      const earlier = step.frame.byNode.get(source.nodeId ?? "")?.find((one) => one.end === source);
      return earlier && nodeOf(run, earlier)?.forwards ? inputOf(run, earlier) : outputOf(source);
    });
  return values.length > 1 ? values : values[0];
}

const REDRAW_MS = 80;

const calledIn = (lines: string[]) =>
  lines
    .filter((line) => line.includes('"flowDigest"'))
    .map(parse<RunEvent>)
    .flatMap(({ type, flowDigest }) => (type === "scope_start" && flowDigest) || []);

/** Follows a run. After any break it asks for what follows the last event that it has, so none is lost or repeated. */
export function useRun(id: string | undefined) {
  const [state, setState] = useState<{ id?: string; run?: Run; offline?: boolean; error?: Error }>({});
  useEffect(() => {
    if (!id) return;
    const stop = new AbortController();
    let run: Run | undefined;
    let redraw: number | undefined;

    function show(news: { offline?: boolean; error?: Error } = {}) {
      clearTimeout(redraw);
      redraw = undefined;
      if (!stop.signal.aborted) setState({ id, run: run?.progress.count ? { ...run } : undefined, ...news });
    }

    keepReading(stop.signal, async (signal) => {
      try {
        const flowLine = async (query = "") =>
          (await request("GET", `${runPath(id)}/flow${query}`, undefined, { signal })).text();
        run ??= startRun(await flowLine());
        const headers = {
          Accept: "application/x-ndjson",
          "Last-Event-ID": String(run.progress.events.at(-1)?.seq ?? ""),
        };
        const stream = await request("GET", `${runPath(id)}/stream`, undefined, { headers, signal });
        show();
        for await (const lines of linesOf(stream)) {
          for (const digest of calledIn(lines))
            if (!run.called.has(digest)) addFlow(run, digest, await flowLine(`?digest=${digest}`));
          addLines(run, lines);
          redraw ??= setTimeout(show, REDRAW_MS);
        }
        return run.sealed;
      } finally {
        show({ offline: !run?.sealed && !signal.aborted });
      }
    }).catch((error) => show({ error }));
    return () => stop.abort();
  }, [id]);
  return state.id === id ? state : {};
}
