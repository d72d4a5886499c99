"""How a node asks for an approval, and how it fails when people refuse or stay silent."""

from contextlib import suppress
from datetime import timedelta
from typing import Any, cast

from sealflow.activities.errors import NodeError
from sealflow.activities.node_api.attempt import attempt_of
from sealflow.activities.node_api.context import NodeContext
from sealflow.activities.node_api.required_values import require_unmasked
from sealflow.activities.node_api.units import Parked, ask
from sealflow.flows.chasing import Chasing
from sealflow.flows.rules import Approvers
from sealflow.flows.scheduler.approvals import Ballot, digest_of, starters_of
from sealflow.flows.scheduler.codes import Reason
from sealflow.flows.scheduler.events.people import ApprovalRequired
from sealflow.flows.values import instant

_ESCALATION = "escalation"


async def seek_approval(
    context: NodeContext, key: str, who: Approvers, shown: dict[str, Any], **further: Any
) -> Ballot:
    """Wait until the request is decided or expires, chasing it as `who` says. Votes are bound to `shown`'s digest."""
    shown = context.masked(shown)
    request = cast(ApprovalRequired, {"type": "approval_required", "requiredCount": who.required_count, **shown})
    request |= {
        "digest": digest_of(shown),
        "approvers": list(who.approvers),
        "approverGroups": list(who.approver_groups),
    }
    if who.signed:
        request["signed"] = True
    if who.forbids_self_approval:
        request["notBy"] = starters_of(attempt_of(context).host.state.start)
    request |= cast(ApprovalRequired, who.as_request_fields() | further)
    if key not in attempt_of(context).activation.units:
        require_unmasked(context, request)
    unit = await ask(attempt_of(context), key, request, who.expires_after)
    return Ballot.of(unit)


async def seek_escalating_approval(
    context: NodeContext,
    key: str,
    who: Approvers,
    shown: dict[str, Any],
    seconds: float,
    escalate_to: tuple[str, ...],
    **further: Any,
) -> Ballot:
    """Wait until the request is decided. After `seconds`, the users in `escalate_to` may decide too.

    This is how `human_approval` escalated before version 3, and its open runs and traces depend on these very events.
    """
    attempt = attempt_of(context)
    # The request itself has no deadline, so that it stays open under its id, with its votes.
    further |= {"escalateTo": escalate_to, "expiresAt": instant(context.now() + timedelta(seconds=seconds))}
    with suppress(Parked):
        return await seek_approval(context, key, who.model_copy(update={"timeout": None}), shown, **further)
    try:
        await context.sleep(_ESCALATION, seconds)
    except Parked:
        raise Parked(key, _ESCALATION) from None
    ballot = Ballot.of(attempt.activation.units[key])
    if all("by" in escalation for escalation in ballot.escalations):
        approval_id, added = ballot.request["approvalId"], list(escalate_to)
        attempt.emit({"type": "approval_escalated", "unit": key, "approvalId": approval_id, "escalateTo": added})
    raise Parked(key)


def refusal(ballot: Ballot, subject: str) -> NodeError:
    """The failure of something that was not approved."""
    if (vote := ballot.rejection) is None:
        return NodeError(f"{subject} was not approved in time", permanent=True, reason=Reason.APPROVAL_EXPIRED)
    by = f" by {vote['by']['userId']}" if vote["by"]["userId"] else ""
    why = f": {vote['comment']}" if vote["comment"] else ""
    return NodeError(f"{subject} was rejected{by}{why}", permanent=True, reason=Reason.APPROVAL_REJECTED)


def unanswered(chasing: Chasing) -> NodeError:
    """The failure of a request for input that has expired."""
    return NodeError(f"nobody answered within {chasing.expires_after:g} s", permanent=True, reason=Reason.INPUT_EXPIRED)
