from typing import Any

from pydantic import Field

from sealflow.activities.node_api.context import NodeContext
from sealflow.activities.node_api.registry import node
from sealflow.activities.nodes.data.operands import Filled, Operand, operand, path_of
from sealflow.flows.catalog import Settings
from sealflow.flows.templates.rendering import MISSING, dig


class ExtractKey(Settings):
    """Takes the value at a path, and says whether it was there."""

    input: Operand = None
    path: Filled = Field(description="Such as `rows[0].name`.")
    default: Any = Field(None, description="The value if the path leads nowhere.")


@node("extract_key", kind="pure", group="Data", primary="value", literal=("path", "default"))
async def extract_key(settings: ExtractKey, context: NodeContext) -> dict[str, Any]:
    value = dig(operand(context, settings.input), path_of(settings.path))
    return {"value": settings.default if value is MISSING else value, "found": value is not MISSING}
