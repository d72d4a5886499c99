import type { TokenUsage } from "../api/types";
import { duration } from "../ui/format";
import { costOf } from "./cost";
import { elapsed, type Step } from "./progress";

export const clockTime = (instant: string) => new Date(instant).toLocaleTimeString(undefined, { hour12: false });

/** When a run or a step began, how long it took, and what its model calls used. */
export function Figures({ span, usage }: { span: Pick<Step, "start" | "end">; usage: TokenUsage }) {
  const figures = {
    Started: clockTime(span.start.timestamp),
    ...(span.end && { Took: duration(elapsed(span)) }),
    ...(usage.calls > 0 && {
      "Tokens in": usage.prompt_tokens.toLocaleString("en"),
      "Tokens out": usage.completion_tokens.toLocaleString("en"),
      Cost: costOf(usage),
    }),
  };
  return (
    <dl className="figures">
      {Object.entries(figures).map(([name, figure]) => (
        <div key={name}>
          <dt>{name}</dt>
          <dd>{figure}</dd>
        </div>
      ))}
    </dl>
  );
}
