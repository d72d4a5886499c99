"""Each run's append-only list of events: its state, its stream and its trace."""

import asyncio
import time
from collections.abc import AsyncIterator, Collection, Sequence
from contextlib import aclosing
from functools import partial
from typing import NamedTuple

from sealflow.flows.errors import Conflict, Unavailable
from sealflow.flows.scheduler.state import Event
from sealflow.store.audit.ledger import append_to_ledger, note_opened
from sealflow.store.db.database import Bulk, Database, Duplicate, Transaction, Write, add_to_journal
from sealflow.store.db.locks import combined, lock_on, locks_of, run_lock
from sealflow.store.errors import IntegrityError
from sealflow.store.journal.feed import Channel, Chunk, Feed, FeedUpdate
from sealflow.store.runs.records import RunRecord, insert_run
from sealflow.store.runs.status_feed import note_accepted, note_status
from sealflow.supervision.supervisor import Healthy
from sealflow.tracing.ledger.entries import ABANDONED
from sealflow.tracing.lines import timestamp

_PAGE_BYTES = 1024 * 1024
_PAGE_CHUNKS = 512
POLL_SECONDS = 10
"""Listeners are notified of commits. They also poll this often, in case a notification was lost."""
_RETRY_SECONDS = 0.5
_COUNT = "SELECT end_seq FROM journal WHERE run = ? ORDER BY first_seq DESC LIMIT 1"
_FROM_SEQ = (
    "FROM journal WHERE run = ? AND first_seq >= "
    "(SELECT coalesce(max(first_seq), 0) FROM journal WHERE run = ? AND first_seq <= ?) AND end_seq > ?"
)


class WriteConflict(Conflict):
    """Another writer appended first. The caller must reload the run and decide again."""


class StatusUpdate(NamedTuple):
    """The new values of a run's row after a commit."""

    status: str
    due_at: str | None
    ending: Event | None = None
    seal: bytes | None = None

    @property
    def ended_at(self) -> str | None:
        return self.ending["timestamp"] if self.ending else None


class Journal:
    """Appends to and reads the runs' journals, and notifies listeners of commits.

    A commit is one row, keyed by its run and its first `seq`. Of two writers that append at the same `seq`, one
    therefore gets a `WriteConflict`.
    """

    def __init__(self, database: Database) -> None:
        self._database = database
        self.feed = Feed()
        self.pauses = Feed()
        """Fires only when a run stops running, so that those who wait for that are not woken by every commit."""
        self.statuses = Channel()
        """Fires when any run may have changed its status."""
        self.on_remote_commit = [self.feed.publish_remote, self.pauses.publish_remote, self._publish_statuses]
        """Callbacks that get the runs which other processes have committed to, or have requested write access to."""

    def _publish_statuses(self, run_keys: Collection[int] | None) -> None:
        self.statuses.publish(None)

    async def begin(self, run: RunRecord, chunk: Chunk, writes: Sequence[Write]) -> None:
        """Accept a run with its first event. Raises Duplicate if its id is taken."""

        def commit(transaction: Transaction) -> None:
            insert_run(transaction, run)
            note_accepted(transaction, run)
            note_opened(transaction, run, chunk.lines)
            _commit(run, chunk, None, writes, transaction)

        locks = combined([lock_on("run id", run.tenant, run.id), *map(locks_of, writes)])
        await self._database.write(commit, locks=locks, size=len(chunk.lines))
        self.statuses.publish(None)

    def submit(
        self, run: RunRecord, chunk: Chunk, update: StatusUpdate | None, writes: Sequence[Write]
    ) -> asyncio.Future[None]:
        """Try once to commit events, with the writes that belong to them. `update` is None if the row is unchanged.

        On success the caller must call `publish`. On failure it calls `append`, which finds the cause.
        """
        if update or writes:
            locks = combined([run_lock(run.key), *map(locks_of, writes)])
            return self._database.submit(partial(_commit, run, chunk, update, writes), run.key, locks, len(chunk.lines))
        return self._database.append((run.key, *chunk))

    async def append(self, run: RunRecord, chunk: Chunk, update: StatusUpdate | None, writes: Sequence[Write]) -> None:
        """Commit events and publish them. Repeating the call is safe.

        Raises WriteConflict if another writer has already appended at this `seq`.
        """
        try:
            await self.submit(run, chunk, update, writes)
        except Duplicate:
            sql = "SELECT mac FROM journal WHERE run = ? AND first_seq = ?"
            taken = await self._database.read(sql, (run.key, chunk.first_seq))
            if not taken:
                raise
            # The same MAC means that an earlier try did commit, and only its reply was lost.
            if taken[0][0] != chunk.mac:
                raise WriteConflict(f"run '{run.id}' has moved on") from None
        self.publish(run, chunk, update)

    def publish(self, run: RunRecord, chunk: Chunk, update: StatusUpdate | None) -> None:
        """Tell this process's listeners of a commit."""
        if update:
            run.status, run.due_at = update.status, update.due_at
            run.ended_at, run.ending, run.seal = update.ended_at, update.ending, update.seal
            self.statuses.publish(None)
            if update.status != "running":
                self.pauses.publish(run.key)
        self.feed.publish(run.key, FeedUpdate([chunk], run.status, run.seal))

    async def mark_corrupt(self, run: RunRecord, fault: str, now: str) -> None:
        """End a run whose journal cannot be trusted. Nothing is appended, and nothing is signed."""
        sql = "UPDATE runs SET status = 'failed', due_at = NULL, ended_at = ?, fault = ? WHERE key = ? AND seal IS NULL"

        def commit(transaction: Transaction) -> None:
            note_status(transaction, run, "failed", now)
            if transaction.execute("SELECT 1 FROM runs WHERE key = ? AND seal IS NULL AND fault IS NULL", (run.key,)):
                append_to_ledger(transaction, run.tenant, ABANDONED, {"executionId": run.id})
            transaction.execute(sql, (now, fault, run.key))

        await self._database.write(commit, run=run.key, locks=run_lock(run.key))
        self.statuses.publish(None)
        run.status, run.due_at, run.ended_at, run.fault = "failed", None, now, fault
        self.feed.publish(run.key)
        self.pauses.publish(run.key)

    async def read(self, run: RunRecord, seq: int) -> list[Chunk]:
        """Return the next page of commits, beginning with the one that holds event `seq`."""
        where = (run.key, run.key, seq, seq)
        sql = f"SELECT length(lines) {_FROM_SEQ} ORDER BY first_seq LIMIT {_PAGE_CHUNKS}"
        count = size = 0
        for (length,) in await self._database.read(sql, where):
            if size < _PAGE_BYTES:
                count, size = count + 1, size + length
        if not count:
            return []
        sql = Bulk(f"SELECT first_seq, end_seq, mac, lines {_FROM_SEQ} ORDER BY first_seq LIMIT ?")
        return [Chunk(*row) for row in await self._database.read(sql, (*where, count))]

    async def pages(self, run: RunRecord, count: int | None = None) -> AsyncIterator[list[Chunk]]:
        """Yield the first `count` events, or all committed events, in pages of bounded size."""
        seq = 0
        while page := [chunk for chunk in await self.read(run, seq) if count is None or chunk.end_seq <= count]:
            yield page
            if is_last(page):
                return
            seq = page[-1].end_seq

    async def extent(self, run: RunRecord) -> tuple[list[str], int]:
        """Return the digests of the flows that the run has named so far, and its number of events at that moment."""
        rows = await self._database.read(
            f"SELECT digest, ({_COUNT}) FROM run_flows WHERE run = ? ORDER BY digest",
            (run.key, run.key),
        )
        if not rows or rows[0][1] is None:
            raise IntegrityError("integrity error: the journal is gone")
        return [digest for digest, _ in rows], rows[0][1]

    async def follow(
        self, run: RunRecord, seq: int = 0, until: Collection[str] = ()
    ) -> AsyncIterator[tuple[int, list[bytes]]]:
        """Yield lines from event `seq` on as they are committed, each batch with its first seq.

        The seal comes last. The stream also ends once it has caught up with a run whose status is in `until`.
        """
        with self.feed.listen(run.key) as channel, self.pauses.listen(run.key) as pauses:
            while True:
                changes, stops, read_at = channel.changes, pauses.changes, time.monotonic()
                try:
                    chunks, status, seal = await channel.updates_since(seq, partial(self._read_update, run, seq))
                except Unavailable:
                    await asyncio.sleep(_RETRY_SECONDS)
                    continue
                if chunks:
                    lines = [line for chunk in chunks for line in chunk.split()]
                    yield seq, lines[seq - chunks[0].first_seq :]
                    seq = chunks[-1].end_seq
                if seal:
                    yield seq, [seal]
                if seal or (status and status in until):
                    return
                if status:
                    await channel.wait(changes, POLL_SECONDS)
                    if chunks and (rest := read_at + self.feed.delivery_interval - time.monotonic()) > 0:
                        await pauses.wait(stops, rest)

    async def _read_update(self, run: RunRecord, seq: int) -> FeedUpdate:
        rows = await self._database.read(
            f"SELECT status, seal, fault, ({_COUNT}) FROM runs WHERE key = ?", (run.key, run.key)
        )
        status, seal, fault, count = rows[0] if rows else (None, None, "the run was deleted", 0)
        if fault or not count:
            raise IntegrityError(fault or "integrity error: the journal is gone")
        if count <= seq:
            return FeedUpdate([], status, seal)
        chunks = await self.read(run, seq)
        return FeedUpdate(chunks, status, seal) if chunks and chunks[-1].end_seq == count else FeedUpdate(chunks)

    async def relay(self, healthy: Healthy) -> None:
        """Pass other processes' commits on to local listeners. After each restart, all listeners re-read their runs."""
        async with aclosing(self._database.remote_changes()) as changes:
            async for run_keys in changes:
                for listener in self.on_remote_commit:
                    listener(run_keys)
                healthy()

    async def request_write_access(self, run: RunRecord, seconds: float) -> None:
        """Ask the run's worker to delay its commits, as it would otherwise win every race against this process.

        The request is a row in the table `knocks`, which expires after `seconds`.
        """

        def commit(transaction: Transaction) -> None:
            transaction.execute("DELETE FROM knocks WHERE run = ? OR until_at < ?", (run.key, timestamp()))
            transaction.execute("INSERT INTO knocks VALUES (?, ?)", (run.key, timestamp(seconds)))

        await self._database.write(commit, run=run.key, locks=lock_on("knocks"))

    async def is_write_access_requested(self, run: RunRecord) -> bool:
        return bool(
            await self._database.read("SELECT 1 FROM knocks WHERE run = ? AND until_at > ?", (run.key, timestamp()))
        )


def is_last(page: list[Chunk]) -> bool:
    """Whether a page reached the current end of the journal. Reading on could follow a busy run for ever."""
    return len(page) < _PAGE_CHUNKS and sum(len(chunk.lines) for chunk in page) < _PAGE_BYTES


def _commit(
    run: RunRecord, chunk: Chunk, update: StatusUpdate | None, writes: Sequence[Write], transaction: Transaction
) -> None:
    add_to_journal(transaction, [(run.key, *chunk)])
    for write in writes:
        write(transaction)
    if update:
        note_status(transaction, run, update.status, update.ended_at or timestamp())
        transaction.execute(
            "UPDATE runs SET status = ?, due_at = ?, ended_at = ?, seal = ? WHERE key = ? AND fault IS NULL",
            (update.status, update.due_at, update.ended_at, update.seal, run.key),
        )
