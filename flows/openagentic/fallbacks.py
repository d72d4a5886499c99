"""Gives a node a copy of its fallback node, as its last body. The copy runs alone: its edges are not followed."""

from collections.abc import Iterator, Mapping

from msgspec.structs import replace

from sealflow.flows.errors import Problem, did_you_mean
from sealflow.flows.model import ENTRY, Edge, Graph, Node


def fallback_edges(nodes: Mapping[str, Node]) -> list[Edge]:
    """An edge from each node to its fallback node. These carry no value, and serve only to check the order."""
    named = ((node, node.policy.fallback.node_id) for node in nodes.values() if node.policy.fallback)
    return [Edge(node.id, target) for node, target in named if target is not None and target in nodes]


def attach_fallbacks(nodes: Mapping[str, Node], has_body: Mapping[str, object]) -> Iterator[Problem]:
    for node in nodes.values():
        if not node.policy.fallback or (name := node.policy.fallback.node_id) is None:
            continue
        if name not in nodes:
            fix = did_you_mean(name, nodes, "name a node by its id")
            yield Problem("INVALID_ERRORRECOVERY", f"its fallback '{name}' is not a node", fix, node.id)
        elif name in has_body:
            cause = f"its fallback '{name}' has branches, and a fallback node runs alone"
            yield Problem("INVALID_ERRORRECOVERY", cause, "use an error edge instead", node.id)
        else:
            copy = replace(nodes[name], bodies=(), policy=replace(nodes[name].policy, fallback=None, on_error="stop"))
            node.bodies += (Graph((copy,), (Edge(ENTRY, name),), outputs=(name,), isolated=False),)
