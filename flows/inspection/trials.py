"""Cuts one node out of a flow, so that it can be tried alone."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from msgspec.structs import replace

from sealflow.flows.errors import InvalidInput, NotFound, Problem, did_you_mean
from sealflow.flows.model import ENTRY, Edge, Flow, Graph, Node


def isolate(flow: Flow, node_id: str, node_input: Any, outputs: dict[str, Any]) -> tuple[Flow, list[Any]]:
    """Build a flow that runs one node after stubs for `outputs` and its input. Returns it and the stubs' values.

    The values stay out of the flow, as a trace's attachment cannot be redacted.
    """
    nodes = {node.id: node for graph in reversed(list(flow.graph.walk())) for node in graph.nodes}
    if node_id not in nodes:
        raise NotFound(f"the flow has no node '{node_id}': {did_you_mean(node_id, nodes, 'give a node id')}")
    others = nodes.keys() - {node_id}
    for name in outputs.keys() - others:
        fix = did_you_mean(name, others, "name another node of the flow by its id")
        raise InvalidInput(Problem("UNKNOWN_NODE", f"there is no earlier node '{name}' to give an output for", fix))
    tried = nodes[node_id]
    earlier = [(name, nodes[name].primary, nodes[name].writes) for name in outputs]
    # Explicit data flow takes its values from the members of the input.
    slots = {slot: name for name, slot in tried.bindings.items() if name in _members(node_input)}
    chain = [
        Node(name, "given", {"position": position}, primary=primary, writes=writes)
        for position, (name, primary, writes) in enumerate([*earlier, (f"input of {node_id}", None, slots)])
    ]
    ids = [ENTRY, *(node.id for node in chain), node_id]
    graph = Graph((*chain, tried), tuple(Edge(*ends) for ends in pairwise(ids)), (node_id,))
    return replace(flow, graph=graph, inputs=(), closed=False), [*outputs.values(), node_input]


def nodes_before(top: Graph, node_id: str) -> Iterator[Node]:
    """Yield the nodes, at any depth, that may run before this node and so may decide whether it runs."""
    for graph in top.walk():
        nodes = {node.id: node for node in graph.nodes}
        around = [node for node in graph.nodes if any(inner.id == node_id for inner in _inside(node))]
        yield from around
        pending = [node.id for node in around] + ([node_id] if node_id in nodes else [])
        sources: dict[str, list[str]] = {}
        for edge in graph.edges:
            sources.setdefault(edge.target, []).append(edge.source)
        # Where a failure drops the remaining entry edges, any node of the graph may depend on any other.
        pending = list(nodes) if pending and graph.gives_up else [one for to in pending for one in sources.get(to, ())]
        while pending:
            if node := nodes.pop(pending.pop(), None):
                yield from (node, *_inside(node))
                pending += sources.get(node.id, ())


def _inside(node: Node) -> Iterator[Node]:
    return (inner for body in node.bodies for inner in body.all_nodes())


def _members(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}
