from typing import Any, Final

from sealflow.activities.node_api.context import NodeContext
from sealflow.activities.node_api.results import Routed
from sealflow.activities.node_support.surroundings import scope_fact
from sealflow.activities.nodes.agentspec.ports import Ports, conform, give_outputs, spec_node, take_inputs
from sealflow.flows.agentspec.nodes import DEFAULT_BRANCH
from sealflow.flows.checks.casts import to_text

SHARED: Final = "sharedInputs"
"""The field of a map's `scope_start` with the values that go to every run, so that its items do not repeat them."""


class Start(Ports):
    """Gives out the flow's inputs."""


@spec_node("agentspec_start", kind="pure", acts_on=None)
async def start(settings: Start, context: NodeContext) -> dict[str, Any]:
    shared = scope_fact(context, SHARED) or {}
    return conform(context.resolved(shared) | context.input, settings.inputs, "input")


class End(Ports):
    """Ends the flow. Its `outputs` are the flow's."""

    branch: str


@spec_node("agentspec_end", kind="pure")
async def end(settings: End, context: NodeContext) -> Routed:
    return Routed(give_outputs(settings, take_inputs(settings, context)), settings.branch)


class Branching(Ports):
    """Takes the branch that its input is mapped to."""

    mapping: dict[str, str]


@spec_node("agentspec_branching", kind="pure")
async def branching(settings: Branching, context: NodeContext) -> Routed:
    (key,) = take_inputs(settings, context).values()
    return Routed({}, settings.mapping.get(to_text(key), DEFAULT_BRANCH))
