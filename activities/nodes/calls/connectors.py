"""Nodes that call one tool of a source: an MCP server, an operator, a database procedure, or a built-in tool."""

import re
from contextlib import suppress
from functools import partial
from typing import Any, Literal

from pydantic import AliasChoices, Field, Json

from sealflow.activities.node_api.context import NodeContext
from sealflow.activities.node_api.registry import node
from sealflow.activities.node_api.required_values import missing_value, require_values, tolerates_missing_values
from sealflow.activities.sandbox import evaluate
from sealflow.activities.tools import builtin as builtin_tools
from sealflow.activities.tools import procedures
from sealflow.activities.tools.calling import BoundTool, call_tool
from sealflow.activities.tools.mcp import toolboxes
from sealflow.activities.tools.mcp.tools import as_tool, find_tool, whole_result
from sealflow.activities.tools.operators import tools as operators
from sealflow.activities.tools.sign_off import needs_approval
from sealflow.flows.catalog import Execution, Settings, no_input
from sealflow.flows.checks.casts import declared_types
from sealflow.flows.templates.rendering import MISSING, dig, parse
from sealflow.flows.values import as_text, decode

_ARGUMENTS = (
    "By name, with templates at any depth. Text becomes the type that the tool declares. "
    "Without them, the tool gets the members of the node's input that it has parameters for."
)
_PATH = re.compile(r"(secret:\s*)?[\w$][\w$-]*([. ][\w$][\w$-]*)*")
_OF_A_MODEL_REPLY = ("content", "model", "usage", "provider")


def _coerced(arguments: dict[str, Any], schema: dict[str, Any]) -> dict[str, Any]:
    """Convert arguments to the declared types.

    Templates and forms give text for a number, and a number for an id. A blank is left out unless text is allowed.
    """
    coerced = {}
    for name, value in arguments.items():
        types = declared_types(dig(schema, ["properties", name])) - {"null"}
        if types == {"string"} and value is not None:
            value = as_text(value)
        elif types and "string" not in types and isinstance(value, str):
            if not value.strip():
                continue
            with suppress(ValueError, RecursionError):
                value = decode(value)
        coerced[name] = value
    return coerced


def _from_input(context: NodeContext, schema: dict[str, Any]) -> dict[str, Any]:
    offered = context.input if isinstance(context.input, dict) else {}
    return {name: offered[name] for name in schema.get("properties", ()) if name in offered}


def _is_shown(context: NodeContext, tool: BoundTool) -> bool:
    """Whether an approver sees the call's arguments."""
    return tool.mutating and needs_approval(context, tool.name)


async def _call(context: NodeContext, tool: BoundTool, schema: dict[str, Any], written: dict[str, Any] | None) -> Any:
    if _is_shown(context, tool):
        require_values(context, arguments=written)
    arguments = _from_input(context, schema) if written is None else context.templates.fill(written)
    return await call_tool(context, tool, _coerced(arguments, schema))


def _acts_on(execution: Execution) -> Any:
    """The node's input, unless its arguments are written out and none is blank or JavaScript."""
    written = execution.settings.get("arguments")
    return (
        None if written and not any(value == "" or _is_script(value) for value in written.values()) else execution.input
    )


_connector = partial(node, group="Tools", is_service=True, acts_on=_acts_on)


class McpTool(Settings):
    """Calls a tool of a registered MCP server. One that is not known to be read-only waits for sign-off."""

    tool_name: str = Field(min_length=1)
    tool_server: str = Field(
        "",
        validation_alias=AliasChoices("toolServer", "serverName"),
        description="By default, the one server that has the tool.",
    )
    arguments: Json[dict[str, Any]] | dict[str, Any] | None = Field(
        None,
        validation_alias=AliasChoices("arguments", "toolArgs", "toolParams"),
        description=f"{_ARGUMENTS} One whole `{{{{ ... }}}}` that is not a path is JavaScript over `input`.",
    )


def _is_script(written: Any) -> bool:
    source = written.strip() if isinstance(written, str) else ""
    if not (source.startswith("{{") and source.endswith("}}")):
        return False
    first = parse(source)[0]
    return isinstance(first, str) or not _PATH.fullmatch(first.text)


async def _argument(context: NodeContext, written: Any, *, required: bool) -> Any:
    if not _is_script(written):
        if required:
            require_values(context, arguments=written)
        return context.templates.fill(written)
    value = await evaluate(context, written.strip()[2:-2], {"input": context.input}, undefined=MISSING)
    if value is MISSING and required and not tolerates_missing_values(context):
        raise missing_value(f"{written.strip()} is undefined, and `arguments` needs a value: add a default with `??`")
    return None if value is MISSING else value


@_connector(
    "mcp_tool", version=2, earlier_versions=(1,), primary="content", literal=("toolName", "toolServer", "serverName")
)
async def mcp_tool(settings: McpTool, context: NodeContext) -> Any:
    server = await toolboxes.server_with(context, settings.tool_server, settings.tool_name)
    tool = await find_tool(context, server, settings.tool_name)
    bound = as_tool(context, server, tool, whole_result)
    required, written = _is_shown(context, bound), settings.arguments or {}
    arguments = {name: await _argument(context, part, required=required) for name, part in written.items()}
    if all(value in ("", None) for value in arguments.values()):
        ignored = _OF_A_MODEL_REPLY if isinstance(context.input, dict) and "usage" in context.input else ()
        arguments |= {
            name: value
            for name, value in _from_input(context, tool.input_schema).items()
            if isinstance(value, str | int | float) and not name.startswith("__") and name not in ignored
        }
    return await call_tool(context, bound, _coerced(arguments, tool.input_schema))


class CallOperator(Settings):
    """Calls a method of an operator. A write waits for sign-off, unless the method says otherwise."""

    operator: str = Field(min_length=1)
    method: str = Field(min_length=1)
    arguments: dict[str, Any] | None = Field(None, description=_ARGUMENTS)


@_connector("operator", version=2, earlier_versions=(1,), literal=("operator", "method"))
async def call_operator(settings: CallOperator, context: NodeContext) -> Any:
    operator = await operators.find_operator(context, settings.operator)
    method = operators.find_method(operator, settings.method)
    tool = operators.as_tool(context, settings.operator, operator, method, confirm=method.needs_sign_off())
    written = settings.arguments or {}
    require_values(context, arguments=[part for name, part in written.items() if method.request.is_in_url(name)])
    return await _call(context, tool, method.input_schema, settings.arguments)


class CallProcedure(procedures.Procedure):
    """Calls a stored procedure of PostgreSQL or Oracle, and outputs its OUT parameters."""

    arguments: dict[str, Any] = Field({}, description="By name, with templates at any depth.")


@_connector("procedure", acts_on=no_input, literal=("procedure", "connection"))
async def call_procedure(settings: CallProcedure, context: NodeContext) -> Any:
    arguments, run = context.templates.fill(settings.arguments), partial(procedures.call_procedure, context, settings)
    once = not await procedures.is_repeatable(context, settings)
    locate = partial(procedures.host_of, context, settings)
    return await call_tool(
        context, BoundTool(settings.procedure, "", {}, run, at_most_once=once, locate=locate), arguments
    )


class CallBuiltinTool(Settings):
    """Reads a web page, searches the web, or draws an image."""

    tool: Literal["read_web_page", "web_search", "text_to_image"]
    connection: str | None = Field(None, description="Its provider. By default, the connection named as the tool.")
    arguments: dict[str, Any] | None = Field(None, description=_ARGUMENTS)


@_connector("builtin_tool", version=2, earlier_versions=(1,), literal=("connection",))
async def call_builtin_tool(settings: CallBuiltinTool, context: NodeContext) -> Any:
    tool = builtin_tools.as_tool(context, settings.tool, settings.connection)
    require_values(context, url=(settings.arguments or {}).get("url"))
    return await _call(context, tool, tool.schema, settings.arguments)
