"""What all these nodes share: declared inputs and outputs, with their defaults and casts."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from sealflow.activities.errors import NodeError
from sealflow.activities.node_api.context import NodeContext
from sealflow.activities.node_api.registry import node
from sealflow.activities.node_support.surroundings import bound_inputs
from sealflow.flows.agentspec.properties import Properties
from sealflow.flows.catalog import Settings, no_input
from sealflow.flows.checks.casts import Mismatch, cast

spec_node = partial(node, group="Agent Spec", drawable=False, acts_on=no_input)


class Ports(Settings):
    inputs: Properties = {}
    outputs: Properties = {}


def conform(values: Mapping[str, Any], properties: Properties, role: str) -> dict[str, Any]:
    """A value for each property: the one that is given, cast to its type, or else its default."""
    conformed = {}
    for title, schema in properties.items():
        if title not in values and "default" not in schema:
            raise NodeError(f"its {role} '{title}' has no value, and no default", permanent=True)
        try:
            conformed[title] = cast(values[title], schema) if title in values else schema["default"]
        except Mismatch as error:
            raise NodeError(f"its {role} '{title}' is wrong: {error}", permanent=True) from None
    return conformed


def take_inputs(settings: Ports, context: NodeContext) -> dict[str, Any]:
    bound = {title: one.value for title, one in bound_inputs(context).items()}
    return conform(context.resolved(bound), settings.inputs, "input")


def give_outputs(settings: Ports, values: Mapping[str, Any]) -> dict[str, Any]:
    return conform(values, settings.outputs, "output")
