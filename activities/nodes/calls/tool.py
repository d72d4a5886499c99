from collections.abc import Mapping
from typing import Any

from pydantic import AliasChoices, Field

from sealflow.activities.node_api.context import NodeContext
from sealflow.activities.node_api.python_tools import find_tool
from sealflow.activities.node_api.registry import node
from sealflow.activities.node_api.required_values import require_values
from sealflow.activities.node_support.new_code import hold_unless_fit
from sealflow.activities.node_support.surroundings import registry_of
from sealflow.activities.registry.tools import Tool
from sealflow.activities.tools.calling import bound_function, call_tool
from sealflow.activities.tools.sign_off import is_mutating, needs_approval
from sealflow.flows.catalog import Execution, Settings


class CallTool(Settings):
    """Calls a Python function that is registered with `@tool`, and outputs what it returns."""

    tool: str = Field(min_length=1, validation_alias=AliasChoices("tool", "toolName"))
    arguments: dict[str, Any] | None = Field(
        None,
        description="By name, with templates at any depth; a value that is one template keeps its type. "
        "Without them, the tool gets the members of the node's input that it has parameters for.",
    )
    requires_confirmation: bool = Field(False, description="Wait for a sign-off, as a mutating tool does.")


def _from_input(tool: Tool, given: Any) -> Mapping[str, Any]:
    return tool.known_arguments(given) if isinstance(given, dict) else dict.fromkeys(list(tool.parameters)[:1], given)


def _acts_on(execution: Execution) -> Any:
    settings, tools = execution.settings, execution.tools
    if "arguments" in settings:
        return None
    return _from_input(tools[settings["tool"]], execution.input) if settings["tool"] in tools else execution.input


@node(
    "tool",
    version=3,
    earlier_versions=(1, 2),
    group="Tools",
    tools=lambda settings: [settings.tool],
    acts_on=_acts_on,
    literal=("tool",),
    announces=True,
)
async def tool_node(settings: CallTool, context: NodeContext) -> Any:
    tool, written = find_tool(settings.tool, registry_of(context)), settings.arguments
    mutating = settings.requires_confirmation or is_mutating(context, tool)
    if mutating and needs_approval(context, tool.name):
        require_values(context, arguments=written)
    elif written and context.version > 2:
        # Empty text would pass for an account or an address, so a misspelt template must not become that.
        require_values(context, arguments=[written.get(name) for name in tool.schema.get("required", ())])
    arguments: Any = _from_input(tool, context.input) if written is None else context.templates.fill(written)
    hold_unless_fit(context, tool, arguments)
    # The node itself is at most once, if its tool is.
    return await call_tool(context, bound_function(tool, mutating=mutating, at_most_once=False), arguments)
