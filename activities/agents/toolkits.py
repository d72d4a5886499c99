"""How a native node lists an agent's tools."""

from collections.abc import Sequence
from typing import Annotated

from pydantic import Field

from sealflow.activities.agents.loop import Action, tool_actions
from sealflow.activities.node_api.context import NodeContext
from sealflow.activities.tools.calling import ToolRef, bind_tools

Tools = Annotated[
    list[str | ToolRef],
    Field(description="A registered function's name, or `mcp:server`, `operator:name`, `builtin:name`, or an object."),
]


def as_ref(written: str | ToolRef) -> ToolRef:
    if isinstance(written, ToolRef):
        return written
    source, colon, name = written.partition(":")
    return ToolRef(name=name, source=source) if colon else ToolRef(name=written)


def registered(tools: Sequence[str | ToolRef]) -> list[str]:
    """The names of the tools that are registered functions."""
    return [ref.name for ref in map(as_ref, tools) if ref.source == "python"]


async def actions_for(context: NodeContext, tools: Sequence[str | ToolRef]) -> list[Action]:
    return tool_actions(context, await bind_tools(context, map(as_ref, tools)))
