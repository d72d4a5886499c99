"""Which runs began with data of an earlier one, so that an erasure reaches their copies.

The table `forks` lists forks. The table `heirs` lists other derived runs, such as later turns and triggered runs.
"""

from collections.abc import Collection
from typing import NamedTuple

from sealflow.flows.errors import Conflict
from sealflow.flows.scheduler.state import Event
from sealflow.store.db.database import Database, Row, Transaction, Write
from sealflow.store.db.locks import SHARED, Locks, lock_on, needs
from sealflow.store.removal.retention import SealedRun
from sealflow.store.runs.records import RunRecord

_ERASURES = "SELECT times FROM runs LEFT JOIN erasures ON erasures.run = runs.key WHERE runs.key = ?"
"""This query returns no row once retention has removed the run."""


class ErasedMeanwhile(Conflict):
    """The data that a new run would start from was erased after it was read."""


def copying_lock(run: SealedRun) -> Locks:
    """The lock that an erasure of this run takes, as does each commit that accepts a copy of its data."""
    return lock_on("copies", run.tenant, run.id)


class Source(NamedTuple):
    """A run whose data is about to be copied into a new run."""

    run: RunRecord
    erasures: list[Row]
    seqs: Collection[int] = ()
    """The seqs of the events that were copied from."""

    @classmethod
    async def of(cls, database: Database, run: RunRecord) -> "Source":
        return cls(run, await database.read(_ERASURES, (run.key,)))

    @property
    def check_unchanged(self) -> Write:
        """The write that refuses a copy if its source has been erased or archived since it was read."""

        # Retention is exclusive and an erasure takes this lock, so neither commits between the check and the new run.
        @needs(copying_lock(self.run))
        def write(transaction: Transaction) -> None:
            if transaction.execute(_ERASURES, (self.run.key,)) != self.erasures:
                raise ErasedMeanwhile(f"run '{self.run.id}' has just been erased or archived")

        return write

    def link_derived_run(self, derived_id: str) -> Write:
        """Return the write that links a derived run to this source, for the commit that accepts the derived run."""

        @needs(copying_lock(self.run))
        def write(transaction: Transaction) -> None:
            self.check_unchanged(transaction)
            rows = [(self.run.key, seq, self.run.tenant, derived_id) for seq in self.seqs]
            transaction.execute_many("INSERT INTO heirs SELECT key, ?, ? FROM runs WHERE tenant = ? AND id = ?", rows)

        return write


def note_erasure(run: RunRecord, transaction: Transaction) -> None:
    sql = "INSERT INTO erasures VALUES (?, 1) ON CONFLICT (run) DO UPDATE SET times = erasures.times + 1"
    transaction.execute(sql, (run.key,))


@needs(SHARED)
def note_fork(run: RunRecord, event: Event, transaction: Transaction) -> None:
    sql = "INSERT INTO forks SELECT ?, key FROM runs WHERE tenant = ? AND id = ?"
    transaction.execute(sql, (run.key, run.tenant, event["parentId"]))


async def forks_of(database: Database, run: SealedRun) -> list[str]:
    return [run_id for run_id, seq in await _copies_of(database, run) if seq is None]


async def derived_runs_of(database: Database, run: SealedRun, seqs: Collection[int]) -> list[str]:
    """Return the ids of the runs that copied from any of these events."""
    return list(dict.fromkeys(run_id for run_id, seq in await _copies_of(database, run) if seq in seqs))


async def _copies_of(database: Database, run: SealedRun) -> list[Row]:
    """Return the runs that copied from this one: archived runs first, and then the oldest.

    This is one query, because retention moves rows between these tables.
    """
    source = "(SELECT key FROM runs WHERE tenant = ? AND id = ?)"
    sql = (
        "SELECT copy_id, seq, 0 AS place FROM archived_copies WHERE tenant = ? AND source_id = ? "
        f"UNION ALL SELECT id, NULL, run FROM forks JOIN runs ON runs.key = forks.run WHERE parent = {source} "
        f"UNION ALL SELECT id, seq, run FROM heirs JOIN runs ON runs.key = heirs.run WHERE source = {source} "
        "ORDER BY place"
    )
    return [row[:2] for row in await database.read(sql, (run.tenant, run.id) * 3)]
