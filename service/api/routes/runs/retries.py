"""Retrying and undoing runs that have failed or were cancelled."""

from typing import Any

from pydantic import Field

from sealflow.replay.retrying import Outcome
from sealflow.service.api.lookups import find_run
from sealflow.service.api.responses import Reply
from sealflow.service.api.routing import Call, Model, route
from sealflow.service.audit.traces import heading_of
from sealflow.service.replies.runs import ChildRun, ChildRunList, Forked, RetryQuestions
from sealflow.service.runs.retries import retry, undo, unknown_outcomes
from sealflow.store.runs.continuations import children_of, continuation_of

_MOST_CHILDREN = 100


class StatedOutcome(Model):
    happened: bool = Field(strict=True)
    output: Any = Field(None, description="What the effect gave, for the nodes after it. It needs the role `editor`.")


class Undo(Model):
    despite_forks: bool = Field(False, alias="despiteForks", description="Go on although the run has been forked.")


class Retry(Undo):
    outcomes: dict[str, StatedOutcome] = Field({}, description="For each effect whose outcome is unknown, by name.")


@route("GET", "/api/workflows/executions/{executionId}/children", "any")
async def list_children(call: Call) -> Reply[ChildRunList]:
    """A run's retry or undo and its forks: the newest 100 that the caller sees."""
    run = await find_run(call)
    found = await children_of(call.visibility, run, _MOST_CHILDREN)
    continuation = await continuation_of(call.services.database, run)
    children: list[ChildRun] = [
        {**heading_of(child), "kind": continuation.kind if continuation and continuation.id == child.id else "fork"}
        for child in found
    ]
    return Reply({"children": children})


@route("GET", "/api/workflows/executions/{executionId}/retry", "runner")
async def read_retry_questions(call: Call) -> Reply[RetryQuestions]:
    """The effects whose outcome a retry must be told."""
    return Reply({"unknown": await unknown_outcomes(call.runtime, call.caller, await find_run(call))})


@route("POST", "/api/workflows/executions/{executionId}/retry", "runner")
async def retry_run(call: Call[Retry]) -> Reply[Forked]:
    """Start a run that continues a failed or cancelled one, or join the one that does."""
    parent, body = await find_run(call), await call.body()
    outcomes = {name: Outcome(stated.happened, stated.output) for name, stated in body.outcomes.items()}
    run = await retry(call.runtime, call.caller, parent, outcomes=outcomes, despite_forks=body.despite_forks)
    return Reply({"executionId": run.id, "parentId": parent.id})


@route("POST", "/api/workflows/executions/{executionId}/undo", "runner")
async def undo_run(call: Call[Undo]) -> Reply[Forked]:
    """Start a run that undoes the effects which a failed or cancelled one has left standing, or join that run."""
    parent, body = await find_run(call), await call.body()
    run = await undo(call.runtime, call.caller, parent, despite_forks=body.despite_forks)
    return Reply({"executionId": run.id, "parentId": parent.id})
