import { Pencil } from "lucide-react";
import { useState } from "react";
import { Link } from "wouter";
import { url } from "../api/client";
import type { Members } from "../api/json";
import type { Schema } from "../forms/schema";
import { OpenRequests } from "../inbox/Requests";
import { type Focus, RunPanel } from "../runs/RunView";
import type { Run } from "../runs/useRun";
import { Chat } from "../trial/Chat";
import { InputForm } from "../trial/InputForm";
import { Button } from "../ui/Button";
import { Status } from "../ui/Notices";
import { Tabs } from "../ui/Tabs";

const WAYS = ["Form", "Chat"] as const;

interface Props {
  flowId?: string;
  form?: Schema;
  trial: { id?: string; run?: Run };
  focus: Focus;
  onFocus: (focus: Focus) => void;
  onRun: (input: Members) => Promise<unknown>;
  /** Opens the form of the node that is in focus. */
  onEdit?: () => void;
  /** A conversation is held with the newest saved version, so changes are saved before each turn. */
  beforeTurn: () => Promise<unknown>;
  onTurn: (runId: string) => void;
}

export function TrialPanel(props: Props) {
  const { flowId, form, trial, focus, onFocus, onRun, onEdit, beforeTurn, onTurn } = props;
  const { id, run } = trial;
  const [way, setWay] = useState<(typeof WAYS)[number]>("Form");
  return (
    <>
      <div className="stack" hidden={Boolean(run && focus)}>
        <div className="segments">
          <Tabs names={WAYS} current={way} onChange={setWay} />
        </div>
        {way === "Form" && <InputForm schema={form ?? {}} submit="Start trial run" onSubmit={onRun} />}
        {way === "Chat" &&
          (flowId ? (
            <Chat flowId={flowId} form={form} trial beforeTurn={beforeTurn} onTurn={onTurn} />
          ) : (
            <p className="muted">Save the flow to chat with it.</p>
          ))}
        {!id && <p className="hint">A trial really runs its nodes, and is sealed like any other run.</p>}
      </div>
      {id && run && (
        <>
          <div className={focus ? "row spread" : "row spread ruled"}>
            <Status status={run.progress.status} />
            <Link href={url`/runs/${id}`}>Open this run</Link>
          </div>
          {way === "Form" && <OpenRequests id={id} run={run} />}
          <RunPanel
            run={run}
            focus={focus}
            onFocus={onFocus}
            nodeActions={() =>
              onEdit && (
                <Button icon={Pencil} onClick={onEdit}>
                  Edit this node
                </Button>
              )
            }
          />
        </>
      )}
    </>
  );
}
