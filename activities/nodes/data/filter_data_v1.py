"""Version 1 of `filter_data`, which converted no type. Runs that began with it keep it, and so do their replays."""

from typing import Any

from sealflow.activities.node_api.context import NodeContext
from sealflow.activities.nodes.data.comparisons import ON_TEXT, equal, listed, member_of
from sealflow.activities.nodes.data.patterns import find
from sealflow.activities.sandbox import typed
from sealflow.flows.checks.ordering import ORDERINGS
from sealflow.flows.values import as_text, is_number


async def judge_v1(context: NodeContext, operator: str, fields: list[Any], written: Any) -> list[bool]:
    templated = _is_template(written)
    value = context.templates.fill(written) if templated else written
    if operator == "matches_regex":
        found = await find(context, as_text(value), "", [field if isinstance(field, str) else "" for field in fields])
        return [isinstance(field, str) and bool(matches) for field, matches in zip(fields, found, strict=True)]
    text = as_text(value) if templated else value
    if not templated and isinstance(value, list):
        value = [typed(context.render(item)) if _is_template(item) else item for item in value]
    elif templated and not isinstance(value, list | dict):
        value = typed(value)
    if operator in ("in", "not_in"):
        return [found == (operator == "in") for found in map(member_of(listed(operator, value)), fields)]

    def holds(field: Any) -> bool:
        if operator in ("eq", "neq"):
            return equal(field, value) == (operator == "eq")
        if operator in ORDERINGS:
            return is_number(field) and is_number(value) and ORDERINGS[operator](field, value)
        if operator == "contains" and isinstance(field, list):
            return any(equal(item, value) for item in field)
        return isinstance(field, str) and isinstance(text, str) and ON_TEXT[operator](field, text)

    return list(map(holds, fields))


def _is_template(value: Any) -> bool:
    return isinstance(value, str) and "{{" in value
