"""Checks that hold for a flow from any reader."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from pydantic import ValidationError

from sealflow.flows.catalog import NodeType, Settings
from sealflow.flows.errors import InvalidFlow, Problem, did_you_mean
from sealflow.flows.model import ENTRY, Flow, Graph

_LONGEST_ID = 500
"""Node ids are index keys in the store, and a key in PostgreSQL holds about 2,700 bytes."""


def read_settings(node_id: str, kind: NodeType, data: Mapping[str, Any], problems: list[Problem]) -> Settings | None:
    """A node's settings, or None after adding to `problems` everything that is wrong with them."""
    try:
        return kind.settings.model_validate(data)
    except ValidationError as error:
        problems.extend(describe_invalid(node_id, error))
        return None


def describe_invalid(node_id: str | None, error: ValidationError) -> Iterator[Problem]:
    for detail in error.errors(include_url=False):
        name = ".".join(map(str, detail["loc"]))
        code = str(detail["loc"][0]).upper() if name else "SETTINGS"
        given = detail["input"]
        if name and (detail["type"] == "missing" or given == [] or (isinstance(given, str) and not given.strip())):
            yield Problem(f"MISSING_{code}", f"'{name}' is required", f"give '{name}' a value", node_id)
        elif detail["type"] == "union_tag_not_found":
            tag = ".".join(filter(None, [name, detail["ctx"]["discriminator"].split(" | ")[-1].strip("'")]))
            yield Problem(f"INVALID_{code}", f"'{tag}' is required", f"give '{tag}' a value", node_id)
        elif detail["type"] == "string_pattern_mismatch":
            cause = f"'{name}' has a character or a form that is not allowed there"
            yield Problem(f"INVALID_{code}", cause, f"make it match {detail['ctx']['pattern']}", node_id)
        else:
            # Pydantic's own words for these name Python's types and our classes.
            wants_object = detail["type"] in ("model_type", "dict_type")
            cause = "Input should be an object" if wants_object else detail["msg"].removeprefix("Value error, ")
            subject = f"'{name}'" if name else "the settings"
            yield Problem(f"INVALID_{code}", f"{subject}: {cause}", f"correct {subject}", node_id)


def check_structure(flow: Flow) -> list[Problem]:
    """What the scheduler relies on: unique ids, and edges whose ends exist."""
    return [problem for graph in flow.graph.walk() for problem in _check_graph(graph)]


def _check_graph(graph: Graph) -> Iterator[Problem]:
    counts = Counter(node.id for node in graph.nodes)
    for node_id, count in counts.items():
        if node_id == ENTRY:
            yield Problem("MISSING_NODE_ID", "a node has no id", "give every node an id")
        elif len(node_id) > _LONGEST_ID or "\0" in node_id:
            cause = f"the id {node_id[:40]!r} has a NUL character, or more than {_LONGEST_ID} characters"
            yield Problem("INVALID_NODE_ID", cause, "give the node a plain id, and put the rest in its label")
        elif count > 1:
            yield Problem("DUPLICATE_NODE_ID", f"{count} nodes have this id", "give each its own", node_id)
    for edge in graph.edges:
        for end, node_id in (("SOURCE", edge.source), ("TARGET", edge.target)):
            if node_id not in counts and (end, node_id) != ("SOURCE", ENTRY):
                cause = f"the edge from '{edge.source}' to '{edge.target}' names '{node_id}', which is not a node"
                yield Problem(f"DANGLING_EDGE_{end}", cause, did_you_mean(node_id, counts, "remove the edge"))
    if graph.jumps and [edge.source for edge in graph.edges] != [ENTRY]:
        yield Problem("INVALID_EDGES", "nodes that name their successors cannot have edges", "keep only the entry")


def check_tools(flow: Flow, registered: Collection[str]) -> list[Problem]:
    otherwise = "define it with @tool, and pass that file with --app"
    return [
        Problem("MISSING_TOOL", f"no tool '{name}' is registered", did_you_mean(name, registered, otherwise), node.id)
        for node in flow.graph.all_nodes()
        for name in node.tools
        if name not in registered and node.policy.queue is None
    ]


class InvalidDraft(InvalidFlow):
    """A flow that cannot be run, with as much of it as could be read, for further checks."""

    def __init__(self, *problems: Problem, draft: Flow | None) -> None:
        super().__init__(*problems)
        self.draft = draft
