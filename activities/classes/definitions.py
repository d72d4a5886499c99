"""Registers a flow of classes, and reads it into the flow model."""

import ast
import hashlib
import inspect
import sys
import textwrap
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from sealflow.activities.classes.nodes import AgentNode, BaseNode, HumanInputNode, ToolNode
from sealflow.activities.functions.definitions import FlowFunction
from sealflow.activities.registry import DEFAULT, Registry
from sealflow.activities.registry.origins import Origin
from sealflow.activities.registry.registries import PythonFlow
from sealflow.activities.registry.tools import code_digest
from sealflow.flows.errors import InvalidFlow, NotFound, Problem, did_you_mean
from sealflow.flows.model import ENTRY, Edge, Flow, Graph, Node
from sealflow.flows.reading import Reading

NODE_TYPES = {
    AgentNode: "python_agent",
    HumanInputNode: "python_human_input",
    ToolNode: "python_tool",
    BaseNode: "python_node",
}


@dataclass(frozen=True, kw_only=True, eq=False)
class FlowDefinition:
    name: str
    entry_node: str
    nodes: Mapping[str, BaseNode]
    description: str = ""
    origin: Origin = field(init=False, repr=False)

    def __post_init__(self) -> None:
        # The frames are this method, the generated `__init__`, and the statement that makes the definition.
        object.__setattr__(self, "origin", Origin.of_statement(sys._getframe(2)))


Definition = FlowDefinition | FlowFunction[..., Any]
"""A flow in Python: of classes, or a function."""


def register_flow(definition: FlowDefinition) -> FlowDefinition:
    """Make a flow known by its name. Raises InvalidFlow with all that is wrong with it."""
    add_flow(definition, DEFAULT)
    return definition


def add_flow(definition: Definition, registry: Registry, *, may_repeat: bool = True) -> None:
    if isinstance(definition, FlowFunction):
        definition.register(registry, may_repeat=may_repeat)
        return
    if problems := list(_check(definition)):
        raise InvalidFlow(*problems)
    digests = {_code_name(definition, name): _digest(type(node)) for name, node in definition.nodes.items()}
    registry.add_flow(definition.name, PythonFlow(definition, digests), definition.origin, may_repeat=may_repeat)


def find_definition(name: str, registry: Registry) -> Any:
    """The `Definition` of this name."""
    if name not in registry.flows:
        fix = did_you_mean(name, registry.flows, "pass the Python file that registers it with --app")
        raise NotFound(f"no flow '{name}' is registered: {fix}")
    return registry.flows[name].definition


def _check(definition: FlowDefinition) -> Iterator[Problem]:
    if not (definition.name and isinstance(definition.name, str)):
        yield Problem("MISSING_NAME", "the flow has no name", "give it one")
    for name, node in definition.nodes.items():
        if not (name and isinstance(name, str)):
            yield Problem("MISSING_NODE_ID", f"{name!r} is not a name for a node", "use text as the key")
        elif not isinstance(node, BaseNode):
            is_class = isinstance(node, type) and issubclass(node, BaseNode)
            fix = f"pass an instance: {node.__name__}()" if is_class else "make its class extend BaseNode"
            yield Problem("INVALID_NODE", "it is not an instance of BaseNode", fix, name)
    if definition.entry_node not in definition.nodes:
        fix = did_you_mean(str(definition.entry_node), map(str, definition.nodes), "name a key of `nodes`")
        yield Problem("INVALID_ENTRY", f"the entry node '{definition.entry_node}' is not in the flow", fix)


def _code_name(definition: FlowDefinition, name: str) -> str:
    return f"{definition.name}/{name}"


def _own_classes(kind: type) -> list[type]:
    """A node's class, and those of its bases that its author wrote."""
    return [base for base in kind.__mro__ if base not in (*NODE_TYPES, *BaseNode.__mro__)]


@cache
def _digest(kind: type) -> str:
    return hashlib.sha256("".join(map(code_digest, _own_classes(kind))).encode()).hexdigest()


@cache
def _named_successors(kind: type) -> list[str]:
    """The names that a class spells out as `next_node=`. One that it computes is checked when it is chosen."""
    with suppress(OSError, TypeError, SyntaxError):
        return [
            found.value.value
            for found in ast.walk(ast.parse(textwrap.dedent(inspect.getsource(kind))))
            if isinstance(found, ast.keyword)
            and found.arg == "next_node"
            and isinstance(found.value, ast.Constant)
            and isinstance(found.value.value, str)
        ]
    return []


def unknown_successor(definition: FlowDefinition, name: str, successor: object) -> Problem:
    fix = did_you_mean(str(successor), definition.nodes, "add it to the flow's `nodes`")
    cause = f"its next_node {successor!r} is not in the flow"
    return Problem("UNKNOWN_NEXT_NODE", cause, fix, name, warning=True, fails_preflight=True)


def read_definition(definition: FlowDefinition, registry: Registry) -> Reading:
    """Read a definition into a flow. The flow only names its classes: a worker finds their code in its own registry."""
    known = registry.flows.get(str(definition.name))
    if not (known and known.definition is definition):
        add_flow(definition, registry)
    nodes = tuple(
        Node(
            name,
            next(kind for base, kind in NODE_TYPES.items() if isinstance(node, base)),
            tools=(_code_name(definition, name),),
        )
        for name, node in definition.nodes.items()
    )
    graph = Graph(nodes, (Edge(ENTRY, definition.entry_node),), tuple(definition.nodes), result="keyed", jumps=True)
    warnings = [
        unknown_successor(definition, name, successor)
        for name, node in definition.nodes.items()
        for successor in dict.fromkeys(_named_successors(type(node)))
        if successor not in definition.nodes
    ]
    return Reading(Flow(definition.name, graph, takes_object=True), warnings)
