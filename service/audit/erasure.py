"""Answers a deletion request: redacts a sealed run where it is stored, and every run that copied from it."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Callable, Collection
from functools import partial

from sealflow.activities.engine.folding import checked_pages, lines_of
from sealflow.activities.masking import RunSecrets
from sealflow.activities.services import Services
from sealflow.flows.errors import Conflict, Invalid, NotFound, Problem
from sealflow.flows.scheduler.state import Event
from sealflow.flows.values import decode
from sealflow.service.access.callers import Caller
from sealflow.service.audit.archived_traces import apply_erasures, fetched, trace_name
from sealflow.service.audit.archives import Archive, shared_archive
from sealflow.service.audit.erased_uploads import delete_unused_uploads
from sealflow.service.replies.audit import ErasedRun, ErasureReport
from sealflow.store.audit.ledger import append_to_ledger
from sealflow.store.db.database import Transaction
from sealflow.store.db.scrubbing import finish_scrubs, queue_scrub
from sealflow.store.errors import IntegrityError
from sealflow.store.files.uploads import file_ids_in, release_uploads
from sealflow.store.journal.feed import Chunk
from sealflow.store.journal.sizes import is_large_page
from sealflow.store.keys.receipts import forget_replies
from sealflow.store.keys.vault import remove_run_values
from sealflow.store.removal.derived_runs import derived_runs_of, forks_of, note_erasure
from sealflow.store.removal.erasure import (
    COPIED_TYPES,
    ERASED_TABLES,
    erased_seqs,
    erasure_locks,
    note_erased_seqs,
    remove_copies,
    rewrite_journal,
)
from sealflow.store.removal.retention import ArchivedRun, SealedRun
from sealflow.store.runs.records import RunRecord
from sealflow.supervision.large_values import aside_if
from sealflow.tracing.collector import TraceCollector
from sealflow.tracing.redaction import Redaction
from sealflow.tracing.seal import SignedExecutionTrace
from sealflow.tracing.verifier import read_lines

_Changes = list[tuple[Chunk, bytes]]
"""Commits of a journal, each with the lines that are to replace its own."""


async def find_erasable(services: Services, tenant: str, run_id: str) -> SealedRun:
    """Find a run in the store, or else in the archive."""
    try:
        return await services.runs.get(tenant, run_id)
    except NotFound:
        if name := await services.runs.archived_as(tenant, run_id):
            return ArchivedRun(tenant, run_id, name)
        raise


async def erase(
    services: Services, caller: Caller, run: SealedRun, nodes: Collection[str], texts: Collection[str]
) -> ErasureReport:
    """Erase the chosen private parts, or all if none are chosen. Repeating an interrupted erasure finishes it."""
    # A dry run first, so that a refusal leaves every run as it was.
    async for draft in _drafts(services, run, Redaction(nodes, texts)):
        if draft.run is run and draft.is_missing:
            raise NotFound(f"the archive has no {draft.name}: check SEALFLOW_ARCHIVE")
        if draft.run is run and (unknown := draft.redaction.unknown_nodes):
            raise Invalid(
                Problem("UNKNOWN_NODE", f"run '{run.id}' has no node '{min(unknown)}'", "name a node by its id")
            )
    erased: list[ErasedRun] = []
    missing, public_texts, in_archive, parent = [], set(), [], None
    async for draft in _drafts(services, run, Redaction(nodes, texts)):
        if draft.is_missing:
            missing.append(draft.run.id)
            continue
        if draft.run is run:
            parent = draft.retry_of
        if draft.redaction.changed:
            await draft.write(services, caller)
        erased.append({"executionId": draft.run.id, "events": draft.redaction.changed})
        public_texts |= draft.redaction.public_texts
        in_archive.append((draft.run.id, draft.name, [event for event in draft.copied if "output" in event]))
    files = await delete_unused_uploads(services, caller)
    await services.database.write(partial(queue_scrub, ERASED_TABLES))
    # This includes runs still in the store: retention may have archived a trace, and not yet removed its run.
    for run_id, name, events in in_archive if services.config.archive else ():
        await apply_erasures(services, run.tenant, run_id, name, events)
    await finish_scrubs(services.database)
    return {"erased": erased, "stillPublic": sorted(public_texts), "notInArchive": missing, "retryOf": parent, **files}


class _Draft:
    """What an erasure changes in one run."""

    def __init__(self, run: SealedRun, redaction: Redaction) -> None:
        self.run, self.redaction = run, redaction
        self.name = run.name if isinstance(run, ArchivedRun) else trace_name(run)
        self.is_missing = False
        self.retry_of: str | None = None
        self.copied: list[Event] = []
        """The erased events that have copies elsewhere, as they were before the erasure."""
        self._noted: set[int] = set()
        """The seqs that earlier erasures have recorded as theirs."""
        self._seal = b""
        self._files_by_seq: dict[int, set[str]] = {}
        self._released: set[str] = set()

    async def prepare(self, services: Services) -> None:
        if isinstance(self.run, RunRecord):
            try:
                return await self._read_journal(services, self.run)
            except IntegrityError:
                if await services.runs.archived_as(self.run.tenant, self.run.id):
                    raise _archived_meanwhile(self.run) from None
                raise
        if not services.config.archive:
            raise Conflict(
                f"run '{self.run.id}' is archived, and this process has no SEALFLOW_ARCHIVE: set it, and restart"
            )
        try:
            await asyncio.to_thread(self._read_trace, await services.resources.get(shared_archive))
        except NotFound:
            self.is_missing = True

    async def _read_journal(self, services: Services, run: RunRecord) -> None:
        if run.seal is None:
            raise Conflict(run.fault or f"run '{run.id}' has not ended, and still needs its data: cancel it first")
        self._seal = run.seal
        self.redaction.look_for(await RunSecrets(services.vault, run).holding(self.redaction.is_in))
        for digest in (await services.journal.extent(run))[0]:
            self.redaction.survey((await services.flows.get(run.tenant, digest)).attachment)
        async for page in checked_pages(services, run, TraceCollector(run.tenant, run.id)):
            await aside_if(is_large_page(page), _for_each_line, self.redaction.survey, page)
        self._noted = await erased_seqs(services.database, run.tenant, run.id)
        # This pass is checked too. If retention took the run before it, it would otherwise find nothing to erase.
        async for page in checked_pages(services, run, TraceCollector(run.tenant, run.id)):
            await aside_if(is_large_page(page), _for_each_line, self._redact, page)

    def _read_trace(self, archive: Archive) -> None:
        with fetched(archive, self.name) as trace:
            # The last line is the seal, in which nothing is searched for.
            for line in read_lines(trace):
                if self._seal:
                    self.redaction.survey(self._seal)
                self._seal = line
            trace.seek(0)
            for line in read_lines(trace):
                if b"\t" in line:
                    self._redact(line)

    def _redact(self, line: bytes) -> None:
        redacted, event = self.redaction.apply(line), _without_values(decode(line))
        self.retry_of = event.get("retryOf", self.retry_of)
        if redacted == line and event["seq"] in self._noted and (redacted := _covered(line)) != line:
            # An interrupted erasure chose it, perhaps for a text that is gone by now.
            self.redaction.hidden.add(event["seq"])
            self.redaction.changed += 1
        if named := file_ids_in(line):
            self._files_by_seq[event["seq"]] = named
        if redacted != line:
            # A node may have read its erased values out of a file that it was given.
            self._released.update(named, *(self._files_by_seq.get(seq, ()) for seq in event.get("inputs", ())))
            if event["type"] in COPIED_TYPES:
                self.copied.append(event)

    async def write(self, services: Services, caller: Caller) -> None:
        """Commit a page of the journal at a time, so that no other commit waits long.

        The first commit records the whole erasure, so none is missing from the ledger, and the next one finishes it.
        """
        run, writes = self.run, [partial(self._record, caller)]

        async def commit(changes: _Changes) -> None:
            def work(transaction: Transaction) -> None:
                if isinstance(run, RunRecord):
                    rewrite_journal(run, changes, transaction)
                    note_erasure(run, transaction)
                for write in writes:
                    write(transaction)

            size = sum(len(chunk.lines) for chunk, _ in changes)
            await services.database.write(work, locks=erasure_locks(run), size=size)
            writes.clear()

        held: _Changes = []
        async for changes in self._changes(services):
            if held:
                await commit(held)
            held = changes
        writes.append(partial(queue_scrub, ERASED_TABLES))
        await commit(held)

    async def _changes(self, services: Services) -> AsyncIterator[_Changes]:
        if not isinstance(self.run, RunRecord):
            return
        count = 0
        async for page in services.journal.pages(self.run):
            count = page[-1].end_seq
            if changes := await aside_if(is_large_page(page), _changes_to, page, self.redaction.hidden):
                yield changes
        if count < SignedExecutionTrace.parse(self._seal).event_count:
            raise _archived_meanwhile(self.run)

    def _record(self, caller: Caller, transaction: Transaction) -> None:
        run = self.run
        if isinstance(run, RunRecord):
            # Only a new fork would need these values, and an erased run cannot be forked.
            remove_run_values(run, transaction)
        remove_copies(run, self.copied, transaction)
        forget_replies(run.tenant, transaction)
        note_erased_seqs(run, self.redaction.hidden, transaction)
        release_uploads(run.tenant, run.id, self._released, transaction)
        sealed = {"executionId": run.id, "contentHash": SignedExecutionTrace.parse(self._seal).content_hash}
        entry = sealed | {"events": self.redaction.changed, "by": caller.user_id}
        append_to_ledger(transaction, run.tenant, "erasure", entry)


def _archived_meanwhile(run: SealedRun) -> Conflict:
    return Conflict(f"run '{run.id}' has just been archived: try again")


def _for_each_line(take: Callable[[bytes], None], page: list[Chunk]) -> None:
    for line in lines_of(page):
        take(line)


def _without_values(event: Event) -> Event:
    """What is needed to find an event's copies. Of its input and output, that is only the name of a saved file."""
    event.pop("input", None)
    if not (isinstance(output := event.get("output"), dict) and "artifactId" in output):
        event.pop("output", None)
    return event


def _covered(line: bytes) -> bytes:
    return Redaction().apply(line)


def _changes_to(page: list[Chunk], hidden: Collection[int]) -> _Changes:
    changes = []
    for chunk in page:
        numbered = enumerate(lines_of([chunk]), chunk.first_seq)
        lines = b"\n".join(_covered(line) if seq in hidden else line for seq, line in numbered)
        if lines != chunk.lines:
            changes.append((chunk, lines))
    return changes


async def _drafts(services: Services, run: SealedRun, redaction: Redaction) -> AsyncIterator[_Draft]:
    """Yield a draft for the run, and for each run that copied from it.

    A run's copies are looked up only after its own draft has been handled, when no new copy can have the old data.
    """
    pending = deque([_Draft(run, redaction)])
    while pending:
        draft = pending.popleft()
        await draft.prepare(services)
        yield draft
        for fork_id in await forks_of(services.database, draft.run):
            pending.append(_Draft(await find_erasable(services, run.tenant, fork_id), draft.redaction.for_fork()))
        # A derived run has its copy in its start event, from which all its other events derive.
        for derived_id in await derived_runs_of(services.database, draft.run, draft.redaction.hidden):
            pending.append(_Draft(await find_erasable(services, run.tenant, derived_id), Redaction()))
