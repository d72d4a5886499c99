"""MCP as a source of tools."""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from sealflow.activities.connections.managed import Connections
from sealflow.activities.errors import NodeError
from sealflow.activities.node_api.context import NodeContext
from sealflow.activities.tools.calling import BoundTool, ToolRef, tool_source
from sealflow.activities.tools.mcp.servers import Server, registered_server
from sealflow.activities.tools.mcp.tools import Result, as_tool, find_tool, list_tools, plain_result
from sealflow.activities.tools.mcp.transports import Transport, described_server
from sealflow.flows.catalog import Settings
from sealflow.flows.checks.casts import declared_types
from sealflow.flows.request_retries import RetryPolicy
from sealflow.flows.values import decode


async def server_with(context: NodeContext, server_name: str, tool: str) -> Server:
    """The named server, or else the only registered one that has the tool."""
    if server_name:
        return await registered_server(context, server_name)
    servers = [await registered_server(context, name) for name in await Connections.of(context).named("mcp")]
    listings = await context.gather(list_tools(context, server) for server in servers)
    having = [server for server, tools in zip(servers, listings, strict=True) if tool in tools]
    if len(having) == 1:
        return having[0]
    who = " and ".join(server.name for server in having) + " each have" if having else "no registered MCP server has"
    raise NodeError(f"{who} a tool '{tool}': name its server", permanent=True)


class _Wanted(Settings):
    """One tool of a server, and what a flow says of it."""

    name: str
    description: str | None = None
    parameters: dict[str, Any] | None = None
    requires_confirmation: bool = False


class _Config(Settings):
    server: Transport | None = None
    retry: RetryPolicy | None = None
    box: bool = False
    filter: list[_Wanted] | None = None
    outputs: dict[str, dict[str, Any]] = {}
    also: list[ToolRef] = []
    """Further tools and boxes of the same server."""


@tool_source("mcp")
async def _bind(ref: ToolRef, context: NodeContext) -> list[BoundTool]:
    """A tool that is named twice is one tool: as it is first described, and confirmed if either asks for that."""
    tools: dict[str, BoundTool] = {}
    for each in (ref, *_Config.model_validate(ref.config).also):
        for tool in await _tools_of(each, context):
            first = tools.get(tool.name, tool)
            tools[tool.name] = replace(first, mutating=first.mutating or tool.mutating)
    return list(tools.values())


async def _tools_of(ref: ToolRef, context: NodeContext) -> list[BoundTool]:
    """`name` is a registered server, for all its tools, or `server.tool`; unless `config` describes the server."""
    config = _Config.model_validate(ref.config)
    if config.server:
        server, chosen = await described_server(context, config.server), "" if config.box else ref.name
    else:
        name, _, chosen = ref.name.partition(".")
        server = await registered_server(context, name)
    server = replace(server, retry=config.retry)
    wanted = [_Wanted(name=chosen, description=ref.description, parameters=ref.parameters)] if chosen else config.filter
    if wanted is None:
        wanted = [_Wanted(name=name) for name in await list_tools(context, server)]
    tools = []
    for each in wanted:
        tool = as_tool(context, server, await find_tool(context, server, each.name), partial(_shaped, config.outputs))
        _check_parameters(each, tool.schema)
        mutating = tool.mutating or each.requires_confirmation or ref.requires_confirmation
        tools.append(replace(tool, description=each.description or tool.description, mutating=mutating))
    return tools


def _check_parameters(wanted: _Wanted, schema: dict[str, Any]) -> None:
    """What a flow declares of a tool's inputs must agree with the server, in name and type."""
    theirs = schema.get("properties", {})
    for name, declared in (wanted.parameters or {}).get("properties", {}).items():
        if name not in theirs and schema.get("additionalProperties", False) is False:
            cause = f"it takes ({', '.join(theirs)}), and not '{name}'"
        elif (takes := declared_types(theirs.get(name))) and not _overlap(declared_types(declared), takes):
            cause = f"'{name}' is of the type {' or '.join(sorted(takes))}"
        else:
            continue
        raise NodeError(f"the tool '{wanted.name}' is not as the flow declares it: {cause}", permanent=True)


def _overlap(declared: set[str], taken: set[str]) -> bool:
    return not declared or bool(declared & taken) or ("integer" in declared and "number" in taken)


def _shaped(outputs: dict[str, dict[str, Any]], result: Result) -> Any:
    """The result as the flow's declared outputs need it. A server may give their JSON only as text."""
    if [schema.get("type") for schema in outputs.values()] == ["string"]:
        return result.fields.get(next(iter(outputs)), result.text or plain_result(result))
    if outputs and result.structured is None:
        with suppress(ValueError, RecursionError):
            return decode(result.text)
    return plain_result(result)
