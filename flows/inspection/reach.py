"""Finds the nodes that every run of a flow must pass through."""

from collections.abc import Collection, Iterator

from sealflow.flows.model import ENTRY, Edge, Graph, Node


def always_run(graph: Graph) -> Iterator[Node]:
    """The nodes that every run reaches unless something fails: no branch, error edge or loop is on the way."""
    nodes = {node.id: node for node in graph.nodes}
    targets: dict[str, list[str]] = {}
    for edge in graph.edges:
        if edge.branch is None and not (edge.on_error or edge.carries):
            targets.setdefault(edge.source, []).append(edge.target)
    pending = [ENTRY]
    while pending:
        for target in targets.get(pending.pop(), ()):
            if node := nodes.pop(target, None):
                pending.append(target)
                yield node


def blocks_every_end(graph: Graph, failing: Collection[int]) -> bool:
    """Whether a graph that must reach an end has no way to one but through these nodes, given by their `id()`."""
    nodes = {node.id: node for node in graph.nodes}
    if graph.result != "end" or not nodes.keys() >= set(graph.outputs):
        return False
    outgoing: dict[str, list[Edge]] = {}
    for edge in graph.edges:
        outgoing.setdefault(edge.source, []).append(edge)
    pending = list(outgoing.get(ENTRY, ()))
    while pending:
        if node := nodes.pop(pending.pop().target, None):
            fails = id(node) in failing or (node.type == "agentspec_flow" and blocks_every_end(node.bodies[0], failing))
            stops = fails and node.policy.on_error != "continue" and not node.policy.fallback
            if node.id in graph.outputs and not stops:
                return False
            pending += (edge for edge in outgoing.get(node.id, ()) if edge.on_error or not stops)
    return True
