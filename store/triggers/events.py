"""Published events, and the nodes that wait for one.

An event and a wait may commit in either order, or at the same moment. Each is written with a mark that makes
the trigger loop look for the other, so whichever is seen second finds the first.
"""

import glob
import hashlib
import uuid
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from sealflow.flows.placeholders import OPENING
from sealflow.flows.scheduler.state import Event
from sealflow.flows.triggers.config import passes
from sealflow.flows.values import decode, encode, instant
from sealflow.store.db.database import Database, Row, Transaction, Write
from sealflow.store.db.locks import SHARED, brief_lock_on, lock_on, needs, run_lock
from sealflow.store.runs.records import RunRecord
from sealflow.store.triggers.firings import LISTENERS, Firing, insert_firing
from sealflow.tracing.lines import timestamp


@dataclass(frozen=True)
class Published:
    source: str
    id: str
    name: str
    data: Any
    published_by: str | None

    def heading(self) -> dict[str, Any]:
        return {"id": self.id, "name": self.name, "source": self.source}


class Receipt(NamedTuple):
    firings: list[Firing]
    duplicate: bool


class Wait(NamedTuple):
    run: int
    seq: int
    tenant: str
    run_id: str
    path: str
    node_id: str
    address: str
    since: str
    looks: int

    @property
    def is_for_callback(self) -> bool:
        """Its address is then the placeholder of a token, which the digest of no published event can equal."""
        return self.address.startswith(OPENING)


def _address(name: str, correlation_key: str) -> str:
    return hashlib.sha256(encode([name, correlation_key])).hexdigest()


def _matches(name: str, pattern: str) -> bool:
    """Match an event's name against a pattern in which only `*` is a wildcard."""
    return fnmatchcase(name, "*".join(map(glob.escape, pattern.split("*"))))


@needs(SHARED)
def note_wait(run: RunRecord, event: Event, transaction: Transaction) -> None:
    looking_back = instant(datetime.fromisoformat(event["timestamp"]) - timedelta(seconds=event["lookBackSeconds"]))
    address, since = event["correlationKey"], min(looking_back, run.started_at)
    if event.get("callback"):
        transaction.execute("UPDATE callbacks SET awaited = 1 WHERE run = ? AND address = ?", (run.key, address))
    else:
        address = _address(event["event"], address)
    for (began,) in transaction.execute("SELECT since FROM event_waits WHERE run = ? AND seq = -1", (run.key,)):
        since = min(since, began)
    place = (run.key, event["seq"], run.tenant, event.get("path", ""), event["nodeId"])
    sql = "INSERT INTO event_waits VALUES (?, ?, ?, ?, ?, ?, ?, 1, NULL, NULL, ?, ?)"
    transaction.execute(sql, (*place, address, since, event["unit"], event.get("wakeAt")))


@needs(SHARED)
def note_wait_closed(run: RunRecord, event: Event, transaction: Transaction) -> None:
    """Drop a wait that has timed out or was withdrawn, or those of a node that has ended without its event."""
    transaction.execute(
        "DELETE FROM event_waits WHERE run = ? AND path = ? AND node_id = ? AND receipt IS NULL "
        "AND (unit IS NULL OR unit = coalesce(?, unit))",
        (run.key, event.get("path", ""), event["nodeId"], event.get("unit")),
    )


@needs(SHARED)
def note_inherited_waits(run: RunRecord, event: Event, transaction: Transaction) -> None:
    """A retry takes no event that its parent took, and misses none that came since the first run began.

    It gets closed waits with numbers below 0: one for each event that was taken, and always one that holds that time.
    """
    if event.get("continuation") != "retry":
        return
    sql = "SELECT key, started_at FROM runs WHERE tenant = ? AND id = ?"
    for parent, began in transaction.execute(sql, (run.tenant, event["parentId"])):
        sql = "SELECT receipt, seq, since FROM event_waits WHERE run = ? AND receipt IS NOT NULL"
        taken = transaction.execute(sql, (parent,))
        began = next((since for _, seq, since in taken if seq < 0), began)
        receipts = sorted({"", *(receipt for receipt, _, _ in taken)})
        transaction.execute_many(
            "INSERT INTO event_waits VALUES (?, ?, ?, '', '', '', ?, 0, ?, -1, NULL, NULL)",
            [(run.key, -number, run.tenant, began, receipt) for number, receipt in enumerate(receipts, 1)],
        )


def look_again(transaction: Transaction, addresses: Iterable[Row]) -> None:
    """Have the trigger loop check the waits at each tenant and address."""
    sql = "UPDATE event_waits SET looks = looks + 1 WHERE tenant = ? AND address = ? AND receipt IS NULL"
    transaction.execute_many(sql, sorted(addresses))


def take(wait: Wait, receipt: str, seq: int) -> Write:
    sql = "UPDATE event_waits SET looks = 0, receipt = ?, taken_seq = ? WHERE run = ? AND seq = ?"
    return needs(SHARED)(lambda transaction: transaction.execute(sql, (receipt, seq, wait.run, wait.seq)))


class Events:
    """Stores published events, and matches them with the nodes that wait for one."""

    def __init__(self, database: Database) -> None:
        self._database = database

    async def publish(
        self, tenant: str, event: Published, correlation_key: str | None, if_new: Write | None = None
    ) -> Receipt:
        """Store an event, with a firing for each flow that listens.

        A repeat of its source and id is stored only once. `if_new` commits with the first.
        """
        sql = f"SELECT s.workflow_id, s.subject, s.filter FROM {LISTENERS} WHERE s.tenant = ? AND s.kind = 'event'"
        matched = {
            flow_id
            for flow_id, pattern, wanted in await self._database.read(sql, (tenant,))
            if _matches(event.name, pattern) and passes(decode(wanted), event.data)
        }
        ours, key = str(uuid.uuid4()), (tenant, event.source, event.id)
        address = None if correlation_key is None else _address(event.name, correlation_key)
        row = (
            ours,
            *key,
            event.name,
            address,
            encode(event.data),
            encode(sorted(matched)).decode(),
            event.published_by,
        )

        def commit(transaction: Transaction) -> Receipt:
            transaction.execute(
                "INSERT INTO events (receipt, tenant, source, id, name, address, data, workflow_ids, published_by, "
                "received_at, unannounced) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING",
                (*row, timestamp(), int(bool(address))),
            )
            ((receipt, flow_ids, received_at),) = transaction.execute(
                "SELECT receipt, workflow_ids, received_at FROM events WHERE tenant = ? AND source = ? AND id = ?", key
            )
            if if_new and receipt == ours:
                if_new(transaction)
            firings = [Firing(tenant, receipt, listener, None, received_at) for listener in decode(flow_ids)]
            for firing in firings if receipt == ours else ():
                insert_firing(transaction, firing)
            return Receipt(firings, duplicate=receipt != ours)

        return await self._database.write(commit, locks=lock_on("event", *key))

    async def find(self, tenant: str, receipt: str) -> Published | None:
        sql = "SELECT source, id, name, data, published_by FROM events WHERE tenant = ? AND receipt = ?"
        for source, event_id, name, data, published_by in await self._database.read(sql, (tenant, receipt)):
            return Published(source, event_id, name, decode(data), published_by)
        return None

    async def receipt_for(self, wait: Wait) -> str | None:
        """Return the first event that matches a wait, and that the run had not consumed before the wait began."""
        rows = await self._database.read(
            "SELECT receipt FROM events WHERE tenant = ? AND address = ? AND received_at >= ? AND receipt NOT IN "
            "(SELECT receipt FROM event_waits WHERE run = ? AND taken_seq < ?) ORDER BY key LIMIT 1",
            (wait.tenant, wait.address, wait.since, wait.run, wait.seq),
        )
        return rows[0][0] if rows else None

    async def keep_waiting(self, wait: Wait) -> None:
        """Mark a wait as checked. If an event has arrived since the wait was read, it is checked again."""
        sql = "UPDATE event_waits SET looks = 0 WHERE run = ? AND seq = ? AND looks = ?"
        await self._database.execute(sql, (wait.run, wait.seq, wait.looks), locks=run_lock(wait.run))

    async def drop(self, wait: Wait) -> None:
        sql = "DELETE FROM event_waits WHERE run = ? AND seq = ? AND receipt IS NULL"
        await self._database.execute(sql, (wait.run, wait.seq), locks=run_lock(wait.run))

    # The methods below serve the trigger loop, across all tenants.

    async def waits_to_check(self) -> list[Wait]:
        def announce(transaction: Transaction) -> None:
            sql = "UPDATE events SET unannounced = 0 WHERE unannounced = 1 RETURNING tenant, address"
            look_again(transaction, set(transaction.execute(sql)))

        if await self._database.read("SELECT 1 FROM events WHERE unannounced = 1 LIMIT 1"):
            await self._database.write(announce, locks=brief_lock_on("unannounced events"))
        rows = await self._database.read(
            "SELECT w.run, w.seq, w.tenant, r.id, w.path, w.node_id, w.address, w.since, w.looks "
            "FROM event_waits w JOIN runs r ON r.key = w.run WHERE w.looks > 0 LIMIT 100"
        )
        return [Wait(*row) for row in rows]

    async def forget(self, before: str) -> None:
        """Delete old events and refusals. An event that still has a firing stays."""

        def commit(transaction: Transaction) -> None:
            transaction.execute("DELETE FROM firings WHERE created_at < ? AND error IS NOT NULL", (before,))
            sql = "DELETE FROM events WHERE received_at < ? AND receipt NOT IN (SELECT cause FROM firings)"
            transaction.execute(sql, (before,))

        await self._database.write(commit)
