"""Indexes the runs that an earlier release stored, when a search first needs them."""

import asyncio
import math
import time
from contextlib import suppress
from functools import partial

from sealflow.activities.services import Services
from sealflow.flows.errors import NotFound
from sealflow.service.audit.traces import events_of
from sealflow.store.db.database import Transaction
from sealflow.store.errors import IntegrityError
from sealflow.store.removal.derived_runs import ErasedMeanwhile, Source, copying_lock
from sealflow.store.runs.records import RunRecord
from sealflow.store.runs.terms import FAILURE_TYPES, note_indexed, unindexed_runs
from sealflow.store.runs.words import index_earlier_words

PROMPT_SECONDS = 1
"""How long a request indexes if its caller would rather have a part of the answer now."""
_INDEXED_AT_ONCE = 32


async def index_earlier_runs(
    services: Services, tenant: str, *, failures: bool = False, words: bool = False, seconds: float = math.inf
) -> bool:
    """Index their failures, their words or both, the newest runs first. Returns False if the time ran out."""
    deadline = time.monotonic() + seconds
    while (failures and await _index_failures(services, tenant)) or (
        words and await index_earlier_words(services.database, tenant)
    ):
        if time.monotonic() > deadline:
            return False
    return True


async def _index_failures(services: Services, tenant: str) -> bool:
    runs = await unindexed_runs(services.database, tenant, _INDEXED_AT_ONCE)
    await asyncio.gather(*map(partial(_index, services), runs))
    return bool(runs)


async def _index(services: Services, run: RunRecord) -> None:
    source, failures = await Source.of(services.database, run), []
    with suppress(IntegrityError, NotFound):
        failures = [event async for event in events_of(services, run, ["output"]) if event["type"] in FAILURE_TYPES]

    def commit(transaction: Transaction) -> None:
        source.check_unchanged(transaction)
        note_indexed(run, failures if source.erasures else [], transaction)

    with suppress(ErasedMeanwhile):  # The run is then read again.
        await services.database.write(commit, locks=copying_lock(run))
