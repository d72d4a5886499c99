from typing import Any

from pydantic import Field

from sealflow.activities.errors import NodeError
from sealflow.activities.functions.definitions import NODE_TYPE, code_name, find_function
from sealflow.activities.functions.running import run_function
from sealflow.activities.node_api.context import NodeContext
from sealflow.activities.node_api.registry import node
from sealflow.activities.node_support.surroundings import registry_of
from sealflow.flows.catalog import Settings


class CallFunction(Settings):
    """Runs a function that is registered with `@flow`, on the members of the input that it has parameters for."""

    function: str = Field(min_length=1, description="The flow's name.")


@node(NODE_TYPE, group="Tools", tools=lambda settings: [code_name(settings.function)], literal=("function",))
async def function_node(settings: CallFunction, context: NodeContext) -> Any:
    if (function := find_function(settings.function, registry_of(context))) is None:
        raise NodeError(f"no @flow '{settings.function}' is registered: pass its file with --app", permanent=True)
    return await run_function(context, function, function.arguments_in(context.input))
