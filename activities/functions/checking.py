"""Runs a function again on the results that a run has recorded. No step begins, so this needs no server."""

import asyncio
from typing import Any, NamedTuple

from sealflow.activities.errors import NodeError, as_node_error
from sealflow.activities.functions.definitions import NODE_TYPE, FlowFunction, find_function
from sealflow.activities.functions.execution import Drift, Execution, settled_in
from sealflow.activities.functions.values import Values
from sealflow.activities.registry import Registry
from sealflow.flows.limits import Limits
from sealflow.flows.model import Flow
from sealflow.flows.scheduler.run_state import RunState
from sealflow.flows.scheduler.state import Activation, Event
from sealflow.flows.values import decode, freeze
from sealflow.tracing.seal import SEAL_START


class Rerun(NamedTuple):
    """How far a function got on the recorded results."""

    has_ended: bool
    output: Any = None
    failure: NodeError | None = None


def function_of(activation: Activation, registry: Registry) -> FlowFunction[..., Any] | None:
    """The function that a node runs, if it is such a node and the registry has the function."""
    node = activation.node
    return find_function(node.settings["function"], registry) if node.type == NODE_TYPE else None


async def rerun(
    function: FlowFunction[..., Any], activation: Activation, start: Event, registry: Registry, limits: Limits
) -> Rerun:
    """Raises Drift unless the function asks for all the steps that the node has recorded. Placeholders stay as text."""
    main = function.bound(function.arguments_in(activation.input))
    execution = Execution(function.name, main, start, Values(limits), registry)
    try:
        execution.notice(activation)
        for unit in (*settled_in(activation), None):
            while not execution.run():
                await asyncio.sleep(0)
            if unit:
                execution.feed(unit)
        execution.require_all_asked()
        if not execution.is_done:
            return Rerun(False)
        try:
            return Rerun(True, freeze(execution.result(), limits, "the output")[0])
        except Exception as error:
            return Rerun(True, failure=as_node_error(error))
    finally:
        execution.close()


async def drift_in(trace: bytes, registry: Registry) -> str | None:
    """Where an open run would hold if it went on with this registry's functions, or None if it would not."""
    state = RunState()
    try:
        for line in filter(None, trace.split(b"\n")):
            if b"\t" in line:
                state.apply(decode(line))
            elif not line.startswith(SEAL_START):
                state.flows[Flow.digest_of(line)] = Flow.from_attachment(line)
        for activation in [one for scope in state.progress.scopes.values() for one in scope.active.values()]:
            if activation.started and (function := function_of(activation, registry)):
                await rerun(function, activation, state.start, registry, Limits())
    except Drift as drift:
        return str(drift)
    finally:
        state.release()
    return None
