"""Divides an event into the public and the private part of its line, as `events/` declares them."""

from collections.abc import Mapping
from typing import Any, NamedTuple, get_args, get_type_hints

from sealflow.flows.errors import SealflowError
from sealflow.flows.scheduler.codes import Reason
from sealflow.flows.scheduler.events import AnyEvent
from sealflow.flows.scheduler.events.base import PRIVATE, Stamped


class UndeclaredEvent(SealflowError):
    """`events/` has no such type of event, field or reason."""


class Parts(NamedTuple):
    """An event's type, with its fields divided into public and private."""

    kind: str
    public: dict[str, Any]
    private: dict[str, Any]


def _is_private(hint: Any) -> bool:
    return PRIVATE in getattr(hint, "__metadata__", ()) or any(map(_is_private, get_args(hint)[:1]))


def privacy_of(declared: type) -> dict[str, bool]:
    """Whether each field of an event is private."""
    return {name: _is_private(hint) for name, hint in get_type_hints(declared, include_extras=True).items()}


EVENT_TYPES: dict[str, type] = {
    get_args(get_type_hints(declared)["type"])[0]: declared for declared in get_args(AnyEvent)
}
_STAMPS = frozenset(Stamped.__annotations__)
_PRIVACY = {
    kind: {name: is_private for name, is_private in privacy_of(declared).items() if name not in _STAMPS}
    for kind, declared in EVENT_TYPES.items()
}
_REASONS = frozenset(Reason)


def split(event: AnyEvent, address: Mapping[str, Any] | None = None) -> Parts:
    """Divide an event into its public and private fields, or raise UndeclaredEvent.

    `address` identifies the node that the event is about. Only the journal may add the fields of `Stamped`.
    """
    kind = event["type"]
    public: dict[str, Any] = {**address} if address else {}
    private: dict[str, Any] = {}
    try:
        privacy = _PRIVACY[kind]
        for name, value in event.items():
            (private if privacy[name] else public)[name] = value
    except KeyError as unknown:
        what = f"has no field {unknown}" if kind in _PRIVACY else "is not declared"
        raise UndeclaredEvent(f"the event {kind!r} {what}") from None
    if address and "nodeId" not in privacy:
        raise UndeclaredEvent(f"the event {kind!r} is not about a node")
    if "reason" in public and public["reason"] not in _REASONS:
        raise UndeclaredEvent(f"the event {kind!r} cannot have the reason {public['reason']!r}")
    del public["type"]
    return Parts(kind, public, private)


def json_schemas() -> dict[str, dict[str, Any]]:
    """The JSON Schema of each type of event, as it is written. A redacted one lacks its private fields."""
    from pydantic import TypeAdapter

    return {kind: TypeAdapter(declared).json_schema() for kind, declared in EVENT_TYPES.items()}
