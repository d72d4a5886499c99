"""Reading, watching and controlling one run."""

from collections.abc import AsyncIterator
from typing import Literal, cast

from pydantic import Field
from starlette.responses import Response, StreamingResponse

from sealflow.flows.errors import NotFound
from sealflow.flows.scheduler.codes import WAITS_FOR_A_PERSON, RunStatus
from sealflow.flows.values import LARGE_BYTES
from sealflow.service.api.lookups import find_run, find_saved_flow
from sealflow.service.api.responses import Reply
from sealflow.service.api.routing import Call, Model, route
from sealflow.service.api.streams import NDJSON, RUN_MEDIA, stream_run
from sealflow.service.audit.large_reads import turn_to_read
from sealflow.service.audit.logs import logs_of
from sealflow.service.audit.traces import request_info, summary_of, trace_of
from sealflow.service.replies.common import MissingCodeWarning
from sealflow.service.replies.requests import RequestList
from sealflow.service.replies.runs import NodeWithLog, OneRun, RunCancelled, RunStatusChanged, RunWithLog
from sealflow.service.runs.decisions import Decisions
from sealflow.store.runs.requests import Requests


class Watch(Model):
    until: Literal["sealed", "waiting"] = Field("sealed", description="`waiting` also ends when a person is needed.")


class WhichRequests(Model):
    request: str | None = Field(None, description="Only the request with this id, or those of this node.")


@route("GET", "/api/workflows/executions/{executionId}", "any")
async def read_run(call: Call) -> Reply[OneRun]:
    """One run, with the last result of each node."""
    return Reply({"execution": await summary_of(call.services, await find_run(call))})


@route("GET", "/api/workflows/{id}/executions/{executionId}", "any")
async def read_run_of_flow(call: Call) -> Reply[RunWithLog]:
    """One run of a flow, with the first thousand entries of its log."""
    run = await find_run(call)
    if run.workflow_id != call.path("id") and run.workflow_id != (await find_saved_flow(call)).id:
        raise NotFound(f"there is no run '{run.id}'")
    async with turn_to_read(call.services, run):
        execution = await summary_of(call.services, run)
        logs = [] if run.fault else await logs_of(call.services, run, limit=1000)
    nodes: dict[str, NodeWithLog] = {
        node_id: {**result, "logs": []} for node_id, result in execution["node_outputs"].items()
    }
    for entry in logs:
        if entry["node_id"] in nodes:
            nodes[entry["node_id"]]["logs"].append(entry)
    return Reply({"execution": execution, "logs": logs, "nodeSummary": nodes})


@route(
    "GET",
    "/api/workflows/executions/{executionId}/stream",
    "any",
    replies={200: "SSE or NDJSON, by `Accept`", 204: "The caller already has the seal"},
    media=RUN_MEDIA,
)
async def stream(call: Call[None, Watch]) -> Response:
    """A run's events, from its start or after `Last-Event-ID`. The seal is last."""
    return stream_run(call, await find_run(call), WAITS_FOR_A_PERSON if call.query().until == "waiting" else ())


@route("GET", "/api/workflows/executions/{executionId}/trace", "any", media=[NDJSON])
async def trace(call: Call) -> Response:
    """The signed trace. A run that has not ended gets an `open` seal."""
    run = await find_run(call)
    rest = trace_of(call.services, run)
    first = await anext(rest)  # Any error must be raised before the status line is sent.

    async def pieces() -> AsyncIterator[bytes]:
        yield first
        async for page in rest:
            # The server would keep a copy of all that a slow reader has not yet taken.
            for start in range(0, len(page), LARGE_BYTES):
                yield page[start : start + LARGE_BYTES]

    headers = {"Content-Disposition": f'attachment; filename="{run.id}.jsonl"'}
    return StreamingResponse(pieces(), media_type=NDJSON, headers=headers)


@route("POST", "/api/workflows/executions/{executionId}/cancel", "runner")
@route("POST", "/api/workflows/executions/{executionId}/stop", "runner")
async def cancel(call: Call) -> Reply[RunCancelled]:
    """Cancel a run. Its running nodes are stopped, and it is sealed."""
    await call.runtime.cancel(call.caller, (await find_run(call)).id)
    return Reply({"success": True, "executionId": call.path("executionId"), "engineAborted": True})


async def _set_paused(call: Call, *, paused: bool) -> Reply[RunStatusChanged]:
    run_id = (await find_run(call)).id
    status = await call.runtime.set_paused(call.caller, run_id, paused=paused)
    warning: MissingCodeWarning = {} if paused else await call.runtime.missing_code_warning(call.tenant, run_id)
    return Reply({"success": True, "executionId": run_id, "status": cast(RunStatus, status), **warning})


@route("POST", "/api/workflows/executions/{executionId}/pause", "runner")
async def pause(call: Call) -> Reply[RunStatusChanged]:
    """Pause a run. What is running finishes, and nothing more starts."""
    return await _set_paused(call, paused=True)


@route("POST", "/api/workflows/executions/{executionId}/resume", "runner")
async def resume(call: Call) -> Reply[RunStatusChanged]:
    """Resume a paused run. It does not answer what the run asks of people."""
    return await _set_paused(call, paused=False)


@route("GET", "/api/workflows/executions/{executionId}/requests", "any")
async def list_requests(call: Call[None, WhichRequests]) -> Reply[RequestList]:
    """The approvals and the input that a run waits for. For a hidden run, only those addressed to the caller."""
    run = await call.services.runs.find(call.tenant, call.path("executionId"))
    reader, wanted = await Decisions(call.runtime, call.caller).reader(), call.query().request
    found = await Requests(call.services.database).open_in(run, wanted, reader) if run else []
    if not found:
        await find_run(call)
    return Reply({"requests": [*map(request_info, found)]})
