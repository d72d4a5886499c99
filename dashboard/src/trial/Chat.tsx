import { BrushCleaning, MessageSquarePlus, MessagesSquare, SendHorizontal, Square } from "lucide-react";
import { useEffect, useState } from "react";
import { flowPath, randomId, refresh, runPath, url, useApi } from "../api/client";
import type { Members } from "../api/json";
import { send } from "../api/sending";
import { type ChatTurn, ENDED_STATUSES, type OneConversation } from "../api/types";
import { Fields, Form } from "../forms/Form";
import { type Schema, without } from "../forms/schema";
import { withUploads } from "../forms/uploads";
import { OpenRequests } from "../inbox/Requests";
import { RunFiles } from "../runs/RunFiles";
import { useRun } from "../runs/useRun";
import { Button } from "../ui/Button";
import { Dialog } from "../ui/Dialog";
import { Markdown } from "../ui/Markdown";
import { Failure } from "../ui/Notices";
import { useAction } from "../ui/useAction";
import { Value } from "../ui/Value";
import { Conversations } from "./Conversations";
import { useReply } from "./useReply";

interface Props {
  flowId: string;
  /** The flow's inputs. Those that the conversation does not fill in are asked for. */
  form?: Schema;
  trial?: boolean;
  beforeTurn?: () => Promise<unknown>;
  onTurn?: (runId: string) => void;
}

/** The files of a turn take a request of their own, so only the latest turns show theirs. */
const TURNS_WITH_FILES = 10;

const CLEARING: Schema = {
  properties: {
    context: { type: "boolean", default: true, title: "What was said so far" },
    variables: { type: "boolean", default: true, title: "The values of the chat variables" },
  },
  required: ["context", "variables"],
};

/** The input that takes the message: in a flow that accepts only what it declares, the first required one. */
const messageInput = (form: Schema) => (form.additionalProperties === false ? form.required?.[0] : "message") ?? "";

/** A turn is a run, which is followed like any other. */
async function runOfTurn(response: Response) {
  await response.body?.cancel();
  return response.headers.get("X-Execution-Id") ?? "";
}

/** The conversation is the server's, so a reload picks it up where it was, even in the middle of a reply. */
export function Chat({ flowId, form = {}, trial = false, beforeTurn, onTurn }: Props) {
  const key = `sealflow.conversation.${flowId}.${trial}`;
  const [conversation, setConversation] = useState(sessionStorage.getItem(key));
  const [message, setMessage] = useState("");
  const [input, setInput] = useState<Members>({});
  const sending = useAction();
  const [clearing, setClearing] = useState(false);
  const [listing, setListing] = useState(false);
  const stopping = useAction();
  const conversations = `${flowPath(flowId)}/conversations`;
  const path = conversations + url`/${conversation ?? ""}`;
  const { data, mutate } = useApi<OneConversation>(conversation && `${path}?trial=${trial}&limit=200`);
  const turns = data?.conversation.turns ?? [];
  const open = turns.find((turn) => !ENDED_STATUSES.includes(turn.status));
  const further = without(form, [messageInput(form)]);

  async function say() {
    const said = { message, input: withUploads(input), conversation_id: conversation ?? randomId() };
    await beforeTurn?.();
    // Kept first, so that a message which is sent again goes to the same conversation.
    sessionStorage.setItem(key, said.conversation_id);
    setConversation(said.conversation_id);
    const runId = await send("POST", `${flowPath(flowId)}/chat?trial=${trial}`, said, {
      lasting: true,
      // Once another message has been taken, the same words are a new turn.
      identity: [said, sessionStorage.getItem(`${key}.taken`)],
      headers: { Accept: "text/event-stream" },
      read: runOfTurn,
    });
    sessionStorage.setItem(`${key}.taken`, runId);
    onTurn?.(runId);
    // What has been typed since stays.
    setMessage((now) => (now.startsWith(message) ? now.slice(message.length).trimStart() : now));
    await refresh(conversations);
  }

  function turnTo(chosen: string | null) {
    if (sending.busy) return;
    if (chosen) sessionStorage.setItem(key, chosen);
    else sessionStorage.removeItem(key);
    setConversation(chosen);
    setListing(false);
  }

  const stop = (turn: ChatTurn) => send("POST", `${runPath(turn.execution_id)}/cancel`).finally(mutate);

  async function clear(what: Members) {
    await send("POST", `${path}/clear?trial=${trial}`, what);
    await mutate();
    setClearing(false);
  }

  const ready = message.trim() && sending.ready && !open;
  const chat = (
    <div className="chat">
      <div className="turns" role="log" aria-label="Conversation">
        {turns.map((turn) => (
          <div key={turn.execution_id} className="stack">
            <p className="bubble mine">{turn.message}</p>
            {turn === open ? <LiveReply id={turn.execution_id} onEnd={mutate} /> : <Reply turn={turn} />}
            {turns.indexOf(turn) < TURNS_WITH_FILES && <RunFiles id={turn.execution_id} state={turn.status} />}
          </div>
        ))}
        {!turns.length && <p className="muted">Send a message to begin.</p>}
      </div>
      {Object.keys(further.properties ?? {}).length > 0 && (
        <details className="more" open={further.required?.some((name) => further.properties?.[name])}>
          <summary>Further inputs</summary>
          <div className="stack">
            <Fields schema={further} value={input} onChange={setInput} />
          </div>
        </details>
      )}
      {trial && Object.keys(data?.conversation.variables ?? {}).length > 0 && (
        <Value title="Chat variables" value={data?.conversation.variables} />
      )}
      <Failure error={sending.error ?? (open && stopping.error)} />
      <div className="row">
        <Button
          icon={MessagesSquare}
          label="Show conversations"
          aria-pressed={listing}
          onClick={() => setListing(!listing)}
        />
        <Button
          icon={MessageSquarePlus}
          label="New conversation"
          disabled={!conversation || sending.busy}
          onClick={() => turnTo(null)}
        />
        <Button
          icon={BrushCleaning}
          label="Clear the context or the variables"
          disabled={!conversation || Boolean(open)}
          onClick={() => setClearing(true)}
        />
        <textarea
          rows={1}
          aria-label="Message"
          placeholder="Message"
          value={message}
          onChange={({ target }) => setMessage(target.value)}
          onKeyDown={(event) => {
            if (event.key !== "Enter" || event.shiftKey || event.nativeEvent.isComposing) return;
            event.preventDefault();
            if (ready) sending.run(say);
          }}
        />
        {open ? (
          <Button
            icon={Square}
            look="danger"
            label="Stop"
            disabled={!stopping.ready || !sending.ready}
            onClick={() => stopping.run(() => stop(open))}
          />
        ) : (
          <Button
            icon={SendHorizontal}
            look="primary"
            label="Send"
            disabled={!ready}
            onClick={() => sending.run(say)}
          />
        )}
      </div>
      {clearing && (
        <Dialog title="Begin the next turn without" onClose={() => setClearing(false)}>
          <Form final schema={CLEARING} submit="Clear" onSubmit={clear} />
        </Dialog>
      )}
    </div>
  );
  return (
    <div className="talk" data-listing={listing}>
      <Conversations flowId={flowId} trial={trial} current={conversation} onChoose={turnTo} />
      {chat}
    </div>
  );
}

const Bubble = ({ text }: { text: string }) => (
  <div className="bubble">
    <Markdown text={text} />
  </div>
);

function Reply({ turn: { status, error, reply } }: { turn: ChatTurn }) {
  if (status === "cancelled") return <p className="muted">Stopped.</p>;
  return error ? <Failure error={error} /> : <Bubble text={reply ?? "(no reply)"} />;
}

function LiveReply({ id, onEnd }: { id: string; onEnd: () => unknown }) {
  const { run } = useRun(id);
  const reply = useReply(id);
  const sealed = run?.sealed;
  useEffect(() => {
    if (sealed) onEnd();
  }, [sealed, onEnd]);
  return (
    <>
      <Bubble text={reply || "…"} />
      {run && <OpenRequests id={id} run={run} />}
    </>
  );
}
