"""The embedded database: one SQLite file in WAL mode, synced at every commit."""

import asyncio
import fcntl
import math
import sqlite3
import threading
import time
from collections.abc import AsyncGenerator, Callable, Collection, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, ClassVar, TypeVar

from sealflow.flows.errors import SealflowError
from sealflow.settings.private_files import create_private, keep_private
from sealflow.store.db.database import (
    Database,
    Duplicate,
    Lookup,
    Outage,
    Outcomes,
    QueuedWrite,
    Row,
    Transaction,
    by_table,
    write_batch,
)
from sealflow.store.db.locks import EXCLUSIVE, DatabaseLock, Locks
from sealflow.store.db.sqlite_rewriting import COPY, drop_triggers
from sealflow.store.db.sqlite_scrubber import Scrubber
from sealflow.tracing.lines import timestamp

T = TypeVar("T")
_BUSY_SECONDS = 30
_BEGIN_SECONDS = 0.008
"""SQLite's pauses between tries for a lock grow to 100 ms. Starting again this often keeps them to 5 ms."""
_SMALL_BYTES = 128 * 1024
_QUICK_SECONDS, _SECONDS_PER_WRITE = 0.001, 0.0001
_INLINE_BUSY_SECONDS = 0.003
"""How long the event loop waits for another process's commit."""
# Without `journal_size_limit`, the WAL would keep the size of the largest file that was ever stored.
_PRAGMAS = (
    "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; PRAGMA fullfsync=ON; PRAGMA journal_size_limit=67108864;"
    "PRAGMA secure_delete=ON"  # Erasure relies on every freed page being zeroed.
)
_POLL_SECONDS = 0.05
_POSITION = Lookup("SELECT data_version, (SELECT coalesce(max(rowid), 0) FROM journal) FROM pragma_data_version")
_UNAVAILABLE_CODES = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_BUSY, sqlite3.SQLITE_CANTOPEN,
                sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)  # fmt: skip


class Sqlite(Database):
    """A `Database` with one write connection and a read connection per thread.

    Processes poll for each other's commits.
    """

    dialect = "sqlite"

    def __init__(self, path: Path) -> None:
        if sqlite3.sqlite_version_info < (3, 37):
            cause = f"this Python has SQLite {sqlite3.sqlite_version}, and the store needs 3.37"
            raise SealflowError(f"{cause}: use a newer Python, or PostgreSQL")
        super().__init__(readers=2)
        self.path = path
        self._local = threading.local()
        self._connections: list[sqlite3.Connection] = []
        self._write_lock = threading.Lock()
        self._scrubber = Scrubber(path, self._connect, self._write_lock)
        self._busy_seconds: float = _BUSY_SECONDS
        self._slow_until = self._last_commit_seconds = 0.0
        # Switching a new file to WAL does not wait for another process that is doing the same.
        with create_private(path.with_suffix(".lock")).open("a") as lock, self._translate_errors():
            fcntl.flock(lock, fcntl.LOCK_EX)
            # SQLite gives a new WAL file the mode of its database.
            create_private(path)
            for log in ("-wal", "-shm"):
                keep_private(path.with_name(path.name + log))
            self._connection = self._connect()

    def _connect(self) -> sqlite3.Connection:
        connection = sqlite3.connect(self.path, timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False)
        self._connections.append(connection)
        connection.executescript(_PRAGMAS)
        return connection

    def _write_connection(self, busy_seconds: float = _BUSY_SECONDS) -> sqlite3.Connection:
        """Return the write connection with this busy timeout. The caller must hold the write lock."""
        if busy_seconds != self._busy_seconds:
            self._connection.execute(f"PRAGMA busy_timeout={busy_seconds * 1000:.0f}")
            self._busy_seconds = busy_seconds
        return self._connection

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            code = getattr(error, "sqlite_errorcode", 0)
            if code in (sqlite3.SQLITE_CONSTRAINT_UNIQUE, sqlite3.SQLITE_CONSTRAINT_PRIMARYKEY):
                raise Duplicate(str(error)) from None
            if code & 0xFF in _UNAVAILABLE_CODES:
                raise Outage(f"the database cannot be used: {error}") from None
            raise

    def query(self, sql: str, parameters: Sequence[Any] = ()) -> list[Row]:
        with self._translate_errors():
            if not hasattr(self._local, "connection"):
                self._local.connection = self._connect()
            rows: list[Row] = self._local.connection.execute(sql, parameters).fetchall()
            return rows

    def transact(self, work: Callable[[Transaction], T], *, locks: Locks = EXCLUSIVE) -> T:
        with self._write_lock, self._translate_errors():
            connection = self._begin()
            try:
                result = work(_Transaction(connection))
                connection.execute("COMMIT")
            finally:
                if connection.in_transaction:
                    connection.execute("ROLLBACK")
            return result

    def _begin(self) -> sqlite3.Connection:
        """Wait for other processes' transactions, and begin one."""
        connection, deadline = self._write_connection(_BEGIN_SECONDS), time.monotonic() + _BUSY_SECONDS
        while True:
            try:
                return connection.execute("BEGIN IMMEDIATE").connection
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                    raise

    def _read_inline(self, sql: Lookup, parameters: Sequence[Any]) -> list[Row] | None:
        """The write connection has the pages at hand, which any other reads again after each commit."""
        if not self._write_lock.acquire(blocking=False):
            return None
        try:
            return self._write_connection(_INLINE_BUSY_SECONDS).execute(sql, parameters).fetchall()
        except sqlite3.Error:
            return None
        finally:
            self._write_lock.release()

    def _commit_inline(self, batch: list[QueuedWrite]) -> Outcomes | None:
        """Commit small writes of runs inline. A thread would have to win the GIL back after each statement."""
        size = sum(
            queued.size if queued.size and queued.locks.database is not DatabaseLock.EXCLUSIVE else math.inf
            for queued in batch
        )
        if size > _SMALL_BYTES or time.monotonic() < self._slow_until or not self._write_lock.acquire(blocking=False):
            return None
        try:
            outcomes, seconds = self._commit_at_once(batch)
        except Exception:
            return None  # The writer's thread tries again. It can wait for another process, and find a bad write.
        finally:
            self._write_lock.release()
        # One slow commit may be a WAL checkpoint. Two mean a slow disk, so inline commits pause for long enough that
        # they block the event loop for at most a tenth of the time.
        before, self._last_commit_seconds = self._last_commit_seconds, seconds
        if min(before, seconds) > _QUICK_SECONDS + _SECONDS_PER_WRITE * len(batch):
            self._slow_until = time.monotonic() + 10 * seconds
        return outcomes

    def _commit_at_once(self, batch: list[QueuedWrite]) -> tuple[Outcomes, float]:
        """Also returns how long the disk took."""
        connection = self._write_connection(_INLINE_BUSY_SECONDS)
        if len(batch) == 1 and batch[0].row:  # One statement is its own transaction.
            began = time.monotonic()
            return write_batch(batch, _Transaction(connection)), time.monotonic() - began
        connection.execute("BEGIN IMMEDIATE")
        try:
            outcomes, began = write_batch(batch, _Transaction(connection)), time.monotonic()
            connection.execute("COMMIT")
            return outcomes, time.monotonic() - began
        finally:
            if connection.in_transaction:
                connection.execute("ROLLBACK")

    async def remote_changes(self) -> AsyncGenerator[Collection[int] | None]:
        """Poll `data_version`, as SQLite cannot notify. The journal's new rowids then show which runs have changed."""
        version = row = None
        loop = asyncio.get_running_loop()
        while True:
            found = self._read_inline(_POSITION, ())
            now, last_row = found[0] if found else await loop.run_in_executor(self._writer, self._position)
            if version is None:
                yield None
            elif now != version:
                sql = "SELECT run FROM journal WHERE rowid > ? UNION SELECT run FROM knocks WHERE until_at > ?"
                yield [run for (run,) in await self.read(sql, (row, timestamp()))]
            version, row = now, last_row
            await asyncio.sleep(_POLL_SECONDS)

    def _notify_others(self, runs: Iterable[int]) -> None:
        """No-op: other processes poll `data_version`."""

    def _position(self) -> Row:
        with self._write_lock, self._translate_errors():
            return _Transaction(self._write_connection()).execute(_POSITION)[0]

    def tables(self) -> dict[str, list[str]]:
        return by_table(
            self.query(
                "SELECT t.name, c.name FROM pragma_table_list t, pragma_table_info(t.name) c "
                "WHERE t.schema = 'main' AND t.type = 'table' AND t.name NOT LIKE 'sqlite%' AND t.name <> ?",
                (COPY,),
            )
        )

    @contextmanager
    def snapshot(self) -> Iterator[Callable[[str], Iterable[Row]]]:
        with self._translate_errors(), closing(self._connect()) as connection:
            connection.execute("BEGIN")
            yield connection.execute

    def reset_key_sequences(self, transaction: Transaction) -> None:
        """No-op: AUTOINCREMENT already continues after the highest key."""

    def _scrub_step(self) -> None:
        with self._translate_errors():
            self._scrubber.step()

    async def close(self) -> None:
        await super().close()
        for connection in self._connections:
            connection.close()


class _Transaction:
    shard_sql: ClassVar[str] = "0"

    def __init__(self, connection: sqlite3.Connection) -> None:
        self.connection = connection

    def execute(self, sql: str, parameters: Sequence[Any] = ()) -> list[Row]:
        return self.connection.execute(sql, parameters).fetchall()

    def execute_many(self, sql: str, rows: Iterable[Sequence[Any]]) -> None:
        self.connection.executemany(sql, rows)

    def run_script(self, sql: str) -> None:
        drop_triggers(self.execute)  # They would keep a migration from changing the table that is being scrubbed.
        # `executescript` would commit first, and a crash could then leave a migration half applied.
        statement = ""
        # As on PostgreSQL, the key of a deleted row is never given out again: caches and cursors rely on that.
        for line in sql.replace("INTEGER PRIMARY KEY", "INTEGER PRIMARY KEY AUTOINCREMENT").splitlines(keepends=True):
            statement += line
            if sqlite3.complete_statement(statement):
                self.connection.execute(statement)
                statement = ""
