"""Signs checkpoints of a tenant's ledger, and exports ranges of it."""

import asyncio
import logging
import zipfile
from collections import Counter
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from io import RawIOBase
from itertools import islice
from typing import Any

from sealflow.activities.services import Services
from sealflow.flows.values import encode
from sealflow.service.audit.open_runs import commit_to_open_runs
from sealflow.service.audit.retention import archived_trace
from sealflow.service.audit.traces import trace_of
from sealflow.store.access.visibility import Visibility
from sealflow.store.audit.ledger import Ledger
from sealflow.store.audit.standing import opening_of
from sealflow.store.errors import IntegrityError
from sealflow.tracing.checkpoint import Checkpoint
from sealflow.tracing.ledger.entries import Entry
from sealflow.tracing.ledger.export_file import CARRIED, ENTRIES, MANIFEST, Carried, Manifest, trace_name
from sealflow.tracing.ledger.runs import LedgerRun, PeriodRuns
from sealflow.tracing.lines import InvalidTrace
from sealflow.tracing.merkle import Span, aligned_spans

_log = logging.getLogger(__name__)

_DEFLATED_BYTES = 64 * 1024
"""Other tasks run after this much has been compressed."""


async def checkpoint_of(services: Services, tenant: str) -> Checkpoint:
    """Sign the ledger as it is now, once it commits to what each open run has done so far."""
    ledger = Ledger(services.database)
    await commit_to_open_runs(services, tenant)
    size = await ledger.size(tenant)
    (root,) = await ledger.roots(tenant, [(0, size)])
    return Checkpoint.sign(services.keys, tenant, size, root)


async def proof_of(ledger: Ledger, tenant: str, spans: Sequence[Span]) -> list[str]:
    return [root.hex() for root in await ledger.roots(tenant, spans)]


async def export(
    services: Services, tenant: str, since: str, before: str, kept: int | None, visibility: Visibility | None = None
) -> AsyncIterator[bytes]:
    """Return the ZIP export of a period, in pieces. Any refusal is raised before the first piece.

    With `visibility`, the export leaves out the traces that are hidden from that user.
    """
    visibility = visibility or Visibility(services.database, tenant, sees_all=True)
    ledger, checkpoint = Ledger(services.database), await checkpoint_of(services, tenant)
    first, carried = await opening_of(ledger, tenant, since, min(kept or checkpoint.size, checkpoint.size))
    peaks = await proof_of(ledger, tenant, aligned_spans(carried[-1] + 1 if carried else 0, first))
    manifest = Manifest(checkpoint, since, before, first, peaks, format="sealflow-export/2")
    return _Export(services, visibility, manifest, carried).pieces()


class _Export:
    def __init__(self, services: Services, visibility: Visibility, manifest: Manifest, carried: list[int]) -> None:
        self._services, self._visibility, self._manifest, self._carried = services, visibility, manifest, carried
        self._ledger, self._tenant = Ledger(services.database), manifest.checkpoint.tenant_id
        self._lacks = Counter[str]()

    async def pieces(self) -> AsyncIterator[bytes]:
        written = _OutputBuffer()
        with zipfile.ZipFile(written, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            async for name, pieces in self._members():
                with archive.open(name, "w", force_zip64=True) as member:
                    try:
                        async for piece in pieces:
                            for start in range(0, len(piece), _DEFLATED_BYTES):
                                member.write(piece[start : start + _DEFLATED_BYTES])
                                yield written.take()
                                await asyncio.sleep(0)
                    except IntegrityError as error:
                        # The truncated trace stays in the export, so that the auditor's check names the run.
                        _log.warning("%s of the export is incomplete: %s", name, error)
                        self._lacks["damaged"] += 1
            self._manifest.lacks = dict(self._lacks)
            archive.writestr(MANIFEST, encode(self._manifest))
        yield written.take()

    async def _members(self) -> AsyncIterator[tuple[str, AsyncIterator[bytes]]]:
        yield CARRIED, self._carried_lines()
        yield ENTRIES, (entry + b"\n" async for entry in self._entries())
        # Retention does not record an archived run's flow, so that could be any hidden flow.
        sees_archive = not await self._visibility.hidden_flows_filter()
        async for run in self._runs():
            trace = await self._trace(run, sees_archive)
            if isinstance(trace, str):
                self._lacks[trace] += 1
            else:
                yield trace_name(run), trace

    def _entries(self) -> AsyncIterator[bytes]:
        # They go on to the ledger's end: a run of the period may have ended at any time since, and only there would an
        # entry show that was added late and dated back.
        return self._ledger.entries(self._tenant, self._manifest.first, self._manifest.checkpoint.size)

    async def _carried_lines(self) -> AsyncIterator[bytes]:
        start = 0
        async for page in self._ledger.entries_at(self._tenant, self._carried):
            gaps = []
            for index, _ in page:
                gaps.append(aligned_spans(start, index))
                start = index + 1
            roots = iter(await proof_of(self._ledger, self._tenant, [span for gap in gaps for span in gap]))
            for (index, entry), gap in zip(page, gaps, strict=True):
                yield encode(Carried(index, entry.decode(), list(islice(roots, len(gap))))) + b"\n"

    async def _runs(self) -> AsyncIterator[LedgerRun]:
        period, index = PeriodRuns(self._manifest.since, self._manifest.before), self._manifest.first
        # An entry that cannot be read is in the export all the same, where the auditor's check names it.
        with suppress(InvalidTrace):
            async for page in self._ledger.entries_at(self._tenant, self._carried):
                for carried in page:
                    period.add(Entry.parse(*carried))
            async for entry in self._entries():
                if run := period.add(Entry.parse(index, entry)):
                    yield run
                index += 1
        for run in period.still_open():
            yield run

    async def _trace(self, wanted: LedgerRun, sees_archive: bool) -> AsyncIterator[bytes] | str:
        """Return a run's trace, or the reason why the export lacks it."""
        services, tenant = self._services, self._tenant
        run = await services.runs.find(tenant, wanted.id)
        # A run that began after the last entry has only taken over the id of one that was deleted.
        if run and run.started_at <= wanted.last_at:
            if not await self._visibility.sees_run(run.id):
                return "hidden"
            return "abandoned" if run.fault else trace_of(services, run)
        if not await services.runs.archived_as(tenant, wanted.id):
            return "deleted"
        return (await archived_trace(services, tenant, wanted.id) or "archived") if sees_archive else "hidden"


class _OutputBuffer(RawIOBase):
    """A file that cannot seek, and holds only what has not been sent yet."""

    def __init__(self) -> None:
        self._pieces: list[bytes] = []

    def write(self, data: Any) -> int:
        self._pieces.append(bytes(data))
        return len(self._pieces[-1])

    def take(self) -> bytes:
        pieces, self._pieces = self._pieces, []
        return b"".join(pieces)
