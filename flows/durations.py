"""Durations as people write them, such as `"90s"`, `"3d"` or `"1h 30m"`.

A setting is stored as a number in its own unit, and a bare number already is one.
"""

import re
from contextlib import suppress
from datetime import timedelta
from decimal import Decimal
from functools import partial
from typing import Annotated, Any

from pydantic import BeforeValidator

_MILLISECONDS = {"ms": 1, "s": 1000, "m": 60_000, "h": 3_600_000, "d": 86_400_000, "w": 604_800_000}
_PART = re.compile(r"\s*(\d{1,18}(?:\.\d{1,9})?)\s*(ms|s|m|h|d|w)\s*", re.ASCII)


def in_unit(unit: str, given: Any) -> Any:
    """A `timedelta`, or text with units, as a number of `unit`. Any other value is left for its own check."""
    if isinstance(given, timedelta):
        return given / timedelta(milliseconds=_MILLISECONDS[unit])
    if not isinstance(given, str):
        return given
    with suppress(ValueError):
        return float(given)
    parts = _PART.findall(given)
    if not parts or _PART.sub("", given):
        raise ValueError(f"'{given[:40]}' is no duration: write one like 90s or 1h30m, in ms, s, m, h, d or w")
    return float(sum(Decimal(amount) * _MILLISECONDS[name] for amount, name in parts) / _MILLISECONDS[unit])


def counted_in(unit: str) -> BeforeValidator:
    """The annotation for a number of `unit` that may also be written as a duration."""
    return BeforeValidator(partial(in_unit, unit), json_schema_input_type=float | str)


Seconds = Annotated[float, counted_in("s")]
Milliseconds = Annotated[float, counted_in("ms")]
