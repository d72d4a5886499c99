import re
from typing import Any, Self

from pydantic import AliasChoices, Field, field_validator, model_validator

from sealflow.activities.node_api.context import NodeContext
from sealflow.activities.nodes.control.branches import ForEach, looping_node, run_for_each
from sealflow.activities.nodes.control.items import TextAs, items_in
from sealflow.flows.limits import Limits
from sealflow.flows.values import as_text


class Loop(ForEach):
    """Runs its branches once for each item of a list, or a number of times. A `done` edge runs afterwards."""

    iterate_over: str | list[Any] | None = Field(
        None,
        validation_alias=AliasChoices("iterateOver", "collection"),
        description="A list, or a path or template that gives one. By default, the input.",
    )
    text_as: TextAs = Field(
        "auto", description="For text: its `lines`, or the JSON `list` in it. `auto` fails if unsure."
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


@looping_node("loop", version=2, earlier_versions=(1,), primary="iterations", check_limits=Loop.check_limits)
async def loop(settings: Loop, context: NodeContext) -> dict[str, Any]:
    if settings.count is not None:
        settings.check_limits(context.limits)  # A template may have given the count.
        items = list(range(settings.count))
    elif settings.iterate_over is None:
        items = context.input if isinstance(context.input, list) else [context.input]
    else:
        source = context.templates.fill(settings.iterate_over)
        text_as = settings.text_as if context.version > 1 else None
        items = source if isinstance(source, list) else items_in(as_text(source), text_as)
    items = items[: settings.max_iterations or None]
    iterations = await run_for_each(context, items, settings)
    return {"iterations": iterations, "itemCount": len(items), "itemVariable": settings.item_variable}
