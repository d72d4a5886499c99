"""What the store needs of a database, and the group commit that every database shares.

The store's SQL is written once, with `?` for parameters, in what SQLite and PostgreSQL have in common.
A write that reads, decides and updates is safe by default, as it then has the database to itself. `locks.py` says how
a write asks for less.
"""

import asyncio
import math
import time
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Awaitable, Callable, Collection, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from contextvars import ContextVar
from functools import partial
from importlib.resources import files
from typing import Any, ClassVar, Protocol, TypeVar

from msgspec import Struct

from sealflow.flows.errors import Conflict, SealflowError, Unavailable
from sealflow.flows.values import LARGE_BYTES
from sealflow.store.db.locks import EXCLUSIVE, DatabaseLock, Locks, combined, locks_of, run_lock
from sealflow.supervision.fair_share import FairThreads, with_reserve

T = TypeVar("T")
Row = tuple[Any, ...]
_ROWS_PER_INSERT = 64
_BATCH_BYTES = 2 * 1024 * 1024
"""What a group commit may hold besides its first write."""
_REFUSING_SECONDS = 6
"""This is longer than any pause between two tries of a commit that waits."""
RETRY_ON_OUTAGE: ContextVar[bool] = ContextVar("sealflow_retry_on_outage", default=False)
"""Whether reads and writes wait out a database outage. Nodes set it, so that an outage does not fail their runs."""


class Duplicate(Conflict):
    """A row with that key is already there."""


class Bulk(str):
    """A statement that may move megabytes. PostgreSQL then gets or gives them in binary, and not as text."""


class Lookup(str):
    """A statement that finds a few rows by their key. SQLite answers it in less time than a hop to a thread takes."""


class Transaction(Protocol):
    shard_sql: ClassVar[str]
    """An SQL expression for a small number that no other open transaction has."""

    def execute(self, sql: str, parameters: Sequence[Any] = ()) -> list[Row]: ...

    def execute_many(self, sql: str, rows: Iterable[Sequence[Any]]) -> None: ...

    def run_script(self, sql: str) -> None: ...


Write = Callable[[Transaction], Any]
"""One part of a transaction. A write may be rolled back and called again, so it must touch only the database."""


class QueuedWrite(Struct):
    """A write that waits for the next group commit."""

    work: Write | None
    row: Row | None
    """A row to insert into the journal, in place of `work`."""
    run: int | None
    locks: Locks
    size: int
    """The bytes that it stores, where those may be many."""
    done: asyncio.Future[Any]


Outcomes = list[tuple[Any, Exception | None]]


class Database(ABC):
    """The base of the SQLite and PostgreSQL stores.

    Reads run on a pool of threads. Writes queue up, and one thread commits all that are queued in one transaction.
    """

    dialect: ClassVar[str]
    max_locks: ClassVar[float] = math.inf
    """A group commit that needs more locks than this is split."""

    def __init__(self, readers: int) -> None:
        self._writer = ThreadPoolExecutor(1, "sealflow-writer")
        self._readers = FairThreads(with_reserve(readers), "sealflow-reader")
        self._scrub_thread = ThreadPoolExecutor(1, "sealflow-scrubber")
        self._queue: list[QueuedWrite] = []
        self._drained = asyncio.Event()
        self._drained.set()
        self._refusing_until = 0.0

    @property
    def refuses_commits(self) -> bool:
        """Whether a commit was refused lately. A success proves nothing, as a nearly full disk takes small ones."""
        return time.monotonic() < self._refusing_until

    @abstractmethod
    def query(self, sql: str, parameters: Sequence[Any] = ()) -> list[Row]:
        """Read committed rows. This call blocks, so async code uses `read`."""

    @abstractmethod
    def transact(self, work: Callable[[Transaction], T], *, locks: Locks = EXCLUSIVE) -> T:
        """Run `work` in one transaction, and return once that is on disk. This call blocks, so async code uses `write`.

        Raises Duplicate for a key that is taken, and Unavailable when the database cannot commit.
        """

    @abstractmethod
    def remote_changes(self) -> AsyncGenerator[Collection[int] | None]:
        """Yield the keys of the runs that other processes write to, until the database fails.

        The first value is None, which means that any run may have changed before listening began.
        """

    @abstractmethod
    def _notify_others(self, runs: Iterable[int]) -> None:
        """Make these runs appear in other processes' `remote_changes`."""

    @abstractmethod
    def tables(self) -> dict[str, list[str]]:
        """Return the columns of each table that holds data of its own. This call blocks."""

    @abstractmethod
    def snapshot(self) -> AbstractContextManager[Callable[[str], Iterable[Row]]]:
        """Open a consistent read-only snapshot, whose queries stream their rows and delay no writer.

        This call blocks.
        """

    @abstractmethod
    def reset_key_sequences(self, transaction: Transaction) -> None:
        """Make generated keys continue after the highest key, once rows have been inserted with explicit keys."""

    async def read(self, sql: str, parameters: Sequence[Any] = ()) -> list[Row]:
        if type(sql) is Lookup and (rows := self._read_inline(sql, parameters)) is not None:
            await asyncio.sleep(0)  # A loop of lookups must still let other tasks run.
            return rows
        loop = asyncio.get_running_loop()
        return await _retry_on_outage(lambda: loop.run_in_executor(self._readers, self.query, sql, parameters))

    def _read_inline(self, sql: Lookup, parameters: Sequence[Any]) -> list[Row] | None:
        """Read on the event loop if that needs no wait. Otherwise return None."""
        return None

    async def write(
        self, work: Callable[[Transaction], T], *, run: int | None = None, locks: Locks | None = None, size: int = 0
    ) -> T:
        """Commit `work`, together with whatever else is waiting: one fsync serves them all.

        Other processes are told that `run` has changed. `locks` are by default those that `work` declares.
        A write that may store many bytes gives their number as `size`.
        """
        result: T = await _retry_on_outage(lambda: self._enqueue(work, None, run, locks or locks_of(work), size))
        return result

    def submit(self, work: Write, run: int, locks: Locks, size: int = 0) -> asyncio.Future[Any]:
        """Queue a write from a callback, which cannot await. Unlike `write`, this does not retry during an outage."""
        return self._enqueue(work, None, run, locks, size)

    def append(self, row: Row) -> asyncio.Future[None]:
        """Commit one row of the journal. Its unique key rejects a competing writer."""
        # The run's lock only keeps two batches from waiting for each other's rows.
        return self._enqueue(None, row, row[0], run_lock(row[0], DatabaseLock.NONE), len(row[-1]))

    def _enqueue(
        self, work: Write | None, row: Row | None, run: int | None, locks: Locks, size: int
    ) -> asyncio.Future[Any]:
        loop = asyncio.get_running_loop()
        done = loop.create_future()
        self._queue.append(QueuedWrite(work, row, run, locks, size, done))
        if self._drained.is_set():
            self._drained.clear()
            loop.call_soon(self._drain)
        return done

    async def scrub_step(self) -> None:
        """Do some of the work that `queue_scrub` has queued, without holding up commits."""
        await asyncio.get_running_loop().run_in_executor(self._scrub_thread, self._scrub_step)

    @abstractmethod
    def _scrub_step(self) -> None: ...

    async def execute(self, sql: str, parameters: Sequence[Any] = (), *, locks: Locks = EXCLUSIVE) -> list[Row]:
        return await self.write(lambda transaction: transaction.execute(sql, parameters), locks=locks)

    def _drain(self) -> None:
        """Commit a batch of the queued writes. `_resolve` starts the next batch if there are more."""
        batch = self._take_batch()
        if outcomes := self._commit_inline(batch):
            self._resolve(batch, outcomes)
        else:
            self._start_commit(batch)

    def _start_commit(self, batch: list[QueuedWrite]) -> None:
        committing = asyncio.get_running_loop().run_in_executor(self._writer, self._commit, batch)
        committing.add_done_callback(lambda _: self._resolve(batch, committing.result()))

    def _take_batch(self) -> list[QueuedWrite]:
        """The oldest write, and all others that fit. So small writes overtake large ones, and none waits for ever."""
        (first, *others), self._queue = self._queue, []
        batch, room = [first], _BATCH_BYTES
        for queued in others:
            if queued.size <= room:
                batch.append(queued)
                room -= queued.size
            else:
                self._queue.append(queued)
        return batch

    def _resolve(self, batch: list[QueuedWrite], outcomes: Outcomes) -> None:
        self._notify_others(queued.run for queued in batch if queued.run is not None)
        for queued, (result, error) in zip(batch, outcomes, strict=True):
            if isinstance(error, Outage) and not isinstance(error, Unreachable):
                self._refusing_until = time.monotonic() + _REFUSING_SECONDS
            if queued.done.cancelled():
                continue
            if error:
                queued.done.set_exception(error)
            else:
                queued.done.set_result(result)
        if self._queue:
            asyncio.get_running_loop().call_soon(self._drain)
        else:
            self._drained.set()

    def _commit_inline(self, batch: list[QueuedWrite]) -> Outcomes | None:
        """Commit on the event loop if that is sure to be faster than a hop to the writer thread.

        Otherwise return None.
        """
        return None

    def _commit(self, batch: list[QueuedWrite]) -> Outcomes:
        locks = combined(queued.locks for queued in batch)
        try:
            if len(batch) == 1 or len(locks.names) <= self.max_locks:
                return self.transact(partial(write_batch, batch), locks=locks)
        except Exception as error:
            if len(batch) == 1 or isinstance(error, Unreachable):
                return [(None, error)] * len(batch)
        # Bisect the batch, so that one bad write does not fail the others.
        middle = len(batch) // 2
        return self._commit(batch[:middle]) + self._commit(batch[middle:])

    async def close(self) -> None:
        await self._drained.wait()
        self._scrub_thread.shutdown(cancel_futures=True)
        self._writer.shutdown()
        self._readers.shutdown()

    def migrate(self) -> None:
        """Apply each numbered script in `migrations/` that this database has not had."""
        scripts = {
            int(script.name.partition("_")[0]): script
            for script in (files("sealflow.store") / "migrations").iterdir()
            if script.name.endswith(".sql") and script.name.split(".")[1] in ("sql", self.dialect)
        }

        def apply(transaction: Transaction) -> None:
            transaction.execute("CREATE TABLE IF NOT EXISTS migrations (number INTEGER NOT NULL UNIQUE)")
            applied = {number for (number,) in transaction.execute("SELECT number FROM migrations")}
            if applied - scripts.keys():
                raise SealflowError("this database was written by a newer sealflow: upgrade to open it")
            for number in sorted(scripts.keys() - applied):
                transaction.run_script(scripts[number].read_text(encoding="utf-8"))
                transaction.execute("INSERT INTO migrations VALUES (?)", (number,))

        self.transact(apply)


def write_batch(batch: list[QueuedWrite], transaction: Transaction) -> Outcomes:
    add_to_journal(transaction, [queued.row for queued in batch if queued.row])
    return [(queued.work(transaction) if queued.work else None, None) for queued in batch]


def add_to_journal(transaction: Transaction, rows: Sequence[Row]) -> None:
    """Insert many rows per statement, as after each statement the thread must win the GIL back from the event loop."""
    for start in range(0, len(rows), _ROWS_PER_INSERT):
        some = rows[start : start + _ROWS_PER_INSERT]
        sql = "INSERT INTO journal VALUES (?, ?, ?, ?, ?)" + ", (?, ?, ?, ?, ?)" * (len(some) - 1)
        is_large = sum(len(row[-1]) for row in some) > LARGE_BYTES
        transaction.execute(Bulk(sql) if is_large else sql, [value for row in some for value in row])


def by_table(columns: Iterable[Row]) -> dict[str, list[str]]:
    tables: dict[str, list[str]] = {}
    for table, column in columns:
        tables.setdefault(table, []).append(column)
    return tables


class Outage(Unavailable):
    """The database cannot work now, as when its disk is full. The same read or write may succeed later."""


class Unreachable(Outage):
    """The connection failed, through no fault of any one write. A commit may or may not have happened."""


async def _retry_on_outage(attempt: Callable[[], Awaitable[T]]) -> T:
    while True:
        try:
            return await attempt()
        except Outage:
            if not RETRY_ON_OUTAGE.get():
                raise
        await asyncio.sleep(0.5)
