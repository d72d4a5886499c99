"""Which runs began with data of an earlier one, so that an erasure reaches their copies."""

from collections.abc import Collection
from typing import NamedTuple

from sealflow.flows.errors import Conflict
from sealflow.flows.state import Event
from sealflow.store.database import Database, Transaction, Write
from sealflow.store.runs import RunRecord

_ERASURES = "SELECT times FROM erasures WHERE run = ?"


class ErasedMeanwhile(Conflict):
    """What a new run would begin with has been erased since it was read."""


class Source(NamedTuple):
    """A run that is about to be read, so that another can begin with its data."""

    run: RunRecord
    erasures: list[tuple[int]]
    seqs: Collection[int] = ()
    """The events that were copied from."""

    @classmethod
    async def of(cls, database: Database, run: RunRecord) -> "Source":
        return cls(run, await database.read(_ERASURES, (run.key,)))

    def check_unchanged(self, transaction: Transaction) -> None:
        if transaction.execute(_ERASURES, (self.run.key,)) != self.erasures:
            raise ErasedMeanwhile(f"run '{self.run.id}' has just been erased")

    def pass_to(self, heir_id: str) -> Write:
        """For the commit that accepts the heir."""

        def write(transaction: Transaction) -> None:
            self.check_unchanged(transaction)
            rows = [(self.run.key, seq, self.run.tenant, heir_id) for seq in self.seqs]
            transaction.execute_many("INSERT INTO heirs SELECT key, ?, ? FROM runs WHERE tenant = ? AND id = ?", rows)

        return write


def note_erasure(run: RunRecord, transaction: Transaction) -> None:
    sql = "INSERT INTO erasures VALUES (?, 1) ON CONFLICT (run) DO UPDATE SET times = erasures.times + 1"
    transaction.execute(sql, (run.key,))


def note_fork(run: RunRecord, event: Event, transaction: Transaction) -> None:
    sql = "INSERT INTO forks SELECT ?, key FROM runs WHERE tenant = ? AND id = ?"
    transaction.execute(sql, (run.key, run.tenant, event["parentId"]))


async def forks_of(database: Database, run: RunRecord) -> list[str]:
    sql = "SELECT id FROM forks JOIN runs ON runs.key = forks.run WHERE parent = ? AND tenant = ? ORDER BY run"
    return [run_id for (run_id,) in await database.read(sql, (run.key, run.tenant))]


async def heirs_of(database: Database, run: RunRecord, seqs: Collection[int]) -> list[str]:
    """Those that copied from any of these events."""
    sql = "SELECT id, seq FROM heirs JOIN runs ON runs.key = heirs.run WHERE source = ? AND tenant = ? ORDER BY run"
    rows = await database.read(sql, (run.key, run.tenant))
    return list(dict.fromkeys(run_id for run_id, seq in rows if seq in seqs))
