"""Runs one statement where it cannot write, within limits on rows, size and time."""

import asyncio
import math
import sqlite3
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import asynccontextmanager, closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from sealflow.activities.connections.databases import as_json, database_session
from sealflow.activities.connections.kinds import DatabaseConnection, SqliteConnection
from sealflow.activities.errors import NodeError
from sealflow.activities.host_files import allowed_file
from sealflow.activities.node_api.files import on_disk
from sealflow.activities.services import Services
from sealflow.flows.limits import Limits
from sealflow.flows.scheduler.codes import Reason
from sealflow.flows.values import encode
from sealflow.store.files.contents import Files

Source = SqliteConnection | DatabaseConnection
_ROWS_AT_ONCE, _MOST_COLUMNS = 50, 200_000
_MISTAKES = ("2", "42")
"""The classes of SQLSTATE for which a statement itself is to blame."""
_COLUMNS = "SELECT {}, column_name, data_type FROM information_schema.columns WHERE {} ORDER BY 1, ordinal_position"
SCHEMAS = {
    "sqlite": "SELECT name, sql, '' FROM sqlite_master WHERE type IN ('table', 'view') AND name NOT LIKE 'sqlite_%'",
    "postgresql": _COLUMNS.format(
        "concat(nullif(table_schema, current_schema()) || '.', table_name)",
        "table_schema NOT IN ('pg_catalog', 'information_schema')",
    ),
    "mysql": _COLUMNS.format("table_name", "table_schema = database()"),
}
"""A query for each kind of database, whose rows hold a table's name and a part of its description."""


class Statement(NamedTuple):
    pieces: list[str]
    """The text around the values."""
    values: list[Any]

    @property
    def shown(self) -> str:
        return "?".join(self.pieces)

    @property
    def formatted(self) -> str:
        """The statement for drivers whose placeholder is `%s`."""
        return "%s".join(piece.replace("%", "%%") for piece in self.pieces)


@dataclass
class Result:
    most_rows: int
    limits: Limits
    columns: list[str] = field(default_factory=list)
    rows: list[dict[str, Any]] = field(default_factory=list)
    truncated: bool = False
    _size: int = 0

    def name_columns(self, description: Iterable[Sequence[Any]] | None) -> None:
        """Set the column names. A repeated name gets a number, or its values would be lost."""
        for name, *_ in description or ():
            free = (name if number == 1 else f"{name}_{number}" for number in range(1, len(self.columns) + 2))
            self.columns.append(next(one for one in free if one not in self.columns))

    def take(self, rows: Iterable[Sequence[Any]]) -> None:
        for row in rows:
            if len(self.rows) == self.most_rows:
                self.truncated = True
                return
            self.rows.append(dict(zip(self.columns, map(_cell, row), strict=True)))
            self._size += len(encode(self.rows[-1]))
            self.limits.check("value_bytes", self._size, "the size in bytes of the rows so far")


def _cell(value: Any) -> Any:
    return str(value) if isinstance(value, float) and not math.isfinite(value) else as_json(value)


def _too_slow(timeout_ms: int) -> NodeError:
    return NodeError(
        f"the query was stopped after {timeout_ms} ms, its connection's `timeoutMs`", reason=Reason.TIMEOUT
    )


async def run_query(services: Services, tenant: str, source: Source, statement: Statement, most_rows: int) -> Result:
    result = Result(most_rows, services.limits)
    if isinstance(source, SqliteConnection):
        async with _sqlite_file(services, tenant, source) as path:
            await asyncio.to_thread(_on_sqlite, path, source.timeout_ms, statement, result)
        return result
    async with database_session(services.resources, tenant, source) as session:
        try:
            async with asyncio.timeout(source.timeout_ms / 1000):
                if source.kind == "mysql":
                    await asyncio.to_thread(_on_mysql, session.connection, statement, result)
                else:
                    await _on_postgres(session, source.timeout_ms, statement, result)
        except TimeoutError:
            raise _too_slow(source.timeout_ms) from None
    return result


async def tables_of(services: Services, tenant: str, source: Source) -> dict[str, str]:
    """The columns of each table, as text."""
    tables = defaultdict(list)
    listing = await run_query(services, tenant, source, Statement([SCHEMAS[source.kind]], []), _MOST_COLUMNS)
    for table, *about in map(dict.values, listing.rows):
        tables[table].append(" ".join(about).strip())
    return {table: ", ".join(columns) for table, columns in tables.items()}


@asynccontextmanager
async def _sqlite_file(services: Services, tenant: str, source: SqliteConnection) -> AsyncIterator[str]:
    if source.path:
        yield f"{Path(allowed_file(services.config, source.path)).as_uri()}?mode=ro"
    else:
        files = Files(services.database, tenant)
        async with on_disk(files, await files.get(source.file_id or "")) as copy:
            yield f"{copy.as_uri()}?immutable=1"


def _on_sqlite(uri: str, timeout_ms: int, statement: Statement, result: Result) -> None:
    deadline = time.monotonic() + timeout_ms / 1000
    try:
        with closing(sqlite3.connect(uri, timeout=timeout_ms / 1000, uri=True)) as connection:
            connection.execute("PRAGMA trusted_schema = OFF")
            connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, min(result.limits.value_bytes, 10**9))
            connection.set_progress_handler(lambda: time.monotonic() > deadline, 1000)
            connection.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)
            connection.execute("PRAGMA query_only = ON")
            cursor = connection.execute(statement.shown, statement.values)
            result.name_columns(cursor.description)
            result.take(cursor)
    except (sqlite3.Error, OverflowError) as error:
        if time.monotonic() > deadline:
            raise _too_slow(timeout_ms) from None
        is_busy = getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY
        raise NodeError(f"the database refused: {error}", permanent=not is_busy) from None


async def _on_postgres(session: Any, timeout_ms: int, statement: Statement, result: Result) -> None:
    async with session.transaction(force_rollback=True):
        await session.execute(
            "SET TRANSACTION READ ONLY; SET LOCAL standard_conforming_strings = on; "
            f"SET LOCAL statement_timeout = {timeout_ms:d}"
        )
        # The server keeps the rows, and sends only those that are asked for.
        async with session.cursor("sealflow") as cursor:
            await cursor.execute(statement.formatted, statement.values)
            result.name_columns(cursor.description)
            while not result.truncated and (rows := await cursor.fetchmany(_ROWS_AT_ONCE)):
                result.take(rows)


def _on_mysql(connection: Any, statement: Statement, result: Result) -> None:
    with connection.cursor() as cursor:
        cursor.execute(f"SET sql_select_limit = {result.most_rows + 1:d}")
        cursor.execute("START TRANSACTION READ ONLY")
        try:
            cursor.execute(statement.formatted, statement.values)
        except connection.OperationalError as error:
            # The driver has one class for a lost connection and for a misspelt column.
            is_mistaken = (error.sqlstate or "").startswith(_MISTAKES)
            raise NodeError(f"the database refused: {error}", permanent=is_mistaken) from None
        result.name_columns(cursor.description)
        result.take(cursor)
    connection.rollback()
