"""The nodes that an open run can still run. Where that depends on what has yet to happen, a node counts."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from sealflow.flows.model import ENTRY, Flow, Graph, Node
from sealflow.flows.scheduler.run_state import RunState
from sealflow.flows.scheduler.state import Activation, Scope, Unit
from sealflow.flows.scheduler.topology import CompiledNode, Topology
from sealflow.flows.scheduler.undos import undo_of

UNDECIDED: Any = object()
"""Stands for a value that the run has not produced yet."""
OPEN_SCOPES_ONCE = frozenset(
    (
        "loop",
        "map_reduce",
        "parallel",
        "sub_workflow",
        "flow_tool",
        "workflow",
        "agentspec_flow",
        "agentspec_catch",
        "agentspec_map",
        "agentspec_parallel",
    )
)
"""The node types that are known to run their bodies, or the flow that they call, in a single unit."""


class Remaining(NamedTuple):
    flow: Flow
    node: Node
    input: Any = UNDECIDED
    activation: Activation | None = None
    may_open_scopes: bool = True
    undo_call: tuple[str, dict[str, Any]] | None = None
    """For a call that has been made, the tool that `@tool(undo=...)` named, and its arguments. Only that is left."""


def remaining_nodes(state: RunState) -> Iterator[Remaining]:
    """Yield each node once for every way in which it can still run. Flows that are yet to be called are left out."""
    for scope in state.progress.scopes.values():
        yield from _in_scope(scope)
    for effect in state.progress.undos.standing:
        graph, given, _ = undo_of(effect)
        if "tool" in effect.registered:
            yield Remaining(
                effect.flow, effect.node, may_open_scopes=False, undo_call=(effect.registered["tool"], given.value)
            )
        else:
            yield from whole(effect.flow, [graph])


def whole(flow: Flow, graphs: Iterable[Graph]) -> Iterator[Remaining]:
    return (Remaining(flow, node) for graph in graphs for node in graph.all_nodes())


def _undo_of(node: Node) -> tuple[Graph, ...]:
    return (node.undo,) if node.undo else ()


def _in_scope(scope: Scope) -> Iterator[Remaining]:
    if scope.history is not None and (scope.failures or scope.halted):
        yield from whole(scope.flow, [scope.graph])  # A retry around it would resume it.
        return
    for compiled in Topology.of(scope.graph).compiled_nodes:
        node = compiled.node
        if activation := scope.active.get(node.id):
            may_open = not any(map(_has_opened_all, activation.units.values()))
            yield Remaining(scope.flow, node, activation.input, activation, may_open)
            fallback = node.bodies[-1:] if node.policy.fallback and node.policy.fallback.node_id else ()
            yield from whole(scope.flow, (*(node.bodies if may_open else fallback), *_undo_of(node)))
        if _may_start(scope, compiled):
            yield Remaining(scope.flow, node, _decided_input(scope, compiled))
            yield from whole(scope.flow, (*node.bodies, *_undo_of(node)))


def _has_opened_all(unit: Unit) -> bool:
    is_whole = bool(unit.scopes) and len(unit.scopes) == unit.opened["count"] and not (unit.failed or unit.to_resume)
    return is_whole and unit.activation.node.type in OPEN_SCOPES_ONCE


def _may_start(scope: Scope, compiled: CompiledNode) -> bool:
    return not scope.halted and (scope.graph.jumps or scope.router.may_start(compiled))


def _decided_input(scope: Scope, compiled: CompiledNode) -> Any:
    """Return the input of a node that only conditions and switches separate from one that has its input."""
    by_id = Topology.of(scope.graph).by_id
    while len(compiled.incoming) == 1 and not (compiled.cycle or scope.graph.jumps):
        edge = compiled.incoming[0].edge
        if edge.source == ENTRY or edge.on_error or edge.carries or not by_id[edge.source].node.forwards:
            break
        compiled = by_id[edge.source]
        if compiled.node.policy.on_error == "continue" or compiled.node.policy.fallback:
            break
        if activation := scope.active.get(edge.source):
            return UNDECIDED if _may_start(scope, compiled) else activation.input
    return UNDECIDED
