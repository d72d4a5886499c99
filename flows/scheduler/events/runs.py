"""Events about a run as a whole."""

from typing import Any, Literal, NotRequired, Required

from sealflow.flows.scheduler.codes import Reason
from sealflow.flows.scheduler.events.base import Addressed, Members, Private, Stamped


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
    retryOf: str
    """The run that this one retries or undoes."""
    keySalt: Private[str]
    """The `nonce` of the first of the runs that this one continues."""
    code: Private[dict[str, str]]
    """The digest of each tool's source."""
    earlierCode: Private[dict[str, str]]
    """The `code` of the first of the runs that this one retries or undoes."""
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
    labels: Private[dict[str, str]]
    """The labels that the starter gave."""
    priority: int
    """Among queued runs, a higher one is admitted first."""
    startAt: str
    """The run stays queued until this time."""
    concurrencyKey: Private[str]
    """Runs of one flow with the same key share its concurrency limit."""
    given: Private[list[Any]]
    """In a trial of one node, the values that stand in for the nodes before it."""


class ExecutionQueued(Stamped):
    """The run is queued under a concurrency limit."""

    type: Literal["execution_queued"]


class ExecutionAdmitted(Stamped):
    """The run has left the queue."""

    type: Literal["execution_admitted"]


class ExecutionLabelled(Addressed):
    """Some of the flow's labels have got their values, or a node has set some."""

    type: Literal["execution_labelled"]
    inputs: list[int]
    """The `seq` of each event that a value came from."""
    parentSeq: NotRequired[int]
    """In a retry or an undo, the parent's event that it is a copy of."""
    labels: Private[dict[str, str]]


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
    effects: Literal["undone", "standing"]
    """What has become of the effects that have an undo, if there were any."""
    inputs: list[int]
    error: Private[str | None]
    output: Private[Any]
    """What a flow of Python classes had produced by then."""


class ExecutionCancelled(Stamped):
    """The run has ended because it was cancelled."""

    type: Literal["execution_cancelled"]
    effects: NotRequired[Literal["undone", "standing"]]
    """What has become of the effects that have an undo, if there were any."""
    reason: Reason
    inputs: list[int]
    error: Private[str | None]


Ending = ExecutionComplete | ExecutionError | ExecutionCancelled
RunEvent = (
    ExecutionStart
    | ExecutionQueued
    | ExecutionAdmitted
    | ExecutionLabelled
    | ExecutionPaused
    | ExecutionResumed
    | ExecutionStalled
    | CodeChanged
    | ExecutionStopping
    | Ending
)
