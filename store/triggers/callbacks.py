"""Single-use addresses that resume a wait, and the calls that they have taken.

A call and its wait may commit in either order. Each first updates the address's row, so the second sees the first.
"""

import hashlib
import hmac
from typing import Any

from sealflow.flows.errors import Conflict, NotFound
from sealflow.flows.scheduler.state import Event
from sealflow.flows.values import decode, encode
from sealflow.store.db.database import Database, Transaction
from sealflow.store.db.locks import SHARED, lock_on, needs, run_lock
from sealflow.store.runs.records import RunRecord
from sealflow.store.triggers.events import look_again
from sealflow.tracing.lines import timestamp

_IS_OPEN = """SELECT 1 FROM callbacks c JOIN runs r ON r.key = c.run WHERE c.digest = ? AND (
    -- A failed run may yet be retried, and then needs the call.
    (c.awaited = 0 AND r.status NOT IN ('completed', 'cancelled'))
    OR (r.ended_at IS NULL AND EXISTS (
        SELECT 1 FROM event_waits w WHERE w.tenant = c.tenant AND w.address = c.address AND w.receipt IS NULL
        AND w.run = c.run AND (w.due_at IS NULL OR w.due_at > ?))))"""


class CallbackClosed(Conflict):
    """The address has been used, or its wait has ended."""


def _digest(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()


@needs(SHARED)
def note_inherited_callbacks(run: RunRecord, event: Event, transaction: Transaction) -> None:
    """Give a retry or a fork its parent's addresses, with their calls. Only a fork leaves the parent's open."""
    if not (parent_id := event.get("parentId")):
        return
    continuation = event.get("continuation")
    rows = transaction.execute(
        "UPDATE callbacks SET awaited = coalesce(?, awaited) "
        "WHERE run = (SELECT key FROM runs WHERE tenant = ? AND id = ?) "
        "RETURNING effect, digest, seed, address, delivery, received",
        (1 if continuation else None, run.tenant, parent_id),
    )
    transaction.execute_many(
        "INSERT INTO callbacks (run, tenant, awaited, effect, digest, seed, address, delivery, received) "
        "VALUES (?, ?, 0, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING",
        [
            (run.key, run.tenant, effect if continuation else None, *rest)
            for effect, *rest in rows
            if continuation != "undo"
        ],
    )


def forget_calls(run_key: int, transaction: Transaction) -> None:
    """Erase what a run's addresses have received. They count as used, so that nothing more arrives."""
    transaction.execute("UPDATE callbacks SET delivery = '', received = NULL WHERE run = ?", (run_key,))


class Callbacks:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def seed_of(self, run: RunRecord, effect: str) -> str | None:
        rows = await self._database.read("SELECT seed FROM callbacks WHERE run = ? AND effect = ?", (run.key, effect))
        return rows[0][0] if rows else None

    async def open(self, run: RunRecord, *, effect: str, seed: str, token: str, address: str) -> None:
        await self._database.execute(
            "INSERT INTO callbacks VALUES (?, ?, ?, ?, ?, ?, 0, NULL, NULL) "
            "ON CONFLICT (run, digest) DO UPDATE SET address = excluded.address, awaited = 0",
            (run.key, _digest(token), run.tenant, effect, seed, address),
            locks=run_lock(run.key),
        )

    async def require(self, token: str) -> None:
        if not await self._database.read("SELECT 1 FROM callbacks WHERE digest = ? LIMIT 1", (_digest(token),)):
            raise NotFound("there is no such callback address")

    async def receive(self, token: str, identity: bytes, data: Any) -> bool:
        """Keep a call for its wait. Returns False for a repeat, by its `identity`. Raises CallbackClosed."""
        digest, delivery = _digest(token), hmac.digest(token.encode(), identity, "sha256").hex()
        received = encode({"data": data, "receivedAt": timestamp()})

        def commit(transaction: Transaction) -> bool:
            # This waits for any retry that is copying the rows, so that the statements below see the copies.
            sql = "UPDATE callbacks SET awaited = awaited WHERE digest = ? RETURNING delivery"
            earlier = {used for (used,) in transaction.execute(sql, (digest,))} - {None}
            if delivery in earlier:
                return False
            if earlier:
                raise CallbackClosed("this address has already been used")
            if not transaction.execute(_IS_OPEN, (digest, timestamp())):
                raise CallbackClosed("nothing waits at this address any more")
            sql = "UPDATE callbacks SET delivery = ?, received = ? WHERE digest = ? RETURNING tenant, address"
            look_again(transaction, set(transaction.execute(sql, (delivery, received, digest))))
            return True

        return await self._database.write(commit, locks=lock_on("callback", digest))

    async def received_by(self, run_key: int, address: str) -> dict[str, Any] | None:
        sql = "SELECT received FROM callbacks WHERE run = ? AND address = ? AND received IS NOT NULL"
        rows = await self._database.read(sql, (run_key, address))
        return decode(rows[0][0]) if rows else None
