"""Forking and erasing sealed runs."""

from typing import Annotated, Any

from pydantic import Field, StringConstraints

from sealflow.flows.errors import NotFound
from sealflow.flows.model import Flow
from sealflow.service.api.keyed_runs import check_same_request, has_keyed_id, request_facts
from sealflow.service.api.lookups import find_run, find_saved_flow
from sealflow.service.api.responses import Reply
from sealflow.service.api.routes.runs.execute import Execution, run_id_for
from sealflow.service.api.routing import Call, Model, route
from sealflow.service.audit.erasure import erase, find_erasable
from sealflow.service.loading.reading import prepare
from sealflow.service.replies.audit import ErasureReport
from sealflow.service.replies.forks import ForkPlanned
from sealflow.service.replies.runs import NodeRetried
from sealflow.service.runs.forks import plan_fork
from sealflow.store.runs.records import RunRecord


class Fork(Execution):
    from_node: str = Field(alias="nodeId", description="This node runs anew, and so does all that follows from it.")
    input: Any = Field(None, description="The fork's input, if not its parent's.")
    definition: Any = Field(None, description="An edited flow. It needs the role `editor`.")
    dry_run: bool = Field(False, alias="dryRun", description="Start nothing, and only list what would be repeated.")


class NodeRetry(Model):
    execution_id: str = Field(alias="executionId")
    node_id: str = Field(alias="nodeId")


class Erasure(Model):
    nodes: list[str] = Field([], description="The ids of nodes whose events are to go.")
    containing: list[Annotated[str, StringConstraints(pattern=r"\S")]] = Field([], description="Texts, in any case.")


async def _fork_once(call: Call, parent: RunRecord, body: Fork, flow: Flow | None = None) -> ForkPlanned:
    run_id = run_id_for(call, body)
    facts = request_facts(
        call, [parent.id, body.model_dump(exclude_defaults=True)], is_keyed=has_keyed_id(call, run_id)
    )
    options: dict[str, Any] = {"run_input": body.input, "flow": flow, "run_id": run_id, "request_facts": facts}
    planned = await plan_fork(call.runtime, call.caller, parent, body.from_node, **options)
    if body.dry_run:
        return {"executionId": None, "parentId": parent.id, "repeats": planned.repeats}
    run = await planned.start(call.runtime, call.caller)
    await check_same_request(call, run, facts)
    return {"executionId": run.id, "parentId": parent.id, "repeats": planned.repeats}


@route("POST", "/api/workflows/executions/{executionId}/fork", "runner", idempotent=True)
async def fork_run(call: Call[Fork]) -> Reply[ForkPlanned]:
    """Start a run that inherits a sealed run's results up to a node."""
    parent, body = await find_run(call), await call.body()
    flow = None
    if body.definition is not None:
        call.caller.require("editor")
        flow = prepare(body.definition, parent.flow_name, call.services.limits, call.services.registry).flow
    return Reply(await _fork_once(call, parent, body, flow))


@route("POST", "/api/workflows/{id}/retry-node", "runner", idempotent=True)
async def retry_node(call: Call[NodeRetry]) -> Reply[NodeRetried]:
    """Fork a run of this flow at a node, with the same input and the version that it ran."""
    saved_flow, body = await find_saved_flow(call), await call.body()
    parent = await call.runs.get(call.tenant, body.execution_id)
    if parent.workflow_id != saved_flow.id:
        raise NotFound(f"there is no run '{parent.id}'")
    forked = await _fork_once(call, parent, Fork(from_node=body.node_id))
    return Reply({"newExecutionId": forked["executionId"] or ""})


@route("POST", "/api/workflows/executions/{executionId}/erase", "admin")
async def erase_run(call: Call[Erasure]) -> Reply[ErasureReport]:
    """Erase private parts of a sealed run, and later runs' copies of them, for good: those chosen, or else all."""
    run = await find_erasable(call.services, call.tenant, call.path("executionId"))
    body = await call.body()
    return Reply(await erase(call.services, call.caller, run, body.nodes, body.containing))
