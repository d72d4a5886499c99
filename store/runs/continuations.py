"""Which run has taken the place of a failed or cancelled one."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from sealflow.flows.errors import Conflict
from sealflow.store.access.visibility import Visibility
from sealflow.store.db.database import Database, Row, Transaction
from sealflow.store.runs.records import SELECT_RUNS, RunRecord

_OF_RUN = "SELECT child, kind FROM continuations WHERE run = ?"


class Continuation(NamedTuple):
    id: str
    kind: Literal["retry", "undo"]


class AlreadyContinued(Conflict):
    def __init__(self, parent: RunRecord, child: Continuation) -> None:
        done = "retried" if child.kind == "retry" else "undone"
        super().__init__(f"run '{parent.id}' has been {done} by run '{child.id}': go on from that one")


def _first(rows: list[Row]) -> Continuation | None:
    return Continuation(*rows[0]) if rows else None


async def continuation_of(database: Database, run: RunRecord) -> Continuation | None:
    return _first(await database.read(_OF_RUN, (run.key,)))


async def continuations_of(database: Database, runs: Sequence[RunRecord]) -> dict[int, Continuation]:
    """Return the continuations that these runs have, by their keys."""
    keys = [run.key for run in runs if run.ended_at and run.status != "completed"]
    sql = f"SELECT run, child, kind FROM continuations WHERE run IN ({', '.join('?' * len(keys))})"
    return {key: Continuation(*child) for key, *child in (await database.read(sql, keys) if keys else ())}


async def children_of(visibility: Visibility, run: RunRecord, limit: int) -> list[RunRecord]:
    """Return the newest of a run's forks, its retry and its undo that a user sees."""
    shown = await visibility.runs("runs")
    sql = f"{SELECT_RUNS} WHERE key IN (SELECT run FROM forks WHERE parent = ?) AND {shown.sql} ORDER BY key DESC"
    rows = await visibility.database.read(f"{sql} LIMIT ?", (run.key, *shown.values, limit))
    return [RunRecord(*row) for row in rows]


def note_child(parent: RunRecord, child: Continuation | None, transaction: Transaction) -> None:
    """Refuse a run whose parent has been continued, and note a `child` that continues it. It needs `copying_lock`."""
    if earlier := _first(transaction.execute(_OF_RUN, (parent.key,))):
        raise AlreadyContinued(parent, earlier)
    if child:
        transaction.execute("INSERT INTO continuations VALUES (?, ?, ?)", (parent.key, *child))
