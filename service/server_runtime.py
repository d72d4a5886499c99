"""A process that continues every open run, fires triggers and applies retention."""

from functools import partial
from typing import Self

from sealflow.service.audit.stamping import LOOK_SECONDS, stamp_due_ledgers
from sealflow.service.bulk.working import continue_jobs
from sealflow.service.runs.runtime import Runtime
from sealflow.service.telemetry.metrics import Metrics
from sealflow.service.telemetry.watching import start_retention
from sealflow.service.worker.assembly import Worker
from sealflow.store.db.scrubbing import finish_scrubs
from sealflow.store.files.contents import delete_removed_pieces, tenants_with_removed_pieces

_JOBS_SECONDS = 1
_SCRUB_SECONDS = 30
"""An erasure does its own scrubbing. This loop only finishes that of an interrupted one."""


class ServerRuntime(Runtime):
    """A `Runtime` on the shared task queue, which also keeps metrics, fires triggers and applies retention."""

    serves_all = True

    async def __aenter__(self) -> Self:
        await super().__aenter__()
        self.metrics = Metrics(self.services)
        self.services.observers.append(self.metrics.observe)
        return self

    async def _start_worker(self) -> Worker:
        worker = await super()._start_worker()
        from sealflow.service.triggers.loop import firing_triggers  # It needs Temporal's SDK, which has loaded by now.

        await self._exits.enter_async_context(firing_triggers(self, worker))
        await start_retention(self.services, self._exits)
        self._exits.callback(self.services.supervisor.repeat("scrubbing", self._scrub, _SCRUB_SECONDS).cancel)
        self.repeat("bulk_jobs", partial(continue_jobs, self), _JOBS_SECONDS)
        if self.services.config.timestamp_url:
            seconds = min(self.services.config.timestamp_seconds, LOOK_SECONDS)
            self.repeat("timestamps", partial(stamp_due_ledgers, self.services), seconds)
        return worker

    async def _scrub(self) -> None:
        database = self.services.database
        for tenant in await tenants_with_removed_pieces(database):
            await delete_removed_pieces(database, tenant)
        await finish_scrubs(database)
