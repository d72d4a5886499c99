"""Replies about events, webhooks and schedules."""

from typing import Any, Literal

from typing_extensions import TypedDict

from sealflow.flows.scheduler.codes import RunStatus
from sealflow.service.replies.common import Paging, Success, Window
from sealflow.service.replies.requests import AnyRequest


class StartedRun(TypedDict):
    workflowId: str
    executionId: str


class RefusedRun(TypedDict):
    workflowId: str
    error: str


class EventReceipt(TypedDict):
    eventId: str
    duplicate: bool
    executions: list[StartedRun]
    refusals: list[RefusedRun]


class EventAccepted(EventReceipt):
    accepted: bool


class BatchAccepted(TypedDict):
    accepted: bool
    events: list[EventReceipt]


class AwaitedEvent(TypedDict):
    """A node waits for a published event, or for a call to a callback address, which has no name or key."""

    kind: Literal["event", "callback"]
    id: str
    executionId: str
    nodeId: str
    path: str
    event: str | None
    correlationKey: str | None
    createdAt: str
    expiresAt: str | None


Awaited = AnyRequest | AwaitedEvent


class CallbackAccepted(TypedDict):
    accepted: bool
    duplicate: bool


class DeliveryPublished(CallbackAccepted):
    eventId: str


class TriggerRefusal(TypedDict):
    trigger_type: Literal["event", "workflow_finished"]
    source_execution_id: str | None
    error: str | None
    created_at: str


class TriggerRefusalList(Window):
    refusals: list[TriggerRefusal]


class WebhookInfo(TypedDict):
    id: str
    key: str
    name: str
    response_mode: str
    event: str | None
    correlation_key: str | None
    rate_limit_per_minute: int
    total_calls: int
    last_called_at: str | None
    url: str
    has_secret: bool
    is_active: bool
    created_at: str


class WebhookSaved(Success):
    webhook: WebhookInfo


class WebhookList(Paging):
    webhooks: list[WebhookInfo]


class WebhookState(TypedDict):
    """What a webhook's sender may know of it."""

    name: str
    active: bool
    method: Literal["POST"]
    responseMode: str
    totalCalls: int
    lastCalledAt: str | None


class DeliveryAccepted(TypedDict):
    accepted: bool
    executionId: str
    workflowId: str
    workflowName: str
    statusUrl: str


class DeliveryFailed(TypedDict):
    error: str
    executionId: str


class SlackChallenge(TypedDict):
    challenge: str


class ScheduleSettings(TypedDict):
    name: str | None
    cron_expression: str | None
    interval_seconds: int | None
    timezone: str
    input_template: Any
    overlap: Literal["allow", "skip"]
    missed: Literal["once", "all", "skip"]
    is_active: bool


class ScheduleInfo(ScheduleSettings):
    id: str
    workflow_id: str
    node_id: str | None
    next_run_at: str | None
    last_run_at: str | None
    last_run_id: str | None
    last_error: str | None
    total_runs: int
    last_run_status: RunStatus | None
    created_at: str


class OneSchedule(TypedDict):
    schedule: ScheduleInfo


class ScheduleList(Paging):
    schedules: list[ScheduleInfo]


class ScheduledTime(TypedDict):
    at: str
    local: str


class SchedulePreview(TypedDict):
    timezone: str
    times: list[ScheduledTime]
