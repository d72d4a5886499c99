/** The two ways on from a run that did not complete: to finish it, or to take back what it did. */
import { RotateCw, Undo2 } from "lucide-react";
import { useState } from "react";
import { Link, useLocation } from "wouter";
import { runPath, url, useApi } from "../api/client";
import { parseOrText } from "../api/json";
import { launch } from "../api/sending";
import { useMay } from "../api/session";
import type { ChildRun, OneFlow, RetryQuestions, UnknownOutcome } from "../api/types";
import { Button } from "../ui/Button";
import { Dialog } from "../ui/Dialog";
import { Failure, Notice } from "../ui/Notices";
import { useAction } from "../ui/useAction";
import { statusOfEffect } from "./effects";
import { effectLabel, type Run } from "./useRun";

type Way = "retry" | "undo";
type Stated = { happened?: boolean; output?: string };

interface Props {
  id: string;
  run: Run;
  offspring: ChildRun[];
}

export function Recovery({ disabled, ...props }: Props & { disabled: boolean }) {
  const [way, setWay] = useState<Way>();
  const { status, effects, ending } = props.run.progress;
  const isLeft = status !== "completed" && props.offspring.every(({ kind }) => kind === "fork");
  return (
    <>
      {isLeft && !effects.order && (
        <Button icon={RotateCw} look="primary" disabled={disabled} onClick={() => setWay("retry")}>
          Retry
        </Button>
      )}
      {isLeft && ending?.effects === "standing" && (
        <Button icon={Undo2} disabled={disabled} onClick={() => setWay("undo")}>
          Undo
        </Button>
      )}
      {way && <Continuation {...props} way={way} onClose={() => setWay(undefined)} />}
    </>
  );
}

function Continuation({ id, run, offspring, way, onClose }: Props & { way: Way; onClose: () => void }) {
  const [, navigate] = useLocation();
  const questions = useApi<RetryQuestions>(way === "retry" ? `${runPath(id)}/retry` : null, {
    revalidateOnFocus: false,
  });
  const [stated, setStated] = useState<Record<string, Stated>>({});
  const [despiteForks, setDespiteForks] = useState(false);
  const starting = useAction();
  const unknown = questions.data?.unknown ?? [];
  const isForked = offspring.some(({ kind }) => kind === "fork");
  const isAnswered = !questions.isLoading && unknown.every(({ name }) => stated[name]?.happened !== undefined);
  const standing = run.progress.effects.all.filter((effect) => statusOfEffect(effect) !== "undone");

  async function start() {
    const outcomes = Object.entries(stated).map(([name, { happened, output }]) => [
      name,
      { happened, output: happened && output ? parseOrText(output) : undefined },
    ]);
    const body = { despiteForks, outcomes: way === "retry" ? Object.fromEntries(outcomes) : undefined };
    navigate(url`/runs/${await launch(`${runPath(id)}/${way}`, body)}`);
  }

  return (
    <Dialog title={way === "retry" ? "Retry this run" : "Undo this run"} onClose={onClose}>
      <p>
        {way === "retry"
          ? "A new run takes this one's place. It keeps every finished result and approval, and tries again what failed."
          : `A new run takes back what this one did, the last first: ${[...new Set(standing.reverse().map((one) => effectLabel(run, one)))].join(", ")}. This run cannot be retried after that.`}
      </p>
      {way === "retry" && <OtherVersion run={run} />}
      {unknown.length > 0 && (
        <Notice tone="warn">
          Nobody knows whether the following took effect. Look it up where it would have, and say what you found.
        </Notice>
      )}
      {unknown.map((effect) => (
        <Question
          key={effect.name}
          effect={effect}
          label={effect.name === effect.nodeId ? run.flow.nodes.get(effect.nodeId)?.label : undefined}
          stated={stated[effect.name] ?? {}}
          onChange={(answer) => setStated({ ...stated, [effect.name]: answer })}
        />
      ))}
      {isForked && (
        <label className="choice">
          <input type="checkbox" checked={despiteForks} onChange={({ target }) => setDespiteForks(target.checked)} />
          Go on, although a fork of this run may have done its work
        </label>
      )}
      <Failure error={starting.error ?? questions.error} />
      <div className="row end">
        <Button
          look="primary"
          disabled={!starting.ready || !isAnswered || (isForked && !despiteForks)}
          onClick={() => starting.run(start)}
        >
          Start the {way}
        </Button>
      </div>
    </Dialog>
  );
}

/** Whoever has just mended the flow would take it that a retry runs the mended one. */
function OtherVersion({ run }: { run: Run }) {
  const { id, version } = run.progress.events[0]?.workflow ?? {};
  const path = version ? url`/api/workflows/${String(id)}` : null;
  const flow = useApi<OneFlow>(path, { shouldRetryOnError: false }).data?.workflow;
  if (!flow?.published || flow.active_version === version) return null;
  return (
    <Notice tone="warn">
      The retry runs version {String(version)}, as this run did, and not the published version {flow.active_version}.
      For that one, <Link href={url`/use/${flow.id}/form`}>start a new run</Link>, which does every step again.
    </Notice>
  );
}

interface QuestionProps {
  effect: UnknownOutcome;
  label?: string | null;
  stated: Stated;
  onChange: (stated: Stated) => void;
}

function Question({ effect: { name }, label, stated, onChange }: QuestionProps) {
  const mayGiveOutput = useMay()("editor");
  const choice = (happened: boolean, words: string) => (
    <label className="choice">
      <input
        type="radio"
        name={name}
        checked={stated.happened === happened}
        onChange={() => onChange({ ...stated, happened })}
      />
      {words}
    </label>
  );
  return (
    <fieldset className="group">
      <legend>{label || name}</legend>
      {choice(false, "It did not happen: do it now")}
      {choice(true, "It happened: do not do it again")}
      {stated.happened && mayGiveOutput && (
        <textarea
          aria-label={`Result of ${name}`}
          placeholder="Its result for later steps, as text or JSON (optional)"
          value={stated.output ?? ""}
          onChange={({ target }) => onChange({ ...stated, output: target.value })}
        />
      )}
    </fieldset>
  );
}
