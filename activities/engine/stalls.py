"""A process that lacks a node's code must not fail it. The run says that it is stalled, and waits for another."""

from collections.abc import Iterable
from itertools import filterfalse

from sealflow.activities.engine.writer import RunWriter
from sealflow.activities.registry import Registry
from sealflow.flows.errors import InvalidFlow, Unavailable
from sealflow.flows.model import Flow, Node
from sealflow.flows.scheduler.run_state import RunState
from sealflow.flows.validation import check_tools


class Stalled(Unavailable):
    """This worker lacks the step's code. Temporal offers the step again, to this worker or another."""


def require_tools(flow: Flow, registry: Registry) -> None:
    """Refuse a flow whose tools are missing here. Before a run exists, nothing says that another process has them."""
    if not all(map(registry.digest, flow.tools)):
        raise InvalidFlow(*check_tools(flow, registry.code_names()))


def lacking(state: RunState, nodes: Iterable[Node], registry: Registry) -> str:
    """The node types and tools that these nodes need and this process does not have, in words. Mostly empty."""
    names: set[str] = set()
    for node in nodes:
        if node.bypass:
            continue
        if node.type not in registry.node_types:
            names.add(node.type)
        # A function that stood in for a procedure when the run began has to go on doing so.
        stand_ins = [name for name in state.code if name.upper() in node.optional_tools] if node.optional_tools else ()
        names.update(filterfalse(registry.digest, (*node.tools, *stand_ins)))
    return ", ".join(sorted(names))


def note_stall(run: RunWriter, needs: str) -> None:
    state = run.state
    if state.busy and not (state.stalled or state.held or state.is_stopping or state.ending):
        run.append({"type": "execution_stalled", "needs": needs})
