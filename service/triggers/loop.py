"""The background work of a process that fires triggers.

Any number of processes may do it at once. The store says what is owed, and takes each start only once.
"""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial

from temporalio.service import RPCError

from sealflow.flows.errors import Unavailable
from sealflow.service.runs.runtime import Runtime
from sealflow.service.triggers.alarms import ringing, set_alarms
from sealflow.service.triggers.firings import start_owed_runs
from sealflow.service.triggers.ticks import take_overdue_ticks
from sealflow.service.triggers.waits import wake_waiting_runs
from sealflow.service.worker.assembly import Worker
from sealflow.store.triggers.events import Events
from sealflow.tracing.lines import timestamp

_log = logging.getLogger(__name__)
_LOOK_SECONDS = 0.2


async def _repeat(work: Callable[[], Awaitable[object]], seconds: float) -> None:
    """`work` says whether it found something to do, in which case there may be more."""
    while True:
        try:
            if not await work():
                await asyncio.sleep(seconds)
        except Exception as error:
            _log.warning("triggers are held up: %s", error, exc_info=not isinstance(error, Unavailable | RPCError))
            await asyncio.sleep(1)


@asynccontextmanager
async def firing_triggers(runtime: Runtime, worker: Worker) -> AsyncIterator[None]:
    events, kept = Events(runtime.services.database), runtime.config.event_seconds
    queue = f"{worker.lease.queue}.ticks"
    chores: list[tuple[Callable[[], Awaitable[object]], float]] = [
        (partial(start_owed_runs, runtime), _LOOK_SECONDS),
        (partial(wake_waiting_runs, runtime), _LOOK_SECONDS),
        (partial(set_alarms, runtime, worker.client, queue), 0.5),
        (partial(take_overdue_ticks, runtime), 1),
        (lambda: events.forget(timestamp(-kept)), min(kept, 600)),
    ]
    async with ringing(runtime, worker.client, queue):
        tasks = [asyncio.create_task(_repeat(*chore)) for chore in chores]
        try:
            yield
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
