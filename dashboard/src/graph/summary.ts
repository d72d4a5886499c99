/** The one line of a node's settings that its card shows. */

import { asText, itemsOf, type Members, membersOf } from "../api/json";
import { inWords } from "../ui/cron";
import { titleOf } from "../ui/format";

/** The first of these that a node has set says most about it. */
const TELLING = `condition expression transformExpression tool toolName procedure function iterateOver items pattern
  event workflowId flowId to channel dataset collection message prompt task query template reply title text path key
  code model`.split(/\s+/);
const LONGEST = 120;

const joined = (separator: string, ...parts: unknown[]) => parts.filter(Boolean).map(asText).join(separator);
const each = (list: unknown, name: string) => joined(", ", ...itemsOf(list).map((item) => membersOf(item)[name]));

function triggerSummary({ triggerType = "manual", triggerConfig }: Members) {
  const { cron_expression, cronExpression, cron, event } = membersOf(triggerConfig);
  const line = triggerType === "schedule" && (cron_expression ?? cronExpression ?? cron);
  return line ? inWords(asText(line)) : joined(" · ", titleOf(asText(triggerType)), triggerType === "event" && event);
}

const BY_TYPE: Record<string, (settings: Members) => unknown> = {
  trigger: triggerSummary,
  start: ({ inputs }) => each(inputs, "name"),
  http_request: ({ method = "GET", url }) => url && joined(" ", method, asText(url).replace(/^https?:\/\//, "")),
  operator: ({ operator, method }) => joined(".", operator, method),
  selector: ({ branches }) => each(branches, "name"),
  variable_assignment: ({ assignments }) => each(assignments, "variable"),
  filter_data: ({ field, operator, value }) => joined(" ", field, operator, value === undefined ? "" : asText(value)),
  loop: ({ count }) => count != null && `${asText(count)} times`,
  wait: ({ duration, unit = "seconds" }) => joined(" ", duration, typeof duration === "number" && duration && unit),
};

export function summaryOf(type: string, settings: Members = {}) {
  const own = Object.hasOwn(BY_TYPE, type) && BY_TYPE[type]?.(settings);
  const text = [own, settings.url, ...TELLING.map((name) => settings[name])].find(
    (value) => typeof value === "string" && value.trim(),
  );
  return (text as string | undefined)?.trim().slice(0, LONGEST).replace(/\s+/g, " ");
}

/** The title of the frame round a loop's body. */
export const bodyTitle = (settings: Members = {}) => `For each ${asText(settings.itemVariable || "item")}`;
