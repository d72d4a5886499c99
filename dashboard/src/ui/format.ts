/** `maxRetries` and `max_retries` both become "Max retries". */
export function titleOf(name: string) {
  const words = name
    .replace(/([a-z\d])([A-Z])/g, "$1 $2")
    .replace(/[_-]+/g, " ")
    .toLowerCase();
  return words
    .replace(/\b(ai|api|ca|csv|a2a|http|id|json|llm|mcp|rag|sql|ttl|url|usd)\b/g, (short) => short.toUpperCase())
    .replace(/^./, (first) => first.toUpperCase());
}

/** The server's messages begin in lower case. One that begins with a name, such as `api_key`, stays as it is. */
export const sentence = (text: string) => text.replace(/^[a-z](?=[a-z]* )/, (first) => first.toUpperCase());

/** The name of a node type. Which format or language a node came from is plain from its flow. */
export const typeTitle = (type: string) => titleOf(type.replace(/^(agentspec|python)_/, ""));

export function duration(milliseconds: number | null | undefined) {
  if (milliseconds == null) return "";
  if (milliseconds < 1000) return `${Math.round(milliseconds)} ms`;
  if (milliseconds < 120_000) return `${(milliseconds / 1000).toFixed(1)} s`;
  if (milliseconds < 7_200_000) return `${Math.round(milliseconds / 60_000)} min`;
  return `${Number((milliseconds / 3_600_000).toFixed(1))} h`;
}

const MOMENT = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });
export const moment = (instant: string | null | undefined) => (instant ? MOMENT.format(new Date(instant)) : "");

const CENTS = { minimumFractionDigits: 2, maximumFractionDigits: 2 };

export function dollars(amount: number | null) {
  if (amount === null) return "price unknown";
  if (amount > 0 && amount < 0.0001) return "<$0.0001";
  return `$${amount > 0 && amount < 0.1 ? Number(amount.toPrecision(2)) : amount.toLocaleString("en", CENTS)}`;
}

export function fileSize(bytes: number) {
  const power = Math.min(3, Math.floor(Math.log10(bytes || 1) / 3));
  return `${Number((bytes / 1000 ** power).toPrecision(3))} ${["B", "kB", "MB", "GB"][power]}`;
}

export const counted = (count: number, noun: string) =>
  `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
