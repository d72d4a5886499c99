"""Events about requests to people."""

from typing import Any, Literal, NotRequired, Required

from sealflow.flows.scheduler.events.base import Addressed, Members, OfUnit, Private, Timed


class _Request(OfUnit, Timed, total=False):
    expiresAt: str
    toolName: Private[str]
    arguments: Private[Any]


class ApprovalRequired(_Request, total=False):
    """The node asks for a decision."""

    type: Required[Literal["approval_required"]]
    approvalId: str
    requiredCount: int
    message: Private[str]
    digest: Private[str]
    """The digest of what the approvers are shown. Each vote names it."""
    approvers: Private[list[str]]
    approverGroups: Private[list[str]]
    notBy: Private[list[str]]
    timeoutAction: Private[str]
    channels: Private[list[str]]
    escalateTo: Private[list[str]]
    multiple: Private[int]
    """The multiple of the budget that an approval allows."""


class ApprovalReceived(OfUnit):
    """One vote."""

    type: Literal["approval_received"]
    approvalId: NotRequired[str]
    approved: bool
    partial: NotRequired[bool]
    """More votes are needed."""
    by: Private[Members]
    comment: Private[str | None]
    digest: Private[str | None]


class ApprovalEscalated(OfUnit, total=False):
    """Further people may decide. Without `by`, the request's time has run out."""

    type: Required[Literal["approval_escalated"]]
    approvalId: str
    by: Private[Members]
    escalateTo: Private[list[str]]
    comment: Private[str | None]


class BudgetExtended(Addressed):
    """An approval has raised a budget."""

    type: Literal["budget_extended"]
    approvalId: str


class NeedsInput(_Request, total=False):
    """The node asks a person for values."""

    type: Required[Literal["needs_input"]]
    requestId: str
    title: Private[str]
    description: Private[str]
    fields: Private[list[Members]]
    schema: Private[Members]
    assignTo: Private[list[str]]
    channel: Private[str]


class InputReceived(OfUnit):
    """A person has answered a request for values."""

    type: Literal["input_received"]
    requestId: NotRequired[str]
    values: Private[Any]
    by: Private[Members]


Request = ApprovalRequired | NeedsInput
PeopleEvent = Request | ApprovalReceived | ApprovalEscalated | BudgetExtended | InputReceived
