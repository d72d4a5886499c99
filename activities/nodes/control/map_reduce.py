from collections.abc import Callable
from contextlib import suppress
from typing import Any, Literal

from pydantic import Field

from sealflow.activities.errors import NodeError
from sealflow.activities.node_api.context import NodeContext
from sealflow.activities.nodes.control.branches import ForEach, looping_node, run_for_each
from sealflow.flows.templates.rendering import read_json
from sealflow.flows.values import as_text, encode_checked


class MapReduce(ForEach):
    """Runs its branches for each item of a list, several at once if asked, and reduces their values to one."""

    items: str | list[Any] | None = Field(
        None, description="A list, or a template that gives one. By default, the input."
    )
    reduce: Literal["collect", "count", "concat", "sum", "avg", "min", "max"] = "collect"


@looping_node("map_reduce", primary="output")
async def map_reduce(settings: MapReduce, context: NodeContext) -> dict[str, Any]:
    items = context.input if settings.items in (None, "") else context.templates.fill(settings.items)
    if isinstance(items, str):
        items = read_json(items)
    if not isinstance(items, list):
        raise NodeError("its items are not a list: point `items` at one", permanent=True)
    mapped = await run_for_each(context, items, settings)
    encode_checked(mapped, context.limits, "the output")  # Its values may all be one, which reducing would copy.
    mapped = context.resolved(mapped)
    return {
        "reduceStrategy": settings.reduce,
        "itemCount": len(items),
        "concurrency": settings.concurrency,
        "mapped": mapped,
        "output": _REDUCERS[settings.reduce](mapped),
    }


def _concat(values: list[Any]) -> Any:
    if all(isinstance(value, list) for value in values):
        return [item for value in values for item in value]
    return "".join(map(as_text, values))


def _numbers(values: list[Any]) -> list[int | float]:
    return [_number(value, position) for position, value in enumerate(values)]


def _number(value: Any, position: int) -> int | float:
    members = (
        [value.get(name) for name in ("value", "count", "result", "total")] if isinstance(value, dict) else [value]
    )
    for member in members:
        if isinstance(member, int | float) and not isinstance(member, bool):
            return member
        if isinstance(member, str) and any(map(str.isdigit, member)):  # `float` would take "nan" too.
            for parse in (int, float):
                with suppress(ValueError):
                    return parse(member)
    raise NodeError(f"the value at position {position} is not a number, so it cannot be reduced", permanent=True)


def _total(values: list[Any]) -> int | float:
    # One at a time, as in JavaScript: `sum` rounds differently from Python 3.12 on, and a replay must agree.
    total: int | float = 0
    for number in _numbers(values):
        total += number
    return total


def _mean(values: list[Any]) -> int | float:
    total, count = _total(values), len(values) or 1
    return total // count if isinstance(total, int) and total % count == 0 else total / count


_REDUCERS: dict[str, Callable[[list[Any]], Any]] = {
    "collect": list,
    "count": len,
    "concat": _concat,
    "sum": _total,
    "avg": _mean,
    "min": lambda values: min(_numbers(values), default=None),
    "max": lambda values: max(_numbers(values), default=None),
}
