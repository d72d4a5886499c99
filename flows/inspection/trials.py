"""Cuts one node out of a flow, so that it can be tried alone."""

from collections.abc import Iterator, Set
from itertools import pairwise
from typing import Any

from msgspec.structs import replace

from sealflow.flows.catalog import Catalog
from sealflow.flows.errors import InvalidInput, NotFound, Problem, did_you_mean
from sealflow.flows.model import ENTRY, Edge, Flow, Graph, Node
from sealflow.flows.templates.rendering import references

_ONLY_ITEM = {"__loopIndex": 0, "__loopTotal": 1}


def isolate(
    flow: Flow, node_id: str, node_input: Any, outputs: dict[str, Any], loop_variables: dict[str, Any], catalog: Catalog
) -> tuple[Flow, list[Any]]:
    """Build a flow that runs one node after stubs for what it would be given. Returns it and the stubs' values.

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
    values = list(outputs.values())
    loops = [node for node in _nodes_around(flow.graph, node_id) if _item_name(node)]
    _check_names(loop_variables, loops, node_id)
    if loops:
        node_input = _input_in_body(loops[-1], node_id, node_input, loop_variables)
        known = {*loop_variables, *_members(node_input), *outputs, *flow.variables, *flow.chat_variables}
        _require_items(tried, {_item_name(loop): loop.id for loop in loops if _item_name(loop) not in known}, catalog)
        given = {name: value for name, value in _ONLY_ITEM.items() if name not in known} | loop_variables
        tried = _bound_to(tried, given.keys())
        earlier.append((f"loops around {node_id}", None, {_slot(name): name for name in given}))
        values.append(given)
    # Explicit data flow takes its values from the members of the input.
    slots = {slot: name for name, slot in tried.bindings.items() if name in _members(node_input)}
    chain = [
        Node(name, "given", {"position": position}, primary=primary, writes=writes)
        for position, (name, primary, writes) in enumerate([*earlier, (f"input of {node_id}", None, slots)])
    ]
    ids = [ENTRY, *(node.id for node in chain), node_id]
    graph = Graph((*chain, tried), tuple(Edge(*ends) for ends in pairwise(ids)), (node_id,))
    return replace(flow, graph=graph, inputs=(), closed=False), [*values, node_input]


def _item_name(node: Node) -> str:
    """Empty unless the node is a loop."""
    return str(node.settings.get("itemVariable", "")) if node.bodies else ""


def _slot(name: str) -> str:
    return f"loop {name}"


def _check_names(loop_variables: dict[str, Any], loops: list[Node], node_id: str) -> None:
    names = {*map(_item_name, loops), *(_ONLY_ITEM if loops else ())}
    for name in loop_variables.keys() - names:
        fix = did_you_mean(name, names, "leave it out of `loopVariables`")
        raise InvalidInput(Problem("UNKNOWN_VARIABLE", f"no loop around '{node_id}' has the variable '{name}'", fix))


def _input_in_body(loop: Node, node_id: str, node_input: Any, loop_variables: dict[str, Any]) -> Any:
    """The first node of a body gets the item. An object is laid over `node_input`, as over the loop's own input."""
    name = _item_name(loop)
    is_first = any((edge.source, edge.target) == (ENTRY, node_id) for edge in loop.bodies[0].edges)
    if not is_first or name not in loop_variables:
        return node_input
    if not isinstance(item := loop_variables[name], dict):
        return item
    place = {key: loop_variables.get(key, usual) for key, usual in _ONLY_ITEM.items()}
    return _members(node_input) | item | {name: item} | place


def _require_items(node: Node, missing: dict[str, str], catalog: Catalog) -> None:
    """Refuse a node that reads an item which is not given, as it would compute with empty text."""
    literal = kind.literal if (kind := catalog.get(node.type)) else ()
    settings = [value for name, value in node.settings.items() if name not in literal]
    own = (one for one in references([settings, node.late_settings]) if one.path[0] not in node.input_variables)
    for reference in (*own, *references(node.input_variables)):
        if (name := reference.path[0]) in missing and reference.default is None:
            cause = f"it reads '{name}' of the loop '{missing[name]}', which has no value outside a run"
            raise InvalidInput(Problem("MISSING_ITEM", cause, f"give '{name}' in `loopVariables`", node.id))
    still_missing = {name: loop for name, loop in missing.items() if name != _item_name(node)}
    for inner in (inner for body in node.bodies for inner in body.nodes):
        _require_items(inner, still_missing, catalog)


def _bound_to(node: Node, names: Set[str]) -> Node:
    """The node, reading these variables from slots. So do its bodies, except for the names that it gives them."""
    inner = names - {_item_name(node), *_ONLY_ITEM} if _item_name(node) else names
    bodies = tuple(replace(body, nodes=tuple(_bound_to(one, inner) for one in body.nodes)) for body in node.bodies)
    return replace(node, bindings={name: _slot(name) for name in sorted(names)} | node.bindings, bodies=bodies)


def _nodes_around(top: Graph, node_id: str) -> list[Node]:
    """The nodes in whose bodies this one is, the outermost first."""
    return [node for node in top.all_nodes() if any(inner.id == node_id for inner in _inside(node))]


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
