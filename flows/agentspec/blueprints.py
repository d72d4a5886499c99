"""What a node's component is read into, and the registry of the functions that do it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import wraps
from typing import Any, TypeVar

from sealflow.flows.agentspec.components import Component, Unreadable
from sealflow.flows.agentspec.properties import Properties
from sealflow.flows.model import Graph

T = TypeVar("T")
NEXT = "next"


@dataclass(frozen=True)
class Blueprint:
    """A node, before it is wired into a flow."""

    type: str
    """The node type that executes the node."""
    inputs: Properties
    outputs: Properties
    settings: dict[str, Any] = field(default_factory=dict)
    """Plain JSON. `inputs` and `outputs` are added."""
    branches: tuple[str, ...] = (NEXT,)
    bodies: tuple[Graph, ...] = ()
    tools: tuple[str, ...] = ()
    """The registered tools that the node requires."""
    secrets: tuple[str, ...] = ()
    converses: bool = False
    """Whether the `MESSAGES` of the node's output are added to the conversation."""


Reader = Callable[[Component], Blueprint]
_READERS: dict[str, Reader] = {}


def reads(*component_types: str) -> Callable[[Reader], Reader]:
    """Register the function that reads nodes of these types. It reports problems on the component."""

    def register(reader: Reader) -> Reader:
        _READERS.update(dict.fromkeys(component_types, reader))
        return reader

    return register


def once(read: Callable[[Component], T]) -> Callable[[Component], T]:
    """Read each component once, however often the document uses it."""

    @wraps(read)
    def remembering(component: Component) -> T:
        if read not in component.readings:
            component.readings[read] = None
            component.readings[read] = read(component)
        reading: T | None = component.readings[read]
        if reading is None:
            raise Unreadable
        return reading

    return remembering


@once
def read_node(node: Component) -> Blueprint:
    if node.type not in _READERS:
        node.refuse("UNSUPPORTED_COMPONENT", "cannot run in this release", "replace it")
    blueprint = _READERS[node.type](node)
    written = [str(branch) for branch in node.get("branches", list) or ()]
    if written and sorted(written) != sorted(blueprint.branches):
        cause = f"lists the branches {written}, and its configuration implies {list(blueprint.branches)}"
        node.report("INVALID_BRANCHES", cause, "list exactly those, each once")
    return blueprint
