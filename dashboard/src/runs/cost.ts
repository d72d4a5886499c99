/** What a run's model calls have used, summed as the server does and worded as the report does. */
import type { TokenUsage } from "../api/types";
import type { RunEvent } from "./progress";

export const NO_USAGE: TokenUsage = {
  calls: 0,
  prompt_tokens: 0,
  completion_tokens: 0,
  total_tokens: 0,
  known_cost: 0,
  unpriced_calls: 0,
  unmetered_calls: 0,
};

export function addUsage(sum: TokenUsage, { usage, cost, redacted }: RunEvent): TokenUsage {
  const calls = sum.calls + 1;
  if (!usage && !redacted) return { ...sum, calls, unmetered_calls: sum.unmetered_calls + 1 };
  const [read, written] = [usage?.prompt_tokens ?? 0, usage?.completion_tokens ?? 0];
  return {
    ...sum,
    calls,
    prompt_tokens: sum.prompt_tokens + read,
    completion_tokens: sum.completion_tokens + written,
    total_tokens: sum.total_tokens + read + written,
    known_cost: sum.known_cost + (cost ?? 0),
    unpriced_calls: sum.unpriced_calls + Number(cost == null),
  };
}

export const usageOf = (events: RunEvent[]) =>
  events.filter(({ type }) => type === "model_usage").reduce(addUsage, NO_USAGE);

const DIGITS = { minimumFractionDigits: 2, maximumFractionDigits: 6 };

/** It is empty if no model was called. */
export function costOf({ calls, known_cost: known, unpriced_calls, unmetered_calls }: TokenUsage) {
  if (!calls) return "";
  // The order of a sum's terms must not decide which way a half is rounded.
  const millionths = Math.round(Math.round(known * 1e12) / 1e6);
  const amount = known && !millionths ? "<$0.000001" : `$${(millionths / 1e6).toLocaleString("en", DIGITS)}`;
  if (!unpriced_calls && unmetered_calls < calls) return amount;
  return known ? `at least ${amount}` : "price unknown";
}
