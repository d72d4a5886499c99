"""Replies about runs."""

from typing import Any, Literal, NotRequired

from typing_extensions import TypedDict

from sealflow.flows.model import Flow
from sealflow.flows.scheduler.codes import RunStatus
from sealflow.service.replies.common import JsonObject, MissingCodeWarning, Paging, Success
from sealflow.service.replies.triggers import Awaited
from sealflow.service.replies.usage import Spending, TokenUsage

NodeStatus = Literal["completed", "failed", "failed_with_fallback"]
Level = Literal["debug", "info", "warn", "error"]


class RunHeading(TypedDict):
    id: str
    workflow_id: str | None
    version_id: str | None
    flow_name: str
    flow_digest: str
    trigger_type: str
    status: RunStatus
    started_by: str | None
    started_at: str
    completed_at: str | None
    execution_time_ms: int | None


class RunInput(TypedDict):
    input: Any
    trigger_data: Any


class RunOutcome(TypedDict):
    output: Any
    error: str | None
    error_node_id: str | None


class ContinuedBy(TypedDict):
    id: str
    kind: Literal["retry", "undo"]


class ListedRun(RunHeading, RunInput, RunOutcome, Spending):
    labels: dict[str, str]
    continued_by: ContinuedBy | None
    omitted: list[str]
    """The members whose values are too large for a list."""


class NodeOutcome(TypedDict):
    status: NodeStatus
    nodeType: str
    input: Any
    output: Any
    error: str | None
    duration: float | None
    omitted: NotRequired[list[str]]
    cost: NotRequired[float | None]
    usage: NotRequired[TokenUsage]


class NodeCount(TypedDict):
    total_nodes: NotRequired[int]
    """Missing if the run's journal failed its integrity check."""


class RunSummary(RunHeading, NodeCount, RunInput, RunOutcome, Spending):
    """A run with its input, its outcome, and the last result of each node."""

    labels: dict[str, str]
    waiting_for: list[Awaited]
    retry_of: str | None
    """The run that this one retries or undoes."""
    continued_by: ContinuedBy | None
    effects: Literal["undone", "standing"] | None
    """What has become of the effects that have an undo, if the run ended without completing."""
    current_node_id: str | None
    warning: str | None
    node_outputs: dict[str, NodeOutcome]
    completed_nodes: int


class OneRun(TypedDict):
    execution: RunSummary


class BriefOutcome(RunOutcome):
    id: str
    status: RunStatus
    waiting_for: list[Awaited]


class BriefRun(TypedDict):
    execution: BriefOutcome


class RunList(Paging):
    executions: list[ListedRun]
    total_capped: bool
    next_cursor: int | None
    incomplete: bool
    """With `partial`, runs that an earlier release stored are still being indexed. Ask again."""


class ChildRun(RunHeading):
    kind: Literal["retry", "undo", "fork"]


class ChildRunList(TypedDict):
    children: list[ChildRun]


class UnknownOutcome(TypedDict):
    name: str
    """What `outcomes` calls it."""
    nodeId: str
    path: str
    unit: str | None
    """The key of the call, if it is one of several that the node makes."""


class RetryQuestions(TypedDict):
    unknown: list[UnknownOutcome]


class RunAccepted(TypedDict):
    executionId: str
    status: RunStatus


class RunCancelled(Success):
    executionId: str
    engineAborted: bool


class RunStatusChanged(Success, RunAccepted, MissingCodeWarning):
    pass


class LogEntry(TypedDict):
    id: int
    execution_id: str
    node_id: str | None
    level: Level
    message: str
    data: JsonObject
    trace_id: str
    span_id: str
    timestamp: str


class RunLog(TypedDict):
    logs: list[LogEntry]


class NodeWithLog(NodeOutcome):
    logs: list[LogEntry]


class RunWithLog(OneRun, RunLog):
    nodeSummary: dict[str, NodeWithLog]


class FlowAttachment(TypedDict):
    """The line that stands for a flow in a trace."""

    type: Literal["flow"]
    version: int
    flow: Flow


class GraphRunResult(TypedDict):
    run_id: str
    executionId: str
    flow_type: str
    status: RunStatus
    error: str | None
    error_node_id: str | None
    waiting_for: list[Awaited]
    results: Any


class Forked(TypedDict):
    executionId: str
    parentId: str


class NodeRetried(TypedDict):
    newExecutionId: str
