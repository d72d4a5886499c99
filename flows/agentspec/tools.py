"""Tools and toolboxes, each read into the JSON of a `ToolRef`.

| Component | `source` | `config` |
|---|---|---|
| ServerTool, BuiltinTool | `python` | |
| BuiltinTool of type `plsql_exec` | `plsql` | `package`, `procedure`, `standIns`, `outputs` |
| ClientTool | `client` | `outputs` |
| RemoteTool | `remote` | `request`, `outputs` |
| MCPTool, MCPToolBox | `mcp` | `server`, `retry`, and `outputs` for a tool or `box` and `filter` for a box; `also` |
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from sealflow.flows.agentspec.blueprints import Blueprint, once, reads
from sealflow.flows.agentspec.components import Component
from sealflow.flows.agentspec.llms import read_certificates
from sealflow.flows.agentspec.properties import Properties, as_object, declared, matching
from sealflow.flows.agentspec.requests import read_headers, read_request
from sealflow.flows.agentspec.retries import read_retry
from sealflow.flows.agentspec.standard import TOOLS, TRANSPORTS

_STAND_INS = "standIns"


@dataclass(frozen=True)
class ToolReading:
    ref: dict[str, Any]
    inputs: Properties
    outputs: Properties
    registered: tuple[str, ...] = ()
    """The tool's name, if it must be a registered function. This goes in `Blueprint.tools`."""


@once
def read_tool(tool: Component) -> ToolReading:
    """Read any component of `TOOLS` or `TOOLBOXES`."""
    inputs, outputs = declared(tool, "inputs") or {}, declared(tool, "outputs") or {}
    source, config = "python", {}
    if tool.type == "ClientTool":
        source = "client"
    elif tool.type == "RemoteTool":
        source = "remote"
        config["request"], inputs = read_request(tool)
    elif tool.type in ("MCPTool", "MCPToolBox"):
        source, config = "mcp", _read_mcp(tool)
    elif tool.type == "BuiltinTool" and tool.need("tool_type", str) == "plsql_exec":
        source, config = "plsql", _read_procedure(tool)
    ref = _describe(tool) | {"source": source, "config": config}
    if tool.type != "MCPToolBox":
        config["outputs"] = outputs
        ref["parameters"] = as_object(inputs)
    return ToolReading(ref, inputs, outputs, (tool.name,) if source == "python" else ())


def grouped_by_server(refs: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """An MCP server's tools and boxes may overlap, so the first of each server carries the others."""
    groups: dict[int, list[dict[str, Any]]] = {}
    for ref in refs:
        groups.setdefault(id(ref["config"].get("server", ref)), []).append(ref)
    return [first | {"config": first["config"] | {"also": rest}} if rest else first for first, *rest in groups.values()]


def _describe(tool: Component) -> dict[str, Any]:
    return {
        "name": tool.name,
        "description": tool.get("description", str),
        "requiresConfirmation": tool.get("requires_confirmation", bool) or False,
    }


def _read_procedure(tool: Component) -> dict[str, Any]:
    configuration = tool.get("configuration", dict) or {}
    package, procedure = configuration.get("package_name"), configuration.get("procedure_name")
    if not (procedure and isinstance(procedure, str) and isinstance(package, str | None)):
        tool.refuse(
            "MISSING_FIELD", "names no procedure", "give `package_name` and `procedure_name` in `configuration`"
        )
    names = [".".join(filter(None, (package, procedure))).upper(), tool.name.upper()]
    return {"package": package, "procedure": procedure, _STAND_INS: names}


def stand_ins(settings: Any) -> Iterator[str]:
    """The names of the functions that may stand in for the procedures anywhere in a node's settings."""
    if isinstance(settings, dict):
        if settings.get("source") == "plsql" and isinstance(settings.get("config"), dict):
            yield from settings["config"].get(_STAND_INS, ())
        settings = list(settings.values())
    for member in settings if isinstance(settings, list) else ():
        yield from stand_ins(member)


def _read_mcp(tool: Component) -> dict[str, Any]:
    transport = tool.child("client_transport", TRANSPORTS)
    config = {"server": _read_transport(transport), "retry": read_retry(tool) or read_retry(transport)}
    if tool.type == "MCPTool":
        return config
    entries = tool.get("tool_filter", list)
    return config | {"box": True, "filter": None if entries is None else [_read_filter(tool, one) for one in entries]}


def _read_filter(box: Component, entry: Any) -> dict[str, Any]:
    if isinstance(entry, str):
        return {"name": entry}
    spec = box.expect("tool_filter", entry, ["MCPToolSpec"])
    inputs, outputs = declared(spec, "inputs"), declared(spec, "outputs") or {}
    if [schema.get("type") for schema in outputs.values()] not in ([], ["string"]):
        spec.report("INVALID_PROPERTY", "has outputs that are not one string", "declare one string, or none")
    return _describe(spec) | {"parameters": as_object(inputs) if inputs else None}


@once
def _read_transport(transport: Component) -> dict[str, Any]:
    """`secretEnv` and `secretHeaders` name secrets that hold JSON objects."""
    seconds = (transport.get("session_parameters", dict) or {}).get("read_timeout_seconds") or 60
    if type(seconds) not in (int, float) or seconds < 0:
        transport.refuse("INVALID_FIELD", "has a wrong `read_timeout_seconds`", "give a number above 0")
    server = {"name": transport.name, "timeoutSeconds": seconds}
    if transport.type == "StdioTransport":
        return server | {
            "transport": "stdio",
            "command": transport.need("command", str),
            "args": [str(argument) for argument in transport.get("args", list) or ()],
            "env": transport.get("env", dict) or {},
            "secretEnv": transport.secrets("credential_env"),
            "cwd": transport.get("cwd", str),
        }
    return server | {
        "transport": "sse" if transport.type.startswith("SSE") else "http",
        "url": transport.need("url", str),
        **read_headers(transport),
        "certificates": read_certificates(transport),
        "oauth": transport.value("auth") and _read_oauth(transport.child("auth", ["OAuthConfig"])),
    }


def _read_oauth(auth: Component) -> dict[str, Any]:
    """`clientId` and `clientSecret` are the names of secrets."""
    client = auth.child("client", ["OAuthClientConfig"])
    scopes = auth.value("scopes") or []
    return {
        "issuer": auth.get("issuer", str),
        "tokenUrl": (auth.get("endpoints", dict) or {}).get("token_endpoint"),
        "scopes": scopes.split() if isinstance(scopes, str) else auth.get("scopes", list) or [],
        "resource": auth.get("resource", str),
        "clientId": client.secret("client_id"),
        "clientSecret": client.secret("client_secret"),
    }


@reads("ToolNode")
def read_tool_node(node: Component) -> Blueprint:
    tool = read_tool(node.child("tool", TOOLS))
    inputs, outputs = matching(node, "inputs", tool.inputs), matching(node, "outputs", tool.outputs)
    return Blueprint("agentspec_tool", inputs, outputs, {"tool": tool.ref}, tools=tool.registered)
