"""Moves old runs out of the store. A run's rows go only after its trace is durable in the archive."""

import asyncio
import logging
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from dataclasses import dataclass, field
from typing import IO

from sealflow.activities.services import Services
from sealflow.flows.errors import Conflict, NotFound, SealflowError
from sealflow.service.audit.archived_traces import apply_erasures, file_name, trace_name
from sealflow.service.audit.archives import Archive, shared_archive
from sealflow.service.audit.traces import trace_of
from sealflow.settings.config import Config
from sealflow.store.errors import IntegrityError
from sealflow.store.files.contents import Files
from sealflow.store.files.uploads import file_ids_in
from sealflow.store.removal.retention import Archived, Retention
from sealflow.store.runs.records import RunRecord
from sealflow.tracing.lines import timestamp

_log = logging.getLogger(__name__)
_DAY_SECONDS = 86_400
_PASS_SECONDS = 3600
_BATCH = 100
_CONCURRENCY = 8
_PIECE_BYTES = 1024 * 1024


@dataclass
class Outcome:
    archived: int = 0
    damaged: list[str] = field(default_factory=list)
    """The runs that were not archived because their journal or one of their files was altered, each with the cause."""


def _retention_seconds(config: Config) -> float:
    if config.retention_days is None:
        raise SealflowError("say how old a run must be to be archived: set SEALFLOW_RETENTION_DAYS, or --older-than")
    return config.retention_days * _DAY_SECONDS


async def apply_retention(services: Services) -> Outcome:
    """Archive and remove expired runs. Interruption and concurrent passes are safe, as a trace's name is fixed."""
    before = timestamp(-_retention_seconds(services.config))
    archive = await services.resources.get(shared_archive)
    retention = Retention(services.database)
    outcome, slots, last_key = Outcome(), asyncio.Semaphore(_CONCURRENCY), 0

    async def keep(run: RunRecord) -> Archived | None:
        async with slots:
            try:
                return await _archive(services, archive, run, await retention.size_of(run))
            except (IntegrityError, Conflict, NotFound) as error:
                if await services.runs.find(run.tenant, run.id):  # Otherwise another process has just removed it.
                    outcome.damaged.append(f"{run.tenant}/{run.id}: {error}")
                return None

    while runs := await retention.expired(before, after_key=last_key, limit=_BATCH):
        kept = await asyncio.gather(*map(keep, runs), return_exceptions=True)
        outcome.archived += await retention.remove([one for one in kept if isinstance(one, Archived)])
        if error := next((one for one in kept if isinstance(one, BaseException)), None):
            raise error
        last_key = runs[-1].key
    return outcome


async def _archive(services: Services, archive: Archive, run: RunRecord, size: int) -> Archived:
    name, file_ids = trace_name(run), set[str]()

    async def trace() -> AsyncIterator[bytes]:
        async for piece in trace_of(services, run):
            file_ids.update(file_ids_in(piece))
            yield piece

    try:
        # The trace is put last: an erasure that finds it there finds the files too.
        async with _spooled(trace()) as content:
            await _put_files(archive, name, Files(services.database, run.tenant), run)
            await asyncio.to_thread(archive.put, name, content)
    finally:
        # The uploaded trace may have been read before an erasure.
        await apply_erasures(services, run.tenant, run.id, name)
    return Archived(run, name, size, file_ids)


@asynccontextmanager
async def _spooled(pieces: AsyncIterator[bytes]) -> AsyncIterator[IO[bytes]]:
    """Buffer all pieces before any is uploaded, as the content is verified only when the last one is read."""
    with tempfile.SpooledTemporaryFile(_PIECE_BYTES) as content:
        async for piece in pieces:
            content.write(piece)
        content.seek(0)
        yield content


async def _put_files(archive: Archive, trace: str, files: Files, run: RunRecord) -> None:
    """Archive the files that the run saved, each under the digest by which its trace names it."""
    done = 0
    while page := (await files.page(_BATCH, done, run.key))[0]:
        for file in page:
            async with _spooled(files.pieces(file)) as content:
                await asyncio.to_thread(archive.put, file_name(trace, file.digest), content)
        done += len(page)


async def archived_trace(services: Services, tenant: str, run_id: str) -> AsyncIterator[bytes] | None:
    """Return the trace of a run that retention has removed, if this process's archive has it."""
    if not services.config.archive or not (name := await services.runs.archived_as(tenant, run_id)):
        return None
    try:
        file = await asyncio.to_thread((await services.resources.get(shared_archive)).open, name)
    except NotFound:
        return None

    async def pieces() -> AsyncIterator[bytes]:
        with closing(file):
            while piece := await asyncio.to_thread(file.read, _PIECE_BYTES):
                yield piece

    return pieces()


def keep_applying_retention(services: Services) -> asyncio.Task[None]:
    async def one_pass() -> None:
        for damaged in (await apply_retention(services)).damaged:
            _log.warning("retention has left the run %s", damaged)

    return services.supervisor.repeat("retention", one_pass, _PASS_SECONDS)
