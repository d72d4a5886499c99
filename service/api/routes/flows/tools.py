"""The tools that a palette offers."""

import asyncio
from typing import Any, Unpack

from sealflow.activities.connections.authentication import masked
from sealflow.activities.connections.kinds import McpConnection
from sealflow.activities.connections.managed import Connections
from sealflow.activities.tools.builtin import BUILTIN_TOOLS
from sealflow.activities.tools.mcp.opening import pool_of
from sealflow.activities.tools.mcp.servers import Server
from sealflow.activities.tools.operators.tools import parse_operator
from sealflow.flows.errors import SealflowError
from sealflow.service.api.responses import Reply
from sealflow.service.api.routing import Call, route
from sealflow.service.replies.catalog import ToolInfo, ToolList, ToolNode, ToolSource
from sealflow.store.definitions import Definitions

_SECONDS = 10
"""How long the palette waits for an MCP server. A slower server goes on starting in the background."""


def _entry(
    source: ToolSource, name: str, description: str, schema: Any, sign_off: bool, /, **node: Unpack[ToolNode]
) -> ToolInfo:
    return {
        "source": source,
        "name": name,
        "description": description,
        "inputSchema": schema,
        "needsSignOff": sign_off,
        "node": node,
    }


async def _mcp_tools(call: Call, name: str, unreachable: dict[str, str]) -> list[ToolInfo]:
    resources, connection = call.services.resources, await Connections(call.services, call.tenant).get(name)
    assert isinstance(connection, McpConnection)
    pool = await pool_of(resources)
    try:
        async with asyncio.timeout(_SECONDS):
            server = await Server.of(resources, call.tenant, name, connection)
            tools = await pool.tools(server)
    except (SealflowError, TimeoutError) as error:
        unreachable[name] = masked(name, connection, error) or f"it did not answer in {_SECONDS} s"
        return []
    return [
        _entry(
            *("mcp", f"{name}.{tool.name}", tool.description or "", tool.input_schema, server.needs_sign_off(tool)),
            type="mcp_tool",
            data={"toolServer": name, "toolName": tool.name},
        )
        for tool in tools.values()
    ]


@route("GET", "/api/tools", "runner or viewer")
async def list_tools(call: Call) -> Reply[ToolList]:
    """Every tool, each with a node that calls it. `unreachable` says why an MCP server's are missing."""
    return Reply(await offered_tools(call))


async def offered_tools(call: Call) -> ToolList:
    tools = [
        _entry("python", name, tool.description, tool.schema, tool.mutating, type="tool", data={"tool": name})
        for name, tool in call.services.registry.tools.items()
    ]
    tools += [
        _entry("builtin", name, tool.description, tool.schema, False, type="builtin_tool", data={"tool": name})
        for name, tool in BUILTIN_TOOLS.items()
    ]
    tools += [
        _entry(
            *("operator", f"{name}.{method.name}", method.description, method.input_schema, method.needs_sign_off()),
            type="operator",
            data={"operator": name, "method": method.name},
        )
        for name, document in (await Definitions(call.services.database, "operator").all(call.tenant)).items()
        for method in parse_operator(document).methods
    ]
    unreachable: dict[str, str] = {}
    servers = await Connections(call.services, call.tenant).named("mcp")
    for listed in await asyncio.gather(*(_mcp_tools(call, name, unreachable) for name in servers)):
        tools += listed
    return {"tools": tools, "unreachable": unreachable}
