"""Finds the timers that a flow no longer needs once it has reached an `end`, such as that of a reminder."""

from collections.abc import Iterator

from sealflow.flows.scheduler.progress import Progress
from sealflow.flows.scheduler.state import Activation, Phase, Scope, Unit
from sealflow.flows.scheduler.topology import Topology


def needless_timers(progress: Progress) -> Iterator[Unit]:
    for scope in progress.past_an_end:
        for activation in scope.active.values():
            is_timer = activation.node.type == "wait" and activation.phase is Phase.PARKED
            if is_timer and not (scope.halted or _leads_on(activation, scope)):
                yield from (activation.units[key] for key in activation.awaits or ())


def _leads_on(timer: Activation, scope: Scope) -> bool:
    """Whether the timer leads to an end that has not been reached, or out of the body that it is in."""
    owner = scope.unit.activation if scope.unit and scope.outer else None
    exits = {link.edge.carries for link in owner.compiled.outgoing} if owner else set()
    ends = {end for end in scope.flow.graph.outputs if end not in scope.stored_outputs}
    for compiled in Topology.of(scope.graph).compiled_nodes:
        if compiled.ancestors & timer.compiled.bit:
            inner = {node.id for body in compiled.node.bodies for node in body.all_nodes()}
            if not (inner | {compiled.node.id}).isdisjoint(exits | ends):
                return True
    return False
