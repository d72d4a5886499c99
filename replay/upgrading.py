"""Brings a stored flow up to date, for a new run that continues an old one.

A flow that was compiled under semantics 1 spells out each default as if its author had stated it. The two cannot be
told apart, so the stricter meaning is taken.
"""

from msgspec.structs import replace

from sealflow.flows.catalog import Catalog
from sealflow.flows.model import Flow, Graph, Node

_OLD_DEFAULTS = {"parallel": ("minSuccessRate", 0.5), "human_approval": ("allowSelfApproval", True)}


def upgraded(flow: Flow, semantics: int, catalog: Catalog) -> Flow:
    """The flow with today's defaults and versions of its node types. One that has them is returned as it is."""

    def upgrade_node(node: Node) -> Node:
        outdated = _OLD_DEFAULTS.get(node.type) if semantics == 1 else None
        return replace(
            node,
            settings={name: value for name, value in node.settings.items() if (name, value) != outdated},
            version=catalog[node.type].version if node.type in catalog else node.version,
            bodies=tuple(map(upgrade_graph, node.bodies)),
        )

    def upgrade_graph(graph: Graph) -> Graph:
        return replace(graph, nodes=tuple(map(upgrade_node, graph.nodes)))

    rules = dict(flow.rules)
    for name in ("signOff", "budget") if semantics == 1 else ():
        if rules.get(name, {}).get("approverGroups"):
            rules[name] = rules[name] | {"allowSelfApproval": False}
    current = replace(flow, graph=upgrade_graph(flow.graph), rules=rules)
    return flow if current == flow else current
