import { useContext, useState } from "react";
import { Link } from "wouter";
import { refresh, runPath, url, useApi } from "../api/client";
import { send } from "../api/sending";
import { MeContext } from "../api/session";
import type { AnyRequest, DelegateList, RunSummary } from "../api/types";
import { Form } from "../forms/Form";
import { Labels } from "../runs/Labels";
import { Button } from "../ui/Button";
import { Dialog } from "../ui/Dialog";
import { moment } from "../ui/format";
import { Failure } from "../ui/Notices";
import { useAction } from "../ui/useAction";
import { Value } from "../ui/Value";
import { delegateOf, outcomeOf, reasonFor, titleOfRequest, wordsFor } from "./requestText";

/** Who asked, why, and all that has happened since. It is a dialog, so that a growing history moves no card. */
export function RequestDetails({ request, onClose }: { request: AnyRequest; onClose: () => void }) {
  const { executionId, workflowName, startedBy, createdAt, history } = request;
  // Someone who may only approve does not see the run.
  const run = useApi<{ execution: RunSummary }>(runPath(executionId), { shouldRetryOnError: false }).data?.execution;
  const facts = {
    Flow: run ? <Link href={url`/runs/${executionId}`}>{workflowName}</Link> : workflowName,
    Why: reasonFor(request),
    "Waits for": [...request.waitingForUsers, ...request.waitingForGroups].join(", "),
    Due: moment(request.dueAt),
    Escalates: moment(request.escalatesAt),
    Expires: request.status === "pending" && moment(request.expiresAt),
  };
  const entries = [
    { at: createdAt, words: startedBy ? `Asked in a run of ${startedBy}` : "Asked", comment: null },
    ...history.map((entry) => ({ ...entry, words: wordsFor(entry) })),
  ];
  return (
    <Dialog title="About this request" onClose={onClose}>
      <h2 className="prose">{titleOfRequest(request)}</h2>
      <dl className="facts">
        {Object.entries(facts).flatMap(([name, fact]) =>
          fact ? [<dt key={name}>{name}</dt>, <dd key={`${name} is`}>{fact}</dd>] : [],
        )}
      </dl>
      <Value title={`Arguments of ${request.toolName}`} value={request.arguments ?? undefined} />
      <Value title="Answer" value={request.kind === "input" ? (request.values ?? undefined) : undefined} />
      <Labels labels={run?.labels ?? {}} />
      <Value title="The run's input" value={run?.input ?? undefined} />
      <section>
        <h3>History</h3>
        <ol className="history">
          {entries.map(({ at, words, comment }) => (
            <li key={`${at} ${words}`}>
              {words} <time className="hint">{moment(at)}</time>
              {comment && <blockquote className="prose">{comment}</blockquote>}
            </li>
          ))}
        </ol>
      </section>
      {request.status === "pending" && request.allowDelegation && <Delegation request={request} onDone={onClose} />}
    </Dialog>
  );
}

function Delegation({ request, onDone }: { request: AnyRequest; onDone: () => void }) {
  const userId = useContext(MeContext)?.userId;
  const path = url`/api/workflows/requests/${request.id}`;
  const users = useApi<DelegateList>(`${path}/delegates`).data?.users.filter((user) => user !== userId);
  const [isAsked, setIsAsked] = useState(false);
  const takingBack = useAction();

  async function delegate(body: unknown) {
    await send("POST", `${path}/delegate`, body);
    await refresh("/api/workflows");
    onDone();
  }

  if (delegateOf(request, userId))
    return (
      <>
        <Failure error={takingBack.error} />
        <Button disabled={!takingBack.ready} onClick={() => takingBack.run(() => delegate({ to: userId }))}>
          Take it back
        </Button>
      </>
    );
  if (!users?.length || outcomeOf(request, userId)) return null;
  if (!isAsked) return <Button onClick={() => setIsAsked(true)}>Hand it to someone else</Button>;
  const properties = { to: { type: "string", enum: users }, comment: { type: "string" } };
  return <Form final schema={{ properties, required: ["to"] }} submit="Hand over" onSubmit={delegate} />;
}
