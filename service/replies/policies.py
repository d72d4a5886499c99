"""Replies about a tenant's policy."""

from typing import Literal

from typing_extensions import TypedDict


class PolicyVersionInfo(TypedDict):
    version: int
    text: str
    digest: str
    """The same for every copy of these rules, whatever its comments and layout. The ledger has it too."""
    setBy: str | None
    setAt: str


class PolicyHistory(TypedDict):
    versions: list[PolicyVersionInfo]
    """Newest first. It is empty for a tenant that has never had a policy."""


class PolicySaved(TypedDict):
    policy: PolicyVersionInfo
    warnings: list[str]
    """Names in the rules that look misspelt."""


class RuleOutcome(TypedDict):
    rule: str
    verdict: Literal["refused", "approval"]
    reason: str


class PolicyVerdict(TypedDict):
    verdict: Literal["allowed", "approval", "refused"]
    rules: list[RuleOutcome]
    """Those that apply."""
    warnings: list[str]
