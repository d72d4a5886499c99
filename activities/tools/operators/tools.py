"""A tenant's operators, and their methods as tools."""

from functools import lru_cache
from typing import Any
from urllib.parse import urlsplit

from sealflow.activities.connections.kinds import HttpConnection
from sealflow.activities.connections.managed import use_connection
from sealflow.activities.errors import NodeError
from sealflow.activities.node_api.attempt import attempt_of
from sealflow.activities.node_api.context import NodeContext
from sealflow.activities.tools.calling import BoundTool, ToolRef, tool_source
from sealflow.activities.tools.operators.calling import Service, call_method
from sealflow.activities.tools.operators.model import KEY, Method, Operator
from sealflow.flows.errors import NotFound, did_you_mean
from sealflow.store.definitions import Definitions


@lru_cache(maxsize=256)
def parse_operator(document: str) -> Operator:
    return Operator.model_validate_json(document)


async def find_operator(context: NodeContext, name: str) -> Operator:
    operators = Definitions(attempt_of(context).host.services.database, "operator")
    try:
        return parse_operator(await operators.get(context.tenant, name))
    except NotFound as error:
        raise NodeError(str(error), permanent=True) from None


def find_method(operator: Operator, name: str) -> Method:
    methods = {method.name: method for method in operator.methods}
    if name not in methods:
        fix = did_you_mean(name, methods, f"use one of {', '.join(methods)}")
        raise NodeError(f"the operator has no method '{name}': {fix}", permanent=True)
    return methods[name]


def as_tool(context: NodeContext, name: str, operator: Operator, method: Method, *, confirm: bool) -> BoundTool:
    async def run(arguments: dict[str, Any]) -> Any:
        connection = await use_connection(context, operator.connection, HttpConnection)
        service = Service(name, connection.base_url, connection, is_announced=True)
        return await call_method(context, service, method, arguments)

    async def locate() -> str | None:
        return urlsplit((await use_connection(context, operator.connection, HttpConnection)).base_url).hostname

    # A model is not asked for the key: it might give two different requests the same one.
    schema = method.input_schema | {
        "properties": {argument: part for argument, part in method.arguments.items() if argument != KEY},
        "required": [argument for argument in method.input_schema.get("required", ()) if argument != KEY],
    }
    source = operator.plugin_id or name
    return BoundTool(
        method.name, method.description, schema, run, confirm, not method.repeatable, source, locate=locate
    )


@tool_source("operator")
async def _bind(ref: ToolRef, context: NodeContext) -> list[BoundTool]:
    """`name` is an operator, for all its methods, or `operator.method`."""
    name, _, chosen = ref.name.partition(".")
    operator = await find_operator(context, name)
    tools = []
    for method in [find_method(operator, chosen)] if chosen else operator.methods:
        if chosen and ref.description:
            method = method.model_copy(update={"description": ref.description})
        confirm = ref.requires_confirmation or method.needs_sign_off(by_agent=True)
        tools.append(as_tool(context, name, operator, method, confirm=confirm))
    return tools
