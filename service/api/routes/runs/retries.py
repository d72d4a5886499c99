"""Retrying and undoing runs that have failed or were cancelled."""

from typing import Any

from pydantic import Field

from sealflow.replay.retrying import Outcome
from sealflow.service.api.lookups import find_run
from sealflow.service.api.responses import Reply
from sealflow.service.api.routing import Call, Model, route
from sealflow.service.replies.runs import Forked
from sealflow.service.runs.retries import retry, undo


class StatedOutcome(Model):
    happened: bool = Field(strict=True)
    output: Any = Field(None, description="What the effect gave, for the nodes after it. It needs the role `editor`.")


class Undo(Model):
    despite_forks: bool = Field(False, alias="despiteForks", description="Go on although the run has been forked.")


class Retry(Undo):
    outcomes: dict[str, StatedOutcome] = Field({}, description="For each effect whose outcome is unknown, by name.")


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
