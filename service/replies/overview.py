"""Replies about the runs that need someone's attention."""

from typing import Literal

from typing_extensions import TypedDict

from sealflow.service.replies.runs import RunHeading


class FailureGroup(TypedDict):
    cause: str | None
    """The filter `cause` lists these runs. It is null for runs whose error is erased, or whose journal is damaged."""
    count: int
    error: str | None
    error_node_id: str | None
    newest: RunHeading
    """The run that `error` is from."""


class StuckRun(RunHeading):
    reason: Literal["needs_code", "silent"]
    needs: str | None
    """The tools and node types that no worker has."""
    since: str


class Overview(TypedDict):
    failures: list[FailureGroup]
    """The 20 most frequent causes."""
    failed: int
    failed_capped: bool
    stuck: list[StuckRun]
    incomplete: bool
    """Runs that an earlier release stored are still being indexed. Ask again."""
