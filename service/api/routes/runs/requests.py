"""Approvals and requests for input."""

from collections.abc import Awaitable, Callable
from typing import Any, Literal

from pydantic import AliasChoices, Field
from starlette.responses import Response

from sealflow.service.api.routes.admin.identity import Name
from sealflow.service.api.routing import Call, Model, Page, reply, route
from sealflow.service.runs.decisions import APPROVAL, INPUT, Closed, Decisions
from sealflow.store.runs.requests import Request, Requests

_APPROVAL = "/api/workflows/approvals/{approvalId}"
_REPLIES = {200: "Recorded", 403: "The caller is not named", 409: "No longer open; `status` says what became of it"}


class Inbox(Page):
    status: Literal["pending", "approved", "rejected", "provided", "expired", "cancelled"] = "pending"
    order: Literal["newest", "oldest"] = Field("newest", description="Which come first.")


class Vote(Model):
    comment: str | None = Field(None, max_length=10_000, validation_alias=AliasChoices("comment", "reason"))
    digest: str | None = Field(None, description="If given, the vote counts only if the request has this digest.")


class Escalation(Model):
    escalate_to: list[Name] = Field(alias="escalateTo", min_length=1, max_length=100)
    reason: str | None = Field(None, max_length=10_000)


class Answer(Model):
    values: Any = Field(description="An object that meets the request's `schema`.")


async def _inbox(call: Call, kind: str, member: str) -> Response:
    page, reader = call.query(Inbox), await Decisions(call.runtime, call.caller).reader()
    found, total = await Requests(call.services.database).inbox(
        reader, kind, page.status, page.limit, page.offset, oldest_first=page.order == "oldest"
    )
    return reply(
        {member: [one.describe() for one in found], "total": total, "limit": page.limit, "offset": page.offset}
    )


async def _outcome(call: Call, deciding: Awaitable[Request], shape: Callable[[Request], dict[str, Any]]) -> Response:
    try:
        request = await deciding
    except Closed as closed:
        return reply(
            {"error": str(closed), "status": closed.request["status"], closed.request["kind"]: closed.request}, 409
        )
    return reply(
        {"success": True, **shape(request), **await call.runtime.warn_if_stranded(call.tenant, request.run_id)}
    )


def _approval(request: Request) -> dict[str, Any]:
    return {"approval": request.describe()}


@route("GET", "/api/workflows/approvals", "approver", query=Inbox)
async def list_approvals(call: Call) -> Response:
    """The approvals that wait for the caller, by default newest first."""
    return await _inbox(call, APPROVAL, "approvals")


@route("GET", "/api/workflows/data-requests", "any", query=Inbox)
async def list_data_requests(call: Call) -> Response:
    """The requests for input that wait for the caller, by default newest first."""
    return await _inbox(call, INPUT, "requests")


@route("GET", _APPROVAL, "any")
async def read_approval(call: Call) -> Response:
    """One approval, with its votes."""
    return reply(_approval(await Decisions(call.runtime, call.caller).find(APPROVAL, call.path("approvalId"))))


@route("GET", "/api/workflows/data-requests/{requestId}", "any")
async def read_data_request(call: Call) -> Response:
    """One request for input, with its answer."""
    request = await Decisions(call.runtime, call.caller).find(INPUT, call.path("requestId"))
    return reply({"request": request.describe()})


async def _vote(call: Call, *, approved: bool) -> Response:
    vote, decisions = await call.body(Vote), Decisions(call.runtime, call.caller)
    return await _outcome(call, decisions.vote(call.path("approvalId"), approved=approved, **dict(vote)), _approval)


@route("POST", _APPROVAL + "/approve", "approver", body=Vote, replies=_REPLIES)
async def approve(call: Call) -> Response:
    """Approve. The run goes on once enough different people have."""
    return await _vote(call, approved=True)


@route("POST", _APPROVAL + "/reject", "approver", body=Vote, replies=_REPLIES)
async def reject(call: Call) -> Response:
    """Reject, with a `reason`. One rejection decides."""
    return await _vote(call, approved=False)


@route("POST", _APPROVAL + "/escalate", "approver", body=Escalation, replies=_REPLIES)
async def escalate(call: Call) -> Response:
    """Add approvers to a request of one's own. It stays open."""
    escalation, decisions = await call.body(Escalation), Decisions(call.runtime, call.caller)
    deciding = decisions.escalate(call.path("approvalId"), escalation.escalate_to, escalation.reason)
    return await _outcome(call, deciding, _approval)


@route(
    "POST", "/api/workflows/executions/{executionId}/data-requests/{requestId}", "any", body=Answer, replies=_REPLIES
)
async def answer(call: Call) -> Response:
    """Answer `needs_input`, as an assignee, the run's starter or an administrator.

    A wrong answer gets 400, with the `field` of each of its `errors`, and the run goes on waiting.
    """

    def provided(request: Request) -> dict[str, Any]:
        event = request.events[-1]
        output = {"values": event["values"], "providedBy": event["by"]["userId"], "providedAt": event["timestamp"]}
        status = {"status": "provided"}
        return {"requestId": request.id, "executionId": request.run_id, **status, "output": status | output}

    values, decisions = (await call.body(Answer)).values, Decisions(call.runtime, call.caller)
    return await _outcome(call, decisions.answer(call.path("executionId"), call.path("requestId"), values), provided)
