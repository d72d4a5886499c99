"""Converts a value to a declared type, and says whether one type can feed another. Types are JSON Schemas."""

import json
from typing import Any

from sealflow.flows.errors import SealflowError

Schema = dict[str, Any]
TYPES = ("string", "integer", "number", "boolean", "null", "array", "object")
_NUMERIC = {"integer": int, "number": int, "boolean": bool}
_TYPE_OF = {str: "string", bool: "boolean", int: "integer", float: "number", list: "array", dict: "object"}


class Mismatch(SealflowError):
    """A value that no conversion turns into the declared type."""


def to_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def alternatives(schema: Any) -> list[Schema]:
    """The members of a union, each with one `type`, or with none if it accepts anything."""
    if not isinstance(schema, dict):
        return [{}]
    if members := schema.get("anyOf") or schema.get("oneOf"):
        return [option for member in members for option in alternatives(member)]
    if isinstance(schema.get("type"), list):
        return [schema | {"type": name} for name in schema["type"]]
    return [schema]


def declared_types(schema: Any) -> set[str]:
    """The types that a schema names, or none if it is open to others."""
    types = [option.get("type") for option in alternatives(schema)]
    return set() if None in types else set(map(str, types))


def type_name(schema: Any) -> str:
    return " or ".join(
        f"array of {type_name(option.get('items'))}" if option.get("type") == "array" else option.get("type", "any")
        for option in alternatives(schema)
    )


def _type_of(value: Any) -> str:
    return _TYPE_OF.get(type(value), "null")


def _member(schema: Schema, name: str) -> Any:
    return schema.get("properties", {}).get(name, schema.get("additionalProperties"))


def fits(value: Any, schema: Any) -> bool:
    """Whether a JSON value has the type as it is."""
    return any(_fits(value, option) for option in alternatives(schema))


def _fits(value: Any, schema: Schema) -> bool:
    wanted, found = schema.get("type"), _type_of(value)
    if wanted == found == "array":
        return all(fits(item, schema.get("items")) for item in value)
    if wanted == found == "object":
        return all(fits(member, _member(schema, name)) for name, member in value.items())
    return wanted in (None, found) or (wanted, found) == ("number", "integer")


def cast(value: Any, schema: Any) -> Any:
    """A JSON value in the declared type. Raises Mismatch."""
    options = alternatives(schema)
    if len(options) == 1:
        return _convert(value, options[0])
    if fits(value, schema):
        return value
    # Anything can become text, so that is the last resort.
    for option in sorted(options, key=lambda option: option.get("type") == "string"):
        try:
            return _convert(value, option)
        except Mismatch:
            continue
    raise _mismatch(value, schema)


def _convert(value: Any, schema: Schema) -> Any:
    wanted, found = schema.get("type"), _type_of(value)
    if wanted == found == "array":
        return [cast(item, schema.get("items")) for item in value]
    if wanted == found == "object":
        return {name: cast(member, _member(schema, name)) for name, member in value.items()}
    if _fits(value, schema):
        return value
    if wanted == "string":
        return to_text(value)
    if wanted in _NUMERIC and found in _NUMERIC:
        return _NUMERIC[wanted](value)
    raise _mismatch(value, schema)


def _mismatch(value: Any, schema: Any) -> Mismatch:
    return Mismatch(f"a value of type {_type_of(value)} cannot be converted to {type_name(schema)}")


def can_feed(source: Any, target: Any) -> bool:
    """Whether values of one type can be cast to another. An untyped value is checked when it arrives."""
    return all(any(_can_feed(given, wanted) for wanted in alternatives(target)) for given in alternatives(source))


def _can_feed(source: Schema, target: Schema) -> bool:
    given, wanted = source.get("type"), target.get("type")
    if given == wanted == "array":
        return can_feed(source.get("items"), target.get("items"))
    if given == wanted == "object" and source.get("properties"):
        members = source["properties"]
        return all(
            name in members and can_feed(members[name], member) for name, member in target.get("properties", {}).items()
        )
    return given is None or wanted in (None, "string", given) or (given in _NUMERIC and wanted in _NUMERIC)


def list_depth(schema: Any) -> int:
    """How many arrays a type nests."""
    arrays = [option for option in alternatives(schema) if option.get("type") == "array"]
    return max((1 + list_depth(option.get("items")) for option in arrays), default=0)
