/** The values that a flow's last run had at one of its nodes. */

import { flowPath, useApi } from "../api/client";
import { itemsOf, type Members, membersOf } from "../api/json";
import type { RunList } from "../api/types";
import type { Body } from "../graph/layout";
import { indexOf, outputOf, type Step } from "../runs/progress";
import { inputOf, type Run, useRun } from "../runs/useRun";

/** The trial of this visit, or else the flow's newest run that has ended. That is read only once it is wanted. */
export function useLastRun(flowId: string | undefined, trial: Run | undefined, isWanted: boolean) {
  const path = flowId && isWanted && !trial ? `${flowPath(flowId)}/executions?limit=5` : null;
  const runs = useApi<RunList>(path, { revalidateOnFocus: false, shouldRetryOnError: false }).data?.executions;
  const { run } = useRun(runs?.find((one) => one.completed_at)?.id);
  return trial ?? run;
}

const openingOf = (loop: Step) => loop.events.findLast(({ type }) => type === "scope_start");
const failedOrLast = (steps: Step[]) => steps.find(({ status }) => status === "failed") ?? steps.at(-1);

/** One item of each loop around a node, so that all values belong together. By default, the one that failed. */
export class Snapshot {
  readonly loopVariables: Members = {};
  /** Of the innermost loop. */
  readonly items: unknown[] = [];
  readonly index: number = 0;
  private readonly indexes = new Map<Step, number>();

  constructor(
    private readonly run: Run | undefined,
    [innermost]: Body[],
    index?: number,
  ) {
    const loop = innermost && failedOrLast(this.stepsOf(innermost.owner).filter(openingOf));
    if (!run || !loop) return;
    const inside = failedOrLast(run.progress.steps.filter(({ parent }) => parent === loop));
    this.items = itemsOf(openingOf(loop)?.items);
    this.index = index ?? (inside ? indexOf(inside) : 0);
    this.indexes.set(loop, this.index);
    for (let step = loop; step.parent; step = step.parent) this.indexes.set(step.parent, indexOf(step));
    for (const [step, at] of [...this.indexes].toReversed()) {
      const { itemVariable, items, count } = openingOf(step) ?? {};
      if (itemVariable)
        Object.assign(this.loopVariables, { [itemVariable]: itemsOf(items)[at], __loopIndex: at, __loopTotal: count });
    }
  }

  private stepsOf(id: string) {
    return this.run?.progress.top.byNode.get(id)?.filter(({ status }) => status !== "skipped") ?? [];
  }

  private belongs(step: Step): boolean {
    const { parent } = step;
    return !parent || ((this.indexes.get(parent) ?? indexOf(step)) === indexOf(step) && this.belongs(parent));
  }

  private stepOf(id: string) {
    return this.stepsOf(id).findLast((step) => this.belongs(step));
  }

  get trigger() {
    return this.run?.progress.events[0]?.input;
  }

  outputOf = (id: string) => outputOf(this.stepOf(id)?.end);

  inputOf(id: string) {
    const step = this.stepOf(id);
    return this.run && step && inputOf(this.run, step);
  }

  /** The chat variables that had been assigned when the node began. */
  variablesAt(id: string) {
    const began = this.stepOf(id)?.start.seq ?? Infinity;
    const variables: Members = {};
    for (const { start, end } of this.run?.progress.steps ?? []) {
      if (start.nodeType !== "variable_assignment" || !end || end.seq > began) continue;
      const { __appended, ...assigned } = membersOf(outputOf(end));
      Object.assign(variables, assigned);
      for (const [name, more] of Object.entries(membersOf(__appended)))
        variables[name] = Array.isArray(more) ? [...itemsOf(variables[name]), ...more] : `${variables[name]}${more}`;
    }
    return variables;
  }
}
