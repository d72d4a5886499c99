"""A deployment must not fail the runs that are open."""

from collections.abc import Mapping
from typing import Any

from sealflow.activities.errors import NodeError
from sealflow.activities.node_api.attempt import attempt_of
from sealflow.activities.node_api.context import NodeContext
from sealflow.activities.node_api.units import Held
from sealflow.activities.registry.tools import Tool


def hold_unless_fit(context: NodeContext, tool: Tool, arguments: Mapping[str, Any]) -> None:
    """Hold the run if the tool has changed since it, or the run that it continues, began and refuses the arguments."""
    start = attempt_of(context).host.state.start
    if (start.get("earlierCode") or start.get("code", {})).get(tool.name, tool.digest) != tool.digest:
        try:
            tool.checked(arguments)
        except NodeError as error:
            raise Held(f"a version of the tool '{tool.name}' that fits the run ({error})") from None
