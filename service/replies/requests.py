"""Replies about approvals and requests for input."""

from typing import Any, Literal, NotRequired

from typing_extensions import TypedDict

from sealflow.service.replies.common import JsonObject, JsonSchema, MissingCodeWarning, Paging, Success, Window

RequestStatus = Literal["pending", "approved", "rejected", "provided", "expired", "cancelled"]


class RequestEvent(TypedDict):
    """Something that has happened to a request since it was made."""

    action: Literal["approved", "rejected", "answered", "delegated", "escalated", "reminded"]
    at: str
    userId: str | None
    to: list[str]
    """The delegate, or the users who were added."""
    groups: list[str]
    comment: str | None


class _Request(TypedDict):
    id: str
    workflowId: str | None
    workflowName: str
    executionId: str
    nodeId: str
    path: str
    status: RequestStatus
    startedBy: str | None
    """Who started its run."""
    createdAt: str
    expiresAt: str | None
    dueAt: str | None
    escalatesAt: str | None
    escalationLevel: int
    escalatedTo: list[str]
    reminders: int
    history: list[RequestEvent]
    allowDelegation: bool
    delegations: dict[str, str]
    waitingForUsers: list[str]
    waitingForGroups: list[str]
    toolName: str | None
    arguments: Any


class Comment(TypedDict):
    userId: str | None
    comment: str


class Approval(_Request):
    kind: Literal["approval"]
    approvalId: str
    message: str | None
    digest: str | None
    approverGroups: list[str] | None
    notBy: list[str] | None
    timeoutAction: str | None
    channels: list[str] | None
    requiredApprovers: list[str]
    requiredCount: int
    openToAll: bool
    """Whether any approver may decide, as the request first named nobody."""
    signed: bool
    """Whether an approval needs its author's signature."""
    signedBy: list[str | None]
    approvedBy: list[str | None]
    approvalProgress: str
    isFullyApproved: bool
    rejectedBy: str | None
    reason: str | None
    comments: list[Comment]


class InputRequest(_Request):
    kind: Literal["input"]
    requestId: str
    title: str | None
    description: str | None
    schema: JsonSchema | None
    fields: list[JsonObject] | None
    assignTo: list[str] | None
    channel: str | None
    values: Any
    providedBy: str | None


AnyRequest = Approval | InputRequest


class OneApproval(TypedDict):
    approval: Approval


class OneInputRequest(TypedDict):
    request: InputRequest


class ApprovalList(Paging):
    approvals: list[Approval]


class InputRequestList(Paging):
    requests: list[InputRequest]


class RequestList(TypedDict):
    requests: list[AnyRequest]


class OverdueList(Paging, RequestList):
    pass


class RequestHistory(Window, RequestList):
    pass


class DelegateList(TypedDict):
    users: list[str]


class Delegated(Success):
    request: AnyRequest


class Decided(Success, OneApproval, MissingCodeWarning):
    pass


class ProvidedInput(TypedDict):
    status: Literal["provided"]
    values: Any
    providedBy: str | None
    providedAt: str


class Answered(Success, MissingCodeWarning):
    requestId: str
    executionId: str
    status: Literal["provided"]
    output: ProvidedInput


class RequestClosed(TypedDict):
    """The request is no longer open. The member that is named after its kind describes it."""

    error: str
    status: RequestStatus
    approval: NotRequired[Approval]
    input: NotRequired[InputRequest]
