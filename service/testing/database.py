"""The store in memory: sealflow's own SQLite database, on one connection and with no threads."""

import asyncio
import sqlite3
import threading
from collections.abc import AsyncGenerator, Callable, Collection, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager
from typing import Any, ClassVar

from sealflow.store.db.database import Database, Row
from sealflow.store.db.sqlite import Sqlite


class _AtOnce(ThreadPoolExecutor):
    def submit(self, function: Callable[..., Any], /, *arguments: Any, **named: Any) -> Future[Any]:
        outcome: Future[Any] = Future()
        try:
            outcome.set_result(function(*arguments, **named))
        except Exception as error:
            outcome.set_exception(error)
        return outcome


class InMemoryDatabase(Sqlite):
    """It begins with `contents`, or else empty and migrated."""

    _empty: ClassVar[bytes | None] = None

    def __init__(self, contents: bytes | None = None) -> None:
        Database.__init__(self, readers=1)
        at_once: Any = _AtOnce()
        self._writer = self._readers = self._scrub_thread = at_once
        self._write_lock: Any = threading.RLock()
        self._busy_seconds = self._slow_until = self._last_commit_seconds = 0.0
        self._connection = _open(contents := contents or self._empty)
        self._connections = [self._connection]
        if contents is None:
            # Migrating takes longer than most tests do.
            self.migrate()
            InMemoryDatabase._empty = self.contents()

    def contents(self) -> bytes:
        """All that is committed."""
        with self._write_lock:
            return self._connection.serialize()

    def query(self, sql: str, parameters: Sequence[Any] = ()) -> list[Row]:
        with self._write_lock, self._translate_errors():
            return self._connection.execute(sql, parameters).fetchall()

    async def remote_changes(self) -> AsyncGenerator[Collection[int] | None]:
        yield None
        await asyncio.Event().wait()  # No other process can write to it.

    @contextmanager
    def snapshot(self) -> Iterator[Callable[[str], Iterable[Row]]]:
        with closing(_open(self.contents())) as connection:
            yield connection.execute

    def _scrub_step(self) -> None:
        """It has no file in which deleted data could remain."""
        self.query("DELETE FROM scrubs")


def _open(contents: bytes | None) -> sqlite3.Connection:
    connection = sqlite3.connect(":memory:", isolation_level=None, check_same_thread=False)
    if contents:
        connection.deserialize(contents)
    return connection
