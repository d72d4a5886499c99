"""The circuit breaker of one node of one flow, shared by all its runs."""

from dataclasses import astuple, dataclass
from functools import partial

from sealflow.store.db.database import Database, Transaction, Write
from sealflow.store.db.locks import SHARED, Locks, lock_on, needs
from sealflow.tracing import clock

_THIS = "tenant = ? AND flow = ? AND node_id = ?"


@dataclass(frozen=True)
class Circuit:
    tenant: str
    flow: str
    node_id: str

    async def admits(self, database: Database, threshold: int, reset_seconds: float) -> bool:
        """Whether the node may run. An open circuit admits one trial each time that `reset_seconds` have passed."""
        rows = await database.read(f"SELECT failures, tried_at FROM circuits WHERE {_THIS}", astuple(self))
        if not rows or rows[0][0] < threshold:
            return True
        now, tried_at = clock.now(), rows[0][1]
        claim = f"UPDATE circuits SET tried_at = ? WHERE {_THIS} AND tried_at = ? RETURNING 1"
        values = (now, *astuple(self), tried_at)
        return now >= tried_at + reset_seconds and bool(await database.execute(claim, values, locks=self._lock))

    @property
    def _lock(self) -> Locks:
        return lock_on("circuit", *astuple(self))

    @property
    def count_failure(self) -> Write:
        return needs(self._lock)(partial(self._count_failure))

    def _count_failure(self, transaction: Transaction) -> None:
        transaction.execute(
            "INSERT INTO circuits VALUES (?, ?, ?, 1, ?) ON CONFLICT (tenant, flow, node_id) "
            "DO UPDATE SET failures = circuits.failures + 1, tried_at = excluded.tried_at",
            (*astuple(self), clock.now()),
        )

    @needs(SHARED)
    def close(self, transaction: Transaction) -> None:
        transaction.execute(f"DELETE FROM circuits WHERE {_THIS}", astuple(self))
