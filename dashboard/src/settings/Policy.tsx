import { useState } from "react";
import { call, useApi } from "../api/client";
import type { Members } from "../api/json";
import { send } from "../api/sending";
import type { PolicyHistory, PolicySaved, PolicyVerdict } from "../api/types";
import { Hint } from "../forms/Field";
import { Form } from "../forms/Form";
import type { Schema } from "../forms/schema";
import { Button } from "../ui/Button";
import { sentence } from "../ui/format";
import { Failure, Notice, Status } from "../ui/Notices";
import { Table } from "../ui/Table";
import { useAction } from "../ui/useAction";
import { Value } from "../ui/Value";
import { When } from "../ui/When";

const PATH = "/api/admin/policy";
const DRAFT_KEY = "sealflow.policy";
const EXAMPLE = `rules:
  - name: Large refunds
    tool: refund
    when: arguments.amount > 1000
    require:
      approverGroups: [finance]
      requiredCount: 2
  - name: No paste sites
    host: "*.paste.example"
    deny: true
`;
const FORMAT =
  "A rule names a `tool`, `host`, `model` or `nodeType`, in which `*` stands for any text. It may have a condition, " +
  "`when`. It either has `deny: true`, or it has `require` with `approvers`, `approverGroups`, `requiredCount` and `signed`.";
const EFFECT: Schema = {
  properties: {
    tool: { type: "string", "x-names": "tool" },
    host: { type: "string" },
    model: { type: "string", description: "With its provider, such as `openai:gpt-4.1-mini`." },
    nodeType: { type: "string", "x-names": "node type" },
    arguments: { description: 'Such as `{"amount": 1500}`.' },
  },
};
const VERDICTS = {
  allowed: ["good", "It would be allowed."],
  approval: ["warn", "It would wait for approval."],
  refused: ["bad", "It would be refused."],
} as const;

/** What has been typed, and the version that it changes. */
interface Draft {
  text: string;
  baseVersion: number;
}

/** A draft outlasts a visit to another view, and a reload. */
function useDraft() {
  const [draft, setDraft] = useState<Draft | null>(() => JSON.parse(sessionStorage.getItem(DRAFT_KEY) ?? "null"));

  function keep(next: Draft | null) {
    sessionStorage.setItem(DRAFT_KEY, JSON.stringify(next));
    setDraft(next);
  }

  return [draft, keep] as const;
}

const Warnings = ({ warnings = [] }: { warnings?: string[] }) =>
  warnings.length > 0 && <Notice tone="warn">{warnings.map(sentence).join("\n")}</Notice>;

function Trial({ text }: { text: string }) {
  const [last, setLast] = useState<{ text: string; outcome: PolicyVerdict }>();
  const outcome = last?.text === text ? last.outcome : undefined;

  async function attempt(effect: Members) {
    setLast(undefined);
    setLast({
      text,
      outcome: await call<PolicyVerdict>("POST", `${PATH}/test`, { ...effect, text: text || "rules: []" }),
    });
  }

  return (
    <section className="card stack">
      <div>
        <h2>Try a call</h2>
        <p className="hint">See what these rules, saved or not, would do. Nothing is called.</p>
      </div>
      <Form schema={EFFECT} submit="Try" onSubmit={attempt} />
      {outcome && (
        <Notice tone={VERDICTS[outcome.verdict][0]}>
          <strong>{VERDICTS[outcome.verdict][1]}</strong>
          {outcome.rules.map(({ rule, reason }) => (
            <p key={rule}>{sentence(reason)}</p>
          ))}
        </Notice>
      )}
      <Warnings warnings={outcome?.warnings} />
    </section>
  );
}

export function Policy() {
  const { data, error, mutate } = useApi<PolicyHistory>(PATH);
  const [draft, setDraft] = useDraft();
  const [saved, setSaved] = useState<PolicySaved>();
  const saving = useAction();
  if (!data) return <Failure error={error} />;
  const [current] = data.versions;
  const [version, text] = [current?.version ?? 0, draft?.text ?? current?.text ?? ""];
  const isChanged = text !== (current?.text ?? "");
  const baseVersion = draft && isChanged ? draft.baseVersion : version;

  function edit(text: string) {
    setSaved(undefined);
    setDraft({ text, baseVersion });
  }

  async function save() {
    try {
      setSaved(await send<PolicySaved>("PUT", PATH, { text, baseVersion }));
    } catch (refusal) {
      void mutate();
      throw refusal;
    }
    await mutate();
    setDraft(null);
  }

  return (
    <>
      <div className="beside">
        <section className="card stack">
          <div className="row">
            <div className="grow">
              <h2>Policy</h2>
              <p className="hint">Rules for every effect of every flow. They hold at once, also in open runs.</p>
            </div>
            <Status status={isChanged ? "unsaved" : current ? "active" : "no_rules"} />
          </div>
          {current && baseVersion !== version && (
            <>
              <Notice tone="warn">
                {current.setBy ?? "Someone"} saved version {version} while you were editing.
              </Notice>
              <Value title={`Version ${version}`} value={current.text} code />
              <div className="row">
                <Button onClick={() => setDraft({ text, baseVersion: version })}>Keep mine</Button>
                <Button onClick={() => setDraft(null)}>Take theirs</Button>
              </div>
            </>
          )}
          <textarea
            className="code"
            aria-label="Rules"
            placeholder="Write rules in YAML, or begin with the example."
            spellCheck={false}
            autoCapitalize="off"
            readOnly={saving.busy}
            value={text}
            onChange={({ target }) => edit(target.value)}
          />
          <Hint text={FORMAT} />
          <Failure error={isChanged && baseVersion === version ? saving.error : undefined} />
          {saved && <Notice tone="good">Version {saved.policy.version} is in force.</Notice>}
          <Warnings warnings={saved?.warnings} />
          <div className="row">
            <Button
              look="primary"
              disabled={!saving.ready || !isChanged || baseVersion !== version}
              onClick={() => saving.run(save)}
            >
              Save
            </Button>
            {!text && <Button onClick={() => edit(EXAMPLE)}>Begin with an example</Button>}
            {isChanged && <Button onClick={() => confirm("Discard your changes?") && setDraft(null)}>Discard</Button>}
          </div>
        </section>
        <Trial text={text} />
      </div>
      {current && (
        <section className="stack">
          <h2>Latest versions</h2>
          <Table
            rows={data.versions}
            keyOf={(row) => String(row.version)}
            columns={{
              Version: (row) => `Version ${row.version}`,
              "Saved by": ({ setBy }) => setBy ?? "The service key",
              Saved: ({ setAt }) => <When instant={setAt} />,
              Actions: (row) =>
                row !== current && (
                  <Button
                    look="quiet"
                    aria-label={`Open version ${row.version}`}
                    onClick={() => (!isChanged || confirm("Discard your changes?")) && edit(row.text)}
                  >
                    Open
                  </Button>
                ),
            }}
          />
        </section>
      )}
    </>
  );
}
