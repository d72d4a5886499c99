import { useState } from "react";
import { Status } from "../ui/Notices";
import { PAGE_SIZE, Pager } from "../ui/Page";
import { statusOfEffect } from "./effects";
import { indexOf, type Step } from "./progress";
import { effectLabel, type Run } from "./useRun";

/** What the run has done that it can take back. Each leads to its undo, if that has begun, and else to its own step. */
export function EffectList({ run, onSelect }: { run: Run; onSelect: (step: Step) => void }) {
  const [wanted, setOffset] = useState(0);
  const { effects, ending } = run.progress;
  const { all } = effects;
  const offset = wanted < all.length ? wanted : 0;
  if (!all.length || ending?.type === "execution_complete") return null;
  return (
    <section className="links" aria-label="Effects">
      <h3>Effects that have an undo</h3>
      {all.slice(offset, offset + PAGE_SIZE).map((effect) => {
        const step = effect.undo ?? effect.step;
        return (
          <button key={effect.id} type="button" disabled={!step} onClick={() => step && onSelect(step)}>
            <span className="grow">
              {effectLabel(run, effect)} {effect.path && <small className="muted">#{indexOf(effect) + 1}</small>}
            </span>
            <Status status={statusOfEffect(effect, Boolean(ending))} />
          </button>
        );
      })}
      <Pager offset={offset} total={all.length} onChange={setOffset} />
    </section>
  );
}
