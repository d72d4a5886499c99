"""The arguments and attributes of an exception that are recorded with it, and come back in their own types."""

from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Any
from uuid import UUID

from pydantic import TypeAdapter

LONGEST_TEXT = 10_000

_TYPES: dict[str, type] = {kind.__name__: kind for kind in (Decimal, date, datetime, timedelta, UUID)}


def is_kept(value: Any) -> bool:
    """Anything larger, such as a response, might hold what its owner never meant to record."""
    if type(value) is str:
        return len(value) <= LONGEST_TEXT and value.encode(errors="replace").decode() == value
    if type(value) is Decimal:
        return value.is_finite()
    return value is None or type(value) in _TYPES.values() or (type(value) in (bool, int, float) and abs(value) < 2**63)


def dumped(value: Any) -> Any:
    name = type(value).__name__
    return {name: TypeAdapter(_TYPES[name]).dump_python(value, mode="json")} if name in _TYPES else value


def loaded(recorded: Any) -> Any:
    if not isinstance(recorded, dict):
        return recorded
    [(name, text)] = recorded.items()
    try:
        return TypeAdapter(_TYPES[name]).validate_python(text)
    except ValueError:
        return text  # It has been masked.
