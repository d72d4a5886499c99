"""A node is diverted when it leaves by an error edge or a refusal. Each usual edge that it leaves empty is a detour.

A handled failure is still a check that did not pass. So the router lets no join run behind a detour, unless the path
that was taken has led to that join too.
"""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from sealflow.flows.scheduler.topology import CompiledNode, Link, Topology


class Detour(NamedTuple):
    """A usual edge that a diverted node left empty."""

    link: Link
    taken: int
    """The nodes that got a value instead, in this pass."""


def detours_of(compiled: CompiledNode, taken: list[Link]) -> list[Detour]:
    """The detours of a diverted node that sent values down the edges in `taken`."""
    return [Detour(link, _targets(taken)) for link in compiled.usual_links() if link not in taken]


def carried_detours(compiled: CompiledNode, taken: list[Link], behind: Mapping[str, set[str]]) -> list[Detour]:
    """The detours of a node whose edges carry outputs from its body.

    `behind` has, for each node in the body, the diverted nodes that lead to it.
    """
    return [
        Detour(link, _targets(other for other in taken if diverted in behind.get(other.edge.carries or "", ())))
        for link in compiled.usual_links()
        if link not in taken
        for diverted in behind.get(link.edge.carries or "", ())
    ]


def nodes_behind(topology: Topology, diverted: Iterable[CompiledNode]) -> Iterable[tuple[str, str]]:
    """Yield the id of each node downstream of a diverted node, in bodies too, with the diverted node's id."""
    for source in diverted:
        yield source.node.id, source.node.id
        for compiled in topology.compiled_nodes:
            if compiled is not source and compiled.ancestors & source.bit:
                inside = (node for body in compiled.node.bodies for node in body.all_nodes())
                yield from ((node.id, source.node.id) for node in (compiled.node, *inside))


def _targets(links: Iterable[Link]) -> int:
    return sum({link.target.bit for link in links if not link.closes})
