"""What the store needs of a database, and the group commit that every database shares.

The store's SQL is written once, with `?` for parameters, in what SQLite and PostgreSQL have in common.
On both, transactions happen one after another, so a write may read, decide and update without further locks.
"""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Awaitable, Callable, Collection, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from contextvars import ContextVar
from importlib.resources import files
from typing import Any, ClassVar, NamedTuple, Protocol, TypeVar

from sealflow.flows.errors import Conflict, SealflowError, Unavailable

T = TypeVar("T")
Row = tuple[Any, ...]
_ROWS_PER_INSERT = 64
RETRY_ON_OUTAGE: ContextVar[bool] = ContextVar("sealflow_retry_on_outage", default=False)
"""Set inside a node, which should wait for a database that is away, and not fail its run."""


class Duplicate(Conflict):
    """A row with that key is already there."""


class Transaction(Protocol):
    def execute(self, sql: str, parameters: Sequence[Any] = ()) -> list[Row]: ...

    def execute_many(self, sql: str, rows: Iterable[Sequence[Any]]) -> None: ...

    def run_script(self, sql: str) -> None: ...


Write = Callable[[Transaction], Any]
"""A piece of a transaction. It may be rolled back and called again, so it touches only the database."""


class QueuedWrite(NamedTuple):
    work: Write | None
    row: Row | None
    """For the journal, in place of `work`."""
    run: int | None
    done: asyncio.Future[Any]


Outcomes = list[tuple[Any, Exception | None]]


class Database(ABC):
    dialect: ClassVar[str]

    def __init__(self, readers: int) -> None:
        self._writer = ThreadPoolExecutor(1, "sealflow-writer")
        self._readers = ThreadPoolExecutor(readers, "sealflow-reader")
        self._queue: list[QueuedWrite] = []
        self._drained = asyncio.Event()
        self._drained.set()

    @abstractmethod
    def query(self, sql: str, parameters: Sequence[Any] = ()) -> list[Row]:
        """Committed rows only. It blocks: use `read` in a task."""

    @abstractmethod
    def transact(self, work: Callable[[Transaction], T], *, in_order: bool = True) -> T:
        """Run `work` in one transaction, and return once that is on disk. It blocks: use `write` in a task.

        Raises Duplicate for a key that is taken, and Unavailable when the database cannot commit.
        """

    @abstractmethod
    def remote_changes(self) -> AsyncGenerator[Collection[int] | None]:
        """The keys of runs that other processes write to, until the database fails.

        The first is None, which stands for any run, as nothing is known of the time before.
        """

    @abstractmethod
    def _notify_others(self, runs: Iterable[int]) -> None:
        """See to it that these runs come up in other processes' `changed_elsewhere`."""

    @abstractmethod
    def tables(self) -> dict[str, list[str]]:
        """The columns of each table that holds data of its own. It blocks."""

    @abstractmethod
    def snapshot(self) -> AbstractContextManager[Callable[[str], Iterable[Row]]]:
        """Queries that all see one moment, hold no writer up, and give their rows a few at a time. It blocks."""

    @abstractmethod
    def reset_key_sequences(self, transaction: Transaction) -> None:
        """After rows were inserted with their keys: have the next generated ones follow those."""

    async def read(self, sql: str, parameters: Sequence[Any] = ()) -> list[Row]:
        loop = asyncio.get_running_loop()
        return await _retry_on_outage(lambda: loop.run_in_executor(self._readers, self.query, sql, parameters))

    async def write(self, work: Callable[[Transaction], T], *, run: int | None = None) -> T:
        """Commit `work`, together with whatever else is waiting: one fsync serves them all.

        Other processes are told that `run` has changed.
        """
        result: T = await _retry_on_outage(lambda: self._enqueue(work, None, run))
        return result

    def submit(self, work: Write, run: int) -> asyncio.Future[Any]:
        """As `write`, for a caller that is not a task. It is tried only once."""
        return self._enqueue(work, None, run)

    def append(self, row: Row) -> asyncio.Future[None]:
        """Commit a row of the journal and nothing else. Its key refuses a rival, so it need not wait its turn."""
        return self._enqueue(None, row, row[0])

    def _enqueue(self, work: Write | None, row: Row | None, run: int | None) -> asyncio.Future[Any]:
        loop = asyncio.get_running_loop()
        done = loop.create_future()
        self._queue.append(QueuedWrite(work, row, run, done))
        if self._drained.is_set():
            self._drained.clear()
            loop.call_soon(self._drain)
        return done

    async def scrub(self, tables: Collection[str]) -> None:
        """Leave no copy of what was overwritten or deleted in these tables. It rewrites their files, so it is slow."""
        await asyncio.get_running_loop().run_in_executor(self._writer, self._scrub, tables)

    @abstractmethod
    def _scrub(self, tables: Collection[str]) -> None: ...

    async def execute(self, sql: str, parameters: Sequence[Any] = ()) -> list[Row]:
        return await self.write(lambda transaction: transaction.execute(sql, parameters))

    def _drain(self) -> None:
        """Commit what is waiting, and come back for what has gathered meanwhile."""
        batch, self._queue = self._queue, []
        if outcomes := self._commit_inline(batch):
            self._resolve(batch, outcomes)
        else:
            committing = asyncio.get_running_loop().run_in_executor(self._writer, self._commit, batch)
            committing.add_done_callback(lambda _: self._resolve(batch, committing.result()))

    def _resolve(self, batch: list[QueuedWrite], outcomes: Outcomes) -> None:
        self._notify_others(queued.run for queued in batch if queued.run is not None)
        for queued, (result, error) in zip(batch, outcomes, strict=True):
            if queued.done.cancelled():
                continue
            if error:
                queued.done.set_exception(error)
            else:
                queued.done.set_result(result)
        if self._queue:
            self._drain()
        else:
            self._drained.set()

    def _commit_inline(self, batch: list[QueuedWrite]) -> Outcomes | None:
        """Commit on the event loop, if that is sure to be quicker than the way to the writer's thread and back."""
        return None

    def _commit(self, batch: list[QueuedWrite]) -> Outcomes:
        rows = [queued.row for queued in batch if queued.row]

        def commit_batch(transaction: Transaction) -> Outcomes:
            add_to_journal(transaction, rows)
            return [(queued.work(transaction) if queued.work else None, None) for queued in batch]

        try:
            return self.transact(commit_batch, in_order=len(rows) < len(batch))
        except Exception as error:
            if len(batch) == 1 or isinstance(error, Unreachable):
                return [(None, error)] * len(batch)
        # One caller's fault must not fail its neighbours.
        middle = len(batch) // 2
        return self._commit(batch[:middle]) + self._commit(batch[middle:])

    async def close(self) -> None:
        await self._drained.wait()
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


def add_to_journal(transaction: Transaction, rows: Sequence[Row]) -> None:
    """Many rows in one statement: after each, a thread has to win the interpreter back from a busy event loop."""
    for start in range(0, len(rows), _ROWS_PER_INSERT):
        some = rows[start : start + _ROWS_PER_INSERT]
        sql = f"INSERT INTO journal VALUES {', '.join(['(?, ?, ?, ?, ?)'] * len(some))}"
        transaction.execute(sql, [value for row in some for value in row])


def by_table(columns: Iterable[Row]) -> dict[str, list[str]]:
    tables: dict[str, list[str]] = {}
    for table, column in columns:
        tables.setdefault(table, []).append(column)
    return tables


class Unreachable(Unavailable):
    """The connection failed, through no fault of any one write. A commit may or may not have happened."""


async def _retry_on_outage(attempt: Callable[[], Awaitable[T]]) -> T:
    while True:
        try:
            return await attempt()
        except Unreachable:
            if not RETRY_ON_OUTAGE.get():
                raise
        await asyncio.sleep(0.5)
