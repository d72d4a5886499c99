"""Durations as people write them, such as `"90s"`, `"3d"` or `"1h 30m"`.

A setting is stored as a number in its own unit, and a bare number already is one.
"""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from decimal import Decimal
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

if TYPE_CHECKING:
    from pydantic import GetCoreSchemaHandler, GetJsonSchemaHandler
    from pydantic_core import CoreSchema

_MILLISECONDS = {"ms": 1, "s": 1000, "m": 60_000, "h": 3_600_000, "d": 86_400_000, "w": 604_800_000}
_LONGEST = 200
_PART = re.compile(r"\s*(\d{1,18}(?:\.\d{1,9})?)\s*(ms|s|m|h|d|w)\s*", re.ASCII)
_PATTERN = r"^\s*(\d+(\.\d+)?\s*(ms|s|m|h|d|w)\s*)+$"
_BOUNDS = {"gt": "exclusiveMinimum", "ge": "minimum", "lt": "exclusiveMaximum", "le": "maximum"}
UNIT = "x-duration"
"""Marks the JSON Schema of a duration, with the unit of a bare number."""


def in_unit(unit: str, given: Any) -> Any:
    """A `timedelta`, or text with units, as a number of `unit`. Any other value is left for its own check."""
    if isinstance(given, timedelta):
        return given / timedelta(milliseconds=_MILLISECONDS[unit])
    if not isinstance(given, str):
        return given
    with suppress(ValueError):
        return float(given)
    parts = _PART.findall(given) if len(given) <= _LONGEST else []
    if not parts or _PART.sub("", given):
        raise ValueError(f"'{given[:40]}' is no duration: write one like 90s or 1h30m, in ms, s, m, h, d or w")
    return float(sum(Decimal(amount) * _MILLISECONDS[name] for amount, name in parts) / _MILLISECONDS[unit])


@dataclass(frozen=True)
class _CountedIn:
    unit: str

    def __get_pydantic_core_schema__(self, source: Any, handler: "GetCoreSchemaHandler") -> "CoreSchema":
        from pydantic_core import core_schema  # Every command reads its variables here, and few need pydantic.

        return core_schema.no_info_before_validator_function(partial(in_unit, self.unit), handler(source))

    def __get_pydantic_json_schema__(self, schema: "CoreSchema", handler: "GetJsonSchemaHandler") -> dict[str, Any]:
        # JSON Schema applies bounds only to numbers, and a pattern only to text.
        number = handler(schema)
        return number | {"type": [number["type"], "string"], "pattern": _PATTERN, UNIT: self.unit}


def counted_in(unit: str) -> _CountedIn:
    """The annotation for an `int` or a `float` of `unit` that may also be written as a duration."""
    return _CountedIn(unit)


def name_bounds(schema: dict[str, Any]) -> None:
    """Give the bounds of a model's durations their names in JSON Schema. After a validator, pydantic leaves its own."""
    for setting in schema.get("properties", {}).values():
        for option in setting.get("anyOf", [setting]):
            if UNIT in option:
                option.update({keyword: option.pop(bound) for bound, keyword in _BOUNDS.items() if bound in option})


Seconds = Annotated[float, counted_in("s")]
Milliseconds = Annotated[float, counted_in("ms")]
WholeSeconds = Annotated[int, counted_in("s")]
WholeMilliseconds = Annotated[int, counted_in("ms")]
