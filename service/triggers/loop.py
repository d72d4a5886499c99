"""The background work of a process that fires triggers.

Any number of processes may do this work at once. The store says what is pending, and accepts each start only once.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

from sealflow.service.runs.runtime import Runtime
from sealflow.service.triggers.firings import start_pending_firings
from sealflow.service.triggers.temporal_schedules import remove_temporal_schedules
from sealflow.service.triggers.ticks import run_schedules
from sealflow.service.triggers.waits import wake_waiting_runs
from sealflow.service.worker.assembly import Worker
from sealflow.store.triggers.events import Events
from sealflow.tracing.lines import timestamp

_POLL_SECONDS = 0.2
_CLEAN_SECONDS = 600


@asynccontextmanager
async def firing_triggers(runtime: Runtime, worker: Worker) -> AsyncIterator[None]:
    database, supervisor = runtime.services.database, runtime.services.supervisor
    events, kept = Events(database), runtime.config.event_seconds
    tasks = [
        supervisor.keep_running("schedules", partial(run_schedules, runtime)),
        supervisor.repeat("triggers", partial(start_pending_firings, runtime), _POLL_SECONDS),
        supervisor.repeat("event_waits", partial(wake_waiting_runs, runtime), _POLL_SECONDS),
        supervisor.repeat("event_expiry", lambda: events.forget(timestamp(-kept)), min(kept, _CLEAN_SECONDS)),
        supervisor.repeat(
            "schedule_cleanup", partial(remove_temporal_schedules, database, worker.client), _CLEAN_SECONDS
        ),
    ]
    try:
        yield
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
