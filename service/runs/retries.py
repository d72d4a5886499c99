"""Starts the run that takes the place of a failed or cancelled one: to finish its work, or to undo it."""

import uuid
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, Literal

from sealflow.flows.errors import Conflict
from sealflow.flows.placeholders import refuse_coincidences
from sealflow.flows.scheduler.codes import RunStatus
from sealflow.flows.scheduler.events import AnyEvent
from sealflow.flows.scheduler.events.forks import ExecutionForked
from sealflow.flows.triggers.config import TRIAL
from sealflow.flows.values import freeze
from sealflow.replay.parents import chained
from sealflow.replay.retrying import Outcome, RetryPlan, taken_over
from sealflow.service.access.callers import Caller
from sealflow.service.replies.runs import UnknownOutcome
from sealflow.service.runs.parents import StoredParent, check_may_build_on, reading_parent
from sealflow.service.runs.runtime import Origin, Runtime
from sealflow.service.runs.stated_outputs import masked_output
from sealflow.store.access.visibility import LIMITED
from sealflow.store.removal.derived_runs import forks_of
from sealflow.store.runs.continuations import AlreadyContinued, Continuation, continuation_of
from sealflow.store.runs.records import RunRecord

Kind = Literal["retry", "undo"]


class NothingToUndo(Conflict):
    """The run has no effect standing that could be undone."""


async def retry(
    runtime: Runtime,
    caller: Caller,
    run: RunRecord,
    *,
    outcomes: Mapping[str, Outcome] | None = None,
    despite_forks: bool = False,
) -> RunRecord:
    """Continue a run on today's code, or join the retry that it has."""
    if joined := await _join(runtime, caller, run, "retry"):
        return joined
    if not despite_forks:
        await _refuse_if_forked(runtime, run)
    async with reading_parent(runtime.services, caller, run) as parent:
        plan = RetryPlan(parent.folded)
        stated = {name: _checked(runtime, caller, outcome) for name, outcome in (outcomes or {}).items()}
        for name, (happened, output) in stated.items():
            stated[name] = Outcome(happened, await masked_output(parent, *plan.unknown[plan.meant_by(name)], output))
        plan.settle(stated)
        return await _continue(runtime, caller, parent, "retry", plan.inherited(2), plan.happened)


async def unknown_outcomes(runtime: Runtime, caller: Caller, run: RunRecord) -> list[UnknownOutcome]:
    """Return the effects of which someone must say whether they happened, before the run can be retried."""
    if run.status == RunStatus.COMPLETED or await continuation_of(runtime.services.database, run):
        return []
    async with reading_parent(runtime.services, caller, run) as parent:
        return [
            {"name": name, "nodeId": activation.node.id, "path": activation.scope.path, "unit": call or None}
            for name, (activation, call) in RetryPlan(parent.folded).unknown.items()
        ]


async def undo(runtime: Runtime, caller: Caller, run: RunRecord, *, despite_forks: bool = False) -> RunRecord:
    """Undo the effects that a run has left standing, or join the run that does."""
    if joined := await _join(runtime, caller, run, "undo"):
        return joined
    if not despite_forks:
        await _refuse_if_forked(runtime, run)
    async with reading_parent(runtime.services, caller, run) as parent:
        if not parent.folded.state.progress.undos.standing:
            raise NothingToUndo(f"run '{run.id}' has left no effect standing that has an undo")
        return await _continue(runtime, caller, parent, "undo", chained(taken_over(parent.folded), 2), {})


async def _join(runtime: Runtime, caller: Caller, run: RunRecord, kind: Kind) -> RunRecord | None:
    services = runtime.services
    await check_may_build_on(services, caller, run)
    if run.status == RunStatus.COMPLETED:
        raise Conflict(f"run '{run.id}' has completed, so there is nothing to {kind}")
    if (child := await continuation_of(services.database, run)) is None:
        return None
    if child.kind != kind or (joined := await services.runs.find(run.tenant, child.id)) is None:
        raise AlreadyContinued(run, child)
    await runtime.adopt(joined)
    return joined


async def _refuse_if_forked(runtime: Runtime, run: RunRecord) -> None:
    """A fork may have finished the run's work, on the effects that the run has left."""
    database = runtime.services.database
    forks = await forks_of(database, run)
    # Another request may have continued the run just now, and its child is listed as a fork.
    if forks and await continuation_of(database, run) is None:
        fix = "go on from that one, or pass `--despite-forks` or `despiteForks`"
        raise Conflict(f"run '{forks[0]}' is a fork of run '{run.id}', and may have done its work: {fix}")


def _checked(runtime: Runtime, caller: Caller, outcome: Outcome) -> Outcome:
    if outcome.output is not None:
        caller.require("editor")  # Only an editor may mix a run's results with other values.
    output, encoded = freeze(outcome.output, runtime.services.limits, "the output")
    refuse_coincidences(encoded, "the output", "give the value itself")
    return Outcome(outcome.happened, output)


async def _continue(
    runtime: Runtime,
    caller: Caller,
    parent: StoredParent,
    kind: Kind,
    inherited: Sequence[AnyEvent],
    happened: dict[str, bool],
) -> RunRecord:
    run, state, child = parent.run, parent.folded.state, Continuation(str(uuid.uuid4()), kind)
    # It is still its starter's run: theirs to see, to approve by default, and to use secrets for.
    facts: dict[str, Any] = await parent.facts() | {"retryOf": run.id, "startedBy": state.start["startedBy"]}
    facts |= {name: state.start[name] for name in (LIMITED, "trigger") if name in state.start}
    facts["earlierCode"] = state.start.get("earlierCode", state.start.get("code", {}))
    forked: ExecutionForked = {**parent.forked, "continuation": kind, "by": caller.as_author()}
    if happened:
        forked["happened"] = happened
        # Whoever vouches for an effect has shaped the run, and so may not approve what its starter may not.
        facts["earlierStarters"] += filter(None, [caller.user_id])
    trigger_type = TRIAL if run.trigger_type == TRIAL else kind
    writes = parent.writes(child.id, child)
    origin = Origin(child.id, run.workflow_id, run.version_id, trigger_type, facts, writes, [forked, *inherited])
    with suppress(AlreadyContinued):
        return await runtime.start(caller, await parent.flow(), state.start["input"], origin)
    joined = await _join(runtime, caller, run, kind)
    assert joined
    return joined
