"""Works through SQLite's queue of scrubs, in transactions so short that no commit waits long.

| Target | Stages after `due` |
|---|---|
| A table | `copying` it to fresh pages, then `emptying` the old ones. A spoilt copy is `discarded`, and `due` again |
| The free pages | `filling` them all with a table of zeros, then `emptying` that |
| The log | None: it is checkpointed and truncated, once no reader needs it |
"""

import fcntl
import shutil
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from sealflow.flows.errors import Unavailable
from sealflow.settings.private_files import create_private
from sealflow.store.db.scrubbing import FREE_PAGES, LOG
from sealflow.store.db.sqlite_rewriting import COPY, Rewrite, drop_triggers

_MIB = 1024 * 1024
_TRANSACTION_SECONDS = 0.005
_PAUSE_SECONDS = 0.025
"""Writers in other processes poll for the lock, and this gives each of them several tries."""
_BLOCKED_SECONDS = 0.2
_LONG_LOG_PAGES = 8192
_SHORT_LOG_PAGES = 256
_RESERVE_BYTES = 64 * _MIB
# The busy timeout bounds how long truncating the log holds writers behind a reader. Syncs and checkpoints are left
# until the write lock has been released.
_PRAGMAS = "PRAGMA busy_timeout=20; PRAGMA synchronous=NORMAL; PRAGMA wal_autocheckpoint=0"
_SPACE = (
    "SELECT (page_count - freelist_count) * page_size, freelist_count * page_size "
    "FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
)
_FIRST = "SELECT key, target, stage FROM scrubs WHERE stage <> 'held' ORDER BY key LIMIT 1"


class Scrubber:
    """Has a connection of its own, which one thread at a time may use."""

    def __init__(self, path: Path, connect: Callable[[], sqlite3.Connection], write_lock: threading.Lock) -> None:
        self._path, self._connect, self._write_lock = path, connect, write_lock
        self._open: sqlite3.Connection | None = None
        self._log_pages = 0

    @property
    def _connection(self) -> sqlite3.Connection:
        if self._open is None:
            self._open = self._connect()
            self._open.executescript(_PRAGMAS)
        return self._open

    def close(self) -> None:
        if self._open:
            self._open.close()
            self._open = None

    def step(self) -> None:
        """Do a little of the work, and then pause. Processes take turns, so that the pause is one for all of them."""
        with create_private(self._path.with_suffix(".scrub.lock")).open("a") as turn:
            try:
                fcntl.flock(turn, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                return time.sleep(_BLOCKED_SECONDS)
            try:
                time.sleep(self._work())
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY:
                    raise
                time.sleep(_PAUSE_SECONDS)

    def _work(self) -> float:
        """Return how long to pause."""
        # Behind a long reader the log would grow by all that is copied, and some commit would have to checkpoint that.
        if self._log_pages > _LONG_LOG_PAGES and not self._truncate_log():
            return _BLOCKED_SECONDS
        # Every scrub up to this key has only its log left.
        sql = "SELECT coalesce((SELECT min(key) - 1 FROM scrubs WHERE target <> ?), max(key)) FROM scrubs"
        [(last,)] = self._connection.execute(sql, (LOG,)).fetchall()
        if self._connection.execute("SELECT 1 FROM scrubs WHERE key <= ? LIMIT 1", (last,)).fetchall():
            if not self._truncate_log():
                return _BLOCKED_SECONDS
            with self._transaction():
                self._connection.execute("DELETE FROM scrubs WHERE key <= ?", (last,))
        else:
            with self._transaction():
                until = time.monotonic() + _TRANSACTION_SECONDS
                while self._advance() and time.monotonic() < until:
                    pass
        self._checkpoint()
        return _PAUSE_SECONDS

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        with self._write_lock:
            self._connection.execute("BEGIN IMMEDIATE")
            try:
                yield
                self._connection.execute("COMMIT")
            except BaseException:
                self.close()  # This rolls back, and forgets a schema that was edited and not committed.
                raise

    def _checkpoint(self) -> bool:
        """Checkpoint without holding writers back, and return whether little is left."""
        [(busy, pages, done)] = self._connection.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()
        if not busy:
            self._log_pages = pages
        return not busy and pages - done < _SHORT_LOG_PAGES

    def _truncate_log(self) -> bool:
        if not self._checkpoint():
            return False
        with self._write_lock:
            [(busy, _, _)] = self._connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
        return not busy

    def _advance(self) -> bool:
        """Work on the first scrub. Returns whether that ended a stage, after which the transaction may do more."""
        first = self._connection.execute(_FIRST).fetchall()
        if not first or first[0][1] == LOG:
            return False
        [(key, target, stage)] = first
        match stage:
            case "due":
                after = self._begin(key, target)
            case "copying":
                after = self._copy(target)
            case "filling":
                after = self._fill()
            case _ if Rewrite(self._connection, COPY).delete_batch():
                self._connection.execute(f"DROP TABLE {COPY}")
                after = "due" if stage == "discarded" else None
            case _:
                after = stage
        if after is None:
            self._connection.execute("DELETE FROM scrubs WHERE key = ?", (key,))
        elif after != stage:
            self._connection.execute("UPDATE scrubs SET stage = ? WHERE key = ?", (after, key))
        # A table that lacks room raises when it begins again, which must not roll back the freeing of its copy.
        return after not in (stage, "due")

    def _begin(self, key: int, target: str) -> str | None:
        # All that later scrubs of this target were queued for has been deleted by now, so this one serves them too.
        self._connection.execute("DELETE FROM scrubs WHERE target = ? AND key > ?", (target, key))
        if target == FREE_PAGES:
            self._connection.execute(f"CREATE TABLE {COPY} (zeros BLOB)")
            return "filling"
        if not (rewrite := Rewrite(self._connection, target)).exists:
            return None
        used, spare = self._space()
        if spare < used:
            lacking = f"{(used - spare) // _MIB + 1:,} MiB more in {self._path.parent}"
            raise Unavailable(
                f"the data is erased, but clearing its remains from the database's file needs {lacking}: "
                "make room, and a running server goes on with that"
            )
        rewrite.begin()
        return "copying"

    def _copy(self, table: str) -> str:
        rewrite = Rewrite(self._connection, table)
        if not rewrite.is_intact or self._space()[1] < 0:
            drop_triggers(self._connection.execute)
            return "discarded"
        if not rewrite.copy_batch():
            return "copying"
        rewrite.swap()
        return "emptying"

    def _fill(self) -> str:
        [(_, free)] = self._connection.execute(_SPACE).fetchall()
        if not free:
            return "emptying"
        self._connection.execute(f"INSERT INTO {COPY} VALUES (zeroblob(?))", (min(free, _MIB // 2),))
        return "filling"

    def _space(self) -> tuple[int, int]:
        """Return the bytes in use, and those that a copy may take and still leave room for commits."""
        [(used, free)] = self._connection.execute(_SPACE).fetchall()
        return used, free + shutil.disk_usage(self._path.parent).free - min(used, _RESERVE_BYTES)
