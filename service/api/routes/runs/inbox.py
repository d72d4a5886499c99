"""A user's past requests, and the people to whom they can hand an open one."""

from dataclasses import replace

from pydantic import Field

from sealflow.flows.errors import Conflict, Forbidden
from sealflow.service.api.responses import Reply
from sealflow.service.api.routing import Call, Page, route
from sealflow.service.audit.traces import request_info
from sealflow.service.replies.requests import DelegateList, RequestHistory
from sealflow.service.runs.decisions import APPROVAL, Decisions
from sealflow.service.runs.options import Moment, start_of_period
from sealflow.store.access.users import User, Users
from sealflow.store.runs.requests import Requests


class HistoryPage(Page):
    since: Moment | None = Field(None, description="Made at or after this. By default 30 days ago.")


@route("GET", "/api/workflows/requests/history", "any")
async def list_past_requests(call: Call[None, HistoryPage]) -> Reply[RequestHistory]:
    """The approvals and requests for input that were put to the caller and no longer wait for them, newest first."""
    page, reader = call.query(), await Decisions(call.runtime, call.caller).reader()
    found = await Requests(call.services.database).history(reader, start_of_period(page.since, days=30), **page.window)
    return Reply({"requests": [*map(request_info, found)], **page.window})


@route("GET", "/api/workflows/requests/{requestId}/delegates", "any")
async def list_delegates(call: Call) -> Reply[DelegateList]:
    """The stored users to whom the caller can hand an open request."""
    decisions = Decisions(call.runtime, call.caller)
    request, giver = await decisions.find(None, call.path("requestId")), await decisions.person()

    def can_take(user: User) -> bool:
        try:
            request.ballot.delegation(giver, user.id, None)
        except (Conflict, Forbidden):
            return False
        roles = (call.caller, replace(call.caller, roles=tuple(user.roles)))
        return not user.disabled and (request.kind != APPROVAL or all(one.has("approver") for one in roles))

    users = await Users(call.services.database).all(call.tenant) if request.status == "pending" else []
    return Reply({"users": [user.id for user in users if can_take(user)]})
