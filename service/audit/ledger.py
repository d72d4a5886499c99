"""Signs checkpoints of a tenant's ledger, and exports ranges of it."""

import asyncio
import logging
import zipfile
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from io import RawIOBase
from typing import Any

from sealflow.activities.services import Services
from sealflow.flows.values import encode
from sealflow.service.audit.retention import archived_trace
from sealflow.service.audit.traces import trace_of
from sealflow.store.access.visibility import Visibility
from sealflow.store.audit.ledger import Ledger
from sealflow.store.journal.compiled_flows import IntegrityError
from sealflow.tracing.archive import ENTRIES, MANIFEST, Manifest, trace_name
from sealflow.tracing.checkpoint import Checkpoint
from sealflow.tracing.lines import InvalidTrace
from sealflow.tracing.merkle import Span, consistency_spans, peak_spans
from sealflow.tracing.seal import SignedExecutionTrace

_log = logging.getLogger(__name__)

_DEFLATED_BYTES = 64 * 1024
"""Other tasks run after this much has been compressed."""


async def checkpoint_of(services: Services, tenant: str) -> Checkpoint:
    ledger = Ledger(services.database)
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
    first, end = await ledger.span_of(tenant, since, before, checkpoint.size)
    consistency = {
        size: await proof_of(ledger, tenant, consistency_spans(size, checkpoint.size))
        for size in (end, kept)
        if size is not None and size <= checkpoint.size
    }
    peaks = await proof_of(ledger, tenant, peak_spans(0, first))
    return _archive(services, visibility, Manifest(checkpoint, since, before, first, peaks, consistency), end)


async def _archive(services: Services, visibility: Visibility, manifest: Manifest, end: int) -> AsyncIterator[bytes]:
    written = _OutputBuffer()
    with zipfile.ZipFile(written, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr(MANIFEST, encode(manifest))
        async for name, pieces in _members(services, visibility, manifest, end):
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
    yield written.take()


async def _members(
    services: Services, visibility: Visibility, manifest: Manifest, end: int
) -> AsyncIterator[tuple[str, AsyncIterator[bytes]]]:
    ledger, tenant = Ledger(services.database), manifest.checkpoint.tenant_id
    yield ENTRIES, (entry + b"\n" async for entry in ledger.entries(tenant, manifest.first, end))
    # Retention does not record an archived run's flow, so that could be any hidden flow.
    index, sees_archive = manifest.first, not await visibility.hidden_flows_filter()
    async for entry in ledger.entries(tenant, manifest.first, end):
        with suppress(InvalidTrace):  # The entry is not a seal.
            seal = SignedExecutionTrace.parse(entry)
            run = await services.runs.find(tenant, seal.execution_id)
            in_period = manifest.since <= seal.signed_at < manifest.before
            # A run that began after this seal has only taken over the id of one that was deleted.
            if run and run.started_at <= seal.signed_at and in_period:
                if await visibility.sees_run(run.id):
                    yield trace_name(index), trace_of(services, run)
            elif in_period and sees_archive and (archived := await archived_trace(services, tenant, seal.execution_id)):
                yield trace_name(index), archived
        index += 1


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
