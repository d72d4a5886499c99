"""A component of a document, with its references resolved, and checked access to its fields."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any, NamedTuple, NoReturn, TypeVar

from sealflow.flows.agentspec.standard import NODES
from sealflow.flows.errors import Problem

T = TypeVar("T")
Kind = type[T]
_KIND_NAMES = {str: "text", bool: "true or false", int: "a whole number", float: "a number", list: "a list"}


class Unreadable(Exception):
    """Ends the reading of one component. The reason has been reported, and the rest of the document is still read."""


class Secret(NamedTuple):
    """Replaces the value of a sensitive field, or a reference there that nothing supplies."""

    name: str
    members: tuple[str, ...] = ()
    """The keys of a value that is an object, such as the names of headers."""
    placeholders: tuple[str, ...] = ()


class Broken:
    """Replaces a value that could not be resolved."""


@dataclass
class Findings:
    """The problems and secrets that are found while one document is read."""

    problems: list[Problem]
    secrets: dict[str, str] = field(default_factory=dict)
    """The values that were written in sensitive fields, by the name that took their place."""


@dataclass(eq=False, repr=False)
class Component:
    """One resolved component of a document. Its accessors check each field, and report problems to `findings`."""

    type: str
    id: str
    name: str
    fields: dict[str, Any]
    findings: Findings
    readings: dict[object, Any] = field(default_factory=dict)
    """Cached results of reading the component, so that one that is used twice is read once."""

    def __str__(self) -> str:
        return f"{self.type} '{self.name}'"

    def report(self, code: str, cause: str, fix: str, *, warning: bool = False) -> None:
        """Note a problem. `cause` continues a sentence that begins with the component's type and name."""
        node = self.id if self.type in NODES else None
        self.findings.problems.append(Problem(code, f"{self} {cause}", fix, node, warning=warning))

    def refuse(self, code: str, cause: str, fix: str) -> NoReturn:
        self.report(code, cause, fix)
        raise Unreadable

    def value(self, name: str) -> Any:
        """A field of any type; None if it is absent."""
        value = self.fields.get(name)
        if isinstance(value, Broken):
            raise Unreadable
        return value

    def get(self, name: str, kind: Kind[T]) -> T | None:
        """An optional field. `float` takes any number."""
        value = self.value(name)
        if value is not None and type(value) is not kind and (kind, type(value)) != (float, int):
            wanted = _KIND_NAMES.get(kind, "an object")
            self.refuse("INVALID_FIELD", f"has a '{name}' that is not {wanted}", f"make it {wanted}")
        found: T | None = value
        return found

    def need(self, name: str, kind: Kind[T]) -> T:
        value = self.get(name, kind)
        if value is None:
            self.refuse("MISSING_FIELD", f"lacks '{name}'", f"give '{name}' a value")
        return value

    def child(self, name: str, types: Collection[str]) -> "Component":
        """The component in a field, which must be of one of these types."""
        return self.expect(name, self.value(name), types)

    def children(self, name: str, types: Collection[str]) -> list["Component"]:
        return [self.expect(name, entry, types) for entry in self.get(name, list) or ()]

    def expect(self, name: str, value: Any, types: Collection[str]) -> "Component":
        if isinstance(value, Broken):
            raise Unreadable
        if not (isinstance(value, Component) and value.type in types):
            found = value if isinstance(value, Component) else "something that is not a component"
            self.refuse("WRONG_COMPONENT", f"has {found} in '{name}'", f"use one of: {', '.join(types)}")
        return value

    def secret(self, name: str) -> str | None:
        """For a sensitive field, the name under which a node gets its value from `context.secret`."""
        value = self.value(name)
        return value.name if isinstance(value, Secret) else None

    def secrets(self, *names: str) -> list[str]:
        return [secret for name in names if (secret := self.secret(name))]


def synthetic_component(findings: Findings, kind: str, node_id: str, **fields: Any) -> Component:
    """A component that the document does not have, such as the node that runs a lone agent."""
    return Component(kind, node_id, node_id, fields, findings)
