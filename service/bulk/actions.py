"""What a bulk job can do to a run.

An action that is repeated after a crash must change nothing. A decision therefore commits together with the job's
note of it, and a retry or an undo joins the run that the first try started.
"""

from collections.abc import Awaitable, Callable, Sequence
from typing import NamedTuple

from sealflow.flows.scheduler.codes import OPEN_STATUSES, RunStatus
from sealflow.service.access.callers import Caller
from sealflow.service.runs.runtime import Runtime
from sealflow.store.db.database import Write
from sealflow.store.runs.records import RunRecord


class Action(NamedTuple):
    perform: Callable[[Runtime, Caller, RunRecord, Write], Awaitable[str | None]]
    """Takes the job's note that it is done, and returns the id of the run that it starts, if any."""
    statuses: Sequence[RunStatus]
    """The statuses of the runs that it applies to."""


async def _cancel(runtime: Runtime, caller: Caller, run: RunRecord, note: Write) -> None:
    await runtime.cancel(caller, run.id, [note])


async def _pause(runtime: Runtime, caller: Caller, run: RunRecord, note: Write) -> None:
    await runtime.set_paused(caller, run.id, [note], paused=True)


async def _resume(runtime: Runtime, caller: Caller, run: RunRecord, note: Write) -> None:
    await runtime.set_paused(caller, run.id, [note], paused=False)


ACTIONS = {
    "cancel": Action(_cancel, OPEN_STATUSES),
    "pause": Action(_pause, [status for status in OPEN_STATUSES if status is not RunStatus.PAUSED]),
    "resume": Action(_resume, [RunStatus.PAUSED]),
}
