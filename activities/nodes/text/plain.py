from typing import Any

from sealflow.activities.node_api.context import NodeContext
from sealflow.activities.node_api.registry import node
from sealflow.flows.catalog import Settings


class Text(Settings):
    """A note on the canvas. If it is wired, it passes its input on."""

    text: str = ""


@node("text", kind="pure", group="Control", literal=("text",))
async def text(settings: Text, context: NodeContext) -> Any:
    return context.input
