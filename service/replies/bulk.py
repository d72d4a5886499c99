"""Replies about bulk jobs."""

from typing import Literal

from typing_extensions import TypedDict

from sealflow.service.replies.common import Window
from sealflow.service.replies.runs import ListedRun

BulkAction = Literal["retry", "undo", "cancel", "pause", "resume"]
BulkStatus = Literal["running", "completed", "stopped"]
BulkOutcome = Literal["pending", "done", "skipped", "failed"]


POLL_SECONDS = 0.2
"""How often someone who waits for a job reads it."""


class BulkJobInfo(TypedDict):
    id: str
    action: BulkAction
    status: BulkStatus
    rate: float
    created_by: str | None
    created_at: str
    ended_at: str | None
    total: int
    done: int
    skipped: int
    """The runs that needed nothing done, or were gone, when their turn came."""
    failed: int


class OneBulkJob(TypedDict):
    job: BulkJobInfo


class BulkJobList(Window):
    jobs: list[BulkJobInfo]


class BulkPreview(TypedDict):
    """What a job would act on."""

    total: int
    executions: list[ListedRun]
    """The newest 20 of them."""


class BulkItem(TypedDict):
    execution_id: str
    outcome: BulkOutcome
    new_execution_id: str | None
    """The run that a retry or an undo started."""
    message: str | None


class BulkItemList(TypedDict):
    runs: list[BulkItem]
    next_cursor: int | None
