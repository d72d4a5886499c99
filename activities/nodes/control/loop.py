import re
from typing import Any, Self

from pydantic import AliasChoices, Field, field_validator, model_validator

from sealflow.activities.node_api.context import NodeContext
from sealflow.activities.nodes.control.branches import ForEach, looping_node, run_for_each
from sealflow.flows.limits import Limits
from sealflow.flows.templates.rendering import MISSING, read_json
from sealflow.flows.values import as_text

_FENCE = re.compile(r"```\w*(.*)```", re.DOTALL)
_BRACKET_OR_STRING = re.compile(r'[\[\]]|"(?:\\.|[^"\\\n])*+"?')


class Loop(ForEach):
    """Runs its branches once for each item of a list, or a number of times. A `done` edge runs afterwards."""

    iterate_over: str | list[Any] | None = Field(
        None,
        validation_alias=AliasChoices("iterateOver", "collection"),
        description="A list, or a path or template that gives one. By default, the input.",
    )
    count: int | None = Field(None, ge=0, description="Instead of a list: run this often, with 0, 1, 2... as items.")
    max_iterations: int | None = Field(None, ge=0, description="Items past this many are dropped. 0 drops none.")

    @field_validator("iterate_over")
    @classmethod
    def _add_braces(cls, source: Any) -> Any:
        if isinstance(source, str) and not re.search(r"[{\[\n]", source):
            return f"{{{{{source}}}}}" if source.strip() else None
        return source

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if self.count is not None and self.iterate_over is not None:
            raise ValueError("a loop takes `iterateOver` or `count`, and not both")
        return self

    def check_limits(self, limits: Limits) -> None:
        limits.check("node_executions", self.count or 0, "the loop's count")


@looping_node("loop", primary="iterations", check_limits=Loop.check_limits)
async def loop(settings: Loop, context: NodeContext) -> dict[str, Any]:
    if settings.count is not None:
        settings.check_limits(context.limits)  # A template may have given the count.
        items = list(range(settings.count))
    elif settings.iterate_over is None:
        items = context.input if isinstance(context.input, list) else [context.input]
    else:
        source = context.templates.fill(settings.iterate_over)
        items = source if isinstance(source, list) else items_in(as_text(source))
    items = items[: settings.max_iterations or None]
    iterations = await run_for_each(context, items, settings)
    return {"iterations": iterations, "itemCount": len(items), "itemVariable": settings.item_variable}


def items_in(text: str) -> list[Any]:
    """The items that text such as a model's reply holds: a JSON list in it, else its JSON, else its lines."""
    fenced = _FENCE.fullmatch(text.strip())
    whole = read_json(fenced[1] if fenced else text)
    if isinstance(whole, list):
        return whole
    if (inner := _longest_list(text)) is not None:
        return inner
    return [line.strip() for line in text.split("\n") if line.strip()] if whole is MISSING else [whole]


def _longest_list(text: str) -> list[Any] | None:
    spans: list[tuple[int, int]] = []
    opened: list[int] = []
    at = 0
    while found := _BRACKET_OR_STRING.search(text, at) if opened else re.compile(r"\[").search(text, at):
        at = found.end()
        if found[0] == "[":
            opened.append(found.start())
        elif found[0] == "]":
            spans.append((opened.pop(), at))
    # Brackets that nest and are not JSON could make the search quadratic.
    budget, empty = 8 * len(text), None
    for start, end in sorted(spans, key=lambda span: (span[0] - span[1], span[0])):
        if (budget := budget - (end - start)) < 0:
            break
        if isinstance(candidate := read_json(text[start:end]), list):
            if candidate:
                return candidate
            empty = candidate
    return empty
