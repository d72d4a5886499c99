"""Turns the flat drawing into nested graphs.

On the canvas, a loop's body is whatever its edges lead to. Here it becomes a graph of its own: the nodes
that can be reached only through those edges. An edge from there to any other node is followed once, when
the loop is done.
"""

from collections.abc import Iterable
from dataclasses import dataclass

from msgspec.structs import replace

from sealflow.flows.catalog import Body
from sealflow.flows.model import ENTRY, Edge, Graph, Node


@dataclass(frozen=True)
class Drawing:
    """A flow as it is on the canvas: all its nodes in one flat graph."""

    nodes: dict[str, Node]
    edges: list[Edge]
    bodies: dict[str, Body]
    sinks: list[str]


def reachable(edges: Iterable[Edge]) -> dict[str, None]:
    """The nodes that entry edges lead to, each after one that leads to it."""
    successors: dict[str, list[str]] = {}
    for edge in edges:
        successors.setdefault(edge.source, []).append(edge.target)
    reached: dict[str, None] = {}
    pending = [ENTRY]
    while pending:
        for target in successors.get(pending.pop(), ()):
            if target not in reached:
                reached[target] = None
                pending.append(target)
    return reached


def nest(drawing: Drawing) -> Graph:
    reached = reachable(drawing.edges)
    edges = [edge for edge in drawing.edges if edge.source == ENTRY or edge.source in reached]
    # Inner bodies first: a node is always reached after the one whose body it is in.
    for owner in reversed(reached):
        if owner in drawing.bodies:
            edges = _cut_body(drawing, owner, edges)
    return Graph(
        _members(drawing, edges), tuple(edges), tuple(sink for sink in drawing.sinks if sink in reached), in_turn=True
    )


def _members(drawing: Drawing, edges: list[Edge]) -> tuple[Node, ...]:
    return tuple(drawing.nodes[node_id] for node_id in dict.fromkeys(edge.target for edge in edges))


def _cut_body(drawing: Drawing, owner: str, edges: list[Edge]) -> list[Edge]:
    """Give `owner` its body, and return the edges that are left outside."""

    def enters(edge: Edge) -> bool:
        return edge.source == owner and not edge.on_error and edge.branch is None

    outside = {ENTRY, *reachable(edge for edge in edges if not enters(edge))}
    handlers = _shared_handlers(drawing, owner, edges, outside)
    inner, outer = [], []
    for edge in edges:
        if edge.source in handlers:
            outer.append(edge)
            if edge.target in handlers:
                inner.append(edge)
            elif not edge.on_error and edge.target != owner:
                outer.append(replace(edge, source=owner, carries=edge.source))
        elif edge.target not in outside or (edge.target in handlers and edge.source not in outside):
            inner.append(replace(edge, source=ENTRY, label=edge.label or owner) if enters(edge) else edge)
        elif edge.source in outside:
            outer.append(edge if edge.source != owner else replace(edge, branch=None))
        elif edge.on_error:
            # The failure ends the body, and reaches the handler as the owner's.
            outer.append(replace(edge, source=owner))
        elif edge.target != owner:
            # An edge back to the owner only says "next item", as some canvases draw it.
            outer.append(replace(edge, source=owner, carries=edge.carries or edge.source))
    sequential = drawing.bodies[owner].sequential
    body = Graph(_members(drawing, inner), tuple(inner), isolated=False, in_turn=sequential, gives_up=sequential)
    drawing.nodes[owner].bodies = (body,)
    return outer


def _shared_handlers(drawing: Drawing, owner: str, edges: list[Edge], outside: set[str]) -> set[str]:
    """Nodes that run only on a failure, and serve the body as well as the graph around it. Both get a copy."""
    entered = [edge for edge in edges if edge.on_error and edge.source not in outside and edge.target in outside]
    usual = reachable(edge for edge in edges if not edge.on_error) if entered else {}
    if owner not in usual:
        return set()
    onward = [edge for edge in edges if edge.source in outside] + [replace(edge, source=ENTRY) for edge in entered]
    handlers = set(reachable(edge for edge in onward if edge.target not in usual))
    return handlers if handlers.isdisjoint(drawing.bodies) else set()
