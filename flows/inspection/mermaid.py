"""Draws a flow as a Mermaid flowchart."""

import re
from collections.abc import Iterator
from itertools import count

from sealflow.flows.model import ENTRY, Edge, Flow, Graph

# Mermaid takes a line that has "direction TB" anywhere in it for a statement.
_SYNTAX = re.compile(r"(?<=direction) |(?<![^\W_])[_.-]|[_.-](?![^\W_])|[^\w .-]")


def to_mermaid(flow: Flow) -> str:
    """Draw a flow. Nodes get generated ids, and users' text appears only in labels, with punctuation escaped."""
    return "\n".join(["flowchart TD", *_draw(flow.graph, {}, count(1))[0]]) + "\n"


def _escape(text: str) -> str:
    return _SYNTAX.sub(lambda found: f"#{ord(found[0])};", " ".join(text.split()))


def _draw(graph: Graph, inner: dict[str, str], numbers: Iterator[int]) -> tuple[list[str], list[str]]:
    """The lines of a graph, and the ids of its first nodes. `inner` is given the id of each node, at any depth."""
    ids = {node.id: f"n{next(numbers)}" for node in graph.nodes}
    choosers = {edge.source for edge in graph.edges if edge.branch is not None and not edge.carries}
    entered = [edge.target for edge in graph.edges if edge.source == ENTRY]
    lines = []
    for node in graph.nodes:
        opening, closing = ("[[", "]]") if node.bodies else ("{", "}") if node.id in choosers else ("[", "]")
        name = _escape(node.label or node.id)
        lines.append(f'{ids[node.id]}{opening}"{name}<br>{_escape(node.type)}"{closing}')
        for body in node.bodies:
            heading = f'subgraph n{next(numbers)} ["{name}"]'
            drawn, starts = _draw(body, inner, numbers)
            # An edge that is written inside a subgraph draws both its ends into it.
            lines += [heading, *drawn, "end", *(f"{ids[node.id]} --> {start}" for start in starts)]
    for edge in graph.edges:
        if edge.source != ENTRY:
            source = inner.get(edge.carries or "", ids[edge.source])
            lines.append(f"{source} {_arrow(edge)} {ids[edge.target]}")
    inner.update(ids)
    return [f"    {line}" for line in lines], [ids[node_id] for node_id in entered]


def _arrow(edge: Edge) -> str:
    if edge.on_error:
        return '-.->|"error"|'
    label = _escape(edge.branch or "")
    return f'-->|"{label}"|' if label else "-->"
