"""Takes a node's execution through the gate for effects, where that is itself the effect or has a rule."""

from contextlib import suppress
from random import Random
from typing import Any

from sealflow.activities.node_api.attempt import Attempt
from sealflow.activities.node_api.authorization import policy_requests
from sealflow.activities.node_api.context import NodeContext
from sealflow.activities.node_api.effects import Target, request_effect
from sealflow.activities.node_api.unit_keys import NODE
from sealflow.flows.catalog import NodeType
from sealflow.flows.errors import TooLarge

_USERS_CODE = ("code", "python_node")


def is_opaque(kind: NodeType) -> bool:
    """Whether the type runs users' code. The others record each tool, request and model that they call."""
    return kind.name in _USERS_CODE or not kind.run.__module__.startswith("sealflow.")


async def request_execution(attempt: Attempt, kind: NodeType) -> None:
    _, policy = await attempt.host.services.policies.in_force(attempt.tenant)
    if not ((opaque := is_opaque(kind)) or policy.rules or attempt.activation.units):
        return
    context, target = NodeContext(attempt), Target("node", kind.name)
    if opaque or (policy.rules and policy.rules_for(target)) or policy_requests(context, NODE):
        await request_effect(context, target, _arguments(attempt, kind), writes=False)


def _arguments(attempt: Attempt, kind: NodeType) -> dict[str, Any]:
    """The node fills in its settings itself, so this must leave no warning and use up none of its random numbers."""
    node, arguments = attempt.activation.node, {"input": attempt.input}
    templates = attempt.templates.aside(Random(attempt.seed))
    with suppress(TooLarge):
        written = (node.settings | node.late_settings).items()
        arguments["settings"] = {name: one if name in kind.literal else templates.fill(one) for name, one in written}
    return arguments
