"""Runs a function again on the results that a run has recorded. No step begins, so this needs no server."""

import asyncio
from typing import Any

from sealflow.activities.errors import describe
from sealflow.activities.functions.definitions import NODE_TYPE, FlowFunction, find_function
from sealflow.activities.functions.execution import Drift, Execution
from sealflow.activities.functions.values import Values
from sealflow.activities.masking import MARK
from sealflow.activities.registry import Registry
from sealflow.flows.limits import Limits
from sealflow.flows.model import Flow
from sealflow.flows.placeholders import OPENING
from sealflow.flows.scheduler.run_state import RunState
from sealflow.flows.scheduler.state import Activation, Event, Unit
from sealflow.flows.values import decode, encode, freeze
from sealflow.tracing.comparison import difference
from sealflow.tracing.seal import SEAL_START


def function_of(activation: Activation, registry: Registry) -> FlowFunction[..., Any] | None:
    """The function that a node runs, if it is such a node and the registry has the function."""
    node = activation.node
    return find_function(node.settings["function"], registry) if node.type == NODE_TYPE else None


async def disagreement_with(
    function: FlowFunction[..., Any],
    activation: Activation,
    start: Event,
    registry: Registry,
    limits: Limits,
    ending: Event | None = None,
) -> str | None:
    """How a function differs from the steps that its node has recorded, and from the event that ends it, if given.

    Placeholders stay as text. So if the run has any, a function that computed with one may differ for that reason.
    """
    if ending and ending["type"] != "node_complete" and function.refusal_of(activation):
        return None
    main = function.bound(function.arguments_in(activation.input))
    execution = Execution(function.name, main, start, Values(limits), registry)
    try:
        execution.notice(activation)
        for unit in (*(activation.settled or ()), None):
            while not execution.run():
                await asyncio.sleep(0)
            if unit:
                _require_same_fields(execution, unit)
                execution.feed(unit)
        execution.require_all_asked()
        return _other_ending(execution, ending, limits) if ending else None
    except Drift as drift:
        return str(drift)
    finally:
        execution.close()


def _require_same_fields(execution: Execution, unit: Unit) -> None:
    asked, recorded = execution.open.get(unit.key), unit.opened | (unit.result or {}).get("metadata", {})
    for name, value in ((asked and asked.step.shows) or {}).items():
        if name in recorded and recorded[name] != value and not is_masked(recorded[name]):
            raise Drift(f"the step at event {unit.opened['seq']} has other `{name}` than '{execution.name}' gives it")


def is_masked(value: Any) -> bool:
    data = encode(value)
    return OPENING.encode() in data or MARK.encode() in data


def has_masked_values(activation: Activation) -> bool:
    units = activation.units.values()
    outputs = [scope.output() for unit in units for scope in unit.scopes]
    return any(map(is_masked, (activation.input, *outputs, *(unit.result for unit in units))))


def _other_ending(execution: Execution, ending: Event, limits: Limits) -> str | None:
    """A failure's words are not compared, as they may hold an address in memory or a library's wording."""
    name, has_failed = execution.name, ending["type"] != "node_complete"
    if not execution.is_done:
        return None if has_failed and not execution.open else f"the function '{name}' has not ended there"
    try:
        output = freeze(execution.result(), limits, "the output")[0]
    except Exception as error:
        return None if has_failed else f"the function '{name}' fails: {describe(error)}"
    if has_failed:
        return f"the function '{name}' does not fail"
    return difference({"type": "node_complete", "output": output}, ending, ["output"])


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
            function = function_of(activation, registry) if activation.started else None
            if function and (cause := await disagreement_with(function, activation, state.start, registry, Limits())):
                return cause
    finally:
        state.release()
    return None
