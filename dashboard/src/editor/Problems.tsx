import type { NodeCatalog, Preflight, ProblemInfo } from "../api/types";
import { Hint } from "../forms/Field";
import { inWordsOf } from "../forms/wording";
import { typeNamed } from "../graph/catalog";
import type { Mark } from "../graph/NodeCard";
import { sentence } from "../ui/format";
import { Notice } from "../ui/Notices";
import { type Drawing, labelOf } from "./definition";

const MOST_SHOWN = 30;

/** The findings, with each error about a node's setting in the words of that node's form. */
export function withFormWords(findings: Preflight | undefined, drawing: Drawing | undefined, catalog: NodeCatalog) {
  const types = new Map(drawing?.nodes.map(({ id, type }) => [id, type]));

  function reworded(problem: ProblemInfo) {
    const type = types.get(problem.nodeId ?? "");
    const form = type && typeNamed(catalog, type)?.settings;
    const setting = /^'(\w+)[\w.]*'(:| is required)/.exec(problem.message)?.[1];
    if (!form || !setting || !Object.hasOwn(form.properties ?? {}, setting)) return problem;
    return { ...problem, message: inWordsOf(form, `${problem.message}. Fix: ${problem.fix}`), fix: "" };
  }

  return findings && { ...findings, errors: findings.errors.map(reworded) };
}

const toned = (findings?: Preflight) => [
  ...(findings?.errors ?? []).map((problem) => ({ ...problem, tone: "bad" as const })),
  ...(findings?.warnings ?? []).map((problem) => ({ ...problem, tone: "warn" as const })),
];

/** Each node's first problem, an error before a warning. */
export const problemMarks = (findings?: Preflight) =>
  new Map<string, Mark>(
    toned(findings)
      .toReversed()
      .map(({ nodeId = "", tone, message }) => [nodeId, { problem: { tone, text: message } }]),
  );

/** Those of one node, or else all of them. */
export function Problems({
  findings,
  drawing,
  nodeId,
  onSelect,
}: {
  findings?: Preflight;
  drawing?: Drawing;
  nodeId?: string;
  onSelect: (nodeId: string) => void;
}) {
  const key = (problem: ProblemInfo) => `${problem.nodeId} ${problem.message}`;
  const labels = new Map(drawing?.nodes.map((node) => [node.id, labelOf(node)]));
  const shown = new Map(
    toned(findings)
      .filter((problem) => !nodeId || problem.nodeId === nodeId)
      .map((problem) => [key(problem), problem]),
  );
  return [...shown].slice(0, MOST_SHOWN).map(([name, { nodeId: owner, tone, message, fix }]) => (
    <Notice key={name} tone={tone}>
      {owner && !nodeId && (
        <button type="button" className="link" onClick={() => onSelect(owner)}>
          {labels.get(owner) ?? owner}
        </button>
      )}
      <p>{sentence(message)}</p>
      <Hint text={fix && `Fix: ${fix}`} />
    </Notice>
  ));
}
