"""What a few node types need to know of their flow, their run and their process. It is all read-only."""

from typing import Any, NamedTuple

from sealflow.activities.errors import NodeError
from sealflow.activities.node_api.attempt import attempt_of
from sealflow.activities.node_api.context import NodeContext
from sealflow.activities.node_api.results import NodeFailure
from sealflow.activities.registry import Registry
from sealflow.flows.model import Flow, Node
from sealflow.flows.scheduler.appending import size_added, size_of, variable_of
from sealflow.flows.values import encode_within
from sealflow.settings.config import Config

_LONG_BYTES = 4096

_GUARDS = ("dedup", "rate_limiter")


class LongVariable(NamedTuple):
    value: Any
    size: int

    def size_with(self, added: Any) -> int:
        return self.size + size_added(added)


class BoundInput(NamedTuple):
    """A value that a data edge gave to a named input."""

    value: Any
    source: Node | None


def config_of(context: NodeContext) -> Config:
    return attempt_of(context).host.resources.config


def registry_of(context: NodeContext) -> Registry:
    return attempt_of(context).host.registry


def flow_of(context: NodeContext) -> Flow:
    """The flow that the node is in. In a called flow, it is not the run's own."""
    return attempt_of(context).activation.scope.flow


def node_of(context: NodeContext) -> Node:
    return attempt_of(context).activation.node


def next_nodes(context: NodeContext) -> list[Node]:
    """The nodes that this node's edges lead to, without the error edges."""
    return [link.target.node for link in attempt_of(context).activation.compiled.outgoing if not link.edge.on_error]


def is_nested(context: NodeContext) -> bool:
    """Whether the node is in another node's body, or in a called flow."""
    return attempt_of(context).activation.scope.unit is not None


def scope_fact(context: NodeContext, name: str) -> Any:
    """One of the `facts` of the `run_scopes` that it runs in, or None."""
    unit = attempt_of(context).activation.scope.unit
    return unit.opened.get(name) if unit else None


def scope_input(context: NodeContext) -> Any:
    return attempt_of(context).activation.scope.input.value


def scope_outputs(context: NodeContext) -> dict[str, Any]:
    """The outputs that the node's scope has stored, by node id."""
    return {name: stored.value for name, stored in attempt_of(context).activation.scope.stored_outputs.items()}


def bound_inputs(context: NodeContext) -> dict[str, BoundInput]:
    return {
        name: BoundInput(stored.value, stored.node) for name, stored in attempt_of(context).activation.bound.items()
    }


def long_variable(context: NodeContext, name: str) -> LongVariable | None:
    """A chat variable as it was when the node started, if it is a list or a text of over 4 KiB."""
    stored = variable_of(attempt_of(context).activation, name)
    if isinstance(stored.value, list | str) and (stored.size or not encode_within(stored.value, _LONG_BYTES)):
        return LongVariable(stored.value, size_of(stored))
    return None


def is_repeated(context: NodeContext) -> bool:
    """Whether it is in a later pass of a cycle, or a later item of a loop."""
    activation = attempt_of(context).activation
    around = (unit.activation for unit in activation.units_around())
    return any(one.number or one.scope.index for one in (activation, *around))


def first_failure(context: NodeContext) -> NodeFailure | None:
    """On an error path, the failure at which the path began."""
    cause = attempt_of(context).activation.cause
    return NodeFailure(cause.node_id, cause.error, cause.reason) if cause else None


def conversation_of(context: NodeContext) -> list[Any]:
    """The messages that the nodes of this run have added so far."""
    return attempt_of(context).activation.scope.conversation()


def chat_history(context: NodeContext) -> list[Any]:
    """The messages of the chat that this run continues."""
    return attempt_of(context).host.state.start.get("history") or []


def trial_outputs(context: NodeContext) -> list[Any]:
    """In the trial of one node, what its author says that the nodes before it would give."""
    outputs: list[Any] = attempt_of(context).host.state.start["given"]
    return outputs


def require_check_after(context: NodeContext, verdict: str) -> None:
    """For a node whose refusal is only a flag in its output. Fail if an effect follows that no check can hold back."""
    if context.version == 1:
        return
    for following in next_nodes(context):
        kind = registry_of(context).node_types[following.type]
        if kind.kind == "effect" and kind.branches is None and following.type not in _GUARDS and not following.bypass:
            fix = "put a condition between them, which reads this node's output"
            raise NodeError(f"{verdict}, and '{following.id}' would act all the same: {fix}", permanent=True)
