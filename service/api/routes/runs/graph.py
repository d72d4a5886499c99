"""Flows that are registered as Python classes."""

from typing import Any

from pydantic import Field
from starlette.responses import Response

from sealflow.activities.classes.definitions import find_definition
from sealflow.service.api.keyed_runs import start_once
from sealflow.service.api.responses import Reply
from sealflow.service.api.routes.runs.execute import Execution, Mode, accepted, run_id_for
from sealflow.service.api.routing import Call, route
from sealflow.service.api.streams import RUN_MEDIA, stream_run
from sealflow.service.audit.traces import brief_of, summary_of
from sealflow.service.loading.reading import registered_flow
from sealflow.service.replies.flows import RegisteredFlow, RegisteredFlowList
from sealflow.service.replies.runs import GraphRunResult, RunAccepted
from sealflow.service.runs.runtime import Origin
from sealflow.service.runs.start_options import StartOptions

_REPLIES = {
    200: "The run, once it has ended or waits for a person. By `Accept`, SSE or NDJSON instead",
    204: "The caller already has the seal",
}


class GraphRun(StartOptions):
    flow_type: str = Field(description="The name of a registered flow.")
    input_data: dict[str, Any] = {}
    execution_id: str | None = Field(None, alias="executionId", description="The same id again joins that run.")


@route("POST", "/api/v1/ai/agent/graph/run", "runner", replies=_REPLIES, media=RUN_MEDIA, idempotent=True)
async def run_graph(call: Call[GraphRun, Mode]) -> Reply[GraphRunResult | RunAccepted] | Response:
    """Run a registered flow. If it fails, the reply has the `error` and the `results` so far."""
    mode, body = call.query(), await call.body()
    flow = registered_flow(find_definition(body.flow_type, call.services.registry), call.services.registry)
    origin = Origin(run_id_for(call, Execution(execution_id=body.execution_id)), facts=body.facts())
    run = await start_once(call, body, flow, body.input_data, origin)
    if mode.detached:
        return accepted(run)
    if any(stream in call.request.headers.get("accept", "") for stream in RUN_MEDIA):
        return stream_run(call, run)
    summary = await brief_of(call.services, await call.wait_for(run))
    results = summary["output"]
    if summary["status"] != "completed" and not results:
        nodes = (await summary_of(call.services, run))["node_outputs"]
        results = {name: node["output"] for name, node in nodes.items() if node["status"] == "completed"}
    result: GraphRunResult = {
        "run_id": run.id,
        "executionId": run.id,
        "flow_type": run.flow_name,
        "status": summary["status"],
        "error": summary["error"],
        "error_node_id": summary["error_node_id"],
        "waiting_for": summary["waiting_for"],
        "results": results,
    }
    return Reply(result)


@route("GET", "/api/v1/ai/agent/graph/flows", "runner or viewer")
async def list_graphs(call: Call) -> Reply[RegisteredFlowList]:
    """The registered flows."""
    described: list[RegisteredFlow] = [
        {"name": flow.name, "description": flow.description, "entry_node": flow.entry_node, "nodes": list(flow.nodes)}
        for flow in (known.definition for known in call.services.registry.flows.values())
    ]
    return Reply({"flows": described})
