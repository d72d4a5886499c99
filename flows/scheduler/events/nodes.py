"""Events about one execution of a node."""

from typing import Any, Literal, NotRequired, Required

from typing_extensions import TypedDict

from sealflow.flows.scheduler.codes import Reason
from sealflow.flows.scheduler.events.base import Addressed, Members, Private, Result, Timed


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
    after: NotRequired[int]
    """Any unit will do, once more than this many have been settled."""
    needs: NotRequired[Private[str]]
    """The node is held: this worker's code does not fit the run, so the node waits for another worker."""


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
    failedUnits: list[str]
    """The units whose failure the node did not go on from. A retry of the run makes them anew."""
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
    requestedModel: NotRequired[Private[str]]
    """The name that was asked for, if the reply gave another."""
    failed: NotRequired[bool]


NodeResult = NodeComplete | NodeFailed | NodeFallback
NodeEvent = (
    NodeStart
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
)
