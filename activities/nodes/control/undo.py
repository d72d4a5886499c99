from sealflow.activities.node_api.context import NodeContext
from sealflow.activities.node_api.registry import node
from sealflow.activities.node_support.undoing import undo_effects
from sealflow.flows.catalog import Settings


class Undo(Settings):
    """Undoes the effects of a run that will not complete. The scheduler starts it, and no flow holds it."""


@node("undo", kind="wait", group="Control", drawable=False, asks=True)
async def undo(settings: Undo, context: NodeContext) -> dict[str, int]:
    return {"leftStanding": await undo_effects(context)}
