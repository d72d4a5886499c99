"""Bounds the memory that readers take: a run's events, once parsed, are many times the size of its journal."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from contextvars import ContextVar

from sealflow.activities.services import Services
from sealflow.store.journal.sizes import is_large_run
from sealflow.store.runs.records import RunRecord

_IS_READING = ContextVar("sealflow_is_reading", default=False)


@asynccontextmanager
async def turn_to_read(services: Services, run: RunRecord) -> AsyncIterator[bool]:
    """Wait for a turn if the run is large, and yield whether it is.

    A process parses two such runs at once, and one of any tenant.
    """
    if _IS_READING.get() or not await is_large_run(services.database, run):
        yield _IS_READING.get()
        return
    async with services.large_reads.slot(run.tenant):
        token = _IS_READING.set(True)
        try:
            yield True
        finally:
            _IS_READING.reset(token)
