"""The nodes that run other flows: once, for each item, side by side, or catching their errors."""

from sealflow.flows.agentspec.blueprints import Blueprint, reads
from sealflow.flows.agentspec.components import Component
from sealflow.flows.agentspec.graphs import FlowReading, read_graph
from sealflow.flows.agentspec.properties import Properties, declared, matching
from sealflow.flows.agentspec.standard import FLOWS
from sealflow.flows.checks.casts import Schema, alternatives, type_name
from sealflow.flows.errors import did_you_mean

CAUGHT_INFO = "caught_exception_info"
CAUGHT_BRANCH = "caught_exception_branch"
ITERATED = "iterated_"
COLLECTED = "collected_"
_REDUCERS = ("append", "sum", "average", "max", "min")


def _subflow(node: Component) -> FlowReading:
    return read_graph(node.child("subflow", FLOWS))


@reads("FlowNode")
def read_flow_node(node: Component) -> Blueprint:
    flow = _subflow(node)
    inputs, outputs = matching(node, "inputs", flow.inputs), matching(node, "outputs", flow.outputs)
    return Blueprint("agentspec_flow", inputs, outputs, branches=flow.branches, bodies=(flow.graph,))


@reads("CatchExceptionNode")
def read_catch(node: Component) -> Blueprint:
    flow = _subflow(node)
    if CAUGHT_INFO in flow.outputs or CAUGHT_BRANCH in flow.branches:
        node.refuse("RESERVED_NAME", f"has a subflow that uses '{CAUGHT_INFO}' or '{CAUGHT_BRANCH}'", "rename it there")
    info = {"anyOf": [{"type": "string"}, {"type": "null"}], "default": None}
    inputs = matching(node, "inputs", flow.inputs)
    outputs = matching(node, "outputs", flow.outputs | {CAUGHT_INFO: info})
    for title, schema in outputs.items():
        if "default" not in schema:
            cause = f"has no default for its output '{title}', which it needs when it catches an error"
            node.report("MISSING_DEFAULT", cause, "give one on this node, or on the subflow's output")
    return Blueprint("agentspec_catch", inputs, outputs, branches=(*flow.branches, CAUGHT_BRANCH), bodies=(flow.graph,))


@reads("MapNode", "ParallelMapNode")
def read_map(node: Component) -> Blueprint:
    flow = _subflow(node)
    if not flow.inputs:
        node.report("NOTHING_TO_MAP", "has a subflow without inputs, so it has no list to walk", "use a FlowNode")
    reducers = _reducers(node, flow.outputs)
    inputs = {ITERATED + title: _one_or_many(schema) for title, schema in flow.inputs.items()}
    outputs = {
        COLLECTED + title: _list_of(flow.outputs[title]) if reducer == "append" else flow.outputs[title]
        for title, reducer in reducers.items()
    }
    # Its own declaration gives only the defaults: each input takes a list or a single value, whatever it declares.
    for title, schema in matching(node, "inputs", inputs).items():
        inputs[title] |= _default_of(schema)
    settings = {"items": flow.inputs, "reducers": reducers, "parallel": node.type == "ParallelMapNode"}
    return Blueprint("agentspec_map", inputs, matching(node, "outputs", outputs), settings, bodies=(flow.graph,))


def _default_of(schema: Schema) -> Schema:
    return {"default": schema["default"]} if "default" in schema else {}


def _list_of(schema: Schema) -> Schema:
    return {"type": "array", "items": schema}


def _one_or_many(schema: Schema) -> Schema:
    return {"anyOf": [schema, _list_of(schema)], **_default_of(schema)}


def _reducers(node: Component, outputs: Properties) -> dict[str, str]:
    """The reducer of each output of the subflow that is collected."""
    written, own = node.get("reducers", dict), declared(node, "outputs")
    for title, reducer in (written or {}).items():
        if title not in outputs:
            cause = f"has a reducer for '{title}', which is not an output of its subflow"
            node.report("INVALID_REDUCER", cause, did_you_mean(title, outputs, "remove it"))
        elif reducer not in _REDUCERS:
            node.refuse("INVALID_REDUCER", f"has no reducer '{reducer}'", f"use one of: {', '.join(_REDUCERS)}")
        elif reducer != "append" and not _is_numeric(outputs[title]):
            cause = f"takes the {reducer} of '{title}', which is {type_name(outputs[title])}"
            node.report("INVALID_REDUCER", cause, "use `append`, or make that output a number")
    if written is None:
        return dict.fromkeys(outputs, "append")
    return {
        title: written.get(title, "append") for title in outputs if title in written or COLLECTED + title in (own or ())
    }


def _is_numeric(schema: Schema) -> bool:
    return all(option.get("type") in ("integer", "number") for option in alternatives(schema))


@reads("ParallelFlowNode")
def read_parallel(node: Component) -> Blueprint:
    flows = [read_graph(flow) for flow in node.children("subflows", FLOWS)]
    inputs: Properties = {}
    outputs: Properties = {}
    for flow in flows:
        for title, schema in flow.inputs.items():
            first = inputs.setdefault(title, schema)
            if type_name(first) != type_name(schema):
                cause = f"has subflows that take '{title}' as {type_name(first)} and as {type_name(schema)}"
                node.report("INCOMPATIBLE_TYPES", cause, "use one type, or rename one of them")
        for title in flow.outputs:
            if title in outputs:
                node.report("DUPLICATE_OUTPUT", f"has two subflows that give '{title}'", "rename one of them")
        outputs |= flow.outputs
    inputs, outputs = matching(node, "inputs", inputs), matching(node, "outputs", outputs)
    return Blueprint("agentspec_parallel", inputs, outputs, bodies=tuple(flow.graph for flow in flows))
