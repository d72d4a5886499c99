"""Reads an Agent Spec document into the flow model, and reports every problem at once."""

import re
from typing import Any

from sealflow.flows.agentspec.blueprints import read_node
from sealflow.flows.agentspec.components import Broken, Component, Findings, Unreadable, synthetic_component
from sealflow.flows.agentspec.graphs import read_graph
from sealflow.flows.agentspec.properties import Properties
from sealflow.flows.agentspec.resolving import ENTRIES, REFERENCE, Resolver
from sealflow.flows.agentspec.standard import AGENTS, LLM_CONFIGS, NODES, TOOLS
from sealflow.flows.catalog import Catalog
from sealflow.flows.errors import Problem
from sealflow.flows.limits import Limits
from sealflow.flows.model import Flow, Graph, Input
from sealflow.flows.validation import read_settings

_OLDEST, _NEWEST = "25.4.0", "26.3.1"


def is_agentspec(document: dict[str, Any]) -> bool:
    return any(key in document for key in ("component_type", REFERENCE, ENTRIES))


def read_agentspec(
    document: dict[str, Any], name: str, catalog: Catalog, limits: Limits, problems: list[Problem]
) -> Flow | None:
    _check_version(document.get("agentspec_version", document.get("air_version")), problems)
    findings = Findings(problems)
    try:
        flow = _read_root(Resolver(findings, limits).resolve(document), name, findings)
    except Unreadable:
        flow = None
    except RecursionError:
        problems.append(Problem("TOO_DEEP", "its components are nested too deeply", "use fewer levels"))
        flow = None
    if flow:
        limits.check("flow_nodes", sum(1 for _ in flow.graph.all_nodes()), "the number of nodes in the flow")
        for node in flow.graph.all_nodes():
            read_settings(node.id, catalog[node.type], node.settings, problems)
        flow.inline_secrets.update(findings.secrets)
    problems[:] = dict.fromkeys(problems)
    return flow


def _check_version(version: Any, problems: list[Problem]) -> None:
    """No feature is gated by version, because published documents often declare too low a one."""
    if version is None:
        return
    fix = f"declare a version from {_OLDEST} to {_NEWEST}"
    if not re.fullmatch(r"\d{1,4}\.\d{1,4}\.\d{1,4}", str(version)):
        problems.append(Problem("INVALID_VERSION", f"'{version}' is not an Agent Spec version", fix))
    elif _numbers(version) < _numbers(_OLDEST):
        problems.append(Problem("INVALID_VERSION", f"Agent Spec {version} is older than any release", fix))
    elif _numbers(version) > _numbers(_NEWEST):
        cause = f"Agent Spec {version} is newer than {_NEWEST}, so fields that it adds are ignored"
        problems.append(Problem("NEWER_VERSION", cause, "check that the flow does not rely on them", warning=True))


def _numbers(version: str) -> list[int]:
    return [int(part) for part in version.split(".")]


def _read_root(root: Any, name: str, findings: Findings) -> Flow:
    if isinstance(root, Broken):
        raise Unreadable
    component = _as_flow(root) if isinstance(root, Component) else None
    if component is None:
        cause = f"the document holds {root if isinstance(root, Component) else 'only entries'}, and nothing to run"
        fix = "supply it to a flow or an agent with --components"
        findings.problems.append(Problem("NOTHING_TO_RUN", cause, fix, warning=True))
        return Flow(name, Graph((), ()))
    graph = read_graph(component).graph
    start = graph.entry
    inputs = tuple(
        Input(title, start.id, schema, required="default" not in schema, casts=True)
        for title, schema in start.settings["inputs"].items()
    )
    return Flow(root.name or name, graph, inputs, closed=True)


def _as_flow(root: Component) -> Component | None:
    """Wrap a lone node, agent, tool or model in a flow. Returns None for a component that cannot run."""
    if root.type == "Flow":
        return root
    if root.type in NODES and root.type not in ("StartNode", "EndNode"):
        return _flow_around(root)
    if root.type in AGENTS:
        return _flow_around(
            synthetic_component(root.findings, "AgentNode", root.name or root.id, agent=root, alone=True)
        )
    if root.type in TOOLS:
        return _flow_around(synthetic_component(root.findings, "ToolNode", root.name or root.id, tool=root))
    if root.type in LLM_CONFIGS:
        fields = {"llm_config": root, "prompt_template": "{{prompt}}"}
        return _flow_around(synthetic_component(root.findings, "LlmNode", root.name or root.id, **fields))
    return None


def _flow_around(node: Component) -> Component:
    def listed(properties: Properties) -> list[dict[str, Any]]:
        return [schema | {"title": title} for title, schema in properties.items()]

    findings, blueprint = node.findings, read_node(node)
    start = synthetic_component(findings, "StartNode", f"{node.id}.start", inputs=listed(blueprint.inputs))
    end = synthetic_component(findings, "EndNode", f"{node.id}.end", outputs=listed(blueprint.outputs))
    edges = [synthetic_component(findings, "ControlFlowEdge", "start", from_node=start, to_node=node)]
    for branch in blueprint.branches:
        edges.append(
            synthetic_component(findings, "ControlFlowEdge", branch, from_node=node, from_branch=branch, to_node=end)
        )
    return synthetic_component(
        findings, "Flow", node.id, start_node=start, nodes=[start, node, end], control_flow_connections=edges
    )
