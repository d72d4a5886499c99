"""The arguments that a function is called with, as a policy reads them and the journal records them."""

from collections.abc import Mapping
from decimal import Decimal
from typing import Any

import msgspec
from pydantic import BaseModel

from sealflow.flows.values import convert_model, encode

_SCALARS = (str, int, float, bool)


class CheckedArguments(dict[str, Any]):
    """A tool's arguments as JSON, with the objects that its function is called with."""

    typed: dict[str, Any]


def as_recorded(typed: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """`typed` in JSON's types. A member that its type has not changed is the very object that was `given`."""
    recorded = {}
    for name, value in typed.items():
        before = given.get(name)
        if type(value) is type(before) and type(value) in _SCALARS and value == before:
            recorded[name] = before
            continue
        try:
            plain = _exact_numbers(msgspec.to_builtins(value, builtin_types=[Decimal], enc_hook=_members_of))
            recorded[name] = before if encode(plain) == encode(before) else plain
        except (TypeError, ValueError):  # It is a secret, or has no JSON form.
            if name in given:
                recorded[name] = before
    return recorded


def _members_of(value: Any) -> Any:
    return value.model_dump(by_alias=True) if isinstance(value, BaseModel) else convert_model(value)


def _exact_numbers(value: Any) -> Any:
    """An amount is a number to a policy. One that a float cannot hold stays text."""
    if isinstance(value, Decimal):
        if value.is_finite() and value == value.to_integral_value() and abs(value) < 2**63:
            return int(value)
        return float(value) if value.is_finite() and Decimal(repr(float(value))) == value else str(value)
    if isinstance(value, dict):
        return {name: _exact_numbers(member) for name, member in value.items()}
    return [_exact_numbers(item) for item in value] if isinstance(value, list | tuple) else value
