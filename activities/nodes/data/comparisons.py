"""The operators of `selector` and `filter_data`. Forms, files and models give numbers as text, so "5" equals 5."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import Any

from sealflow.activities.errors import NodeError
from sealflow.activities.node_api.context import NodeContext
from sealflow.activities.nodes.data.operands import kind_of
from sealflow.activities.nodes.data.patterns import find, needs_sandbox
from sealflow.activities.sandbox import typed
from sealflow.activities.sandbox.checks import undecided
from sealflow.activities.sandbox.syntax import Source
from sealflow.flows.checks.ordering import ORDERINGS, Unordered, in_order, instant_in, is_blank
from sealflow.flows.templates.rendering import MISSING
from sealflow.flows.values import as_text

ON_TEXT: dict[str, Callable[[str, str], bool]] = {
    "contains": str.__contains__,
    "starts_with": str.startswith,
    "ends_with": str.endswith,
}
_OPPOSITES = {"neq": "eq", "not_contains": "contains", "not_in": "in", "not_empty": "empty"}


async def judge(context: NodeContext, operator: str, lefts: Sequence[Any], right: Any) -> list[bool]:
    """Apply the operator to each of `lefts` and `right`."""
    if operator in _OPPOSITES:
        return [not holds for holds in await judge(context, _OPPOSITES[operator], lefts, right)]
    if operator == "matches_regex":
        texts = [as_text(left) for left in lefts if _exists(left)]
        found = iter(await find(context, as_text(right), "", texts) if texts else ())
        return [_exists(left) and bool(next(found)) for left in lefts]
    try:
        return list(map(_test(operator, right, as_instants=context.version > 1), lefts))
    except Unordered as error:
        raise undecided(f"'{operator}' {error}") from None


def _test(operator: str, right: Any, *, as_instants: bool) -> Callable[[Any], bool]:
    def contains(whole: Any, part: Any) -> bool:
        if isinstance(whole, list | dict):
            return _like_one_of(whole, as_instants)(part)
        return _exists(whole) and as_text(part) in as_text(whole)

    match operator:
        case "empty":
            return lambda left: is_blank(left) or left in ([], {})
        case "eq":
            return _like_one_of([right], as_instants)
        case "in" if isinstance(right, list | dict):
            return _like_one_of(right, as_instants)
        case "in":
            return lambda left: contains(right, left)
        case "contains":
            return lambda left: contains(left, right)
        case _ if operator in ORDERINGS:
            return lambda left: in_order(operator, left, right)
    text = as_text(right)
    return lambda left: _exists(left) and ON_TEXT[operator](as_text(left), text)


def _exists(value: Any) -> bool:
    return value is not None and value is not MISSING


def pattern_in(setting: str, operator: str, right: Any) -> Iterator[Source]:
    """A regular expression that is known before a run, and that RE2 has not already accepted."""
    if operator == "matches_regex" and "{{" not in (pattern := as_text(right)) and needs_sandbox(pattern):
        yield Source(setting, pattern, "pattern")


def listed(operator: str, value: Any) -> list[Any]:
    if not isinstance(value, list):
        raise NodeError(f"'{operator}' needs a list as its value, and this is {kind_of(value)}")
    return value


def _like_one_of(items: Collection[Any], as_instants: bool) -> Callable[[Any], bool]:
    """A test for loose equality with any of the items. Two texts are compared as they are, unless both are times."""

    def meaning(text: str) -> object:
        return (as_instants and instant_in(text)) or text

    texts = [item for item in items if isinstance(item, str)]
    meanings, is_spelt = set(map(meaning, texts)), member_of(map(typed, texts))
    is_listed = member_of(item for item in items if not isinstance(item, str))

    def is_like(value: Any) -> bool:
        if isinstance(value, str):
            return meaning(value) in meanings or is_listed(typed(value))
        return is_listed(value) or is_spelt(value)

    return is_like


def equal(left: Any, right: Any) -> bool:
    """Like `==`, except that true does not equal 1, at any depth."""
    if left != right:
        return False
    if isinstance(left, dict):
        return all(equal(member, right[name]) for name, member in left.items())
    if isinstance(left, list):
        return all(map(equal, left, right))
    return isinstance(left, bool) == isinstance(right, bool)


def member_of(items: Iterable[Any]) -> Callable[[Any], bool]:
    """`in`, for asking many times of one list. Only items that hash alike are compared."""
    alike: dict[int, list[Any]] = {}
    for item in items:
        alike.setdefault(_hash(item), []).append(item)
    return lambda value: any(equal(item, value) for item in alike.get(_hash(value), ()))


def _hash(value: Any) -> int:
    if isinstance(value, dict):
        return hash(frozenset((name, _hash(member)) for name, member in value.items()))
    return hash(tuple(map(_hash, value)) if isinstance(value, list) else value)
