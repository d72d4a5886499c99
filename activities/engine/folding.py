"""Reads a run's journal back into its state, and checks it against the MAC of each page's last commit."""

import hmac
from collections.abc import AsyncIterator, Iterator
from functools import partial

import msgspec

from sealflow.activities.masking import RunSecrets
from sealflow.activities.services import Services
from sealflow.flows.errors import Unavailable
from sealflow.flows.scheduler.run_state import SEMANTICS, RunState
from sealflow.flows.scheduler.state import Event
from sealflow.flows.values import decode
from sealflow.store.errors import IntegrityError
from sealflow.store.journal.feed import Chunk
from sealflow.store.journal.sizes import is_large_page
from sealflow.store.keys.signing_keys import is_known_secret, published_keys
from sealflow.store.runs.records import RunRecord
from sealflow.supervision.large_values import aside_if
from sealflow.tracing.collector import TraceCollector
from sealflow.tracing.keys import SigningKeys, key_id_of
from sealflow.tracing.lines import InvalidTrace
from sealflow.tracing.seal import SignedExecutionTrace

_REDACTED_WHILE_OPEN = "integrity error: an event of an open run was redacted"


def lines_of(page: list[Chunk]) -> Iterator[bytes]:
    return (line for chunk in page for line in chunk.split())


def _check_page(collector: TraceCollector, page: list[Chunk], keys: SigningKeys, *, sealed: bool) -> None:
    """Add a page to the collector, and raise Untrusted unless it is what was committed."""
    for line in lines_of(page):
        collector.add_line(line)
    last = page[-1]
    signer = keys.held.get(key_id_of(last.mac))
    if signer is None and sealed:
        return  # The signing secret has been retired. The seal's public key is checked at the end.
    if signer is None or collector.count != last.end_seq or not hmac.compare_digest(collector.mac(signer), last.mac):
        raise IntegrityError(
            f"integrity error: the journal was altered between events {page[0].first_seq} and {last.end_seq - 1}"
        )


async def _require_secret(services: Services, record: RunRecord, page: list[Chunk]) -> None:
    """A process that lacks one of this installation's secrets cannot judge an open run, and so must not end it."""
    key_id = key_id_of(page[-1].mac)
    if key_id in services.keys.held or record.seal:
        return
    if await is_known_secret(services.database, key_id):
        raise Unavailable(f"run '{record.id}' needs the signing secret of key {key_id}: restart this process with it")


async def _check_seal(services: Services, seal_line: bytes, collector: TraceCollector) -> None:
    try:
        seal = SignedExecutionTrace.parse(seal_line)
        held = seal.secret_id in services.keys.held
        seal.check(services.keys if held else [key.public for key in await published_keys(services.database)])
    except InvalidTrace as error:
        raise IntegrityError(f"integrity error: the stored seal was altered: {error}") from None
    if not collector.is_sealed_by(seal):
        raise IntegrityError("integrity error: the journal is not the one that was sealed")


async def checked_pages(
    services: Services, record: RunRecord, collector: TraceCollector, count: int | None = None
) -> AsyncIterator[list[Chunk]]:
    """Yield the first `count` events, or all, in checked pages. Missing events are noticed only at the end."""
    seal = record.seal
    async for page in services.journal.pages(record, count):
        await _require_secret(services, record, page)
        check = partial(_check_page, collector, page, services.keys, sealed=seal is not None)
        await aside_if(is_large_page(page), check)
        yield page
    if seal:
        await _check_seal(services, seal, collector)


class Folded:
    """A run's state and hashes, as of one point in its journal."""

    def __init__(self, services: Services, record: RunRecord, secrets: RunSecrets | None = None) -> None:
        self._services = services
        self._record = record
        self.state = RunState(forgets_ended=True)
        self.collector = TraceCollector(record.tenant, record.id)
        self.secrets = secrets or RunSecrets(services.vault, record)
        self.size = 0

    @classmethod
    async def load(cls, services: Services, record: RunRecord, secrets: RunSecrets | None = None) -> "Folded":
        folded = cls(services, record, secrets)
        async for page in services.journal.pages(record):
            folded.fold(page, await folded.parse(page))
        if not folded.state.count:
            raise IntegrityError("integrity error: the journal is gone")
        if record.seal:
            await _check_seal(services, record.seal, folded.collector)
            if not folded.state.ending:
                raise IntegrityError("integrity error: the run has a seal, and no ending")
        if folded.state.start["semantics"] > SEMANTICS:
            raise Unavailable(f"run '{record.id}' was started by a newer sealflow, and needs a worker of that release")
        return folded

    async def recheck(self, count: int) -> None:
        """Raise Untrusted unless the store still has the first `count` events, which this was folded from."""
        stored = TraceCollector(self._record.tenant, self._record.id)
        async for page in checked_pages(self._services, self._record, stored, count):
            # Redaction keeps the hashes. It is only ever done to sealed runs, which this may have become meanwhile.
            if any(b'\t"redacted":' in chunk.lines for chunk in page):
                await self._services.runs.refresh(self._record)
                if not self._record.seal:
                    raise IntegrityError(_REDACTED_WHILE_OPEN)
                return
        if stored.count < count:
            raise IntegrityError(f"integrity error: the journal was rolled back from {count} events to {stored.count}")

    async def parse(self, page: list[Chunk]) -> list[Event]:
        """The page's events, once the flows and secret values that they name are at hand. Nothing is trusted yet."""
        await _require_secret(self._services, self._record, page)
        try:
            events: list[Event] = [decode(line) for line in lines_of(page)]
            digests = {str(event["flowDigest"]) for event in events if "flowDigest" in event}
        except (msgspec.DecodeError, ValueError, TypeError) as error:
            raise IntegrityError(f"integrity error: the journal was altered: {error}") from None
        for digest in digests:
            self.state.flows[digest] = await self._services.flows.get(self._record.tenant, digest)
        await self.secrets.load(b"\n".join(chunk.lines for chunk in page))
        return events

    def fold(self, page: list[Chunk], events: list[Event]) -> None:
        _check_page(self.collector, page, self._services.keys, sealed=self._record.seal is not None)
        if any("redacted" in event for event in events) and not self._record.seal:
            # Redaction keeps the hashes, so the MAC alone would let someone blank a value that a node will read.
            raise IntegrityError(_REDACTED_WHILE_OPEN)
        for event in events:
            self.state.apply(event)
        self.size += sum(len(chunk.lines) for chunk in page)
