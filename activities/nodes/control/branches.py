"""What the nodes that run their branches as a body have in common."""

from functools import partial
from typing import Any

from pydantic import Field

from sealflow.activities.node_api import unit_keys
from sealflow.activities.node_api.context import NodeContext
from sealflow.activities.node_api.registry import node
from sealflow.activities.node_api.results import Nested
from sealflow.activities.node_support.bookkeeping import has_begun
from sealflow.activities.node_support.surroundings import node_of
from sealflow.flows.catalog import Body, Settings
from sealflow.flows.model import ENTRY
from sealflow.flows.values import encode

_MOST_COPIED_BYTES = 8 * 1024 * 1024
"""How much of a loop's own input may be repeated over all its items."""


class ForEach(Settings):
    item_variable: str = Field("item", min_length=1, description="The item's name in the body.")
    concurrency: int = Field(1, ge=1, le=100, description="How many items run at once. Results keep their order.")
    output_node: str | None = Field(
        None, description="The id of the node in the body whose output counts. By default, the first of each branch."
    )


looping_node = partial(
    node, kind="pure", group="Control", ports=("item", "done"), body=Body(sequential=True, after="done")
)


def targets(context: NodeContext) -> list[str]:
    """The first node of each branch, in the order of the edges. Their outputs are the branches' values."""
    return [edge.target for edge in node_of(context).bodies[0].edges if edge.source == ENTRY]


async def run_body(context: NodeContext, key: str, items: list[Any] | None = None, **options: Any) -> Nested:
    """Run the node's branches, within the node's time-out."""
    timeout_ms = node_of(context).policy.timeout_ms
    return await context.run_scopes(key, items, seconds=timeout_ms and timeout_ms / 1000, **options)


async def run_for_each(context: NodeContext, items: list[Any], each: ForEach) -> list[Any]:
    """The values of the body for each item, in order. Fails if one of them does."""
    context.limits.check("node_executions", len(items), "the number of items")
    # Called again to gather the results, it need not measure its input again.
    inherited = [] if has_begun(context, unit_keys.ITEMS) else _too_large_to_copy(context.input, items)
    if inherited:
        names = ", ".join(f"'{name}'" for name in inherited)
        message = f"too large to copy for each item, so its body reads it by name, and `{{...input}}` lacks it: {names}"
        context.warn(message)
    facts = {"inherited": inherited} if inherited else None
    nested = await run_body(
        context, unit_keys.ITEMS, items, concurrency=each.concurrency, item_variable=each.item_variable, facts=facts
    )
    nested.raise_for_failure()
    counted = [each.output_node] if each.output_node else targets(context)
    return [scope.output_of(node_id) for scope in nested.scopes for node_id in counted]


def _too_large_to_copy(own_input: Any, items: list[Any]) -> list[str]:
    if not isinstance(own_input, dict):
        return []
    copies = sum(isinstance(item, dict) for item in items)
    # A small member stays, however many items there are: it adds no more to each than the item itself does.
    most = max(_MOST_COPIED_BYTES // (copies or 1), 1024)
    return [name for name, value in own_input.items() if copies > 1 and len(encode(value)) > most]
