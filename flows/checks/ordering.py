"""What `<`, `<=`, `>` and `>=` mean in every check and filter.

The JavaScript process loads this file on its own, so it imports only the standard library.
"""

import json
import operator
import re
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any

ORDERINGS: dict[str, Callable[[Any, Any], bool]] = {
    "gt": operator.gt,
    "gte": operator.ge,
    "lt": operator.lt,
    "lte": operator.le,
}
_NUMBER = re.compile(r"[+-]?(?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:[eE][+-]?[0-9]{1,4})?")
_LONGEST_QUOTED = 60


class Unordered(ValueError):
    """Two values cannot be compared."""


def is_blank(value: Any) -> bool:
    return value is None or (isinstance(value, str) and not value.strip())


def number_in(value: Any) -> Decimal | None:
    """The number that a value is, or that it spells in plain digits."""
    if isinstance(value, str):
        return Decimal(value.strip()) if _NUMBER.fullmatch(value.strip()) else None
    if isinstance(value, bool) or not isinstance(value, int | float) or value != value:
        return None
    # A float is taken as it is written, so that 0.1 is neither above nor below "0.1".
    return Decimal(repr(value) if isinstance(value, float) else value)


def instant_in(value: Any) -> datetime | None:
    """The instant that an ISO date or time spells. One without an offset is taken for UTC."""
    if isinstance(value, str) and (text := value.strip())[4:5] == "-":
        with suppress(ValueError):
            moment = datetime.fromisoformat(text.upper())
            return moment.replace(tzinfo=moment.tzinfo or UTC)
    return None


def in_order(ordering: str, left: Any, right: Any) -> bool:
    """Numbers order as numbers, even when written as text; times as instants; other texts by their characters."""
    holds, numbers = ORDERINGS[ordering], (number_in(left), number_in(right))
    if None not in numbers:
        return holds(*numbers)
    if numbers == (None, None) and all(isinstance(side, str) and side.strip() for side in (left, right)):
        instants = instant_in(left), instant_in(right)
        return holds(left, right) if None in instants else holds(*instants)
    raise Unordered(f"cannot compare {describe(left)} with {describe(right)}")


def describe(value: Any) -> str:
    if is_blank(value):
        return "a missing or blank value"
    if isinstance(value, dict | list):
        return "an object" if isinstance(value, dict) else "a list"
    kind = "text" if number_in(value) is None else "number"
    if len(written := json.dumps(value, ensure_ascii=False)) > _LONGEST_QUOTED:
        return f"a long {kind}"
    return f"the {kind} {written}" if isinstance(value, str) or kind == "number" else written
