"""Finds the runs that are past the retention period, and removes all their rows."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from sealflow.store.db.database import Database, Transaction
from sealflow.store.files.uploads import note_archived_uploads
from sealflow.store.runs.records import SELECT_RUNS, RunRecord

_EXPIRED = f"""{SELECT_RUNS} WHERE key > ? AND ended_at < ? AND seal IS NOT NULL
-- A pending firing will read this run's outcome.
AND key NOT IN (SELECT run FROM firings WHERE run IS NOT NULL AND error IS NULL)
-- Its place has yet to be given to the next run of its key.
AND NOT EXISTS (SELECT 1 FROM run_queue WHERE run = runs.key AND key_digest IS NOT NULL)
-- An erasure of its parent reaches its own forks through it.
AND NOT EXISTS (SELECT 1 FROM forks own JOIN forks child ON child.parent = own.run WHERE own.run = runs.key)
ORDER BY key LIMIT ?"""
_SIZE = "SELECT sum(length(lines)) FROM journal WHERE run = ?"
_COPIES = (("forks", "parent", "CAST(NULL AS BIGINT)"), ("heirs", "source", "seq"))
"""The tables that say which run copied from which, each with its columns for the source and the event."""


class ArchivedRun(NamedTuple):
    """A run of which only the trace is left."""

    tenant: str
    id: str
    name: str
    key: int = 0
    """A placeholder that matches no row."""


SealedRun = RunRecord | ArchivedRun


class Archived(NamedTuple):
    run: RunRecord
    name: str
    size: int
    """The size of the run's journal before it was read for the archive."""
    file_ids: Collection[str] = ()
    """The ids of the files that the run's trace names."""


class Retention:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def expired(self, before: str, *, after_key: int, limit: int) -> list[RunRecord]:
        """Return the sealed runs of every tenant that ended before a time."""
        return [RunRecord(*row) for row in await self._database.read(_EXPIRED, (after_key, before, limit))]

    async def size_of(self, run: RunRecord) -> int:
        return int((await self._database.read(_SIZE, (run.key,)))[0][0] or 0)

    async def remove(self, archived: Sequence[Archived]) -> int:
        """Remove archived runs, and return how many. A run that was erased meanwhile stays, to be archived again."""

        def commit(transaction: Transaction) -> int:
            removable = [one for one in archived if transaction.execute(_SIZE, (one.run.key,)) == [(one.size,)]]
            if keys := [one.run.key for one in removable]:
                _keep_what_erasures_need(removable, transaction)
                places = [(table, "run") for table, columns in self._database.tables().items() if "run" in columns]
                for table, column in (*places, ("forks", "parent"), ("heirs", "source"), ("runs", "key")):
                    transaction.execute(f'DELETE FROM "{table}" WHERE {column} IN ({", ".join("?" * len(keys))})', keys)
                rows = [(one.run.tenant, one.run.id, one.name) for one in removable]
                transaction.execute_many("INSERT INTO archived_runs VALUES (?, ?, ?)", rows)
            return len(removable)

        return await self._database.write(commit)


def _keep_what_erasures_need(removable: Sequence[Archived], transaction: Transaction) -> None:
    keys = [one.run.key for one in removable]
    among = f"IN ({', '.join('?' * len(keys))})"
    for table, source, seq in _COPIES:
        transaction.execute(
            f"INSERT INTO archived_copies SELECT later.tenant, earlier.id, later.id, {seq} FROM {table} "
            f"JOIN runs earlier ON earlier.key = {source} JOIN runs later ON later.key = run "
            f"WHERE run {among} OR {source} {among}",
            keys * 2,
        )
    for one in removable:
        note_archived_uploads(one.run.tenant, one.run.id, one.file_ids, transaction)
