"""Answers a deletion request: redacts a sealed run where it is stored, and every run that copied from it."""

from collections import deque
from collections.abc import AsyncIterator, Collection
from functools import partial
from typing import Any

from sealflow.activities.folding import checked_pages, lines_of
from sealflow.activities.services import Services
from sealflow.flows.errors import Conflict, Invalid, Problem
from sealflow.flows.state import Event
from sealflow.flows.values import decode
from sealflow.service.callers import Caller
from sealflow.store.database import Transaction
from sealflow.store.erasure import COPIED_TYPES, ERASED_TABLES, remove_copies, rewrite_journal
from sealflow.store.feed import Chunk
from sealflow.store.heirs import forks_of, heirs_of, note_erasure
from sealflow.store.ledger import append_to_ledger
from sealflow.store.runs import RunRecord
from sealflow.tracing.collector import TraceCollector
from sealflow.tracing.redaction import Redaction
from sealflow.tracing.seal import SignedExecutionTrace


async def erase(
    services: Services, caller: Caller, run: RunRecord, nodes: Collection[str], texts: Collection[str]
) -> dict[str, Any]:
    """Without nodes or texts, every private part goes. Doing it again finishes one that was interrupted."""
    # A dry run first, so that a refusal leaves every run as it was.
    async for draft in _drafts(services, run, Redaction(nodes, texts)):
        if draft.run is run and (unknown := draft.redaction.unknown_nodes):
            raise Invalid(
                Problem("UNKNOWN_NODE", f"run '{run.id}' has no node '{min(unknown)}'", "name a node by its id")
            )
    erased, public_texts = [], set()
    async for draft in _drafts(services, run, Redaction(nodes, texts)):
        if draft.changes:
            await services.database.write(partial(draft.commit, caller))
        erased.append({"executionId": draft.run.id, "events": draft.redaction.changed})
        public_texts |= draft.redaction.public_texts
    await services.database.scrub(ERASED_TABLES)
    return {"erased": erased, "stillPublic": sorted(public_texts)}


class _Draft:
    """What an erasure changes in one run."""

    def __init__(self, run: RunRecord, redaction: Redaction) -> None:
        self.run, self.redaction = run, redaction
        self.changes: list[tuple[Chunk, bytes]] = []
        self._copied: list[Event] = []

    async def prepare(self, services: Services) -> None:
        run, redaction = self.run, self.redaction
        if run.seal is None:
            raise Conflict(run.fault or f"run '{run.id}' has not ended, and still needs its data: cancel it first")
        for digest in (await services.journal.extent(run))[0]:
            redaction.survey((await services.flows.get(run.tenant, digest)).attachment)
        async for page in checked_pages(services, run, TraceCollector(run.tenant, run.id)):
            for line in lines_of(page):
                redaction.survey(line)
        async for page in services.journal.pages(run):
            for chunk in page:
                lines = [(line, redaction.apply(line)) for line in lines_of([chunk])]
                if erased := [decode(before) for before, after in lines if before != after]:
                    self.changes.append((chunk, b"\n".join(after for _, after in lines)))
                    self._copied += [event for event in erased if event["type"] in COPIED_TYPES]

    def commit(self, caller: Caller, transaction: Transaction) -> None:
        """In one transaction, so that no erasure is half done or missing from the ledger."""
        run = self.run
        rewrite_journal(run, self.changes, transaction)
        remove_copies(run, self._copied, transaction)
        note_erasure(run, transaction)
        sealed = {"executionId": run.id, "contentHash": SignedExecutionTrace.parse(run.seal or b"").content_hash}
        entry = sealed | {"events": self.redaction.changed, "by": caller.user_id}
        append_to_ledger(transaction, run.tenant, "erasure", entry)


async def _drafts(services: Services, run: RunRecord, redaction: Redaction) -> AsyncIterator[_Draft]:
    """A run's copiers are looked up only after its own draft is dealt with, when no new one can have the old data."""
    pending = deque([_Draft(run, redaction)])
    while pending:
        draft = pending.popleft()
        await draft.prepare(services)
        yield draft
        for fork_id in await forks_of(services.database, draft.run):
            pending.append(_Draft(await services.runs.get(run.tenant, fork_id), draft.redaction.for_fork()))
        # An heir has its copy in its start, from which all else in it derives.
        for heir_id in await heirs_of(services.database, draft.run, draft.redaction.hidden):
            pending.append(_Draft(await services.runs.get(run.tenant, heir_id), Redaction()))
