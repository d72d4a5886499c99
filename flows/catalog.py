"""How a node type is declared. Validation, the palette, forms and the reference all derive from it."""

from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel, ConfigDict
from pydantic.alias_generators import to_camel

from sealflow.flows.durations import name_bounds
from sealflow.flows.limits import Limits
from sealflow.flows.model import Input

Kind = Literal["pure", "effect", "wait"]
"""`pure` and `wait` nodes depend only on the journal, so replay recomputes them. An `effect` is announced
before it runs, and replay takes it as recorded."""


class Settings(BaseModel):
    """The base of a node type's settings. Flows spell them in camelCase."""

    model_config = ConfigDict(
        alias_generator=to_camel,
        validate_by_name=True,
        serialize_by_alias=True,
        coerce_numbers_to_str=True,
        allow_inf_nan=False,
        frozen=True,
        defer_build=True,
        json_schema_extra=name_bounds,
    )

    def find_warnings(self) -> Iterator[tuple[str, str, str]]:
        """Yield the code, cause and fix of each warning: settings that can run, but are probably a mistake."""
        return iter(())


class Wire(NamedTuple):
    """An outgoing edge, as it was drawn."""

    handle: str | None
    label: str | None

    @property
    def name(self) -> str | None:
        """The edge's handle, or its label if the handle is the canvas's default one."""
        return self.label if self.handle in (None, "", "output") else self.handle


@dataclass(frozen=True)
class Body:
    """Declares that a node runs what its edges lead to as a nested scope."""

    sequential: bool
    after: str | None = None
    """The handle of edges that are not part of the body, but run once the node is done."""


class Execution(NamedTuple):
    """What `acts_on` sees of a node that is about to run."""

    settings: Mapping[str, Any]
    """As the flow has them, with their templates not filled in."""
    input: Any
    scope_input: Any
    """The input of the flow or the body that it is in."""
    conversation: Callable[[], list[Any]]
    tools: Mapping[str, Any]
    """The registered tools, by name."""


def no_input(execution: Execution) -> None:
    """The `acts_on` of a type that never reads its input."""


@dataclass(frozen=True, kw_only=True)
class NodeOptions:
    """The options of `@node`."""

    kind: Kind = "effect"
    group: str = "Custom"
    """The group under which the palette lists the type."""
    version: int = 1
    """Raise this when the same settings and input start to give a different result."""
    earlier_versions: tuple[int, ...] = ()
    """The earlier versions that `run` still implements, by `context.version`. Replay takes any other as recorded."""
    aliases: tuple[str, ...] = ()
    primary: str | None = None
    """The member of the output that `{{steps.X.output}}` means."""
    ports: tuple[str, ...] = ("output",)
    assertions: Mapping[str, Callable[[Any], bool]] = field(default_factory=dict)
    """Checks on the output, by name. One that does not hold fails the node."""
    slow: bool = False
    """The node is a step of its own, as a model call is, and is not fused with its neighbours."""
    at_most_once: bool = False
    forwards: bool = False
    settles: bool = False
    refusal: str | None = None
    body: Body | None = None
    branches: Callable[[Any, Sequence[Wire]], Sequence[str | None]] | None = None
    """Given the settings and the outgoing edges, names the branch that each edge belongs to.

    It raises ValueError, with the cause, for an edge that could never be taken.
    """
    starts: Callable[[Any, str], Sequence[Input]] | None = None
    """A run begins at such a node. Given the settings and the node's id, declares the run's inputs."""
    ends: bool = False
    """In a flow with such nodes a run must reach one, and the run's output is theirs."""
    assigns: Callable[[Any], Sequence[str]] | None = None
    """Given the settings, names the chat variables that take the output's members of the same names."""
    literal: tuple[str, ...] = ()
    """Settings in which `{{` is not a template, by their name in flows."""
    tools: Callable[[Any], Sequence[str]] | None = None
    """Given the settings, names the registered tools that the node calls."""
    calls: str | None = None
    """The setting that names a saved flow which the node runs."""
    effect_if: Callable[[Mapping[str, Any]], bool] | None = None
    """Given the settings by their names in flows, says whether a node of this pure type is an effect after all.

    A setting may still be a template, which must count as the value that makes it one.
    """
    check_limits: Callable[[Any, Limits], None] | None = None
    """Given the settings, raises TooLarge for one that is past a limit, so that the flow is refused before a run."""
    is_service: bool = False
    """The node calls a model or an outside service, and so fails if its output reports an error."""
    acts_on: Callable[[Execution], Any] | None = None
    """Returns the part of the input that the effect depends on.

    Without this, that is the whole input. Two executions that agree in this, their settings and their templates are the
    same effect, and share an idempotency key when one is a retry.
    """
    claims: Callable[[Any, Any], dict[str, Any] | None] | None = None
    """Given the settings and an output, returns the key that the node claimed, which a fork inherits."""
    asks: bool = False
    """The node puts what it reads into a request for a person or an event, so no placeholder is resolved for it."""
    announces: bool = False
    """The node does nothing before it calls a tool, so its start is committed together with that call."""
    drawable: bool = True
    """False for a type that only a reader produces, which the native format cannot name."""
    replaces: bool = False
    """The type replaces the built-in type of the same name. Without this, such a clash is an error."""


@dataclass(frozen=True)
class NodeType(NodeOptions):
    """A registered node type: its options, its settings model and its function."""

    name: str
    settings: type[Settings]
    run: Callable[[Any, Any], Awaitable[Any]]
    """Called with the settings and the node's context."""

    def is_effect(self, settings: Mapping[str, Any], late_settings: Mapping[str, str]) -> bool:
        return self.kind == "effect" or (self.effect_if is not None and self.effect_if({**settings, **late_settings}))

    @property
    def may_act(self) -> bool:
        """Whether a node of this type can itself be an effect."""
        return not self.calls and (self.kind == "effect" or self.effect_if is not None)

    def handles_secrets(self, settings: Mapping[str, Any], late_settings: Mapping[str, str]) -> bool:
        """Whether such a node resolves placeholders and makes them. A called flow's nodes do so for themselves."""
        return not self.calls and self.is_effect(settings, late_settings)

    def resolves_only_coincidences(self, settings: Mapping[str, Any], late_settings: Mapping[str, str]) -> bool:
        """Whether, of all placeholders, such a node resolves only those of data that equals a short secret."""
        return not (self.asks or self.handles_secrets(settings, late_settings))

    @property
    def routes_by_name(self) -> bool:
        """A user's type may return `Routed` without declaring `branches`. Its edges' names are then the branches."""
        return not (self.branches or self.body or self.run.__module__.startswith("sealflow."))

    @property
    def description(self) -> str:
        return " ".join((self.settings.__doc__ or "").split("\n\n")[0].split())

    def describe(self) -> dict[str, Any]:
        return {
            "type": self.name,
            "version": self.version,
            "aliases": list(self.aliases),
            "group": self.group,
            "kind": self.kind,
            "description": self.description,
            "ports": list(self.ports),
            "primary": self.primary,
            "assertions": list(self.assertions),
            "settings": self.settings.model_json_schema(),
        }


Catalog = Mapping[str, NodeType]
"""Node types by name and by alias."""
