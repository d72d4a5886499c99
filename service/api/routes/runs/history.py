"""Finding runs, their logs, and the feed of their statuses."""

import asyncio
from collections.abc import AsyncIterator
from typing import Any

from pydantic import Field
from starlette.responses import Response

from sealflow.flows.values import encode
from sealflow.service.api.lookups import find_saved_flow
from sealflow.service.api.responses import Reply
from sealflow.service.api.routing import Call, Model, route
from sealflow.service.api.streams import SSE, event_stream, last_event_id
from sealflow.service.audit.logs import logs_of
from sealflow.service.replies.runs import Level, RunList, RunLog
from sealflow.service.runs.finding import RunQuery, find_runs
from sealflow.store.journal.log import POLL_SECONDS
from sealflow.store.runs.status_feed import StatusFeed

_FEED_PAGE = 500
_GATHER_SECONDS = 0.05
"""A viewer of the feed reads no more often than this, however busy the service is."""


class LogPage(Model):
    limit: int = Field(1000, ge=1, le=10_000)
    after: int = Field(-1, description="The `id` of the last entry that the caller has.")
    level: Level = Field("debug", description="The lowest to show.")
    node_id: str | None = None


async def _list(call: Call[None, RunQuery], **fixed: Any) -> Reply[RunList]:
    return Reply(await find_runs(call.services, call.caller, call.query(), **fixed))


@route("GET", "/api/workflows/executions", "any")
async def list_runs(call: Call[None, RunQuery]) -> Reply[RunList]:
    """The runs that the caller sees, newest first."""
    return await _list(call)


@route("GET", "/api/workflows/executions/mine", "any")
async def list_own_runs(call: Call[None, RunQuery]) -> Reply[RunList]:
    """The runs that the caller started, newest first."""
    return await _list(call, started_by=call.caller.user_id or "")


@route("GET", "/api/workflows/{id}/executions", "any")
async def list_runs_of_flow(call: Call[None, RunQuery]) -> Reply[RunList]:
    """A flow's runs, newest first."""
    return await _list(call, workflow_id=(await find_saved_flow(call)).id)


@route("GET", "/api/workflows/executions/{executionId}/logs", "any")
async def read_logs(call: Call[None, LogPage]) -> Reply[RunLog]:
    """A run's log, oldest first."""
    run = await call.runs.get(call.tenant, call.path("executionId"))
    return Reply({"logs": await logs_of(call.services, run, **dict(call.query()))})


@route("GET", "/api/workflows/executions/feed", "any", replies={200: "SSE"}, media=[SSE])
async def feed(call: Call) -> Response:
    """Each change of status in the runs that the caller sees, from now on or after `Last-Event-ID`."""
    status_feed, statuses = StatusFeed(call.services.database), call.services.journal.statuses
    seen = last_event_id(call)
    first = await status_feed.last_key(call.tenant) if seen is None else seen

    async def messages() -> AsyncIterator[bytes]:
        # Even a viewer that loses its connection before the first change can then resume from here.
        yield b"id: %d\nevent: connected\ndata: {}\n\n" % (after := first)
        while True:
            changes = statuses.changes
            page = await status_feed.changes(call.visibility, after, _FEED_PAGE)
            if page:
                after = page[-1][0]
            if shown := [(key, encode(run)) for key, run in page if run]:
                yield b"".join(b"id: %d\nevent: run_status\ndata: %b\n\n" % change for change in shown)
            if len(page) < _FEED_PAGE:
                await asyncio.sleep(_GATHER_SECONDS)
                await statuses.wait(changes, POLL_SECONDS)

    return event_stream(call, messages(), SSE)
