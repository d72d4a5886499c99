from collections.abc import Iterator, Sequence
from typing import Any

from pydantic import AliasChoices, Field

from sealflow.activities.node_api.context import NodeContext
from sealflow.activities.node_api.registry import node
from sealflow.activities.node_api.results import Routed
from sealflow.activities.sandbox.checks import FALSE_WORDS, TRUE_WORDS, PlainText, decide, is_truth_word, undecided
from sealflow.activities.sandbox.expressions import source_of
from sealflow.activities.sandbox.syntax import HasJavaScript, Source
from sealflow.flows.catalog import Wire
from sealflow.flows.model import NEVER
from sealflow.flows.templates.rendering import MISSING
from sealflow.flows.values import as_text


class Condition(HasJavaScript):
    """Takes the `true` or the `false` edges, or those named for its result. They receive its input."""

    condition: str | bool = Field(
        "",
        validation_alias=AliasChoices("condition", "expression"),
        description="A JavaScript expression over `input`, in which templates are values. One that throws fails.",
    )

    @property
    def text(self) -> str:
        return as_text(self.condition).strip() or "false"

    def sources(self) -> Iterator[Source]:
        if not is_truth_word(self.text):
            yield Source("condition", source_of(self.text))

    def find_warnings(self) -> Iterator[tuple[str, str, str]]:
        if not as_text(self.condition).strip():
            fix = "set `condition` to an expression, such as `input.amount > 100`"
            yield "EMPTY_CONDITION", "it has no condition, so it fails when it is reached", fix


def _branches(settings: Condition, wires: Sequence[Wire]) -> list[str | None]:
    names = [(wire.name or "").strip().lower() for wire in wires]
    if len(wires) == 1:
        return [names[0] if names[0] in FALSE_WORDS else "true"]
    if not any(names) and any(wire.handle for wire in wires):
        return ["true", "false", *[NEVER] * (len(wires) - 2)]
    if not any(names):
        # In the format every bare edge runs on true, and the second also stands in for a missing false edge.
        return ["true", None, *["true"] * (len(wires) - 2)]
    names = [name or (NEVER if wire.handle else "true") for name, wire in zip(names, wires, strict=True)]
    for spellings in (TRUE_WORDS, FALSE_WORDS):
        if spellings[0] in names:
            names = [spellings[0] if name in spellings else name for name in names]
    return [*names]


@node(
    "condition",
    kind="pure",
    version=2,
    earlier_versions=(1,),
    group="Control",
    primary="matched",
    ports=("true", "false"),
    forwards=True,
    branches=_branches,
    assertions={"condition_expression_evaluated": lambda output: "evaluatedExpression" in output},
)
async def condition(settings: Condition, context: NodeContext) -> Routed:
    if context.version > 1 and not as_text(settings.condition).strip():
        raise undecided("it has no condition")
    result = await decide(context, "condition", settings.text, may_be_text=is_truth_word(settings.text))
    if isinstance(result, PlainText):
        result = result.text.strip().lower() in TRUE_WORDS
    if result is MISSING:
        return Routed({}, None)
    output = {"matched": as_text(result).lower(), "evaluatedExpression": result, "condition": settings.condition}
    return Routed(output, _choose(result, output["matched"], context.branches))


def _choose(result: Any, text: str, branches: list[str | None]) -> str | None:
    if text != NEVER and text in branches:
        return text
    holds = text != "false" and result not in (False, None, "")
    if not any(branch in TRUE_WORDS + FALSE_WORDS for branch in branches) and text in ("true", "false", "null"):
        return branches[not holds] if branches else None
    return next(
        (name for name in (TRUE_WORDS if holds else FALSE_WORDS) if name in branches), "true" if holds else "false"
    )
