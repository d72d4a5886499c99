"""Runs a node of a flow of Python classes."""

from functools import partial
from typing import Any

from pydantic import ConfigDict, ValidationError

from sealflow.activities.classes.bridge import RunBridge
from sealflow.activities.classes.copies import CopyOnRead, copy_lazily, copy_of
from sealflow.activities.classes.definitions import NODE_TYPES, find_definition, unknown_successor
from sealflow.activities.classes.nodes import AgentNode, GraphContext, HumanInputRequired, NodeResult, TenantContext
from sealflow.activities.errors import NodeError
from sealflow.activities.node_api.approvals import unanswered
from sealflow.activities.node_api.context import NodeContext
from sealflow.activities.node_api.registry import node
from sealflow.activities.node_api.results import Routed
from sealflow.activities.node_support.bookkeeping import answers_so_far
from sealflow.activities.node_support.surroundings import flow_of, is_repeated, registry_of, scope_input, scope_outputs
from sealflow.activities.user_code.calling import call_python
from sealflow.flows.catalog import Execution, Settings
from sealflow.flows.chasing import Chasing, Name
from sealflow.flows.scheduler.events.people import NeedsInput
from sealflow.flows.validation import describe_invalid


class PythonClass(Settings):
    """Calls `run` on the instance that is registered under the flow's name and the node's."""


async def run_class(settings: PythonClass, context: NodeContext) -> Routed:
    name, definition = (
        context.node_id,
        find_definition(flow_of(context).name, registry_of(context)),
    )
    if name not in definition.nodes:
        raise NodeError(f"the flow '{definition.name}' that this worker has registered lacks it", permanent=True)
    answers = answers_so_far(context)
    try:
        result = await call_python(definition.nodes[name].run, _graph_context(context, answers))
    except HumanInputRequired as question:
        await _ask(context, f"input {len(answers) + 1}", question)
        raise  # Not reached: a question that has no answer yet parks the node.
    if not isinstance(result, NodeResult):
        raise NodeError(f"it returned a {type(result).__name__}: return NodeResult(output, next_node)", permanent=True)
    if result.next_node is not None and not (
        isinstance(result.next_node, str) and result.next_node in definition.nodes
    ):
        problem = unknown_successor(definition, name, result.next_node)
        raise NodeError(f"{problem.cause}: {problem.fix}", permanent=True)
    return Routed(result.output, result.next_node)


class _Asking(Chasing):
    """Who is asked, and how they are chased."""

    model_config = ConfigDict(extra="forbid")
    assign_to: tuple[Name, ...]


async def _ask(context: NodeContext, key: str, question: HumanInputRequired) -> None:
    try:
        asking = _Asking.model_validate({**question.chasing, "assignTo": question.assign_to})
    except ValidationError as error:
        causes = "; ".join(problem.cause for problem in describe_invalid(None, error))
        raise NodeError(f"its request for input is not valid: {causes}", permanent=True) from None
    request: NeedsInput = {
        "type": "needs_input",
        "title": context.node_id,
        "description": question.prompt,
        "schema": question.schema,
    }
    if asking.assign_to:
        request["assignTo"] = list(asking.assign_to)
    if (await context.ask(key, request | asking.as_request_fields(), asking.expires_after)).timed_out:
        raise unanswered(asking)


def _graph_context(context: NodeContext, answers: list[object]) -> GraphContext:
    def copy(value: Any) -> Any:
        return copy_of(context.resolved(value))

    hand_out = partial(copy_lazily, copy=copy) if is_repeated(context) else copy
    return GraphContext(
        TenantContext(context.tenant, context.user.id, context.user.email),
        RunBridge(context, len(answers)),
        CopyOnRead(scope_input(context), hand_out),
        CopyOnRead(scope_outputs(context), hand_out),
        copy(answers[-1]) if answers else None,
    )


def _acts_on(execution: Execution) -> list[object]:
    return [execution.scope_input, execution.input]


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
