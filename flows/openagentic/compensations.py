"""Gives an effect the node that undoes it, as a graph of its own."""

from collections.abc import Container, Iterator, Mapping

from msgspec.structs import replace

from sealflow.flows.catalog import NodeType
from sealflow.flows.errors import Problem
from sealflow.flows.model import Graph, Node
from sealflow.flows.openagentic.document import Compensation, DrawnNode
from sealflow.flows.scheduler.undos import UNDO_INPUT, UNDO_RETRY


def drawn_undo(effect: Node, compensation: Compensation) -> DrawnNode:
    """The node that a `compensate` with a tool stands for."""
    data = {"tool": compensation.tool, "arguments": compensation.arguments, "taskQueue": effect.policy.queue}
    return DrawnNode(id=f"{effect.id}:undo", type="tool", data=data)


def check_undo(effect: Node, undo: Node, kinds: Mapping[str, NodeType], wired: Container[str]) -> Iterator[Problem]:
    def problem(cause: str, fix: str) -> Problem:
        return Problem("INVALID_COMPENSATE", cause, fix, effect.id, field="compensate")

    kind = kinds.get(undo.id)
    if not kinds[effect.id].is_effect(effect.settings, effect.late_settings):
        yield problem(f"a {effect.type} node has no effect to undo", "set `compensate` on the node that acts")
    if undo.id in wired:
        yield problem(f"its undo '{undo.id}' has edges, so it would also run when nothing has failed", "remove them")
    elif kind and (kind.body or kind.starts or kind.ends or kind.assigns or undo.policy.fallback):
        yield problem(f"its undo '{undo.id}' cannot run alone", "use a node that acts, or one that calls a flow")


def attach_undo(effect: Node, undo: Node, compensation: Compensation) -> None:
    """The effect reads whatever its undo names, and records it. The undo itself reads only the effect's output."""
    reads = {name: source for name, source in undo.reads.items() if name not in UNDO_INPUT}
    own = {name: source for name, source in reads.items() if source == effect.id}
    effect.reads = {name: source for name, source in reads.items() if name not in own} | effect.reads
    effect.bindings = undo.bindings | effect.bindings
    retry = compensation.retry_policy.to_model() if compensation.retry_policy else undo.policy.retry or UNDO_RETRY
    policy = replace(undo.policy, retry=retry, on_error="stop")
    effect.undo = Graph.of_one(replace(undo, reads=own, bindings={}, policy=policy, undo=None))
