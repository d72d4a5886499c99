"""What a node can learn about its own units, so that it goes on from where its last call stopped."""

from datetime import datetime
from typing import Any

from sealflow.activities.node_api.attempt import attempt_of
from sealflow.activities.node_api.context import NodeContext
from sealflow.activities.user_code.current import CURRENT


def begun_keys(context: NodeContext) -> list[str]:
    """The keys of the node's units, in the order in which they began."""
    return list(attempt_of(context).activation.units)


def has_begun(context: NodeContext, key: str) -> bool:
    return key in attempt_of(context).activation.units


def has_ended(context: NodeContext, key: str) -> bool:
    unit = attempt_of(context).activation.units.get(key)
    return bool(unit and unit.result)


def ended_at(context: NodeContext, key: str) -> datetime:
    """When a unit that has returned got its result."""
    result = attempt_of(context).activation.units[key].result or {}
    return datetime.fromisoformat(result["timestamp"])


def answers_so_far(context: NodeContext) -> list[Any]:
    """The values with which people have answered the node's requests for input, in order."""
    units = attempt_of(context).activation.units.values()
    return [unit.result["values"] for unit in units if unit.result and unit.result["type"] == "input_received"]


def running_call() -> str:
    """The key of the `context.call` that this code runs in. Outside any, it is empty."""
    return CURRENT.get()[1]


def unique_id(context: NodeContext, name: str) -> str:
    """An id for something that belongs to this execution alone. It is the same on every attempt."""
    return attempt_of(context).key_for(name)


async def committed(context: NodeContext) -> None:
    """Wait until all that the node has recorded is on disk."""
    await attempt_of(context).host.committed()


def is_in_doubt(context: NodeContext) -> bool:
    """Whether the node, or one inside it, may not be repeated and has an unknown outcome."""
    return bool(attempt_of(context).activation.in_doubt)
