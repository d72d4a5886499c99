"""ToolNode, and the places where only Agent Spec's tools live."""

from dataclasses import replace
from typing import Any

from sealflow.activities.errors import NodeError
from sealflow.activities.node_api import unit_keys
from sealflow.activities.node_api.context import NodeContext
from sealflow.activities.node_support.bookkeeping import running_call
from sealflow.activities.node_support.surroundings import registry_of
from sealflow.activities.nodes.agentspec.messages import ask_for
from sealflow.activities.nodes.agentspec.ports import Ports, conform, give_outputs, spec_node, take_inputs
from sealflow.activities.tools.calling import BoundTool, ToolRef, bind_tools, call_tool, result_as_json, tool_source
from sealflow.activities.tools.procedures import stand_in
from sealflow.flows.agentspec.properties import Properties
from sealflow.flows.checks.casts import alternatives


def arguments_for(ref: ToolRef, given: dict[str, Any]) -> dict[str, Any]:
    """The arguments in the types that the tool declares, with its defaults for those that are not given."""
    return conform(given, (ref.parameters or {}).get("properties", {}), "argument")


class CallTool(Ports):
    """Calls one tool with its inputs."""

    tool: ToolRef


@spec_node("agentspec_tool", version=2, earlier_versions=(1,))
async def tool_node(settings: CallTool, context: NodeContext) -> dict[str, Any]:
    arguments = arguments_for(settings.tool, take_inputs(settings, context))
    (tool,) = await bind_tools(context, [settings.tool])
    result = await call_tool(context, tool, arguments)
    if not settings.outputs:
        return {}
    result = result_as_json(context, tool, result)
    return give_outputs(settings, _by_title(tool.name, result, settings.outputs))


def _by_title(name: str, result: Any, outputs: Properties) -> dict[str, Any]:
    if len(outputs) == 1:
        ((title, schema),) = outputs.items()
        takes_objects = any(option.get("type") == "object" for option in alternatives(schema))
        return result if isinstance(result, dict) and list(result) == [title] and not takes_objects else {title: result}
    if not isinstance(result, dict):
        raise NodeError(f"tool '{name}' must return a dict with the keys {list(outputs)}", permanent=True)
    return result


def as_returned(outputs: dict[str, Any]) -> Any:
    """Outputs as a function returns them: a lone one as it is, and several by title."""
    return next(iter(outputs.values())) if len(outputs) == 1 else outputs


@tool_source("client")
async def _bind_client_tool(ref: ToolRef, context: NodeContext) -> list[BoundTool]:
    async def run(given: dict[str, Any]) -> Any:
        outputs, key = ref.config["outputs"], unit_keys.inside(running_call(), "client")
        call = {"toolName": ref.name, "arguments": arguments_for(ref, given)}
        values = await ask_for(context, key, ref.name, ref.description or "", outputs, **call)
        return as_returned(conform(values, outputs, "output")) if outputs else values

    return [BoundTool(ref.name, ref.description or "", ref.parameters or {}, run, ref.requires_confirmation)]


@tool_source("plsql")
async def _bind_procedure(ref: ToolRef, context: NodeContext) -> list[BoundTool]:
    """A registered function stands in for the procedure, if there is one. Otherwise the database runs it."""
    name = stand_in(ref, registry_of(context))
    found = ref.model_copy(update={"source": "python", "name": name} if name else {"source": "procedure"})
    return [replace(tool, name=ref.name) for tool in await bind_tools(context, [found])]
