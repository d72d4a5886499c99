import { dollars, duration } from "../ui/format";
import { elapsed, type Progress, type Step } from "./progress";

export const clockTime = (instant: string) => new Date(instant).toLocaleTimeString(undefined, { hour12: false });

/** When a run or a step began, how long it took, and what its model calls used. */
export function Figures({ span, spent: { tokens, cost } }: { span: Pick<Step, "start" | "end">; spent: Progress }) {
  const figures = {
    Started: clockTime(span.start.timestamp),
    ...(span.end && { Took: duration(elapsed(span)) }),
    ...(tokens.input + tokens.output > 0 && {
      "Tokens in": tokens.input.toLocaleString("en"),
      "Tokens out": tokens.output.toLocaleString("en"),
      Cost: dollars(cost),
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
