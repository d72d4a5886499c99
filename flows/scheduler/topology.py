"""The fixed shape of a graph, in the form that lets the router decide with a few bit operations.

Nodes are ranked in a weak topological order: each cycle is a contiguous stretch that begins with its
head, and every edge goes forward except those that return to a head and so close a cycle. A set of
nodes is an integer with one bit per rank. Each entry edge has a bit too, above the nodes'.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property, reduce
from operator import or_

from sealflow.flows.model import ENTRY, Edge, Graph, Node


@dataclass(slots=True, eq=False)
class CompiledNode:
    """A node with its rank and its links. The integers after those are sets of nodes, as bit masks."""

    node: Node
    rank: int
    bit: int
    incoming: list["Link"] = field(default_factory=list)
    """Forward edges only, in the flow's order."""
    outgoing: list["Link"] = field(default_factory=list)
    upstream: int = 0
    """The nodes that can still send this node a value within one pass of its cycles."""
    before: int = 0
    """The nodes that lead here by forward edges alone."""
    ancestors: int = 0
    """This node, and all that can lead to it in any number of passes."""
    cycle: int = 0
    """The members of the cycle that this node heads."""
    on_error_path: bool = True
    """Whether the node can be reached only through an error edge."""

    def usual_links(self) -> list["Link"]:
        """The outgoing links, except those for a failure or a refusal."""
        return [link for link in self.outgoing if not (link.edge.on_error or self.refuses_by(link.edge.branch))]

    def refuses_by(self, branch: str | None) -> bool:
        return branch is not None and branch == self.node.refusal


@dataclass(slots=True, eq=False)
class Link:
    """An edge with its target resolved. `closes` is true for one that closes a cycle."""

    edge: Edge
    index: int
    target: CompiledNode
    closes: bool = False
    upstream: int = 0
    """The nodes that can still send a value down this edge."""
    before: int = 0
    """The nodes that lead here by forward edges alone."""


@dataclass(slots=True, eq=False)
class _Cycle:
    start: int
    end: int
    outer: "_Cycle | None"
    feeders: int = 0


class Topology:
    """The ranked nodes and the links of one graph. All scopes of the graph share it."""

    def __init__(self, graph: Graph) -> None:
        order, self._innermost = _rank(graph)
        nodes = {node.id: node for node in graph.nodes}
        self.compiled_nodes = [CompiledNode(nodes[node_id], rank, 1 << rank) for rank, node_id in enumerate(order)]
        self.by_id = {compiled.node.id: compiled for compiled in self.compiled_nodes}
        self.entries: list[Link] = []
        self._usual_upstreams: dict[CompiledNode, int] = {}
        self._side_branches: dict[CompiledNode, int] = {}
        for index, edge in enumerate(graph.edges):
            link = Link(edge, index, self.by_id[edge.target])
            if edge.source == ENTRY:
                link.upstream = link.before = 1 << (len(order) + len(self.entries))
                self.entries.append(link)
            else:
                source = self.by_id[edge.source]
                link.closes = link.target.rank <= source.rank
                source.outgoing.append(link)
            if not link.closes:
                link.target.incoming.append(link)
        self._find_upstreams()
        usual = [link.target for link in self.entries]
        while usual:
            if (compiled := usual.pop()).on_error_path:
                compiled.on_error_path = False
                usual += (link.target for link in compiled.outgoing if not link.edge.on_error)

    @classmethod
    def of(cls, graph: Graph) -> "Topology":
        if "topology" not in graph.prepared:
            graph.prepared["topology"] = cls(graph)
        topology: Topology = graph.prepared["topology"]
        return topology

    def usual_upstream(self, compiled: CompiledNode) -> int:
        """The node, and all that can lead to it while nothing fails or is refused."""
        if compiled not in self._usual_upstreams:
            found, pending = 0, [compiled]
            while pending:
                if not found & (reached := pending.pop()).bit:
                    found |= reached.bit
                    pending += self._usual_sources.get(reached, ())
            self._usual_upstreams[compiled] = found
        return self._usual_upstreams[compiled]

    def side_branches(self, head: CompiledNode) -> int:
        """The joins outside a cycle at which branches from it meet, and the nodes between it and them."""
        if head not in self._side_branches:
            behind = [one for one in self.compiled_nodes if one.before & head.bit and not one.bit & head.cycle]
            joins = [one for one in behind if sum(bool(link.before & head.bit) for link in one.incoming) > 1]
            leading = reduce(or_, (join.bit | join.before for join in joins), 0)
            self._side_branches[head] = leading & sum(one.bit for one in behind)
        return self._side_branches[head]

    @cached_property
    def _usual_sources(self) -> dict[CompiledNode, list[CompiledNode]]:
        sources: dict[CompiledNode, list[CompiledNode]] = {}
        for compiled in self.compiled_nodes:
            for link in compiled.usual_links():
                sources.setdefault(link.target, []).append(compiled)
        return sources

    def _find_upstreams(self) -> None:
        for compiled in self.compiled_nodes:
            for link in compiled.incoming:
                if link.edge.source != ENTRY:
                    source = self.by_id[link.edge.source]
                    link.upstream, link.before = self._feeders(source, compiled.rank), source.bit | source.before
                compiled.upstream |= link.upstream
                compiled.before |= link.before
            cycle = self._innermost[compiled.rank]
            if cycle and cycle.start == compiled.rank:
                compiled.cycle = (1 << cycle.end) - compiled.bit
        for compiled in self.compiled_nodes:
            compiled.ancestors = self._feeders(compiled, len(self.compiled_nodes))

    def _feeders(self, source: CompiledNode, seen_from: int) -> int:
        """`source` and its upstream, widened to each cycle around it that ends before rank `seen_from`."""
        left, cycle = None, self._innermost[source.rank]
        while cycle and cycle.end <= seen_from:
            left, cycle = cycle, cycle.outer
        if left is None:
            return source.bit | source.upstream
        if not left.feeders:
            for member in self.compiled_nodes[left.start : left.end]:
                left.feeders |= member.bit | member.upstream
        return left.feeders


def _rank(graph: Graph) -> tuple[list[str], list[_Cycle | None]]:
    """Node ids in weak topological order, and the innermost cycle around each."""
    successors: dict[str, list[str]] = {ENTRY: [], **{node.id: [] for node in graph.nodes}}
    # Backwards, because the search finishes last with what it tries first, and ranks should follow the flow's order.
    for edge in reversed(graph.edges):
        successors[edge.source].append(edge.target)
    order: list[str] = []
    innermost: list[_Cycle | None] = []
    everything = {node.id for node in graph.nodes}
    roots = [*successors[ENTRY], *(node.id for node in graph.nodes)]
    pending: list[tuple[list[str], _Cycle | None]] = [
        (component, None) for component in _components(roots, everything, successors)
    ]
    while pending:
        (head, *rest), cycle = pending.pop()
        if rest or head in successors[head]:
            cycle = _Cycle(len(order), len(order) + 1 + len(rest), cycle)
            pending.extend((inner, cycle) for inner in _components(successors[head], set(rest), successors))
        order.append(head)
        innermost.append(cycle)
    return order, innermost


def _components(roots: list[str], within: set[str], successors: dict[str, list[str]]) -> Iterator[list[str]]:
    """Strongly connected components (Tarjan), last first, each led by the node that it was entered at."""
    lowest: dict[str, int] = {}
    stack: list[str] = []
    finished = len(within)
    for root in roots:
        if root not in within or root in lowest:
            continue
        lowest[root] = 0
        stack.append(root)
        trail = [(root, 0, iter(successors[root]))]
        while trail:
            node, position, onward = trail[-1]
            for successor in onward:
                if successor not in within:
                    continue
                if successor not in lowest:
                    lowest[successor] = len(stack)
                    trail.append((successor, len(stack), iter(successors[successor])))
                    stack.append(successor)
                    break
                lowest[node] = min(lowest[node], lowest[successor])
            else:
                trail.pop()
                if lowest[node] == position:
                    component, stack[position:] = stack[position:], []
                    lowest.update(dict.fromkeys(component, finished))
                    yield component
                else:
                    parent = trail[-1][0]
                    lowest[parent] = min(lowest[parent], lowest[node])
