"""Commits the ledger to what open runs have done so far, so that a checkpoint fixes that as it fixes a seal."""

import logging
import time

from sealflow.activities.engine.folding import checked_pages
from sealflow.activities.services import Services
from sealflow.store.audit.progress import Progress, note_progress, runs_ahead
from sealflow.store.errors import IntegrityError
from sealflow.store.runs.records import RunRecord
from sealflow.tracing.collector import TraceCollector

_log = logging.getLogger(__name__)
_FRESH_SECONDS = 30
_MAX_PASSES = 3


async def commit_to_open_runs(services: Services, tenant: str) -> None:
    """Only the journals that have grown since the last time are read."""
    for _ in range(_MAX_PASSES):
        began = time.monotonic()
        async for runs in runs_ahead(services.database, tenant):
            if made := [progress for run in runs if (progress := await _progress_of(services, run))]:
                await note_progress(services.database, made)
        # After a long pass, the checkpoint would lack events from well before its time.
        if time.monotonic() - began < _FRESH_SECONDS:
            return


async def _progress_of(services: Services, run: RunRecord) -> Progress | None:
    collector = TraceCollector(run.tenant, run.id)
    try:
        _, count = await services.journal.extent(run)
        async for _ in checked_pages(services, run, collector, count):
            pass
    except IntegrityError as error:
        _log.warning("the checkpoint does not cover the latest events of run %s: %s", run.id, error)
        return None
    return Progress(run, collector.count, collector.root()) if collector.count else None
