"""The one way in which nodes and agents call tools, wherever a tool lives."""

from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from pydantic import Field

from sealflow.activities.errors import NodeError
from sealflow.activities.masking.events import frozen
from sealflow.activities.node_api import unit_keys
from sealflow.activities.node_api.attempt import attempt_of
from sealflow.activities.node_api.authorization import NotApproved
from sealflow.activities.node_api.context import NodeContext
from sealflow.activities.node_api.effects import Requested, Target, clear_call
from sealflow.activities.node_api.python_tools import find_tool, run_tool
from sealflow.activities.node_api.repeats import arguments_digest
from sealflow.activities.node_api.units import result_in
from sealflow.activities.registry import BUILT_IN
from sealflow.activities.registry.tools import Tool
from sealflow.activities.tools.sign_off import clear_tool_call, is_mutating
from sealflow.flows.catalog import Settings
from sealflow.flows.scheduler.events.calls import ToolExecution


class ToolRef(Settings):
    """How a flow names a tool, or a box of tools."""

    name: str
    source: str = Field(
        default="python", description="Where it lives: a registered function, an MCP server, and so on."
    )
    description: str | None = Field(default=None, description="Replaces the tool's own, for a model.")
    parameters: dict[str, Any] | None = Field(default=None, description="Replaces the JSON Schema of its arguments.")
    requires_confirmation: bool = False
    config: dict[str, Any] = Field(default={}, description="What its source needs to find it.")


@dataclass(slots=True)
class BoundTool:
    """A tool that is ready to be called by one node."""

    name: str
    description: str
    schema: dict[str, Any]
    run: Callable[[dict[str, Any]], Awaitable[Any]]
    mutating: bool = False
    at_most_once: bool = False
    plugin_id: str | None = None
    function: Tool | None = None
    """The Python function, if it is one."""
    locate: Callable[[], Awaitable[str | None]] | None = None
    """Finds the host that its calls go to."""


def bound_function(
    tool: Tool, *, mutating: bool, run: Callable[[Any], Awaitable[Any]] | None = None, at_most_once: bool | None = None
) -> BoundTool:
    """For a caller that is no model, and so needs no description."""
    once = tool.at_most_once if at_most_once is None else at_most_once
    return BoundTool(tool.name, "", {}, run or partial(run_tool, tool), mutating, once, function=tool)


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
    return [replace(bound_function(found, mutating=mutating), description=description, schema=schema)]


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


class ToolCallFailed(NodeError):
    """A call under a key failed, or was refused its sign-off. That is recorded, and the node may go on from it."""


async def call_tool(context: NodeContext, tool: BoundTool, arguments: dict[str, Any], *, key: str | None = None) -> Any:
    """Call a tool, once the policy and its sign-off allow that, and return its result.

    Without a `key`, the call is the node's whole work, and its failure is the node's. With one, it is one of several:
    it has events of its own, is not made again once it has ended, and raises ToolCallFailed if it failed. Its result
    is then the recorded one, so `context.resolved` gives what any placeholders in it stand for.
    """
    if key is not None:
        return await _one_of_several(context, key, tool, arguments)
    attempt = attempt_of(context)
    if not tool.at_most_once:
        requested, sent = await _clear(context, "", tool, arguments)
        requested.announce("")
        await attempt.ready_to_act()
        return await tool.run(sent)  # Its result is the node's, so it needs no call of its own.
    call, announce = unit_keys.only_call(attempt.activation.units), None
    if call not in attempt.activation.units:
        requested, arguments = await _clear(context, "", tool, arguments)
        announce = partial(requested.announce, call)
    identity = arguments_digest(attempt.activation, attempt.host.state.start, attempt.host.registry)
    work = partial(tool.run, arguments)
    return await context.call(call, work, name=tool.name, arguments=identity, at_most_once=True, announce=announce)


async def _clear(context: NodeContext, call: str, tool: BoundTool, given: Mapping[str, Any]) -> tuple[Requested, Any]:
    if tool.function:
        target, as_sent = Target("tool", tool=tool.name), tool.function.as_sent
        return await clear_tool_call(context, call, target, given, as_sent, mutating=tool.mutating)
    host = await tool.locate() if tool.locate else None
    target = Target("connector", tool=tool.name, source=tool.plugin_id, host=host)
    return await clear_tool_call(context, call, target, given, dict, mutating=tool.mutating)


async def _one_of_several(context: NodeContext, key: str, tool: BoundTool, arguments: dict[str, Any]) -> Any:
    attempt, sent = attempt_of(context), arguments

    def report(result: Any, error: str | None) -> ToolExecution:
        outcome = {"result": result} if error is None else {"error": error}
        # Masked once more, they might no longer be those that were approved.
        request = attempt.activation.units.get(unit_keys.sign_off(key))
        shown = request.opened["arguments"] if request else attempt.masked_arguments(arguments)
        metadata = {"toolName": tool.name, "arguments": shown, **outcome, "pluginId": tool.plugin_id}
        return {"type": "tool.execution", "metadata": metadata | ({"mutating": True} if tool.mutating else {})}

    async def request() -> Requested:
        nonlocal sent
        requested, sent = await _clear(context, key, tool, context.resolved(arguments))
        return requested

    try:
        announce = await clear_call(context, key, tool.name, request, final=True)
    except NotApproved as refusal:
        raise ToolCallFailed(str(refusal), permanent=True, reason=refusal.reason) from None
    try:
        await context.call(
            key,
            lambda: tool.run(sent),
            name=tool.name,
            arguments=arguments,
            at_most_once=tool.at_most_once,
            final=True,
            for_model=True,
            report=report,
            announce=announce,
        )
    except NodeError as error:
        # The call may have succeeded, with a placeholder in its result that cannot be resolved.
        if (attempt.activation.units[key].result or {}).get("failed"):
            raise ToolCallFailed(str(error), permanent=error.permanent, reason=error.reason, **error.details) from None
    return result_in(attempt.activation.units[key].result or {})


def result_as_json(context: NodeContext, tool: BoundTool, result: Any) -> Any:
    """A tool's result in the types that the journal would give back, and not yet masked."""
    return frozen(attempt_of(context).masker, result, context.limits, f"the result of tool '{tool.name}'")[0]
