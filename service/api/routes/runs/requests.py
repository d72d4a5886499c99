"""Approvals and requests for input."""

from collections.abc import Awaitable
from typing import Any, Literal, cast

from pydantic import AliasChoices, Field

from sealflow.flows.durations import Seconds
from sealflow.service.api.responses import Refused, Reply
from sealflow.service.api.routes.admin.identity import Name
from sealflow.service.api.routing import Call, Model, Page, route
from sealflow.service.audit.traces import request_info
from sealflow.service.replies.approver_keys import Statement
from sealflow.service.replies.common import Paging
from sealflow.service.replies.requests import (
    Answered,
    Approval,
    ApprovalList,
    Decided,
    Delegated,
    InputRequest,
    InputRequestList,
    OneApproval,
    OneInputRequest,
    OverdueList,
    ProvidedInput,
    RequestClosed,
    RequestStatus,
)
from sealflow.service.runs.decisions import APPROVAL, INPUT, Closed, Decisions
from sealflow.store.runs.requests import Request, Requests

_APPROVAL = "/api/workflows/approvals/{approvalId}"
_REPLIES = {200: "Recorded", 403: "The caller is not named", 409: "No longer open; `status` says what became of it"}
Decision = Reply[Decided] | Refused[RequestClosed]


class Inbox(Page):
    status: RequestStatus = "pending"
    order: Literal["newest", "oldest"] = Field("newest", description="Which come first.")


class Signature(Model):
    """Of the vote's statement, by one of the caller's enrolled keys."""

    key: str = Field(max_length=20_000, description="The public key.")
    value: str = Field(max_length=20_000, description="What `ssh-keygen -Y sign` wrote, or a passkey's in base64.")
    authenticator_data: str | None = Field(None, alias="authenticatorData", max_length=4000, description="In base64.")
    client_data: str | None = Field(None, alias="clientData", max_length=4000, description="In base64.")


class Verdict(Model):
    verdict: Literal["approve", "reject"] = "approve"


class Vote(Model):
    comment: str | None = Field(None, max_length=10_000, validation_alias=AliasChoices("comment", "reason"))
    digest: str | None = Field(None, description="If given, the vote counts only if the request has this digest.")
    signature: Signature | None = Field(None, description="An approval of a `signed` request needs one.")


class Escalation(Model):
    escalate_to: list[Name] = Field(alias="escalateTo", min_length=1, max_length=100)
    reason: str | None = Field(None, max_length=10_000)


class Delegation(Model):
    to: Name = Field(description="A user id. The caller's own takes the request back.")
    comment: str | None = Field(None, max_length=10_000)


class Overdue(Page):
    older_than: Seconds | None = Field(
        None, alias="olderThan", ge=0, le=1e9, description="Also list every request that has waited this long."
    )


class Answer(Model):
    values: Any = Field(description="An object that meets the request's `schema`.")


async def _inbox(call: Call[None, Inbox], kind: str) -> tuple[list[Request], Paging]:
    page, reader = call.query(), await Decisions(call.runtime, call.caller).reader()
    found, total = await Requests(call.services.database).inbox(
        reader, kind, page.status, page.limit, page.offset, oldest_first=page.order == "oldest"
    )
    return found, {"total": total, **page.window}


def _approval(request: Request) -> Approval:
    return cast(Approval, request.describe())


def _input_request(request: Request) -> InputRequest:
    return cast(InputRequest, request.describe())


def _refusal(closed: Closed) -> Refused[RequestClosed]:
    request = closed.request
    said = {"error": str(closed), "status": request["status"], request["kind"]: request}
    return Refused(cast(RequestClosed, said), 409)


async def _decided(call: Call, deciding: Awaitable[Request]) -> Decision:
    try:
        request = await deciding
    except Closed as closed:
        return _refusal(closed)
    warning = await call.runtime.missing_code_warning(call.tenant, request.run_id)
    return Reply({"success": True, "approval": _approval(request), **warning})


@route("GET", "/api/workflows/approvals", "approver")
async def list_approvals(call: Call[None, Inbox]) -> Reply[ApprovalList]:
    """The approvals that wait for the caller, by default newest first."""
    found, paging = await _inbox(call, APPROVAL)
    return Reply({"approvals": [*map(_approval, found)], **paging})


@route("GET", "/api/workflows/data-requests", "any")
async def list_data_requests(call: Call[None, Inbox]) -> Reply[InputRequestList]:
    """The requests for input that wait for the caller, by default newest first."""
    found, paging = await _inbox(call, INPUT)
    return Reply({"requests": [*map(_input_request, found)], **paging})


@route("GET", _APPROVAL, "any")
async def read_approval(call: Call) -> Reply[OneApproval]:
    """One approval, with its votes."""
    request = await Decisions(call.runtime, call.caller).find(APPROVAL, call.path("approvalId"))
    return Reply({"approval": _approval(request)})


@route("GET", "/api/workflows/data-requests/{requestId}", "any")
async def read_data_request(call: Call) -> Reply[OneInputRequest]:
    """One request for input, with its answer."""
    request = await Decisions(call.runtime, call.caller).find(INPUT, call.path("requestId"))
    return Reply({"request": _input_request(request)})


async def _vote(call: Call[Vote], *, approved: bool) -> Decision:
    vote, decisions = await call.body(), Decisions(call.runtime, call.caller)
    fields = dict(vote) | vote.model_dump(include={"signature"}, by_alias=True, exclude_none=True)
    return await _decided(call, decisions.vote(call.path("approvalId"), approved=approved, **fields))


@route("GET", _APPROVAL + "/statement", "approver")
async def read_statement(call: Call[None, Verdict]) -> Reply[Statement]:
    """The text that the caller signs to cast a vote."""
    decisions, approved = Decisions(call.runtime, call.caller), call.query().verdict == "approve"
    return Reply({"statement": (await decisions.statement(call.path("approvalId"), approved=approved)).decode()})


@route("POST", _APPROVAL + "/approve", "approver", replies=_REPLIES)
async def approve(call: Call[Vote]) -> Decision:
    """Approve. The run goes on once enough different people have."""
    return await _vote(call, approved=True)


@route("POST", _APPROVAL + "/reject", "approver", replies=_REPLIES)
async def reject(call: Call[Vote]) -> Decision:
    """Reject, with a `reason`. One rejection decides."""
    return await _vote(call, approved=False)


@route("POST", _APPROVAL + "/escalate", "approver", replies=_REPLIES)
async def escalate(call: Call[Escalation]) -> Decision:
    """Add approvers to a request of one's own. It stays open."""
    escalation, decisions = await call.body(), Decisions(call.runtime, call.caller)
    deciding = decisions.escalate(call.path("approvalId"), escalation.escalate_to, escalation.reason)
    return await _decided(call, deciding)


@route("POST", "/api/workflows/requests/{requestId}/delegate", "any", replies=_REPLIES)
async def delegate(call: Call[Delegation]) -> Reply[Delegated] | Refused[RequestClosed]:
    """Hand one's part in an approval or a request for input to another user."""
    delegation, decisions = await call.body(), Decisions(call.runtime, call.caller)
    try:
        request = await decisions.delegate(call.path("requestId"), delegation.to, delegation.comment)
    except Closed as closed:
        return _refusal(closed)
    return Reply({"success": True, "request": request_info(request)})


@route("GET", "/api/workflows/requests/overdue", "auditor")
async def list_overdue(call: Call[None, Overdue]) -> Reply[OverdueList]:
    """Everyone's overdue approvals and requests for input, longest overdue first."""
    page = call.query()
    found, total = await Decisions(call.runtime, call.caller).overdue(page.older_than, page.limit, page.offset)
    return Reply({"requests": [*map(request_info, found)], "total": total, **page.window})


@route("POST", "/api/workflows/executions/{executionId}/data-requests/{requestId}", "any", replies=_REPLIES)
async def answer(call: Call[Answer]) -> Reply[Answered] | Refused[RequestClosed]:
    """Answer `needs_input`, as an assignee, the run's starter or an administrator.

    A wrong answer gets 400, with the `field` of each of its `errors`, and the run goes on waiting.
    """
    values, decisions = (await call.body()).values, Decisions(call.runtime, call.caller)
    try:
        request = await decisions.answer(call.path("executionId"), call.path("requestId"), values)
    except Closed as closed:
        return _refusal(closed)
    event = request.events[-1]
    output: ProvidedInput = {
        "status": "provided",
        "values": event["values"],
        "providedBy": event["by"]["userId"],
        "providedAt": event["timestamp"],
    }
    warning = await call.runtime.missing_code_warning(call.tenant, request.run_id)
    return Reply(
        {
            "success": True,
            "requestId": request.id,
            "executionId": request.run_id,
            "status": "provided",
            "output": output,
            **warning,
        }
    )
