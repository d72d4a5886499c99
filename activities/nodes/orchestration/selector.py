from collections.abc import Iterator, Sequence
from typing import Any, Literal

from pydantic import Field, field_validator

from sealflow.activities.errors import NodeError
from sealflow.activities.node_api.context import NodeContext
from sealflow.activities.node_api.registry import node
from sealflow.activities.node_api.required_values import require_values
from sealflow.activities.node_api.results import Routed
from sealflow.activities.nodes.data.comparisons import judge, pattern_in
from sealflow.activities.nodes.data.operands import kind_of
from sealflow.activities.sandbox import typed
from sealflow.activities.sandbox.syntax import HasJavaScript, Source
from sealflow.flows.catalog import Settings, Wire
from sealflow.flows.checks.ordering import ORDERINGS
from sealflow.flows.errors import did_you_mean
from sealflow.flows.values import is_number

_ELSE = "else"


class Condition(Settings):
    left: str | int | float | bool | list[Any] = Field(description="A value that is one template keeps its type.")
    operator: Literal[
        "eq", "neq", "gt", "gte", "lt", "lte", "contains", "not_contains", "starts_with", "ends_with", "matches_regex",
        "in", "not_in", "empty", "not_empty",
    ]  # fmt: skip
    right: Any = None


class Branch(Settings):
    name: str = Field(min_length=1, description="The `sourceHandle` or `label` of its edges.")
    logic: Literal["and", "or"] = "and"
    conditions: list[Condition] = Field(min_length=1)


class Selector(HasJavaScript):
    """Takes the first branch whose conditions hold, or else the branch `else`. Its input is passed on."""

    branches: list[Branch] = Field(min_length=1, description="In order of priority.")

    @field_validator("branches")
    @classmethod
    def _distinct(cls, branches: list[Branch]) -> list[Branch]:
        if len({branch.name.lower() for branch in branches} - {_ELSE, "error"}) < len(branches):
            raise ValueError("each needs a name of its own, other than 'else' and 'error'")
        return branches

    def sources(self) -> Iterator[Source]:
        for branch in self.branches:
            for condition in branch.conditions:
                yield from pattern_in("branches", condition.operator, condition.right)

    def assign(self, wires: Sequence[Wire]) -> list[str]:
        names = {branch.name.lower(): branch.name for branch in self.branches} | {_ELSE: _ELSE}
        chosen = []
        for wire in wires:
            known = [names[text.lower()] for text in wire if text and text.lower() in names]
            if not known:
                written = wire.name or ""
                hint = did_you_mean(written, names.values(), f"the branches are {', '.join(names.values())}")
                raise ValueError(f"an edge leaves it by '{written}', which is not a branch ({hint})")
            chosen.append(known[0])
        return chosen


@node(
    "selector",
    kind="pure",
    version=2,
    earlier_versions=(1,),
    group="Orchestration",
    primary="branch",
    ports=(_ELSE,),
    forwards=True,
    branches=Selector.assign,
)
async def selector(settings: Selector, context: NodeContext) -> Routed:
    for branch in settings.branches:
        if await _is_chosen(branch, context):
            return Routed({"branch": branch.name}, branch.name)
    return Routed({"branch": _ELSE}, _ELSE)


async def _is_chosen(branch: Branch, context: NodeContext) -> bool:
    decisive = branch.logic == "or"
    for condition in branch.conditions:
        if await _holds(condition, context) == decisive:
            return decisive
    return not decisive


async def _holds(condition: Condition, context: NodeContext) -> bool:
    operator = condition.operator
    if operator not in ("empty", "not_empty"):
        # Every text contains empty text, nothing is on a list that is missing, and what is missing is unequal to all.
        is_presence_test = operator in ("eq", "neq") and condition.right == ""
        require_values(context, left=None if is_presence_test else condition.left, right=condition.right)
    left, right = context.templates.fill([condition.left, condition.right])
    if operator in ORDERINGS and context.version == 1:
        return _in_order_v1(operator, left, right)
    return (await judge(context, operator, [left], right))[0]


def _in_order_v1(operator: str, left: Any, right: Any) -> bool:
    if left in (None, "") or right in (None, ""):
        return False
    left, right = (typed(side) if isinstance(side, str) else side for side in (left, right))
    if (is_number(left) and is_number(right)) or (isinstance(left, str) and isinstance(right, str)):
        return ORDERINGS[operator](left, right)
    raise NodeError(f"'{operator}' cannot compare {kind_of(left)} with {kind_of(right)}", permanent=True)
