from typing import Any, Literal

from pydantic import Field

from sealflow.activities.context import NodeContext
from sealflow.activities.errors import NodeError
from sealflow.activities.nodes.data.comparisons import COMPARISONS, member_of
from sealflow.activities.nodes.data.operands import Filled, Operand, kind_of, operand, path_of
from sealflow.activities.nodes.data.patterns import find
from sealflow.activities.registry import node
from sealflow.activities.sandbox import typed
from sealflow.flows.catalog import Settings
from sealflow.flows.templates import dig
from sealflow.flows.values import as_text


class FilterData(Settings):
    """Keeps the items of a list whose field passes a comparison. Types are never converted."""

    items: Operand = None
    field: Filled = Field(description="A path in each item.")
    operator: Literal[
        "eq", "neq", "gt", "gte", "lt", "lte", "contains", "starts_with", "ends_with", "matches_regex", "in", "not_in",
        "exists",
    ]  # fmt: skip
    value: Any = Field(None, description="A template gives a number or a boolean if its text is one.")


@node("filter_data", kind="pure", group="Data", primary="filtered", literal=("field",))
async def filter_data(settings: FilterData, context: NodeContext) -> dict[str, Any]:
    items = operand(context, settings.items)
    if not isinstance(items, list):
        raise NodeError(f"its items are {kind_of(items)}, not a list: set 'items' to a template for the list")
    path = path_of(settings.field)
    verdicts = await _judge(settings, context, [dig(item, path) for item in items])
    kept = [item for item, passes in zip(items, verdicts, strict=True) if passes]
    return {"filtered": kept, "droppedCount": len(items) - len(kept), "totalCount": len(items)}


async def _judge(settings: FilterData, context: NodeContext, fields: list[Any]) -> list[bool]:
    operator, templated = settings.operator, _is_template(settings.value)
    value = context.templates.fill(settings.value) if templated else settings.value
    if operator == "matches_regex":
        found = await find(context, as_text(value), "", [field if isinstance(field, str) else "" for field in fields])
        return [isinstance(field, str) and bool(matches) for field, matches in zip(fields, found, strict=True)]
    text = as_text(value) if templated else value
    if not templated and isinstance(value, list):
        value = [typed(context.render(item)) if _is_template(item) else item for item in value]
    elif templated and not isinstance(value, list | dict):
        value = typed(value)
    if operator in ("in", "not_in"):
        if not isinstance(value, list):
            raise NodeError(f"'{operator}' needs a list as its value, and this is {kind_of(value)}")
        return [found == (operator == "in") for found in map(member_of(value), fields)]
    compare, searches = COMPARISONS[operator], operator in ("contains", "starts_with", "ends_with")
    return [compare(field, text if searches and isinstance(field, str) else value) for field in fields]


def _is_template(value: Any) -> bool:
    return isinstance(value, str) and "{{" in value
