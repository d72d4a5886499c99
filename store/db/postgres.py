"""The store on PostgreSQL, for processes on several machines."""

import asyncio
import hashlib
import re
import secrets
import threading
from collections.abc import AsyncGenerator, Callable, Collection, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from functools import lru_cache, partial
from typing import Any, ClassVar, TypeVar

import psycopg
from psycopg.adapt import Buffer, Dumper, Loader
from psycopg.conninfo import conninfo_to_dict

from sealflow.flows.errors import Invalid, Problem, SealflowError, Unavailable
from sealflow.flows.values import LARGE_BYTES
from sealflow.store.db.database import (
    Bulk,
    Database,
    Duplicate,
    Outage,
    Outcomes,
    QueuedWrite,
    Row,
    Transaction,
    Unreachable,
    Write,
    by_table,
)
from sealflow.store.db.locks import EXCLUSIVE, DatabaseLock, Locks
from sealflow.store.db.postgres_appends import SMALL_BYTES, Append
from sealflow.store.db.scrubbing import LOG
from sealflow.supervision.tasks import spawn

T = TypeVar("T")
_CHANNEL = "sealflow_runs"
_KEYS_PER_NOTIFY = 350
"""The payload of a NOTIFY is limited to 8,000 bytes."""
_NOTIFY_INTERVAL_SECONDS = 0.004
_RETRY_SECONDS = 0.25
_DATABASE_LOCK = int.from_bytes(b"sealflow")
_SHARD_LOCKS = int.from_bytes(b"seal")
_FLUSH = "SELECT pg_logical_emit_message(true, 'sealflow', '')"
"""This transaction changes no row. It writes to the log, so its commit waits until all before it is on disk."""
_CONNECTION = {
    "application_name": "sealflow",
    "client_encoding": "UTF8",
    "connect_timeout": 5,
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "tcp_user_timeout": 30_000,
}
_SESSION = (
    # A process that freezes inside a transaction must not hold up the others for longer than this.
    "SET idle_in_transaction_session_timeout = '10s'; SET default_transaction_isolation = 'read committed';"
    "SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'"
)
_COLUMNS = (
    "SELECT table_name, column_name FROM information_schema.columns JOIN information_schema.tables "
    "USING (table_schema, table_name) WHERE table_schema = current_schema() AND table_type = 'BASE TABLE'"
)
_RETURNS_ROWS = re.compile(r"\s*(SELECT|WITH|VALUES)\b|.*\bRETURNING\b", re.IGNORECASE | re.DOTALL)


class _FlagAsInteger(Dumper):
    def dump(self, flag: bool) -> bytes:
        return b"1" if flag else b"0"


class _PlainNumber(Loader):
    """Loads `numeric`, which `sum()` returns on PostgreSQL, as the integer or float that SQLite would return."""

    def load(self, data: Buffer) -> int | float:
        return float(data) if b"." in bytes(data) else int(data)


@lru_cache(maxsize=1024)
def _translate(sql: str) -> tuple[str, bool]:
    """Return the statement with psycopg's placeholders, and whether it returns rows."""
    return sql.replace("%", "%%").replace("?", "%s"), bool(_RETURNS_ROWS.match(sql))


def _in_binary(connection: psycopg.Connection[Row], sql: str, parameters: Sequence[Any]) -> list[Row]:
    statement, returns_rows = _translate(sql)
    with connection.execute(statement, parameters, binary=True) as cursor:
        return cursor.fetchall() if returns_rows else []


def _locking(locks: Locks) -> Iterator[str]:
    """Yield the statements that take these locks. Every transaction takes them in one order, so none deadlock."""
    if locks.database is DatabaseLock.EXCLUSIVE:
        yield f"SELECT pg_advisory_xact_lock({_DATABASE_LOCK})"
    elif locks.database is DatabaseLock.SHARED:
        yield f"SELECT pg_advisory_xact_lock_shared({_DATABASE_LOCK})"
    if locks.names:
        digests = (hashlib.sha256(repr(name).encode()).digest() for name in locks.names)
        keys = ",".join(map(str, sorted(int.from_bytes(digest[:8], signed=True) for digest in digests)))
        yield f"SELECT count(pg_advisory_xact_lock(key)) FROM unnest('{{{keys}}}'::bigint[]) key"


@contextmanager
def _translate_errors() -> Iterator[None]:
    try:
        yield
    except psycopg.errors.UniqueViolation as error:
        raise Duplicate(error.diag.message_primary) from None
    except (psycopg.DataError, psycopg.errors.ProgramLimitExceeded) as error:
        cause = f"the database cannot hold a value: {error.diag.message_primary or error}"
        raise Invalid(Problem("INVALID_VALUE", cause, "shorten it, and leave out NUL characters")) from None
    except psycopg.errors.DiskFull as error:
        raise Outage(f"the database cannot be used: {error.diag.message_primary}") from None
    except (
        psycopg.OperationalError,
        psycopg.InterfaceError,
        psycopg.errors.IdleInTransactionSessionTimeout,
        psycopg.errors.ReadOnlySqlTransaction,
    ) as error:
        raise Unreachable(f"the database cannot be used: {str(error).splitlines()[0]}") from None


class Postgres(Database):
    """A `Database` with one connection per thread, which tells other processes of commits by LISTEN/NOTIFY."""

    dialect = "postgresql"
    max_locks = 128  # By default the server has room for 64 locks for each connection that it allows.

    def __init__(self, url: str, *, is_lane: bool = False) -> None:
        super().__init__(readers=4)
        try:
            self._options: dict[str, Any] = _CONNECTION | conninfo_to_dict(url)
        except psycopg.ProgrammingError:
            # psycopg's message may quote the password.
            raise SealflowError("SEALFLOW_DATABASE_URL is not a valid postgresql:// URL") from None
        self._name = secrets.token_hex(6)
        self._connections: dict[int, psycopg.Connection[Row]] = {}
        self._writers_connection: psycopg.Connection[Row] | None = None
        """Only one batch is under way at a time, so between two the event loop may use it."""
        self._vacuuming: psycopg.Connection[Row] | None = None
        self._unnotified: set[int] = set()
        self._notifier: asyncio.Task[None] | None = None
        # Writes with brief locks have a group commit of their own, or they would hold them through a run's fsync.
        self._brief_lane = None if is_lane else Postgres(url, is_lane=True)
        # So have large writes, or every other run's commit would wait while the server takes in megabytes.
        self._large_lane = None if is_lane else Postgres(url, is_lane=True)
        self._lanes = [lane for lane in (self._brief_lane, self._large_lane) if lane]

    @property
    def refuses_commits(self) -> bool:
        return super().refuses_commits or any(lane.refuses_commits for lane in self._lanes)

    def _enqueue(
        self, work: Write | None, row: Row | None, run: int | None, locks: Locks, size: int
    ) -> asyncio.Future[Any]:
        if lane := self._brief_lane if locks.is_brief else self._large_lane if size > LARGE_BYTES else None:
            return lane._enqueue(work, row, run, locks, size)
        return super()._enqueue(work, row, run, locks, size)

    def _start_commit(self, batch: list[QueuedWrite]) -> None:
        row, connection, on_thread = batch[0].row, self._writers_connection, super()._start_commit
        if len(batch) > 1 or row is None or batch[0].size > SMALL_BYTES or connection is None or connection.closed:
            on_thread(batch)
        else:
            # A second try finds the cause of a failure, and the journal recognises a row that was committed after all.
            committed = partial(self._resolve, batch, [(None, None)])
            Append(connection.pgconn, lambda ok: committed() if ok else on_thread(batch)).send(row)

    def _commit(self, batch: list[QueuedWrite]) -> Outcomes:
        outcomes = super()._commit(batch)
        self._writers_connection = self._connections.get(threading.get_ident())
        return outcomes

    def _cursor(self) -> psycopg.ClientCursor[Row]:
        """Return a cursor on the calling thread's connection, reconnecting if that has broken."""
        connection = self._connections.get(threading.get_ident())
        if connection is None or connection.closed:
            connection = psycopg.connect(**self._options, autocommit=True, prepare_threshold=None)
            if (encoding := connection.info.parameter_status("server_encoding")) not in ("UTF8", "SQL_ASCII"):
                connection.close()
                raise SealflowError(f"the database's encoding, {encoding}, cannot hold all text: make one in UTF8")
            connection.adapters.register_dumper(bool, _FlagAsInteger)
            connection.adapters.register_loader("numeric", _PlainNumber)
            connection.execute(_SESSION)
            self._connections[threading.get_ident()] = connection
        return psycopg.ClientCursor(connection)

    def query(self, sql: str, parameters: Sequence[Any] = ()) -> list[Row]:
        with _translate_errors():
            # A connection that broke while it was idle shows that only now, and a read is safe to repeat.
            with suppress(psycopg.OperationalError):
                return self._fetch(sql, parameters)
            return self._fetch(sql, parameters)

    def _fetch(self, sql: str, parameters: Sequence[Any]) -> list[Row]:
        cursor = self._cursor()
        try:
            if isinstance(sql, Bulk):
                return _in_binary(cursor.connection, sql, parameters)
            return cursor.execute(_translate(sql)[0], parameters).fetchall()
        except psycopg.errors.ReadOnlySqlTransaction:
            cursor.connection.close()  # A standby cannot notify. The next connection finds the new primary.
            raise

    def transact(self, work: Callable[[Transaction], T], *, locks: Locks = EXCLUSIVE) -> T:
        with _translate_errors():
            while True:
                transaction = _Transaction(self._cursor())
                try:
                    for statement in _locking(locks):
                        transaction.buffer(statement)
                    result = work(transaction)
                    transaction.buffer(
                        f"SET LOCAL synchronous_commit = off; COMMIT; {_FLUSH}" if locks.is_brief else "COMMIT"
                    )
                    transaction.send()
                except (psycopg.errors.DeadlockDetected, psycopg.errors.SerializationFailure):
                    transaction.roll_back()
                except psycopg.errors.ReadOnlySqlTransaction:
                    transaction.cursor.connection.close()  # A failover: the next connection finds the new primary.
                    raise
                except BaseException:
                    transaction.roll_back()
                    raise
                else:
                    return result

    def tables(self) -> dict[str, list[str]]:
        return by_table(self.query(f"{_COLUMNS} AND is_generated = 'NEVER' ORDER BY ordinal_position"))

    @contextmanager
    def snapshot(self) -> Iterator[Callable[[str], Iterable[Row]]]:
        with _translate_errors(), closing(psycopg.connect(**self._options)) as connection:
            connection.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
            yield lambda sql: connection.cursor().stream(sql)

    def reset_key_sequences(self, transaction: Transaction) -> None:
        for table, column in transaction.execute(f"{_COLUMNS} AND is_identity = 'YES'"):
            sql = f'SELECT setval(pg_get_serial_sequence(?, ?), max("{column}")) FROM "{table}"'
            transaction.execute(sql, (table, column))

    def _scrub_step(self) -> None:
        """Vacuum the first table. VACUUM FULL, or truncating its file, would take a lock that stops commits."""
        with _translate_errors(), psycopg.connect(**self._options, autocommit=True) as connection:
            self._vacuuming = connection
            sql = "SELECT target, array_agg(key) FROM scrubs GROUP BY target ORDER BY min(key) LIMIT 1"
            for target, keys in connection.execute(sql).fetchall():
                if target != LOG:
                    with suppress(psycopg.errors.UndefinedTable):  # A migration has dropped it since.
                        connection.execute(f'VACUUM (INDEX_CLEANUP ON, TRUNCATE OFF) "{target}"')
                connection.execute("DELETE FROM scrubs WHERE key = ANY(%s)", (keys,))

    def _notify_others(self, runs: Iterable[int]) -> None:
        """Send NOTIFY after the commit, as a transaction that notifies holds a server-wide lock through its fsync."""
        self._unnotified.update(runs)
        if self._unnotified and (self._notifier is None or self._notifier.done()):
            self._notifier = spawn("notifying other processes", self._send_notifications())

    async def _send_notifications(self) -> None:
        while self._unnotified:
            keys = [self._unnotified.pop() for _ in range(min(len(self._unnotified), _KEYS_PER_NOTIFY))]
            try:
                await self.read("SELECT pg_notify(?, ?)", (_CHANNEL, " ".join([self._name, *map(str, keys)])))
            except Unavailable:
                self._unnotified.update(keys)
                await asyncio.sleep(_RETRY_SECONDS)
            await asyncio.sleep(_NOTIFY_INTERVAL_SECONDS)

    async def remote_changes(self) -> AsyncGenerator[Collection[int] | None]:
        with _translate_errors():
            async with await psycopg.AsyncConnection.connect(**self._options, autocommit=True) as connection:
                await connection.execute(f"LISTEN {_CHANNEL}")
                yield None
                async for notice in connection.notifies():
                    sender, *keys = notice.payload.split()
                    if sender != self._name:
                        yield list(map(int, keys))

    async def close(self) -> None:
        for lane in self._lanes:
            await lane.close()
        await self._drained.wait()
        if self._notifier:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._notifier, 2 * _RETRY_SECONDS)
        if self._vacuuming:
            with suppress(psycopg.Error):  # It has ended already. Otherwise it stays queued, for the next process.
                self._vacuuming.cancel()
        await super().close()
        for connection in self._connections.values():
            connection.close()


class _Transaction:
    """Buffers statements that return no rows and sends them together, so most commits take one round trip."""

    shard_sql: ClassVar[str] = (
        "coalesce((SELECT n FROM generate_series(0, 255) n "
        f"WHERE pg_try_advisory_xact_lock({_SHARD_LOCKS}, n) LIMIT 1), 0)"
    )

    def __init__(self, cursor: psycopg.ClientCursor[Row]) -> None:
        self.cursor = cursor
        self._buffered = ["BEGIN"]

    def buffer(self, statement: str) -> None:
        self._buffered.append(statement)

    def send(self) -> None:
        statements, self._buffered = self._buffered, []
        self.cursor.execute("\n;".join(statements))

    def execute(self, sql: str, parameters: Sequence[Any] = ()) -> list[Row]:
        if isinstance(sql, Bulk):
            self.send()
            return _in_binary(self.cursor.connection, sql, parameters)
        statement, returns_rows = _translate(sql)
        self.buffer(self.cursor.mogrify(statement, parameters))
        if not returns_rows:
            return []
        self.send()
        while self.cursor.nextset():
            pass
        return self.cursor.fetchall()

    def execute_many(self, sql: str, rows: Iterable[Sequence[Any]]) -> None:
        for row in rows:
            self.execute(sql, row)
            if len(self._buffered) >= 500:
                self.send()

    def run_script(self, sql: str) -> None:
        sql = sql.replace("INTEGER PRIMARY KEY", "BIGINT GENERATED BY DEFAULT AS IDENTITY PRIMARY KEY")
        # The C collation sorts by code point as SQLite does, and no upgrade of a locale can corrupt its indexes.
        self.buffer(re.sub(r"\bTEXT\b", 'TEXT COLLATE "C"', sql))

    def roll_back(self) -> None:
        with suppress(psycopg.Error):
            self.cursor.connection.rollback()
