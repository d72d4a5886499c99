"""Which model's text may be shown while it is written: only text that nothing in the run can still refuse."""

from collections.abc import Iterator
from typing import NamedTuple

from sealflow.flows.model import Flow, Graph, Node
from sealflow.flows.openagentic.bodies import reachable
from sealflow.flows.templates.rendering import Reference, parse

_TEXT_PATHS = (["output"], ["content"], ["output", "content"])
_REJECTING_APOLOGIES = {"openagentic_chat", "agent_single", "agent_spawn", "a2a"}
"""These node types fail if their answer opens with an apology."""
_ANSWERING = {"model", "llm_completion", "reasoning", "bedrock", "vertex", "azure_ai", *_REJECTING_APOLOGIES}
"""These node types stream their answer. Others stream verdicts, queries, or drafts among which they then choose."""


class Speaker(NamedTuple):
    """A node whose tokens go straight into the reply."""

    opening: str
    """The text of the reply that comes before the node's tokens."""
    blocking_nodes: frozenset[str]
    """The other nodes that can fail the run. Each must have passed, or been skipped, before a token is shown."""
    rejects_apologies: bool


def _chain_to(graph: Graph, end: Node) -> list[str]:
    """Return the ids from the last non-assignment node to `end`, or none if a branch or a join lies between."""
    types, chain = {node.id: node.type for node in graph.nodes}, [end.id]
    for _ in graph.nodes:
        into = [edge for edge in graph.edges if edge.target == chain[0]]
        if len(into) != 1 or into[0].on_error or into[0].branch is not None:
            break
        chain.insert(0, into[0].source)
        if types.get(chain[0]) != "variable_assignment":
            return chain
    return []


def _reads_text_of(end: Node, reference: Reference, source: str) -> bool:
    named = end.input_variables | end.settings.get("outputs", {})
    if isinstance(value := named.get(reference.text), str) and len(parts := parse(value)) == 1:
        reference = parts[0] if isinstance(parts[0], Reference) else reference
    name, *path = reference.path[1:] if reference.path[0] == "steps" and reference.path[1:] else reference.path
    return reference.text in ("content", "input.content") or (end.reads.get(name) == source and path in _TEXT_PATHS)


def _chains(graph: Graph) -> Iterator[tuple[list[str], str]]:
    """Yield each chain of nodes by which a node's text becomes the reply, with the text that precedes it."""
    for end in graph.nodes:
        if end.type == "end" and end.settings.get("stream", True) and (chain := _chain_to(graph, end)):
            match parse(end.settings.get("reply") or ""):
                case (str(opening), Reference() as first, *_) if _reads_text_of(end, first, chain[0]):
                    yield chain, opening
                case (Reference() as first, *_) if _reads_text_of(end, first, chain[0]):
                    yield chain, ""
    if len(graph.outputs) == 1:
        yield [graph.outputs[0]], ""


def speakers_of(flow: Flow) -> dict[str, Speaker]:
    types = {node.id: node.type for node in flow.graph.nodes}
    # Nodes that only an error edge reaches are left out: after an error, the failed node already blocks the stream.
    edges = [edge for edge in flow.graph.edges if not edge.on_error]
    nodes = frozenset(reachable(edges))
    return {
        chain[0]: Speaker(opening, nodes.difference(chain), types[chain[0]] in _REJECTING_APOLOGIES)
        for chain, opening in _chains(flow.graph)
        if types.get(chain[0]) in _ANSWERING and all(edge.target in chain for edge in edges if edge.source in chain)
    }
