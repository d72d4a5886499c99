"""Finds the runs that need someone's attention: failures by their cause, and open runs that do not advance."""

from typing import Any, NamedTuple

from sealflow.flows.scheduler.codes import RunStatus
from sealflow.flows.triggers.config import TRIAL
from sealflow.store.access.visibility import Visibility
from sealflow.store.runs.records import MAX_COUNTED, SELECT_RUNS, RunRecord, Runs
from sealflow.store.runs.terms import CAUSE

_MAX_EXAMINED = 200
_DUE = "tenant = ? AND due_at <= ?"


class Failures(NamedTuple):
    """The runs that failed for one cause. It is None for those whose error is erased, or whose journal is damaged."""

    cause: str | None
    runs: int
    newest: RunRecord


async def failures_by_cause(visibility: Visibility, **wanted: Any) -> tuple[list[Failures], bool]:
    """Group the newest failed runs that nobody has retried, the largest group first. Also says if more were left."""
    database = visibility.database
    keys = await Runs(database, visibility).keys(
        visibility.tenant, limit=MAX_COUNTED, status=RunStatus.FAILED, retried=False, **wanted
    )
    groups = await database.read(
        "SELECT t.value, count(*), max(r.key) FROM runs r LEFT JOIN run_terms t ON t.run = r.key AND t.name = ? "
        f"WHERE r.key IN ({_blanks(keys)}) AND r.trigger_type <> ? GROUP BY t.value ORDER BY 2 DESC, 3 DESC",
        (CAUSE, *keys, TRIAL),
    )
    newest = [key for _, _, key in groups]
    runs = {row[0]: row for row in await database.read(f"{SELECT_RUNS} WHERE key IN ({_blanks(newest)})", newest)}
    found = [Failures(cause, count, RunRecord(*runs[key])) for cause, count, key in groups if key in runs]
    return found, len(keys) == MAX_COUNTED


def _blanks(keys: list[int]) -> str:
    return ", ".join("?" * len(keys)) or "NULL"


async def _longest_due(visibility: Visibility, condition: str, due_by: str) -> list[RunRecord]:
    shown = await visibility.runs("runs")
    sql = f"{SELECT_RUNS} WHERE {_DUE} AND {condition} AND {shown.sql} ORDER BY due_at, key LIMIT {_MAX_EXAMINED}"
    return [RunRecord(*row) for row in await visibility.database.read(sql, (visibility.tenant, due_by, *shown.values))]


_IS_STALLED = "(status || '' = 'waiting' AND due_at = started_at)"
"""A run that has work to do is due since its start, and is `waiting` only if no worker has the code for that work.

The `||` keeps a planner off the index of statuses, which has every run that waits for the clock.
"""


async def stalled_runs(visibility: Visibility, now: str) -> list[RunRecord]:
    return await _longest_due(visibility, _IS_STALLED, now)


async def runs_due_since(visibility: Visibility, moment: str) -> list[RunRecord]:
    """Return the other runs that have needed a worker since then, and are not paused."""
    return await _longest_due(visibility, f"NOT {_IS_STALLED} AND status <> 'paused'", moment)
