from collections.abc import Iterator
from itertools import compress
from typing import Any, Literal

from pydantic import Field

from sealflow.activities.errors import NodeError
from sealflow.activities.node_api.context import NodeContext
from sealflow.activities.node_api.registry import node
from sealflow.activities.node_api.required_values import require_values
from sealflow.activities.nodes.data.comparisons import judge, listed, pattern_in
from sealflow.activities.nodes.data.filter_data_v1 import judge_v1
from sealflow.activities.nodes.data.operands import Filled, Operand, kind_of, operand, path_of
from sealflow.activities.sandbox.syntax import HasJavaScript, Source
from sealflow.flows.checks.ordering import ORDERINGS, is_blank
from sealflow.flows.templates.rendering import MISSING, dig


class FilterData(HasJavaScript):
    """Keeps the items of a list whose field passes a comparison, which is made as a selector's is."""

    items: Operand = None
    field: Filled = Field(description="A path in each item.")
    operator: Literal[
        "eq", "neq", "gt", "gte", "lt", "lte", "contains", "starts_with", "ends_with", "matches_regex", "in", "not_in",
        "exists",
    ]  # fmt: skip
    value: Any = Field(None, description="A value that is one template keeps its type.")

    def sources(self) -> Iterator[Source]:
        return pattern_in("value", self.operator, self.value)


@node(
    "filter_data", kind="pure", version=2, earlier_versions=(1,), group="Data", primary="filtered", literal=("field",)
)
async def filter_data(settings: FilterData, context: NodeContext) -> dict[str, Any]:
    items = operand(context, settings.items)
    if not isinstance(items, list):
        raise NodeError(f"its items are {kind_of(items)}, not a list: set 'items' to a template for the list")
    path = path_of(settings.field)
    verdicts = await _judge(settings, context, [dig(item, path) for item in items])
    kept = [item for item, passes in zip(items, verdicts, strict=True) if passes]
    return {"filtered": kept, "droppedCount": len(items) - len(kept), "totalCount": len(items)}


async def _judge(settings: FilterData, context: NodeContext, fields: list[Any]) -> list[bool]:
    operator = settings.operator
    if operator == "exists":
        return [field is not None and field is not MISSING for field in fields]
    if context.version == 1:
        return await judge_v1(context, operator, fields, settings.value)
    require_values(context, value=settings.value)
    value = context.templates.fill(settings.value)
    if operator not in ORDERINGS:
        return await judge(
            context, operator, fields, listed(operator, value) if operator in ("in", "not_in") else value
        )
    filled = [field is not MISSING and not is_blank(field) for field in fields]
    verdicts = iter(await judge(context, operator, list(compress(fields, filled)), value))
    return [has_value and next(verdicts) for has_value in filled]
