import glob
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Any

from pydantic import Field

from sealflow.activities.node_api.context import NodeContext
from sealflow.activities.node_api.registry import node
from sealflow.activities.node_api.results import Routed
from sealflow.activities.sandbox.checks import PlainText, decide
from sealflow.activities.sandbox.expressions import source_of
from sealflow.activities.sandbox.syntax import HasJavaScript, Source
from sealflow.flows.catalog import Settings, Wire
from sealflow.flows.model import NEVER
from sealflow.flows.templates.rendering import MISSING, parse
from sealflow.flows.values import as_text


class Case(Settings):
    value: Any = Field(description="Compared with the result as text. `default` matches when no other case does.")
    label: str | None = None

    @property
    def text(self) -> str:
        return as_text(self.value)

    @property
    def branch(self) -> str:
        return self.text or '""'


class Switch(HasJavaScript):
    """Takes the edges of the case that equals its result. They receive its input."""

    expression: str = Field(min_length=1, description="JavaScript over `input`, or text that spells a case's value.")
    cases: list[Case] = Field(
        [], description="An edge belongs to the case whose value or label is its handle or label."
    )

    @cached_property
    def may_be_text(self) -> bool:
        """Whether some values of its templates would make the expression a case's value, as with `tier-{{n}}`."""
        shape = "".join(glob.escape(part) if isinstance(part, str) else "*" for part in parse(self.expression))
        return any(fnmatchcase(case.text, shape) for case in self.cases)

    def sources(self) -> Iterator[Source]:
        if not self.may_be_text:
            yield Source("expression", source_of(self.expression))


def _branches(settings: Switch, wires: Sequence[Wire]) -> list[str]:
    if len(wires) == 1:
        return ["output"]
    backwards = settings.cases[::-1]
    named = {case.label: case.branch for case in backwards if case.label} | {
        case.text: case.branch for case in backwards
    }
    return [next((named[name] for name in wire if name is not None and name in named), NEVER) for wire in wires]


@node(
    "switch",
    kind="pure",
    version=2,
    earlier_versions=(1,),
    group="Control",
    primary="matched",
    forwards=True,
    branches=_branches,
    literal=("cases",),
    assertions={"switch_expression_evaluated": lambda output: "evaluatedExpression" in output},
)
async def switch(settings: Switch, context: NodeContext) -> Routed:
    cases = {case.text: case for case in reversed(settings.cases)}
    result = await decide(context, "expression", settings.expression, may_be_text=settings.may_be_text)
    if isinstance(result, PlainText):
        result = result.text
    if result is MISSING:
        return Routed({}, None)
    # As a value, `007` is 7 and `{{year}}-{{month}}` is a subtraction. A case may mean their text.
    is_no_case = "{{" in settings.expression and not isinstance(result, str) and as_text(result) not in cases
    if is_no_case and (filled := context.render(settings.expression)) in cases:
        result = filled
    text = as_text(result)
    chosen = cases.get(text) or cases.get("default")
    output = {"switchValue": text, "matched": "none", "evaluatedExpression": result, "input": context.input}
    if chosen is None:
        return Routed(output, None)
    output |= {"matched": chosen.label or chosen.text, "selectedCase": chosen.model_dump(exclude_none=True)}
    return Routed(output, "output" if len(context.branches) == 1 else chosen.branch)
