import { KeyRound } from "lucide-react";
import { useMemo, useState } from "react";
import { flowPath } from "../api/client";
import type { Members } from "../api/json";
import { launch } from "../api/sending";
import { useMay } from "../api/session";
import type { FlowInfo, NodeCatalog } from "../api/types";
import { GraphView } from "../graph/GraphView";
import { marksOf } from "../runs/progress";
import type { Focus } from "../runs/RunView";
import { useRun } from "../runs/useRun";
import { Failure, Notice } from "../ui/Notices";
import { Tabs } from "../ui/Tabs";
import { AudienceField } from "./AudienceField";
import { Board } from "./Board";
import { BuilderPanel, Preview, type Proposal } from "./BuilderPanel";
import { type Drawing, isDrawing } from "./definition";
import { useLastRun } from "./lastRun";
import { NewerVersion } from "./NewerVersion";
import { NodePanel } from "./NodePanel";
import { NodeTrial } from "./NodeTrial";
import { Overview, ReadOnly } from "./Overview";
import { Problems, problemMarks, withFormWords } from "./Problems";
import { asArranged, placed } from "./placing";
import { SecretsWizard } from "./SecretsWizard";
import { withOutputNodes } from "./structure";
import { Toolbar } from "./Toolbar";
import { TrialPanel } from "./TrialPanel";
import { TriggersPanel } from "./TriggersPanel";
import { type Draft, NEW, useDraft } from "./useDraft";
import { usePreflight } from "./usePreflight";
import { useSaving } from "./useSaving";
import { VariablesPanel } from "./VariablesPanel";
import { VersionsPanel } from "./VersionsPanel";

type Tab = "Edit" | "Details" | "Run" | "AI" | "Variables" | "Triggers" | "Versions";

interface Props {
  catalog: NodeCatalog;
  savedFlow?: FlowInfo;
  opened: Draft;
  onCreated: (id: string) => void;
}

export function Editor({ catalog, savedFlow, opened, onCreated }: Props) {
  const draft = useDraft(savedFlow?.id ?? NEW, opened, savedFlow?.name);
  const saving = useSaving(draft, savedFlow, onCreated);
  const { definition, change } = draft;
  const mayEdit = useMay()("editor");
  const { findings: found, check } = usePreflight(definition, savedFlow?.id, savedFlow?.default_inputs);
  // Positions that are made up for the canvas are written to the document only with the first edit.
  const drawing = useMemo(
    () => (isDrawing(definition) ? placed(definition, catalog) : undefined),
    [definition, catalog],
  );
  const findings = useMemo(() => withFormWords(found, drawing, catalog), [found, drawing, catalog]);
  const firstTab = mayEdit ? "Edit" : "Details";
  const [tab, setTab] = useState<Tab>(firstTab);
  const [selected, setSelected] = useState<string[]>([]);
  const [step, setStep] = useState<Focus>();
  const [trialId, setTrialId] = useState<string>();
  const [wizard, setWizard] = useState<{ input?: Members }>();
  const [proposal, setProposal] = useState<Proposal>();
  const { run } = useRun(trialId);
  const watched = tab === "Run" ? run : undefined;
  const marks = useMemo(() => (watched ? marksOf(watched.progress.top) : problemMarks(findings)), [watched, findings]);
  const nodeId = selected.length === 1 ? selected[0] : undefined;
  const node = drawing?.nodes.find(({ id }) => id === nodeId);
  const [hasEditedNode, setEditedNode] = useState(false);
  if (node && !hasEditedNode) setEditedNode(true);
  const lastRun = useLastRun(savedFlow?.id, run, hasEditedNode);
  const missing = findings?.missingSecrets ?? [];
  const select = (id?: string) => setSelected(id ? [id] : []);

  const edit = (changed: Drawing, topic?: string) =>
    change(asArranged(drawing ? withOutputNodes(drawing, changed, catalog) : changed), topic);

  async function start(input: Members) {
    const { missingSecrets } = await check();
    setWizard(missingSecrets.length ? { input } : undefined);
    if (missingSecrets.length) return;
    const started = savedFlow
      ? launch(`${flowPath(savedFlow.id)}/trial?async=true`, { definition, input })
      : launch("/api/workflows/test?async=true", { name: saving.name, definition, input });
    setTrialId(await started);
    select();
  }

  /** With a node selected, the Run tab would show the last trial's step in place of the way to start another. */
  function open(next: Tab) {
    if (next === "Run") select();
    setTab(next);
  }

  const tabs: Tab[] = [
    firstTab,
    ...(mayEdit ? (["Run"] as const) : []),
    ...(drawing && mayEdit ? (["AI"] as const) : []),
    ...(drawing ? (["Variables"] as const) : []),
    ...(savedFlow && mayEdit ? (["Triggers"] as const) : []),
    ...(savedFlow ? (["Versions"] as const) : []),
  ];
  return (
    <div className="workspace">
      <Toolbar
        draft={draft}
        saving={saving}
        catalog={catalog}
        errors={findings?.errors.length ?? 0}
        onShowErrors={() => {
          select();
          setTab(firstTab);
        }}
      />
      <Failure error={saving.error} />
      {savedFlow && saving.isStale && <NewerVersion savedFlow={savedFlow} draft={draft} />}
      <div className="split">
        {proposal && tab === "AI" ? (
          <Preview proposal={proposal} catalog={catalog} />
        ) : drawing ? (
          <Board
            drawing={drawing}
            catalog={catalog}
            marks={marks}
            selected={selected}
            onChange={mayEdit ? edit : undefined}
            onSelect={(update) => {
              setSelected(update);
              if (!watched && tab !== "AI") setTab(firstTab);
            }}
          />
        ) : (
          <div className="stage">
            {findings?.graph && <GraphView graph={findings.graph} marks={marks} selected={nodeId} onSelect={select} />}
          </div>
        )}
        <aside className="panel stack" aria-label="Details">
          <Tabs names={tabs} current={tab} onChange={open} />
          {tab === "Details" && (
            <>
              <Problems findings={findings} drawing={drawing} nodeId={nodeId} onSelect={select} />
              <ReadOnly definition={definition} graph={findings?.graph} node={node} nodeId={nodeId}>
                Your roles let you read this flow, and an editor can change it.
              </ReadOnly>
            </>
          )}
          {tab === "Edit" && (
            <>
              {node && drawing && (
                <NodePanel
                  key={node.id}
                  drawing={drawing}
                  node={node}
                  catalog={catalog}
                  lastRun={lastRun}
                  onChange={edit}
                >
                  <Problems findings={findings} nodeId={nodeId} onSelect={select} />
                </NodePanel>
              )}
              {node && drawing && savedFlow && (
                <NodeTrial flowId={savedFlow.id} drawing={drawing} node={node} catalog={catalog} lastRun={lastRun} />
              )}
              {!node && (
                <Problems
                  findings={findings}
                  drawing={drawing}
                  nodeId={drawing ? undefined : nodeId}
                  onSelect={select}
                />
              )}
              {!node && missing.length > 0 && (
                <Notice tone="warn" icon={KeyRound}>
                  Missing secrets: {missing.join(", ")}.{" "}
                  <button type="button" className="link" onClick={() => setWizard({})}>
                    Fill in
                  </button>
                </Notice>
              )}
              {!node && <AudienceField audience={draft.audience ?? savedFlow} onChange={draft.setAudience} />}
              {!node &&
                (drawing ? (
                  <Overview
                    description={definition.description ?? savedFlow?.description}
                    onDescribe={(description) => change({ ...definition, description }, "description")}
                  />
                ) : (
                  <ReadOnly definition={definition} graph={findings?.graph} nodeId={nodeId}>
                    This flow is drawn read-only. To change it, edit its file, and choose{" "}
                    <strong>Replace with a file</strong> in the bar above.
                  </ReadOnly>
                ))}
            </>
          )}
          <div className="stack" hidden={tab !== "Run"}>
            <TrialPanel
              flowId={savedFlow?.id}
              form={findings?.form}
              trial={{ id: trialId, run }}
              focus={nodeId ? (step?.nodeId === nodeId ? step : { nodeId }) : undefined}
              onFocus={(focus) => {
                setStep(focus);
                select(focus?.nodeId);
              }}
              onRun={start}
              onEdit={drawing && (() => setTab("Edit"))}
              beforeTurn={() => saving.save("draft")}
              onTurn={setTrialId}
            />
          </div>
          <div className="stack" hidden={tab !== "AI"}>
            {drawing && (
              <BuilderPanel
                drawing={drawing}
                runId={trialId}
                proposal={proposal}
                onPropose={setProposal}
                onAccept={(accepted) => change(asArranged(placed(accepted, catalog)))}
              />
            )}
          </div>
          {tab === "Variables" && (
            <fieldset className="stack" disabled={!mayEdit}>
              <VariablesPanel
                definition={definition}
                catalog={catalog}
                onChange={(changed) => change(changed, "variables")}
              />
            </fieldset>
          )}
          {tab === "Triggers" && savedFlow && <TriggersPanel savedFlow={savedFlow} />}
          {tab === "Versions" && savedFlow && <VersionsPanel id={savedFlow.id} draft={draft} saving={saving} />}
        </aside>
      </div>
      {wizard && missing.length > 0 && (
        <SecretsWizard
          names={missing}
          flowId={savedFlow?.id}
          onClose={() => setWizard(undefined)}
          onSaved={() =>
            saving.run(async () =>
              wizard.input ? start(wizard.input) : (await check()).missingSecrets.length || setWizard(undefined),
            )
          }
        />
      )}
    </div>
  );
}
