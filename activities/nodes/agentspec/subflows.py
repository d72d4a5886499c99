from collections.abc import Callable
from fractions import Fraction
from typing import Any

from sealflow.activities.errors import NodeError
from sealflow.activities.node_api import unit_keys
from sealflow.activities.node_api.context import NodeContext
from sealflow.activities.node_api.results import Routed, ScopeResult
from sealflow.activities.node_support.surroundings import BoundInput, bound_inputs, node_of
from sealflow.activities.nodes.agentspec.control import SHARED
from sealflow.activities.nodes.agentspec.ports import Ports, conform, give_outputs, spec_node, take_inputs
from sealflow.flows.agentspec.properties import Properties
from sealflow.flows.agentspec.subflows import CAUGHT_BRANCH, CAUGHT_INFO, COLLECTED, ITERATED
from sealflow.flows.checks.casts import Schema, fits, list_depth

_AT_ONCE = 16
"""How many runs of a parallel node overlap."""


def _routed_by_end(settings: Ports, context: NodeContext, scope: ScopeResult) -> Routed:
    output, branch = scope.end
    return Routed(give_outputs(settings, context.resolved(output)), branch)


class Subflow(Ports):
    """Runs a flow, and leaves by the branch of the end that it reached."""


@spec_node("agentspec_flow", kind="pure")
async def subflow(settings: Subflow, context: NodeContext) -> Routed:
    nested = await context.run_scopes("subflow", [take_inputs(settings, context)])
    nested.raise_for_failure()
    return _routed_by_end(settings, context, nested.scopes[0])


class Catch(Ports):
    """Runs a flow. If that fails, it gives its defaults and the error, on a branch of their own."""


@spec_node("agentspec_catch", kind="pure")
async def catch(settings: Catch, context: NodeContext) -> Routed:
    (scope,) = (await context.run_scopes("subflow", [take_inputs(settings, context)])).scopes
    if failure := scope.failure():
        return Routed(give_outputs(settings, {CAUGHT_INFO: failure.error}), CAUGHT_BRANCH)
    return _routed_by_end(settings, context, scope)


class Parallel(Ports):
    """Runs several flows at once, and gives the outputs of them all."""


@spec_node("agentspec_parallel", kind="pure")
async def parallel(settings: Parallel, context: NodeContext) -> dict[str, Any]:
    inputs, bodies = take_inputs(settings, context), node_of(context).bodies
    items = [{title: inputs[title] for title in body.entry.settings["inputs"]} for body in bodies]
    nested = await context.run_scopes(
        "subflows", items, bodies=range(len(bodies)), concurrency=_AT_ONCE, fail_fast=True
    )
    nested.raise_for_failure()
    outputs = {title: value for scope in nested.scopes for title, value in scope.output.items()}
    return give_outputs(settings, context.resolved(outputs))


class Map(Ports):
    """Runs a flow for each item of its lists, and reduces what the runs give."""

    items: Properties
    reducers: dict[str, str]
    parallel: bool = False


def _mean(values: list[Any]) -> int | float:
    mean = sum(map(Fraction, values), Fraction()) / len(values)
    return int(mean) if mean.denominator == 1 and all(type(value) is int for value in values) else float(mean)


_REDUCERS: dict[str, Callable[[list[Any]], Any]] = {
    "append": list,
    "sum": sum,
    "average": _mean,
    "max": max,
    "min": min,
}


@spec_node("agentspec_map", kind="pure")
async def map_items(settings: Map, context: NodeContext) -> dict[str, Any]:
    items, shared = _items(settings, context)
    at_once = _AT_ONCE if settings.parallel else 1
    nested = await context.run_scopes(
        unit_keys.ITEMS, items, concurrency=at_once, fail_fast=True, facts={SHARED: shared}
    )
    nested.raise_for_failure()
    results = context.resolved([scope.output for scope in nested.scopes])
    collected = {}
    for title, reducer in settings.reducers.items():
        if results or reducer in ("append", "sum"):
            collected[COLLECTED + title] = _REDUCERS[reducer]([result[title] for result in results])
        elif "default" not in settings.outputs[COLLECTED + title]:
            raise NodeError(f"there are no items to take the {reducer} of: give '{COLLECTED + title}' a default")
    return give_outputs(settings, collected)


def _items(settings: Map, context: NodeContext) -> tuple[list[dict[str, Any]], dict[str, Any]]:
    """Each run's items of the lists, which are walked in step; and the single values, which go to every run."""
    bound = bound_inputs(context)
    defaults = conform({}, {name: one for name, one in settings.inputs.items() if name not in bound}, "input")
    values, iterated = {}, {}
    for title, schema in settings.items.items():
        stored = bound.get(ITERATED + title)
        values[title] = stored.value if stored else defaults[ITERATED + title]
        if _is_iterated(values[title], schema, _declared_type(stored, context, ITERATED + title)):
            iterated[title] = values.pop(title)
    if not iterated:
        raise NodeError("none of its inputs is a list to walk", permanent=True)
    if len({len(items) for items in iterated.values()}) > 1:
        lengths = ", ".join(f"'{ITERATED + title}' has {len(items)}" for title, items in iterated.items())
        raise NodeError(f"its lists differ in length: {lengths}", permanent=True)
    return [dict(zip(iterated, row, strict=True)) for row in zip(*iterated.values(), strict=True)], values


def _declared_type(stored: BoundInput | None, context: NodeContext, name: str) -> Schema:
    """The type of the output that supplied an input."""
    if stored is None or stored.source is None:
        return {}
    declared: Schema = stored.source.settings["outputs"][stored.source.writes[node_of(context).bindings[name]]]
    return declared


def _is_iterated(value: Any, item: Schema, source: Schema) -> bool:
    if not isinstance(value, list) or not list_depth(item):
        return isinstance(value, list)
    # An item is itself a list, and an empty list could be either: the declaration decides, where there is one.
    return list_depth(source) > list_depth(item) if list_depth(source) else not fits(value, item)
