from collections.abc import Iterator, Sequence
from typing import Any

from pydantic import AliasChoices, Field

from sealflow.activities.context import NodeContext, Routed
from sealflow.activities.registry import node
from sealflow.activities.sandbox import ScriptError, bind, evaluate
from sealflow.flows.catalog import Settings, Wire
from sealflow.flows.model import NEVER
from sealflow.flows.templates import MISSING
from sealflow.flows.values import as_text

_TRUE, _FALSE = ("yes", "true"), ("no", "false")


class Condition(Settings):
    """Takes the `true` or the `false` edges, or those named for its result. They receive its input."""

    condition: str | bool = Field(
        "",
        validation_alias=AliasChoices("condition", "expression"),
        description="A JavaScript expression over `input`, in which templates are values. One that throws is false.",
    )

    def doubts(self) -> Iterator[tuple[str, str, str]]:
        if not as_text(self.condition).strip():
            fix = "set `condition` to an expression, such as `input.amount > 100`"
            yield "EMPTY_CONDITION", "it has no condition, which always counts as false", fix


def _branches(settings: Condition, wires: Sequence[Wire]) -> list[str | None]:
    names = [(wire.name or "").strip().lower() for wire in wires]
    if len(wires) == 1:
        return [names[0] if names[0] in _FALSE else "true"]
    if not any(names) and any(wire.handle for wire in wires):
        return ["true", "false", *[NEVER] * (len(wires) - 2)]
    if not any(names):
        # In the format every bare edge runs on true, and the second also stands in for a missing false edge.
        return ["true", None, *["true"] * (len(wires) - 2)]
    names = [name or (NEVER if wire.handle else "true") for name, wire in zip(names, wires, strict=True)]
    for spellings in (_TRUE, _FALSE):
        if spellings[0] in names:
            names = [spellings[0] if name in spellings else name for name in names]
    return [*names]


@node(
    "condition",
    kind="pure",
    group="Control",
    primary="matched",
    ports=("true", "false"),
    forwards=True,
    branches=_branches,
    assertions={"condition_expression_evaluated": lambda output: "evaluatedExpression" in output},
)
async def condition(settings: Condition, context: NodeContext) -> Routed:
    expression = as_text(settings.condition)
    try:
        result = await evaluate(context, *bind(context, expression.strip() or "false"), undefined=MISSING)
    except ScriptError as error:
        result = context.render(expression).strip().lower() in _TRUE
        if not result:
            context.emit("node_warning", {"message": f"the condition threw, which counts as false: {error}"})
    if result is MISSING:
        return Routed({}, None)
    output = {"matched": as_text(result).lower(), "evaluatedExpression": result, "condition": settings.condition}
    return Routed(output, _choose(result, output["matched"], context.branches()))


def _choose(result: Any, text: str, branches: list[str | None]) -> str | None:
    if text != NEVER and text in branches:
        return text
    holds = text != "false" and result not in (False, None, "")
    if not any(branch in _TRUE + _FALSE for branch in branches) and text in ("true", "false", "null"):
        return branches[not holds] if branches else None
    return next((name for name in (_TRUE if holds else _FALSE) if name in branches), "true" if holds else "false")
