"""Checks that the secrets, connections and saved flows which an unsaved flow names exist here."""

from collections.abc import AsyncIterator

from sealflow.flows.errors import InvalidFlow, NotFound, Problem
from sealflow.flows.model import Flow
from sealflow.service.api.lookups import saved_flows_of
from sealflow.service.api.responses import Reply
from sealflow.service.api.routes.flows.saving import Unsaved
from sealflow.service.api.routing import Call, route
from sealflow.service.loading.dataset_fields import check_queries
from sealflow.service.loading.reading import prepare
from sealflow.service.loading.subflows import called_by
from sealflow.service.replies.flows import Readiness


async def _missing_requirements(call: Call, flow: Flow) -> AsyncIterator[Problem]:
    for problem in await call.runtime.missing_requirements(call.caller, flow, None):
        yield problem
    try:
        await check_queries(call.services, call.tenant, flow)
    except InvalidFlow as error:
        for problem in error.problems:
            yield problem
    for name in called_by(flow, call.services.registry):
        try:
            await saved_flows_of(call).published(call.tenant, name)
        except NotFound as error:
            # A run starts all the same, and fails only if it reaches the call.
            yield Problem("MISSING_FLOW", str(error), "save it with `sealflow flows`, and publish it", warning=True)


@route("POST", "/api/workflows/readiness", "runner", idempotent=True)
async def check_readiness(call: Call[Unsaved]) -> Reply[Readiness]:
    """The secrets, connections, operators, MCP servers, fields and saved flows that a flow names and would not find."""
    unsaved = await call.body()
    flow = prepare(unsaved.document, unsaved.name, call.services.limits, call.services.registry).flow
    problems = [problem async for problem in _missing_requirements(call, flow)]
    issues = [problem.to_json() for problem in problems]
    return Reply({"ready": all(problem.warning for problem in problems), "issues": issues})
