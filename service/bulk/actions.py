"""What a bulk job can do to a run.

An action that is repeated after a crash must change nothing. A decision therefore commits together with the job's
note of it, and a retry or an undo joins the run that the first try started.
"""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any, NamedTuple

from sealflow.flows.scheduler.codes import OPEN_STATUSES, RunStatus
from sealflow.service.access.callers import Caller
from sealflow.service.runs.retries import retry, undo
from sealflow.service.runs.runtime import Runtime
from sealflow.store.db.database import Write
from sealflow.store.runs.records import RunRecord


class Action(NamedTuple):
    perform: Callable[[Runtime, Caller, RunRecord, Write], Awaitable[str | None]]
    """Takes the job's note that it is done, and returns the id of the run that it starts, if any."""
    statuses: Sequence[RunStatus]
    """The statuses of the runs that it applies to."""
    defaults: Mapping[str, Any] = {}
    """The filters that hold unless the request has its own."""


async def _cancel(runtime: Runtime, caller: Caller, run: RunRecord, note: Write) -> None:
    await runtime.cancel(caller, run.id, [note])


async def _pause(runtime: Runtime, caller: Caller, run: RunRecord, note: Write) -> None:
    await runtime.set_paused(caller, run.id, [note], paused=True)


async def _resume(runtime: Runtime, caller: Caller, run: RunRecord, note: Write) -> None:
    await runtime.set_paused(caller, run.id, [note], paused=False)


async def _retry(runtime: Runtime, caller: Caller, run: RunRecord, _: Write) -> str:
    return (await retry(runtime, caller, run)).id


async def _undo(runtime: Runtime, caller: Caller, run: RunRecord, _: Write) -> str:
    return (await undo(runtime, caller, run)).id


_UNFINISHED = (RunStatus.FAILED, RunStatus.CANCELLED)
# Someone meant to cancel a cancelled run, so it is taken only if the filter asks for that status.
_FAILED_AND_LEFT = {"status": RunStatus.FAILED, "retried": False}

ACTIONS = {
    "retry": Action(_retry, _UNFINISHED, _FAILED_AND_LEFT),
    "undo": Action(_undo, _UNFINISHED, _FAILED_AND_LEFT),
    "cancel": Action(_cancel, OPEN_STATUSES),
    "pause": Action(_pause, [status for status in OPEN_STATUSES if status is not RunStatus.PAUSED]),
    "resume": Action(_resume, [RunStatus.PAUSED]),
}
