"""What a flow's nodes need of their tenant: connections, operators, MCP servers and procedures."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel, ValidationError

from sealflow.activities.agents.toolkits import as_ref
from sealflow.activities.connections.kinds import DatabaseConnection
from sealflow.activities.connections.managed import Connections
from sealflow.activities.registry import Registry
from sealflow.activities.services import Services
from sealflow.activities.tools.calling import ToolRef
from sealflow.activities.tools.mcp.servers import REGISTER_SERVER, server_named
from sealflow.activities.tools.operators.tools import parse_operator
from sealflow.activities.tools.procedures import LIST_PROCEDURE, allows, procedure_of, stand_in
from sealflow.flows.errors import Problem, did_you_mean
from sealflow.flows.inspection.reach import always_run, blocks_every_end
from sealflow.flows.model import Flow, Node
from sealflow.store.definitions import Definitions


class Need(NamedTuple):
    subject: Literal["connection", "operator", "server", "procedure"]
    name: str
    connection: str | None = None
    """The connection that a procedure must be called over."""


def _tools_in(value: Any, member: str = "") -> Iterator[ToolRef]:
    if isinstance(value, ToolRef) or (isinstance(value, str) and member == "tools"):
        yield as_ref(value)
    elif isinstance(value, BaseModel):
        for name, inner in value:
            yield from _tools_in(inner, name)
    elif isinstance(value, list | tuple | dict):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _tools_in(inner, member)


def tools_of(node: Node, registry: Registry) -> list[ToolRef]:
    """Return the tools that the node calls, in the form in which an agent would name them."""
    settings, kind = node.settings, registry.node_types.get(node.type)
    if node.type == "operator":
        return [ToolRef(source="operator", name=settings["operator"])]
    if node.type in ("procedure", "builtin_tool"):
        name = settings.get("procedure") or settings["tool"]
        return [ToolRef(source=node.type.removesuffix("_tool"), name=name, config=settings)]
    if kind and kind.group in ("Agents", "Agent Spec"):
        with suppress(ValidationError):  # Settings that templates fill in are known only as the node starts.
            return list(_tools_in(kind.settings.model_validate(settings)))
    return []


def _need_of(tool: ToolRef) -> Need | None:
    connection = tool.config.get("connection")
    match tool.source:
        case "operator":
            return Need("operator", tool.name.partition(".")[0])
        case "mcp" if not tool.config.get("server"):
            return Need("server", tool.name.partition(".")[0])
        case "procedure" | "plsql":
            return Need("procedure", procedure_of(tool), connection)
        case "builtin" if connection or tool.config.get("tool", tool.name) in ("web_search", "text_to_image"):
            return Need("connection", connection or tool.config.get("tool", tool.name))
    return None


def _named_by(node: Node, registry: Registry) -> Iterator[tuple[Need, ToolRef | None]]:
    settings = node.settings
    if node.type == "mcp_tool" and settings.get("toolServer"):
        yield Need("server", settings["toolServer"]), None
    elif node.type == "k8s_sandbox_run":
        yield Need("connection", settings["connection"]), None
    yield from ((need, tool) for tool in tools_of(node, registry) if (need := _need_of(tool)))


def needs_of(flow: Flow, registry: Registry) -> list[tuple[Node, Need]]:
    """Return the needs that a flow names literally, except procedures that a registered function replaces."""
    if "needs" not in flow.prepared:
        nodes = (node for node in flow.graph.all_nodes() if not (node.bypass or node.late_settings))
        flow.prepared["needs"] = [(node, *named) for node in nodes for named in _named_by(node, registry)]
    return [
        (node, need)
        for node, need, tool in flow.prepared["needs"]
        # The workers of a task queue have functions of their own.
        if "{{" not in need.name
        and not (tool and tool.source == "plsql" and (node.policy.queue or stand_in(tool, registry)))
    ]


async def _missing_problem(services: Services, tenant: str, need: Need) -> Problem | None:
    connections = Connections(services, tenant)
    if need.subject == "server":
        servers = await connections.named("mcp")
        fix = did_you_mean(need.name, servers, REGISTER_SERVER)
        missing = Problem("MISSING_CONNECTION", f"there is no MCP server '{need.name}'", fix)
        return None if server_named(need.name, servers) else missing
    if need.subject == "procedure":
        if need.connection and (
            problem := await _missing_problem(services, tenant, Need("connection", need.connection))
        ):
            return problem
        for name in [need.connection] if need.connection else await connections.named("postgresql", "oracle"):
            if isinstance(found := await connections.get(name), DatabaseConnection) and allows(found, need.name):
                return None
        return Problem("MISSING_PROCEDURE", f"no database connection lets flows call {need.name}", LIST_PROCEDURE)
    defined = await Definitions(services.database, need.subject).all(tenant)
    if need.name not in defined:
        fix = did_you_mean(need.name, defined, f"add it with `sealflow {need.subject}s set`")
        return Problem(f"MISSING_{need.subject.upper()}", f"there is no {need.subject} '{need.name}'", fix)
    if need.subject == "operator":
        return await _missing_problem(
            services, tenant, Need("connection", parse_operator(defined[need.name]).connection)
        )
    return None


async def unmet_needs(services: Services, tenant: str, flow: Flow) -> list[Problem]:
    """Return a problem for each need that the tenant lacks. If a run might skip the node, that is only a warning."""
    needs = needs_of(flow, services.registry)
    absent = {need: await _missing_problem(services, tenant, need) for need in {need for _, need in needs}}
    if not (unmet := [(node, problem) for node, need in needs if (problem := absent[need])]):
        return []
    unmet_nodes = {id(node) for node, _ in unmet}
    certain = (
        unmet_nodes if blocks_every_end(flow.graph, unmet_nodes) else {id(node) for node in always_run(flow.graph)}
    )
    return [replace(problem, node=node.id, warning=id(node) not in certain) for node, problem in unmet]
