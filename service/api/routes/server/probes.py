"""Probes and metrics, for orchestrators and monitoring. They need no credentials, and reveal nothing of any tenant."""

import asyncio
from collections.abc import Awaitable
from http import HTTPStatus

from starlette.responses import Response

from sealflow.activities.user_code.threads import stuck_threads
from sealflow.flows.errors import NotFound, Unavailable
from sealflow.service.api.responses import Refused, Reply
from sealflow.service.api.routing import Call, route
from sealflow.service.replies.server import Alive, Checks, NotReady, Ready

PROBE_PATHS = ("/health", "/health/live", "/health/ready", "/metrics")
_TIMEOUT_SECONDS = 3


@route("GET", "/health/live", None)
async def live(call: Call) -> Reply[Alive]:
    """200 while the process answers. An outage elsewhere does not change it, as a restart would not help."""
    return Reply({"status": "ok"})


@route("GET", "/health/ready", None, replies={200: "Ready", 503: "Not ready, and `error` says why"})
async def ready(call: Call) -> Reply[Ready] | Refused[NotReady]:
    """200 while the database and Temporal both answer, commits succeed, and the essential background loops work."""
    worker = await call.runtime.worker()
    database, temporal = await asyncio.gather(
        _answers(call.services.database.read("SELECT 1")), _answers(worker.client.service_client.check_health())
    )
    supervisor = call.services.supervisor
    checks: Checks = {
        "database": database,
        "temporal": temporal,
        "failing_loops": supervisor.failing(),
        "stuck_threads": stuck_threads(),
    }
    if silent := [name for name, answered in (("database", database), ("temporal", temporal)) if not answered]:
        return Refused({"error": f"no answer from: {', '.join(silent)}", **checks}, HTTPStatus.SERVICE_UNAVAILABLE)
    if call.services.database.refuses_commits:
        checks["database"] = False
        error = "the database refuses commits, so runs are waiting: see whether its disk is full"
        return Refused({"error": error, **checks}, HTTPStatus.SERVICE_UNAVAILABLE)
    if failing := supervisor.failing(essential_only=True):
        error = f"these background loops are failing, and the log says why: {', '.join(failing)}"
        return Refused({"error": error, **checks}, HTTPStatus.SERVICE_UNAVAILABLE)
    return Reply({"status": "ok", **checks})


async def _answers(question: Awaitable[object]) -> bool:
    from temporalio.service import RPCError

    try:
        return bool(await asyncio.wait_for(question, _TIMEOUT_SECONDS))
    except (Unavailable, RPCError, TimeoutError):
        return False


@route("GET", "/metrics", None, media=["text/plain"])
async def metrics(call: Call) -> Response:
    """The server's metrics, in Prometheus's text format."""
    if call.runtime.metrics is None:
        raise NotFound("only servers and workers keep metrics")
    text = await call.runtime.metrics.render(await call.runtime.worker())
    return Response(text, media_type="text/plain; version=0.0.4")
