from typing import Any

from sealflow.activities.node_api.context import NodeContext
from sealflow.activities.node_api.registry import node
from sealflow.activities.node_support.surroundings import trial_outputs
from sealflow.flows.catalog import Settings


class Given(Settings):
    """In the trial of one node, stands for a node before it, and outputs what the author says that one would."""

    position: int


@node("given", kind="pure", group="Control", drawable=False)
async def given(settings: Given, context: NodeContext) -> Any:
    return trial_outputs(context)[settings.position]
