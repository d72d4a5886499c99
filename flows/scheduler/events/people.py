"""Events about requests to people."""

from typing import Any, Literal, NotRequired, Required

from sealflow.flows.scheduler.events.base import Addressed, Members, OfUnit, Private, Timed


class _Request(OfUnit, Timed, total=False):
    expiresAt: str
    toolName: Private[str]
    arguments: Private[Any]
    escalatesAfter: list[float]
    """The seconds from this event to each escalation."""
    ladder: Private[list[Members]]
    """The users (`to`) and `groups` that each escalation adds."""
    remindEvery: float
    maxReminders: int
    dueAfter: float
    """The seconds from this event until the request is overdue."""
    allowDelegation: bool
    notify: list[str]
    """The connections that carry its notices."""


class ApprovalRequired(_Request, total=False):
    """The node asks for a decision."""

    type: Required[Literal["approval_required"]]
    approvalId: str
    requiredCount: int
    signed: bool
    """An approval counts only with its author's signature."""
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
    signature: NotRequired[Private[Members]]
    """Its author's own signature, with the public key that made it."""


class _Escalated(OfUnit, total=False):
    level: int
    """Its place in the request's ladder, from 1."""
    escalateTo: Private[list[str]]
    groups: Private[list[str]]


class ApprovalEscalated(_Escalated, total=False):
    """Further people may decide. Without `by`, the request's time has run out."""

    type: Required[Literal["approval_escalated"]]
    approvalId: str
    by: Private[Members]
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


class InputEscalated(_Escalated, total=False):
    """A request for values has run out of time, and further people may answer."""

    type: Required[Literal["input_escalated"]]
    requestId: str


class _OfRequest(OfUnit, total=False):
    approvalId: str
    requestId: str


class RequestReminded(_OfRequest):
    """Those whom a request waits for are reminded of it."""

    type: Literal["request_reminded"]
    number: int
    """Counts from 1 at each level of escalation."""


class RequestDelegated(_OfRequest):
    """Someone hands their part in a request to another, or takes it back by naming themselves."""

    type: Literal["request_delegated"]
    by: Private[Members]
    to: Private[str]
    withdrawnFrom: Private[str | None]
    """Their earlier delegate, who is now no longer named."""
    comment: Private[str | None]


Request = ApprovalRequired | NeedsInput
Chase = ApprovalEscalated | InputEscalated | RequestReminded | RequestDelegated
PeopleEvent = Request | Chase | ApprovalReceived | BudgetExtended | InputReceived
