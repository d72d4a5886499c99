"""Every event that a run can have, with its fields. Nothing else can be appended, and so nothing else is signed.

A field is public unless it is `Private`. Public fields hold only the engine's ids, counts and times, and names that
the flow declares: they are neither masked nor redacted, and control flow depends on them alone. Whatever a person, a
tool or a model wrote is private.

An event is a plain dict, both as it is written and as it is read back. docs/events.md and the dashboard's types are
generated from these classes and their docstrings.
"""

from typing import Annotated, Any, Literal, NotRequired, Required, TypeVar

from typing_extensions import TypedDict

from sealflow.flows.scheduler.codes import Reason

T = TypeVar("T")
PRIVATE = "private"
Private = Annotated[T, PRIVATE]
Members = dict[str, Any]


class Stamped(TypedDict, total=False):
    """What the journal adds to every event."""

    seq: int
    """Counts from 0 with no gap."""
    executionId: str
    timestamp: str
    salt: Private[str]


class Addressed(Stamped, total=False):
    """The fields that say which execution of which node an event is about."""

    nodeId: str
    nodeType: str
    path: str
    """The loop item or sub-flow, as in `each:3/lookup:0`. It is absent at the top."""


class Timed(TypedDict, total=False):
    wakeAt: str
    """The deadline."""


class Result(TypedDict, total=False):
    inherited: bool
    """Nothing was called: the result is that of a fork's parent, or of an earlier round."""
    inputs: list[int]
    """The `seq` of the event that it was copied from."""


# The run


class ExecutionStart(Stamped, total=False):
    """The run is accepted."""

    type: Required[Literal["execution_start"]]
    semantics: int
    """The version of the scheduler's rules."""
    release: str
    """The release that accepted the run. The flow holds the `version` of each node's type."""
    flowDigest: str
    """Hex SHA-256 of the flow's attachment."""
    input: Private[Any]
    startedBy: Private[Members]
    trigger: Private[str]
    triggerData: Private[Members]
    workflow: Private[Members]
    """The saved flow and its version."""
    nonce: Private[str]
    """The random value from which the run's idempotency keys are made."""
    code: Private[dict[str, str]]
    """The digest of each tool's source."""
    mutatingTools: Private[list[str]]
    subflows: Private[dict[str, str]]
    """The digest of each flow that the run calls, by name."""
    warnings: Private[list[str]]
    requestDigest: Private[str]
    """The digest of the request that started the run under an idempotency key. Only that request may reuse the key."""
    earlierStarters: Private[list[str]]
    """Who started the runs that this one continues."""
    limitedSight: Private[bool | str]
    """The run's starter may not see everything of the tenant."""
    system: Private[Members]
    history: Private[list[Members]]
    """The earlier messages of the run's conversation."""
    variables: Private[Members]
    given: Private[list[Any]]
    """In a trial of one node, the values that stand in for the nodes before it."""


class ExecutionQueued(Stamped):
    """The run is queued under a concurrency limit."""

    type: Literal["execution_queued"]


class ExecutionAdmitted(Stamped):
    """The run has left the queue."""

    type: Literal["execution_admitted"]


class ExecutionPaused(Addressed):
    """Nothing starts until the run is resumed. With a `nodeId`, only that node waits."""

    type: Literal["execution_paused"]
    reason: Reason
    approvalId: NotRequired[str]
    requestId: NotRequired[str]
    resumeAt: NotRequired[str]
    by: NotRequired[Private[Members]]


class ExecutionResumed(Addressed, total=False):
    """The run, or the node that waited, goes on."""

    type: Required[Literal["execution_resumed"]]
    reason: Reason
    unit: str
    approvalId: str
    requestId: str
    resumeInput: Private[Any]
    by: Private[Members]


class ExecutionStalled(Stamped):
    """No worker has the code that the run's next node needs."""

    type: Literal["execution_stalled"]
    needs: Private[str]


class CodeChanged(Stamped):
    """The run continues with tools whose source has changed."""

    type: Literal["code_changed"]
    code: Private[dict[str, str]]


class ExecutionStopping(Stamped):
    """No further node starts, and those that are running are stopped."""

    type: Literal["execution_stopping"]
    reason: Reason
    error: NotRequired[Private[str]]
    by: NotRequired[Private[Members]]


class ExecutionComplete(Stamped):
    """The run has ended with an output."""

    type: Literal["execution_complete"]
    inputs: list[int]
    """The `seq` of each event that the output came from."""
    output: Private[Any]


class ExecutionError(Stamped, total=False):
    """The run has failed."""

    type: Required[Literal["execution_error"]]
    reason: Reason
    errorNodeId: str | None
    inputs: list[int]
    error: Private[str | None]
    output: Private[Any]
    """What a flow of Python classes had produced by then."""


class ExecutionCancelled(Stamped):
    """The run has ended because it was cancelled."""

    type: Literal["execution_cancelled"]
    reason: Reason
    inputs: list[int]
    error: Private[str | None]


# Forks


class ExecutionForked(Stamped):
    """The run is a fork of another."""

    type: Literal["execution_forked"]
    parentId: str
    parentContentHash: str
    fromNode: str


class _Copied(Stamped, total=False):
    forNode: str
    parentSeq: int
    """The parent's event that held the result."""
    ended: str
    """The type of the parent's event."""
    inputs: list[int]
    argumentsDigest: Private[str]
    output: Private[Any]
    fallbackResult: Private[Any]
    error: Private[str]


class ResultInherited(_Copied, total=False):
    """A node's result, copied from the parent."""

    type: Required[Literal["result_inherited"]]
    forPath: str
    forPass: int
    branch: str
    approved: list[bool | None]
    runsAgain: bool
    """The node runs again, and the results after it are inherited only if it ends the same way."""
    claim: Private[Members]
    scope: Private[str]
    chance: Private[Members]


class EffectInherited(_Copied, total=False):
    """An effect of the parent, whose idempotency key the fork keeps."""

    type: Required[Literal["effect_inherited"]]
    unknown: bool
    """The effect's outcome is unknown."""
    origin: Private[list[Any]]
    site: Private[str | None]
    result: Private[Any]


class ItemsInherited(Stamped):
    """Digests of the items that a loop of the parent has had, by which the fork recognises them."""

    type: Literal["items_inherited"]
    inputs: list[int]
    site: Private[str]
    itemDigests: Private[list[list[Any]]]


# Nodes


class NodeStart(Addressed):
    """A worker has claimed a node. An effect begins only once this is on disk."""

    type: Literal["node_start"]
    worker: str
    inputs: list[int]
    """The `seq` of each event that it takes a value from."""
    atMostOnce: NotRequired[bool]
    argumentsDigest: NotRequired[Private[str]]


class NodeResume(Addressed):
    """A worker has claimed a node again, after a wait or a retry."""

    type: Literal["node_resume"]
    worker: str
    attempt: int


class NodeWaiting(Addressed):
    """The node holds no worker until one of these units is settled."""

    type: Literal["node_waiting"]
    units: list[str]


class NodeRetry(Addressed, Timed):
    """An attempt has failed or was lost, and another follows."""

    type: Literal["node_retry"]
    attempt: int
    delay: int
    """In milliseconds."""
    unit: NotRequired[str]
    reason: NotRequired[Reason]
    error: NotRequired[Private[str]]


class NodeComplete(Addressed, Result, total=False):
    """The node has finished."""

    type: Required[Literal["node_complete"]]
    branch: str
    """The branch that the node chose."""
    attempts: int
    executionTimeMs: int
    """The time since the node's last `node_start` or `node_resume`, so earlier attempts and waits are not in it."""
    skipped: bool
    """The node's function was not called, for the `reason` given."""
    reason: Reason
    output: Private[Any]


class FailureDetails(TypedDict, total=False):
    status: Private[Any]
    """What a service answered, such as an HTTP status."""
    code: Private[Any]
    retryAfter: Private[float]
    failedAssertion: Private[str]
    raw: Private[str]
    """A model's reply that could not be used."""
    findings: Private[list[Any]]
    deniedSecrets: Private[list[str]]
    namespace: Private[str]
    """The namespace of a Kubernetes sandbox. The next four fields are about that sandbox too."""
    applied: Private[list[Any]]
    events: Private[list[Any]]
    logs: Private[Members]
    errorReason: Private[str]
    details: Private[Members]
    """Any other details of the failure."""
    stack: Private[str]


class NodeFailed(Addressed, Result, FailureDetails, total=False):
    """The node has failed for good."""

    type: Required[Literal["node_error"]]
    attempts: int
    reason: Reason
    resultBytes: int
    resultDigest: Private[str]
    """Hex SHA-256 of the JSON of a result that was dropped."""
    repeatable: bool
    """The node was stopped while it ran. Its outcome is unknown, but it may be retried under the same key."""
    error: Private[str]


class NodeFallback(Addressed, Result, total=False):
    """The node has failed, and its fallback's result replaces its own."""

    type: Required[Literal["node_fallback"]]
    attempts: int
    reason: Reason
    error: Private[str]
    fallbackResult: Private[Any]


class NodeSkipped(Addressed):
    """No branch that was taken leads to the node."""

    type: Literal["node_skipped"]


class NodeWarning(Addressed):
    """Something that did not fail the node, and that a person should know."""

    type: Literal["node_warning"]
    message: Private[str]


class NodeProgress(Addressed, total=False):
    """The node reports its progress."""

    type: Required[Literal["node_progress"]]
    call: str
    eventType: Private[str]
    payload: Private[Members]
    event: Private[Members]
    """The start or the end of one agent."""


class _Streamed(Addressed, total=False):
    call: str
    attempt: int
    """A viewer drops what it has of a `call` when a higher one arrives."""


class NodeStream(_Streamed):
    """More of a model's text."""

    type: Literal["node_stream"]
    delta: Private[str]


class NodeCanonical(_Streamed):
    """The same stream, with thinking, in the form of Anthropic's Messages API."""

    type: Literal["node_canonical"]
    canonical: Private[Members]


class ModelUsage(Addressed):
    """What one request to a model used. Both are null where that is unknown."""

    type: Literal["model_usage"]
    unit: str
    provider: Private[str | None]
    model: Private[str]
    usage: Private[dict[str, int] | None]
    cost: Private[float | None]


# Units: the durable pieces of a node's work


class _OfUnit(Addressed, total=False):
    unit: str
    """The key of the call, wait, request or scopes, within its node."""


class CallStart(_OfUnit):
    """A call is about to be made."""

    type: Literal["call_start"]
    name: str
    attempt: int
    atMostOnce: NotRequired[bool]
    argumentsDigest: NotRequired[Private[str]]


class _CallResult(_OfUnit, Result, total=False):
    failed: bool
    final: bool
    """A retry of the node does not make the call again."""
    reason: Reason
    permanent: Private[bool]
    details: Private[Members]


class CallComplete(_CallResult, total=False):
    """A call has returned or failed."""

    type: Required[Literal["call_complete"]]
    result: Private[Any]
    error: Private[str]


class ToolExecution(_CallResult):
    """A tool that an agent or a Python flow called has returned or failed."""

    type: Literal["tool.execution"]
    metadata: Private[Members]
    """`toolName`, `arguments`, `pluginId`, and `result` or `error`."""


class ToolAuthorized(Addressed):
    """A call of a mutating tool has its sign-off, or the flow waives that."""

    type: Literal["tool_authorized"]
    call: str
    approvalId: NotRequired[str]
    waived: NotRequired[bool]
    toolName: Private[str]


class WaitStart(_OfUnit, Timed):
    """A delay has begun."""

    type: Literal["wait_start"]


class WaitEnd(_OfUnit):
    """A unit's deadline has come."""

    type: Literal["wait_end"]


class EventWait(_OfUnit, Timed):
    """The node waits for a published event."""

    type: Literal["event_wait"]
    event: Private[str]
    correlationKey: Private[str]
    lookBackSeconds: Private[float]


class EventReceived(_OfUnit):
    """The published event has arrived."""

    type: Literal["event_received"]
    event: Private[Members]


class ScopeFacts(TypedDict, total=False):
    inherited: Private[list[str]]
    """Members of the node's input that the items read by name, without a copy."""
    sharedInputs: Private[Members]
    error: Private[str]
    """The failure that a fallback node runs for."""
    errorReason: Private[Reason | None]


class ScopeStart(_OfUnit, Timed, ScopeFacts):
    """The node opens nested scopes: a loop's items, branches, a fallback node or a called flow."""

    type: Literal["scope_start"]
    count: int
    concurrency: int
    flowDigest: NotRequired[str]
    bodies: NotRequired[list[int]]
    itemVariable: NotRequired[str]
    settle: NotRequired[bool]
    """Further scopes are opened after one has failed."""
    failFast: NotRequired[bool]
    """The open scopes are stopped when one fails."""
    tolerates: NotRequired[int]
    """How many of the node's branches may fail."""
    repeats: NotRequired[bool]
    """The scopes are one round of a body that runs again."""
    items: NotRequired[Private[list[Any]]]


# People


class _Request(_OfUnit, Timed, total=False):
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


class ApprovalReceived(_OfUnit):
    """One vote."""

    type: Literal["approval_received"]
    approvalId: NotRequired[str]
    approved: bool
    partial: NotRequired[bool]
    """More votes are needed."""
    by: Private[Members]
    comment: Private[str | None]
    digest: Private[str | None]


class ApprovalEscalated(_OfUnit, total=False):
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


class InputReceived(_OfUnit):
    """A person has answered a request for values."""

    type: Literal["input_received"]
    requestId: NotRequired[str]
    values: Private[Any]
    by: Private[Members]


Ending = ExecutionComplete | ExecutionError | ExecutionCancelled
NodeResult = NodeComplete | NodeFailed | NodeFallback
CallResult = CallComplete | ToolExecution
Request = ApprovalRequired | NeedsInput
AnyEvent = (
    ExecutionStart
    | ExecutionQueued
    | ExecutionAdmitted
    | ExecutionPaused
    | ExecutionResumed
    | ExecutionStalled
    | CodeChanged
    | ExecutionStopping
    | Ending
    | ExecutionForked
    | ResultInherited
    | EffectInherited
    | ItemsInherited
    | NodeStart
    | NodeResume
    | NodeWaiting
    | NodeRetry
    | NodeResult
    | NodeSkipped
    | NodeWarning
    | NodeProgress
    | NodeStream
    | NodeCanonical
    | ModelUsage
    | CallStart
    | CallResult
    | ToolAuthorized
    | WaitStart
    | WaitEnd
    | EventWait
    | EventReceived
    | ScopeStart
    | Request
    | ApprovalReceived
    | ApprovalEscalated
    | BudgetExtended
    | InputReceived
)
