/** The effects of a run that have an undo, and what has become of each. It follows `flows/scheduler/undos.py`. */
import type { RunEvent, Step } from "./progress";

/** The node that takes the place of a run's graph while its effects are undone. */
export const UNDOING = "__undo__";

export const isOfUndoing = ({ nodeId, path }: Step) => nodeId === UNDOING || path.startsWith(`${UNDOING}:`);

export interface Effect {
  id: string;
  key?: string;
  nodeId: string;
  path: string;
  /** An effect that a retry or an undo has taken over has no step in this run. */
  step?: Step;
  /** The tool, if the effect is one of several calls of its node. */
  tool?: string;
  isConfirmed: boolean;
  /** Its attempts that may have acted. */
  doubts: number;
  undo?: Step;
}

export class Effects {
  private readonly byId = new Map<string, Effect>();
  private readonly requested = new Map<string | undefined, Pick<Effect, "step" | "tool">>();
  /** The order of the undos, once they have begun. */
  order?: Effect[];

  get all() {
    return [...this.byId.values()];
  }

  add(event: RunEvent, step?: Step) {
    const { type, effect: id = "", effectKey: key } = event;
    const known = this.byId.get(id);
    if (type === "undo_registered" || type === "undo_inherited") {
      const isConfirmed = known?.isConfirmed || (type === "undo_inherited" && !event.unknown);
      const place = { nodeId: event.forNode ?? event.nodeId ?? "", path: event.forPath ?? event.path ?? "", step };
      this.moveLast({ id, key, ...place, ...this.requested.get(key), isConfirmed, doubts: (known?.doubts ?? 0) + 1 });
    } else if (type === "effect_requested" && event.call && event.tool && key) {
      this.requested.set(key, { step, tool: event.tool });
    } else if (type === "effect_confirmed" && known) {
      this.moveLast({ ...known, ...this.requested.get(known.key), isConfirmed: true });
    } else if (type === "effect_refused" && known) {
      known.doubts -= 1;
      if (!known.doubts && !known.isConfirmed) this.byId.delete(id);
    } else if (type === "execution_undoing") {
      this.order = this.all.reverse();
    } else if (step) {
      this.addToUndo(step);
    }
  }

  private moveLast(effect: Effect) {
    this.byId.delete(effect.id);
    this.byId.set(effect.id, effect);
  }

  private addToUndo(step: Step) {
    const effect = this.undoneBy(step);
    if (!effect || step.key) return;
    effect.undo = step;
    // Of an agent's calls, some may have no undo.
    const isWholeStep = effect.step && (effect.step.key || !effect.tool);
    if (effect.step && isWholeStep && statusOfEffect(effect) === "undone") effect.step.status = "undone";
  }

  undoneBy({ path }: Pick<Step, "path">) {
    const number = this.order && new RegExp(`^${UNDOING}:(\\d+)$`).exec(path)?.[1];
    return number ? this.order?.[Number(number)] : undefined;
  }
}

export function statusOfEffect({ undo, step, isConfirmed }: Effect, hasEnded = false) {
  if (undo) return !undo.end ? "undoing" : ["completed", "fell_back"].includes(undo.status) ? "undone" : "undo_failed";
  if (isConfirmed) return hasEnded ? "standing" : "completed";
  return step && !step.end ? "running" : "outcome_unknown";
}
