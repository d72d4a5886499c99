"""Replies about what model calls have used and cost."""

from typing import NotRequired

from typing_extensions import TypedDict


class TokenUsage(TypedDict):
    calls: int
    prompt_tokens: int
    completion_tokens: int
    total_tokens: int
    known_cost: float
    unpriced_calls: int
    unmetered_calls: int


class Spending(TypedDict):
    cost: float | None
    """In US dollars. It is null, and never 0, where a price is missing or no call reported its tokens."""
    usage: TokenUsage


class UsageGroup(Spending):
    """The usage of one group, with whichever of `flow`, `model` and `day` was asked for."""

    flow: NotRequired[str | None]
    model: NotRequired[str]
    day: NotRequired[str]


class UsageReport(Spending):
    since: str
    groups: list[UsageGroup]
