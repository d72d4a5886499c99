import { Check, Info, X } from "lucide-react";
import { type ReactNode, useContext, useEffect, useMemo, useRef, useState } from "react";
import { Link } from "wouter";
import { ApiError, refresh, runPath, url, useApi } from "../api/client";
import { send } from "../api/sending";
import { MeContext, useMay } from "../api/session";
import type { AnyRequest, Approval, InputRequest, OneApproval, OneInputRequest } from "../api/types";
import { Form } from "../forms/Form";
import { SigningNote, signatureFor } from "../passkeys/signing";
import { Button } from "../ui/Button";
import { moment } from "../ui/format";
import { Failure, Status, toneOf } from "../ui/Notices";
import { REST_MS } from "../ui/secondClicks";
import { useAction } from "../ui/useAction";
import { Value } from "../ui/Value";
import { RequestDetails } from "./RequestDetails";
import { hasStarted, isOverdue, outcomeOf, titleOfRequest, waitsFor, wordsFor } from "./requestText";

const pathOf = ({ kind, id }: AnyRequest) =>
  url`/api/workflows/${kind === "approval" ? "approvals" : "data-requests"}/${id}`;

async function answer(path: string, body: unknown) {
  try {
    await send("POST", path, body);
  } catch (error) {
    // If someone else was quicker, the card is to say so.
    if (error instanceof ApiError && error.status === 409) await refresh("/api/workflows");
    throw error;
  }
  await refresh("/api/workflows");
}

interface Controls {
  locked: boolean;
  /** What has become of the request, which takes the place of its buttons. */
  outcome?: ReactNode;
}

function Decision({ approval, locked, outcome }: Controls & { approval: Approval }) {
  const [comment, setComment] = useState("");
  const voting = useAction();
  const me = useContext(MeContext);
  // A request that is closed waits for nobody, and the comment that was being typed must stay.
  const [wasAsked, setWasAsked] = useState(false);
  if (!wasAsked && waitsFor(approval, me)) setWasAsked(true);
  const mayVote = useMay()("approver") && wasAsked;
  const { digest, toolName, requiredCount, approvedBy } = approval;
  const approvers = [...approval.requiredApprovers, ...(approval.approverGroups ?? [])].join(", ");
  // With the digest, the vote counts only for the very arguments that were shown.
  const vote = (how: string) => () =>
    voting.run(async () => {
      const signature = how === "approve" ? await signatureFor(approval) : undefined;
      await answer(`${pathOf(approval)}/${how}`, { digest, signature, comment: comment || undefined });
    });
  return (
    <>
      <Value title={`Arguments of ${toolName}`} value={approval.arguments ?? undefined} />
      <p className="muted">
        {approval.status === "pending" ? "To be decided by" : "It was for"} {approvers || "any approver"}
        {hasStarted(approval, me) && " · Not by you, as you started it"}
        {requiredCount > 1 && ` · ${approvedBy.length} of ${requiredCount} have approved`}
      </p>
      {mayVote && <SigningNote approval={approval} />}
      {mayVote ? (
        <fieldset className="stack" disabled={locked}>
          <input
            aria-label="Comment"
            placeholder={outcome ? undefined : "Comment (optional)"}
            value={comment}
            onChange={({ target }) => setComment(target.value)}
          />
          <div className="row votes">
            {outcome ?? (
              <>
                <Button icon={Check} look="primary" disabled={!voting.ready} onClick={vote("approve")}>
                  Approve
                </Button>
                <Button icon={X} look="danger" disabled={!voting.ready} onClick={vote("reject")}>
                  Reject
                </Button>
              </>
            )}
          </div>
          {!outcome && <Failure error={voting.error} />}
        </fieldset>
      ) : (
        outcome
      )}
    </>
  );
}

function Answer({ question, locked, outcome }: Controls & { question: InputRequest }) {
  const { id, executionId, description, schema, fields } = question;
  const properties = { ...schema?.properties };
  for (const { name, type } of fields ?? []) {
    if (typeof name === "string" && (type === "secret" || type === "password"))
      properties[name] = { ...properties[name], format: "password" };
  }
  return (
    <>
      {description && <p className="prose">{description}</p>}
      <fieldset disabled={locked}>
        <Form
          final
          schema={{ ...schema, properties }}
          submit="Send"
          outcome={outcome}
          onSubmit={(values) => answer(runPath(executionId) + url`/data-requests/${id}`, { values })}
        />
      </fieldset>
    </>
  );
}

/** Once a request has left its list, it is read by itself until it is closed. */
function useLatest(request: AnyRequest, listed: boolean) {
  const [closed, setClosed] = useState<AnyRequest>();
  const { data, error } = useApi<Partial<OneApproval & OneInputRequest>>(listed || closed ? null : pathOf(request));
  const read = data?.approval ?? data?.request;
  if (!closed && read && read.status !== "pending") setClosed(read);
  return { latest: closed ?? read ?? request, gone: error?.status === 403 || error?.status === 404 };
}

interface Props {
  request: AnyRequest;
  listed: boolean;
  namesFlow?: boolean;
}

export function RequestCard({ request, listed, namesFlow }: Props) {
  const { executionId, workflowName, startedBy } = request;
  const seesRuns = useMay()("viewer");
  const { latest, gone } = useLatest(request, listed);
  const userId = useContext(MeContext)?.userId;
  const [status, words] = gone ? ["gone", "No longer open to you"] : (outcomeOf(latest, userId) ?? []);
  // A tap that comes as the card appears was meant for something else.
  const [isNew, setIsNew] = useState(true);
  useEffect(() => {
    const timer = setTimeout(() => setIsNew(false), REST_MS);
    return () => clearTimeout(timer);
  }, []);
  // It keeps its height, so that the cards below it stay where they are.
  const card = useRef<HTMLElement>(null);
  const minHeight = useMemo(() => status && card.current?.getBoundingClientRect().height, [status]);
  const outcome = status && (
    <p className="outcome" role="status" title={words} data-tone={toneOf(status)}>
      {words}
    </p>
  );
  const [isDetailed, setIsDetailed] = useState(false);
  // What happens later is in the details, as a new line here would move the buttons.
  const [arrived] = useState(() => ({
    handed: request.history.findLast(({ action }) => action === "delegated" || action === "escalated"),
    isOverdue: isOverdue(request),
  }));
  const { handed } = arrived;
  const controls = { locked: isNew || Boolean(outcome), outcome };
  return (
    <article ref={card} className="card request stack" style={{ minHeight }}>
      <div className="row top">
        <div className="grow">
          <h2 className="prose">{titleOfRequest(latest)}</h2>
          <p className="muted">
            {namesFlow && (
              <>{seesRuns ? <Link href={url`/runs/${executionId}`}>{workflowName}</Link> : workflowName} · </>
            )}
            Asked {startedBy && `by ${startedBy}, `}
            {moment(latest.createdAt)}
            {request.expiresAt && ` · Open until ${moment(request.expiresAt)}`}
          </p>
        </div>
        {arrived.isOverdue && <Status status="overdue" />}
        <Button icon={Info} label="Details and history" onClick={() => setIsDetailed(true)} />
      </div>
      {handed && (
        <blockquote className="prose">{[wordsFor(handed), handed.comment].filter(Boolean).join(": ")}</blockquote>
      )}
      {isDetailed && <RequestDetails request={latest} onClose={() => setIsDetailed(false)} />}
      {latest.kind === "approval" ? (
        <Decision approval={latest} {...controls} />
      ) : (
        <Answer question={latest} {...controls} />
      )}
    </article>
  );
}
