import { useEffect, useMemo, useRef, useState } from "react";
import { ApiError, runPath } from "../api/client";
import { parse } from "../api/json";
import { send } from "../api/sending";
import { linesOf } from "../api/streams";
import type { BuilderMessage, BuilderProposal, NodeCatalog } from "../api/types";
import { GraphView } from "../graph/GraphView";
import { Button } from "../ui/Button";
import { Changes, meaningful } from "../ui/Changes";
import { Failure, Notice } from "../ui/Notices";
import { useAction } from "../ui/useAction";
import { Value } from "../ui/Value";
import { type Drawing, edgesOf, labelOf } from "./definition";
import { placed, placesIn } from "./placing";

export interface Proposal extends BuilderProposal {
  definition: Drawing;
  /** What was on the canvas when it was asked for. */
  basis: Drawing;
  prompt: string;
}

interface Props {
  drawing: Drawing;
  runId?: string;
  proposal?: Proposal;
  onPropose: (proposal?: Proposal) => void;
  onAccept: (drawing: Drawing) => void;
}

/** The flow as it would be, with the nodes that the proposal adds or changes marked. */
export function Preview({ proposal: { definition, changes }, catalog }: { proposal: Proposal; catalog: NodeCatalog }) {
  const places = useMemo(() => placesIn(placed(definition, catalog)), [definition, catalog]);
  const graph = useMemo(
    () => ({
      nodes: definition.nodes.map((node) => ({
        id: node.id,
        type: node.type,
        label: labelOf(node),
        settings: node.data,
      })),
      edges: edgesOf(definition).map(({ source, target, sourceHandle }) => ({
        source,
        target,
        branch: sourceHandle ?? undefined,
      })),
    }),
    [definition],
  );
  const marks = meaningful(changes).flatMap(({ path: [part, id, within], change }) =>
    part === "nodes" && id ? [[id, { status: within ? "changed" : change }] as const] : [],
  );
  return (
    <div className="stage">
      <p className="crumbs">The flow as proposed</p>
      <GraphView graph={graph} places={places} marks={new Map(marks)} />
    </div>
  );
}

export function BuilderPanel({ drawing, runId, proposal, onPropose, onAccept }: Props) {
  const [prompt, setPrompt] = useState("");
  const [draft, setDraft] = useState<{ text: string; repairs?: string; runId?: string }>({ text: "" });
  const [asking, stopping] = [useAction(), useAction()];
  const stop = useRef<AbortController>(undefined);
  useEffect(() => () => stop.current?.abort(), []);

  async function ask() {
    onPropose();
    setDraft({ text: "" });
    stop.current = new AbortController();
    const wish = { prompt, definition: drawing, executionId: runId };
    await send("POST", "/api/workflows/build", wish, { signal: stop.current.signal, read });
  }

  /** The model is asked by a run, which would go on and cost money if the page only stopped listening. */
  const cancel = (id: string) => send("POST", `${runPath(id)}/cancel`);

  async function read(response: Response) {
    for await (const lines of linesOf(response)) {
      for (const message of lines.map(parse<BuilderMessage>)) {
        if (message.type === "error") throw new ApiError(message.error, 422);
        if (message.type === "proposal")
          return onPropose({ ...message, definition: message.definition as Drawing, basis: drawing, prompt });
        setDraft((before) =>
          message.type === "delta"
            ? { ...before, text: before.text + message.text, runId: message.executionId }
            : { text: "", repairs: message.problem },
        );
      }
    }
    throw new Error("The connection was lost before the proposal came.");
  }

  function accept({ definition, prompt: asked }: Proposal) {
    onAccept(definition);
    onPropose();
    if (prompt === asked) setPrompt("");
  }

  return (
    <>
      <div className="field">
        <label htmlFor="wish">Describe a flow, or a change to this one</label>
        <textarea
          id="wish"
          className="tall"
          value={prompt}
          placeholder="Ask a manager to approve any refund over 100, then call our payments API"
          onChange={({ target }) => setPrompt(target.value)}
        />
        <p className="hint">
          The model is shown the node types, your tools and this flow{runId && ", with its last trial run"}. Nothing
          changes until you accept.
        </p>
      </div>
      <div className="row">
        <Button
          look={proposal ? undefined : "primary"}
          disabled={!asking.ready || !prompt.trim()}
          onClick={() => asking.run(ask)}
        >
          {asking.busy ? "Building…" : "Build"}
        </Button>
        {asking.busy && draft.runId && (
          <Button disabled={!stopping.ready} onClick={() => stopping.run(() => cancel(draft.runId as string))}>
            Stop
          </Button>
        )}
      </div>
      <Failure error={asking.error ?? (asking.busy ? stopping.error : undefined)} />
      {asking.busy && draft.repairs && <Notice tone="warn">Repairing: {draft.repairs}</Notice>}
      {asking.busy && <Value title="Patch" value={draft.text || undefined} code />}
      {proposal && (
        <article className="card stack">
          <h2>{proposal.summary || "Proposal"}</h2>
          {proposal.basis !== drawing && (
            <Notice tone="warn">Accepting drops the edits that you have made since you asked.</Notice>
          )}
          <div className="row">
            <Button look="primary" onClick={() => accept(proposal)}>
              Accept
            </Button>
            <Button onClick={() => onPropose()}>Discard</Button>
          </div>
          <Changes changes={proposal.changes} />
        </article>
      )}
    </>
  );
}
