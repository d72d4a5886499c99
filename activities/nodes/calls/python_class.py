"""Runs a node of a flow of Python classes."""

from sealflow.activities.classes.bridge import RunBridge
from sealflow.activities.classes.copies import CopyOnRead, copy_of
from sealflow.activities.classes.definitions import NODE_TYPES, find_definition, unknown_successor
from sealflow.activities.classes.nodes import AgentNode, GraphContext, HumanInputRequired, NodeResult, TenantContext
from sealflow.activities.errors import NodeError
from sealflow.activities.node_api.attempt import attempt_of
from sealflow.activities.node_api.context import NodeContext
from sealflow.activities.node_api.registry import node
from sealflow.activities.node_api.results import Routed
from sealflow.activities.registry.threads import call_python
from sealflow.flows.catalog import Settings
from sealflow.flows.scheduler.events import NeedsInput
from sealflow.flows.scheduler.state import Activation


class PythonClass(Settings):
    """Calls `run` on the instance that is registered under the flow's name and the node's."""


async def run_class(settings: PythonClass, context: NodeContext) -> Routed:
    name, definition = (
        context.node_id,
        find_definition(attempt_of(context).activation.scope.flow.name, attempt_of(context).host.registry),
    )
    if name not in definition.nodes:
        raise NodeError(f"the flow '{definition.name}' that this worker has registered lacks it", permanent=True)
    units = attempt_of(context).activation.units.values()
    answers = [unit.result["values"] for unit in units if unit.opened["type"] == "needs_input" and unit.result]
    try:
        result = await call_python(definition.nodes[name].run, _graph_context(context, answers))
    except HumanInputRequired as question:
        request: NeedsInput = {
            "type": "needs_input",
            "title": name,
            "description": question.prompt,
            "schema": question.schema,
        }
        await context.ask(f"input {len(answers) + 1}", request)
        raise  # Not reached: a question that has no answer yet parks the node.
    if not isinstance(result, NodeResult):
        raise NodeError(f"it returned a {type(result).__name__}: return NodeResult(output, next_node)", permanent=True)
    if result.next_node is not None and not (
        isinstance(result.next_node, str) and result.next_node in definition.nodes
    ):
        problem = unknown_successor(definition, name, result.next_node)
        raise NodeError(f"{problem.cause}: {problem.fix}", permanent=True)
    return Routed(result.output, result.next_node)


def _graph_context(context: NodeContext, answers: list[object]) -> GraphContext:
    scope, user = attempt_of(context).activation.scope, attempt_of(context).host.state.start.get("startedBy", {})
    return GraphContext(
        TenantContext(context.tenant, user.get("userId"), user.get("email")),
        RunBridge(context, len(answers)),
        CopyOnRead(scope.input.value, context.resolved),
        CopyOnRead({name: stored.value for name, stored in scope.stored_outputs.items()}, context.resolved),
        copy_of(context.resolved(answers[-1])) if answers else None,
    )


def _acts_on(activation: Activation, _tools: object) -> list[object]:
    return [activation.scope.input.value, activation.input]


for _base, _name in NODE_TYPES.items():
    node(
        _name,
        version=2,
        earlier_versions=(1,),
        group="Python",
        drawable=False,
        slow=_base is AgentNode,
        acts_on=_acts_on,
    )(run_class)
