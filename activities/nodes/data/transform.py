import re
from collections.abc import Iterator
from typing import Any, Literal

from pydantic import AliasChoices, Field

from sealflow.activities.errors import NodeError
from sealflow.activities.node_api.context import NodeContext
from sealflow.activities.node_api.registry import node
from sealflow.activities.nodes.data.operands import path_of
from sealflow.activities.sandbox import ScriptError, evaluate
from sealflow.activities.sandbox.checks import undecided
from sealflow.activities.sandbox.javascript import EXPRESSION_SECONDS
from sealflow.activities.sandbox.strict_ordering import with_strict_ordering
from sealflow.activities.sandbox.syntax import HasJavaScript, Source
from sealflow.flows.catalog import Settings
from sealflow.flows.overlay import Overlay
from sealflow.flows.templates.rendering import MISSING, RESERVED, Reference, dig, parse

_PATH = re.compile(r"[\w$][\w$-]*(?:[. ][\w$][\w$-]*)*")
_ITEMS_A_SECOND = 10_000
"""The time limit grows by a second for each so many items."""
_OVER_ITEMS = {
    "map": "items.map((item, index) => step(item, index, item))",
    "filter": "items.map((item, index) => Boolean(step(item, index, item)))",
    "reduce": "items.reduce((acc, item, index) => step(item, index, item, acc), null)",
}


class Operation(Settings):
    op: Literal["set"]
    target: str = Field(min_length=1, description="A top-level key.")
    value: Any = Field(None, description="`{{ ... }}` is a path or JavaScript over `input`, and keeps its type.")


class Transform(HasJavaScript):
    """Sets members of an object, or maps, filters, reduces or extracts with a JavaScript expression."""

    operations: list[Operation] = Field(
        [], description="Applied in order to a copy of the input. They win over the rest."
    )
    transform_type: Literal["map", "filter", "reduce", "extract"] = "extract"
    transform_expression: str = Field(
        "",
        validation_alias=AliasChoices("transformExpression", "expression"),
        description="Over `item`, `index` and `acc`. For `extract`, over `input`, or a dotted path.",
    )

    @property
    def expression(self) -> str:
        return self.transform_expression.strip().rstrip(";")

    def sources(self) -> Iterator[Source]:
        if self.expression and self.transform_type in _OVER_ITEMS and not self.operations:
            yield Source("transformExpression", self.expression)


@node("transform", kind="pure", version=2, earlier_versions=(1,), group="Data", literal=("transformExpression",))
async def transform(settings: Transform, context: NodeContext) -> Any:
    expression = settings.expression
    if settings.operations:
        return await _operate(settings.operations, context)
    if not expression:
        return context.input
    if settings.transform_type == "extract":
        return await _extract(expression, context)
    items = context.input if isinstance(context.input, list) else [context.input]
    if settings.transform_type != "filter":
        return await _over_items(settings.transform_type, expression, items, context)
    if context.version == 1:
        verdicts = await _over_items("filter", expression, items, context)
    else:
        try:
            verdicts = await _over_items("filter", with_strict_ordering(expression), items, context)
        except ScriptError as error:
            raise undecided(f"its filter cannot be decided: {error}") from None
    return [item for item, passes in zip(items, verdicts, strict=True) if passes]


async def _over_items(how: str, expression: str, items: list[Any], context: NodeContext) -> Any:
    """Apply the expression to the whole list in one call to the sandbox."""
    source = f"((step) => {_OVER_ITEMS[how]})((item, index, input, acc) => ({expression}\n))"
    return await evaluate(context, source, {"items": items}, seconds=EXPRESSION_SECONDS + len(items) // _ITEMS_A_SECOND)


async def _extract(expression: str, context: NodeContext) -> Any:
    try:
        if (value := await evaluate(context, expression, {"input": context.input})) is not None:
            return value
        cause = "has no value"
    except ScriptError as error:
        cause = f"threw {error}"
    if (value := dig(context.input, path_of(expression))) is not MISSING:
        return value
    context.warn(f"the expression {cause}, so the whole input was passed on")
    return context.input


async def _operate(operations: list[Operation], context: NodeContext) -> dict[str, Any]:
    given = context.input
    built = dict(given) if isinstance(given, dict) else {"input": given}
    for operation in operations:
        seen = given.with_own(built) if isinstance(given, Overlay) else dict(built)
        try:
            built[operation.target] = await _value(operation.value, seen, context)
        except ScriptError as error:
            raise NodeError(f"the value for '{operation.target}' failed: {error}") from None
        if built[operation.target] is MISSING:
            del built[operation.target]
    return built


async def _value(written: Any, built: dict[str, Any], context: NodeContext) -> Any:
    """MISSING stands for JavaScript's `undefined`."""
    if not (isinstance(written, str) and "{{" in written):
        return written
    source = written.strip()
    templates = context.templates.with_names({"input": built})
    first, *more = parse(source)
    is_path = isinstance(first, Reference) and _PATH.fullmatch(first.text) is not None
    if not (source.startswith("{{") and source.endswith("}}")) or (is_path and more):
        return templates.render(written)
    if is_path and isinstance(first, Reference):
        if first.path[0] in RESERVED or first.text in RESERVED:
            return templates.value(first)
        # `input.a || 1` is JavaScript, in which 0 and empty text also give way.
        if first.default is None and (value := templates.lookup(first)) is not MISSING:
            return value
    return await evaluate(context, source[2:-2], {"input": built}, undefined=MISSING)
