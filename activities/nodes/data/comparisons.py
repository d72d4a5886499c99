"""Comparisons of JSON values that never convert a type."""

import operator
from collections.abc import Callable
from typing import Any

from sealflow.flows.templates import MISSING
from sealflow.flows.values import is_number

Comparison = Callable[[Any, Any], bool]
ORDERINGS: dict[str, Comparison] = {"gt": operator.gt, "gte": operator.ge, "lt": operator.lt, "lte": operator.le}


def equal(left: Any, right: Any) -> bool:
    """As `==`, except that at no depth is true 1."""
    if left != right:
        return False
    if isinstance(left, dict):
        return all(equal(member, right[name]) for name, member in left.items())
    if isinstance(left, list):
        return all(map(equal, left, right))
    return isinstance(left, bool) == isinstance(right, bool)


def _on_numbers(compare: Comparison) -> Comparison:
    return lambda left, right: is_number(left) and is_number(right) and compare(left, right)


def _on_text(compare: Comparison) -> Comparison:
    return lambda left, right: isinstance(left, str) and isinstance(right, str) and compare(left, right)


def _contains(whole: Any, part: Any) -> bool:
    if isinstance(whole, list):
        return any(equal(item, part) for item in whole)
    return isinstance(whole, str) and isinstance(part, str) and part in whole


def member_of(items: list[Any]) -> Callable[[Any], bool]:
    """`in`, for asking many times of one list. Only items that hash alike are compared."""
    alike: dict[int, list[Any]] = {}
    for item in items:
        alike.setdefault(_hash(item), []).append(item)
    return lambda value: _contains(alike.get(_hash(value), []), value)


def _hash(value: Any) -> int:
    if isinstance(value, dict):
        return hash(frozenset((name, _hash(member)) for name, member in value.items()))
    return hash(tuple(map(_hash, value)) if isinstance(value, list) else value)


COMPARISONS: dict[str, Comparison] = {
    "eq": equal,
    "neq": lambda left, right: not equal(left, right),
    **{name: _on_numbers(compare) for name, compare in ORDERINGS.items()},
    "contains": _contains,
    "starts_with": _on_text(str.startswith),
    "ends_with": _on_text(str.endswith),
    "in": lambda left, right: _contains(right, left),
    "not_in": lambda left, right: not _contains(right, left),
    "exists": lambda left, _: left is not None and left is not MISSING,
}
