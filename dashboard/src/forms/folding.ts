/** Which fields of a long form are shown at first. */

import { asText, type Members } from "../api/json";
import type { Schema } from "./schema";

const SHORT_FORM = 5;
const FEWEST_SHOWN = 2;
/** Optional settings that are nearly always given. */
const USUAL = new Set(
  `apiKey allowedHosts approvers arguments auth body code condition cron_expression description email expiresInDays fields input inputs
  interval_seconds iterateOver maxCost maxTokens message method model name options outputs prompt query required roles
  scope systemPrompt task timezone tools type url value
  apiVersion approverGroups groupId onExceeded password port project provider region replacement sslMode workflowId
  agentTools forbidTrialEffects monthlyBudget rates runBudget`.split(/\s+/),
);

export const isSet = (value: unknown, schema: Schema) =>
  value != null && !["", "[]", "{}", asText(schema.default)].includes(asText(value));

export function shownAtFirst({ properties = {}, required = [] }: Schema, members: Members) {
  const names = Object.keys(properties);
  const isExtraList = (name: string) => properties[name]?.type === "array" && !required.includes(name);
  const chosen = names
    .filter((name) => required.includes(name) || USUAL.has(name) || isSet(members[name], properties[name] ?? {}))
    .sort((one, other) => Number(isExtraList(one)) - Number(isExtraList(other)));
  if (names.length <= SHORT_FORM || names.length - chosen.length < 2) return names;
  return chosen.length < FEWEST_SHOWN ? [...new Set([...chosen, ...names.slice(0, FEWEST_SHOWN)])] : chosen;
}
