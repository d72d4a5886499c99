"""What a worker knows about repeating a node: whether it may, what it is asked for, and whether it may have acted."""

from dataclasses import replace
from datetime import datetime
from operator import attrgetter
from random import Random
from typing import Any

from sealflow.activities.errors import NodeError, as_node_error, may_have_acted
from sealflow.activities.registry import Registry
from sealflow.flows.catalog import Execution
from sealflow.flows.limits import Limits
from sealflow.flows.model import Node
from sealflow.flows.scheduler.codes import Reason
from sealflow.flows.scheduler.effects import digest_of
from sealflow.flows.scheduler.state import Activation, Event, Unit
from sealflow.flows.templates.rendering import MISSING, RESERVED, Templates, references

_IS_AT_MOST_ONCE = attrgetter("at_most_once")


def is_effect(node: Node, registry: Registry) -> bool:
    if node.bypass:
        return False
    kind = registry.node_types.get(node.type)
    # Whether a circuit is open depends on other runs.
    return kind is None or node.policy.breaker is not None or kind.is_effect(node.settings, node.late_settings)


def is_at_most_once(node: Node, registry: Registry) -> bool:
    kind = registry.node_types.get(node.type)
    if node.bypass or kind is None:
        return node.policy.at_most_once and not node.bypass
    if node.policy.at_most_once or kind.at_most_once:
        return True
    # An agent's tools are separate calls, and each answers for itself.
    tools = () if kind.slow else filter(None, map(registry.tools.get, node.tools))
    return any(map(_IS_AT_MOST_ONCE, tools))


def arguments_digest(activation: Activation, start: Event, registry: Registry) -> str:
    """Identifies what a node is asked to do: its settings, what their templates give, and the input that it uses.

    The clock, chance and the run's id are left out, as they would make every attempt look like another effect.
    """
    node, kind = activation.node, registry.node_types.get(activation.node.type)
    if activation.claim < 0:
        activation = replace(activation)
        activation.reads, activation.bound = activation.snapshot()
    settings = {name: value for name, value in node.settings.items() if not (kind and name in kind.literal)}
    named = references([settings, node.late_settings, node.input_variables])
    stable = [one for one in named if one.secret is None and (one.text == "trigger" or one.text not in RESERVED)]
    # Without the input variables, whose own templates are among these.
    lookup = Templates(activation, start, {}, datetime.now, Random, lambda _: None, Limits(), names={}).lookup
    values = {one.text: value for one in stable if (value := lookup(one)) is not MISSING}
    if kind and kind.acts_on:
        scope = activation.scope
        given = activation.input if activation.arrivals else None
        used = kind.acts_on(Execution(node.settings, given, scope.input.value, scope.conversation, registry.tools))
    else:
        used = [arrival.value for arrival in activation.arrivals]
    bound = {name: stored.value for name, stored in activation.bound.items()}
    return digest_of([node.id, node.type, node.settings, node.late_settings, node.input_variables, values, bound, used])


def failure_of(error: BaseException, *, at_most_once: bool, semantics: int) -> NodeError:
    failure = as_node_error(error)
    if at_most_once and failure.reason != Reason.OUTCOME_UNKNOWN and may_have_acted(error, semantics):
        return unknown_outcome(str(failure), **failure.details)
    return failure


def unknown_outcome(cause: str, **details: Any) -> NodeError:
    message = f"outcome unknown: {cause}, and it may not be repeated"
    return NodeError(message, permanent=True, reason=Reason.OUTCOME_UNKNOWN, **details)


def failed_as_already_done(unit: Unit) -> bool:
    """Whether a node in its scopes was refused for having been done before. Trying again would end the same way."""
    for scope in unit.scopes:
        reasons = {failure.reason for failure in scope.failures}
        if Reason.RETHROWN in reasons:
            reasons.update(cause.reason for cause in (scope.causes or {}).values())
        if Reason.ALREADY_DONE in reasons:
            return True
    return False


def blocked_error(blocked_reason: str, name: str) -> NodeError:
    """The failure of a node or call that is not attempted, because of an earlier attempt."""
    if blocked_reason == Reason.OUTCOME_UNKNOWN:
        return unknown_outcome(f"'{name}' was attempted earlier with no clear result")
    message = f"'{name}' has already been done with other arguments, and may not be repeated"
    return NodeError(message, permanent=True, reason=Reason.ALREADY_DONE)
