import { call, url } from "../api/client";
import type { Use, UseList } from "../api/types";

const MOST_LISTED = 10;

const wordsFor = ({ kind, name }: Use) =>
  kind === "settings"
    ? "the budgets, rates and limits"
    : name
      ? `the ${kind} “${name}”`
      : `a ${kind} that you cannot see`;

/** Asks whether to delete something, and says what still uses it. */
export async function confirmDeletion(question: string, kind: string | undefined, name: string) {
  const uses = kind ? (await call<UseList>("GET", url`/api/uses?kind=${kind}&name=${name}`)).uses : [];
  const lines = uses.slice(0, MOST_LISTED).map((use) => `• ${wordsFor(use)}`);
  if (uses.length > MOST_LISTED) lines.push(`• and ${uses.length - MOST_LISTED} more`);
  return confirm(
    uses.length ? `${question}\n\nThese depend on it, and may stop working:\n${lines.join("\n")}` : question,
  );
}
