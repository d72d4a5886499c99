"""The nodes that need nothing but their inputs: start, end, branching and messages."""

from sealflow.flows.agentspec.blueprints import NEXT, Blueprint, reads
from sealflow.flows.agentspec.components import Component
from sealflow.flows.agentspec.properties import TEXT, Properties, declared, matching, of_placeholders, refined, single
from sealflow.flows.checks.casts import type_name

DEFAULT_BRANCH = "default"


def _passed_through(node: Component) -> Properties:
    """The inputs of a start or an end, which are its outputs too."""
    inputs, outputs = declared(node, "inputs") or {}, declared(node, "outputs") or {}
    if not (inputs and outputs):
        return inputs or outputs
    types = [{title: type_name(schema) for title, schema in side.items()} for side in (inputs, outputs)]
    if types[0] != types[1]:
        node.refuse("INVALID_PROPERTY", f"has the inputs {types[0]}, but the outputs {types[1]}", "make them equal")
    return {title: refined(schema, outputs[title]) for title, schema in inputs.items()}


@reads("StartNode")
def read_start(node: Component) -> Blueprint:
    properties = _passed_through(node)
    return Blueprint("agentspec_start", properties, properties)


@reads("EndNode")
def read_end(node: Component) -> Blueprint:
    properties = _passed_through(node)
    return Blueprint("agentspec_end", properties, properties, {"branch": node.get("branch_name", str) or NEXT}, ())


@reads("BranchingNode")
def read_branching(node: Component) -> Blueprint:
    mapping = node.need("mapping", dict)
    if not all(isinstance(branch, str) for branch in mapping.values()):
        node.refuse("INVALID_FIELD", "has a `mapping` to something that is not text", "put the branch names in quotes")
    return Blueprint(
        "agentspec_branching",
        single(node, "inputs", "branching_mapping_key", TEXT),
        matching(node, "outputs", {}),
        {"mapping": mapping},
        tuple(dict.fromkeys([*mapping.values(), DEFAULT_BRANCH])),
    )


@reads("InputMessageNode")
def read_input_message(node: Component) -> Blueprint:
    message = node.get("message", str)
    inputs = matching(node, "inputs", of_placeholders(message))
    outputs = single(node, "outputs", "user_input", TEXT)
    return Blueprint("agentspec_input_message", inputs, outputs, {"message": message}, converses=True)


@reads("OutputMessageNode")
def read_output_message(node: Component) -> Blueprint:
    message = node.need("message", str)
    inputs, outputs = matching(node, "inputs", of_placeholders(message)), matching(node, "outputs", {})
    return Blueprint("agentspec_output_message", inputs, outputs, {"message": message}, converses=True)
