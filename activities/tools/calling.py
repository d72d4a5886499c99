"""The one way in which nodes and agents call tools, wherever a tool lives."""

from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from pydantic import Field

from sealflow.activities.errors import NodeError
from sealflow.activities.node_api.attempt import attempt_of
from sealflow.activities.node_api.context import NodeContext
from sealflow.activities.node_api.python_tools import find_tool, run_tool
from sealflow.activities.node_api.repeats import arguments_digest
from sealflow.activities.registry import BUILT_IN
from sealflow.activities.tools.sign_off import SIGN_OFF_UNIT, WHOLE_NODE, NotSignedOff, is_mutating, sign_off
from sealflow.flows.catalog import Settings
from sealflow.flows.scheduler.events import ToolExecution
from sealflow.flows.scheduler.state import Event


class ToolRef(Settings):
    """How a flow names a tool, or a box of tools."""

    name: str
    source: str = Field("python", description="Where it lives: a registered function, an MCP server, and so on.")
    description: str | None = Field(None, description="Replaces the tool's own, for a model.")
    parameters: dict[str, Any] | None = Field(None, description="Replaces the JSON Schema of its arguments.")
    requires_confirmation: bool = False
    config: dict[str, Any] = Field({}, description="What its source needs to find it.")


@dataclass(frozen=True, slots=True)
class BoundTool:
    """A tool that is ready to be called by one node."""

    name: str
    description: str
    schema: dict[str, Any]
    run: Callable[[dict[str, Any]], Awaitable[Any]]
    mutating: bool = False
    at_most_once: bool = False
    plugin_id: str | None = None


Source = Callable[[ToolRef, NodeContext], Awaitable[Sequence[BoundTool]]]


def tool_source(name: str) -> Callable[[Source], Source]:
    """Register a place where tools live. A module under `nodes/` must import the module that does this."""

    def register(source: Source) -> Source:
        BUILT_IN.add_tool_source(name, source)
        return source

    return register


@tool_source("python")
async def _bind_function(ref: ToolRef, context: NodeContext) -> list[BoundTool]:
    found = find_tool(ref.name, attempt_of(context).host.registry)
    description, schema = ref.description or found.description, ref.parameters or found.schema
    mutating = ref.requires_confirmation or is_mutating(context, found)
    return [BoundTool(ref.name, description, schema, partial(run_tool, found), mutating, found.at_most_once)]


async def bind_tools(context: NodeContext, refs: Iterable[ToolRef]) -> list[BoundTool]:
    tools: list[BoundTool] = []
    sources = attempt_of(context).host.registry.tool_sources
    for ref in refs:
        if ref.source not in sources:
            raise NodeError(f"tool '{ref.name}' is to come from '{ref.source}', which is no source", permanent=True)
        tools += await sources[ref.source](ref, context)
    for name, count in Counter(bound.name for bound in tools).items():
        if count > 1:
            raise NodeError(f"{count} of its tools are called '{name}': rename or remove one", permanent=True)
    return tools


async def call_as_unit(context: NodeContext, key: str, tool: BoundTool, arguments: dict[str, Any]) -> Event:
    """One of several calls that a node makes. Its event has `metadata`, with `result` or `error`.

    A call that is refused its sign-off is not made. It is answered like one that failed, so that a model can go on.
    """

    def report(result: Any, error: str | None) -> ToolExecution:
        outcome = {"result": result} if error is None else {"error": error}
        # Masked once more, they might no longer be those that were approved.
        request = attempt_of(context).activation.units.get(f"{SIGN_OFF_UNIT} {key}")
        shown = request.opened["arguments"] if request else attempt_of(context).masked_arguments(arguments)
        metadata = {"toolName": tool.name, "arguments": shown, **outcome, "pluginId": tool.plugin_id}
        return {"type": "tool.execution", "metadata": metadata | ({"mutating": True} if tool.mutating else {})}

    unit = attempt_of(context).activation.units.get(key)
    if tool.mutating and not (unit and unit.result):
        try:
            arguments = await sign_off(context, key, tool.name, arguments)
        except NotSignedOff as refusal:
            return refusal.decision | {"metadata": report(None, str(refusal))["metadata"], "failed": True}
    with suppress(NodeError):
        await context.call(
            key,
            lambda: tool.run(context.resolved(arguments)),
            name=tool.name,
            arguments=arguments,
            at_most_once=tool.at_most_once,
            final=True,
            for_model=True,
            report=report,
        )
    return attempt_of(context).activation.units[key].result or {}


async def call_as_node(context: NodeContext, tool: BoundTool, arguments: dict[str, Any]) -> Any:
    """The call that is a node's whole work. Its result is the node's, so it needs no events of its own."""
    if tool.mutating:
        arguments = await sign_off(context, WHOLE_NODE, tool.name, arguments)
        await attempt_of(context).host.committed()
    if tool.at_most_once:
        return await call_at_most_once(context, lambda: tool.run(arguments), tool.name)
    return await tool.run(arguments)


async def call_at_most_once(context: NodeContext, work: Callable[[], Awaitable[Any]], name: str) -> Any:
    """Make an at-most-once call, for a node that learns this only as it runs. A known failure may be retried."""
    activation = attempt_of(context).activation
    # A retry drops the calls that failed, so any that is left has finished or was interrupted.
    key = next((key for key in activation.units if key.startswith("once ")), "once 0")
    arguments = arguments_digest(activation, attempt_of(context).host.state.start, attempt_of(context).host.registry)
    return await context.call(key, work, name=name, arguments=arguments, at_most_once=True)
