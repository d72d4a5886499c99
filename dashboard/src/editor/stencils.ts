/** What the palette offers, and how it is searched. */

import type { NodeCatalog, ToolInfo } from "../api/types";
import { titleOf } from "../ui/format";
import type { Stencil } from "./tools";

export interface Entry {
  name: string;
  heading: string;
  description: string;
  /** That of its node type, for the icon. */
  group: string;
  stencil: Stencil;
  /** What else people call it. */
  words: string[];
  isCommon: boolean;
}

/** The types that the palette leads with, by heading, each with the other words that find it. */
const COMMON: Record<string, Record<string, string>> = {
  "Start and end": { start: "begin input form manual", end: "finish stop output return reply answer" },
  Logic: {
    condition: "if else branch when check",
    switch: "case route branch",
    loop: "for each foreach repeat iterate batch",
    merge: "join combine",
    wait: "delay sleep pause timer",
    workflow: "subflow call",
  },
  AI: {
    llm_completion: "ai llm gpt claude prompt chat generate",
    agent_single: "ai agent assistant",
    knowledge_retrieval: "rag search documents",
  },
  People: { human_approval: "approve review sign", human_input: "ask question form" },
  Actions: {
    http_request: "api rest fetch get post url curl",
    send_email: "mail smtp notify",
    slack_message: "notify",
  },
  Data: {
    code: "javascript js python bash",
    text_formatter: "template string format",
    transform: "map set edit fields",
    variable_assignment: "set assign counter",
  },
};
const LEADING = new Map(
  Object.entries(COMMON).flatMap(([heading, types]) =>
    Object.entries(types).map(([type, words]) => [type, { heading, words: words.split(" ") }]),
  ),
);

const trigger = (name: string, description: string, words: string, data: object, isCommon = false): Entry => ({
  name,
  heading: "Start and end",
  description,
  group: "Control",
  stencil: { type: "trigger", data: { label: name, ...data } },
  words: ["trigger", ...words.split(" ")],
  isCommon,
});

export const usualSchedule = () => ({
  cron_expression: "0 9 * * *",
  timezone: Intl.DateTimeFormat().resolvedOptions().timeZone,
});

const TRIGGERS = [
  trigger(
    "Schedule",
    "Starts the flow at set times.",
    "cron timer daily hourly interval every",
    { triggerType: "schedule", triggerConfig: usualSchedule() },
    true,
  ),
  trigger("Webhook", "Starts the flow when its address is called.", "hook", { triggerType: "webhook" }, true),
  trigger("On an event", "Starts the flow when an event is published.", "event", { triggerType: "event" }),
  trigger("After a flow", "Starts the flow when another has ended.", "finished", { triggerType: "workflow_finished" }),
];

/** The common ones come first, in their order. */
export function entriesOf(catalog: NodeCatalog, tools: ToolInfo[] = []): Entry[] {
  const order = [...LEADING.keys()];
  const rank = (type: string) => (LEADING.has(type) ? order.indexOf(type) : order.length);
  const types = catalog.types
    .toSorted((one, other) => rank(one.type) - rank(other.type))
    .map(({ type, group, description }) => ({
      name: titleOf(type),
      heading: LEADING.get(type)?.heading ?? group,
      description,
      group,
      stencil: { type, data: { label: titleOf(type) } },
      words: LEADING.get(type)?.words ?? [],
      isCommon: LEADING.has(type),
    }));
  const calls = tools.map(({ source, name, description, node }) => ({
    name,
    heading: `${titleOf(source)} tools`,
    description,
    group: "Tools",
    stencil: { type: node.type, data: { label: name, ...node.data } },
    words: [],
    isCommon: false,
  }));
  return [...types.toSpliced(1, 0, ...(TRIGGERS as typeof types)), ...calls];
}

const wordsIn = (text: string) => text.toLowerCase().match(/[\p{L}\p{N}]+/gu) ?? [];

/** The best first: by its whole name, by another word for it, by part of its name, and last by its description. */
export function matching(entries: Entry[], search: string) {
  const asked = wordsIn(search);
  const begins = (words: string[]) => asked.every((part) => words.some((word) => word.startsWith(part)));

  function rank({ name, words, heading, description }: Entry) {
    const own = wordsIn(name);
    return [
      own.join() === asked.join(),
      asked.every((part) => words.includes(part)),
      begins(own),
      begins([...own, ...words]),
      asked.every((part) => part.length > 2 && own.join("").includes(part)),
      search.trim().length > 2 && begins([...own, ...wordsIn(`${heading} ${description}`)]),
    ].indexOf(true);
  }

  return entries
    .map((entry) => ({ entry, rank: rank(entry) }))
    .filter(({ rank }) => rank >= 0)
    .sort((one, other) => one.rank - other.rank)
    .map(({ entry }) => entry);
}
