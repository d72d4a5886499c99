"""The outbox of notices. A notice is queued in the commit of its event, so a crash cannot lose it."""

from typing import NamedTuple

from sealflow.flows.scheduler.state import Event
from sealflow.flows.values import decode
from sealflow.store.db.database import Database, Transaction
from sealflow.store.db.locks import brief_lock_on
from sealflow.store.runs.records import RunRecord
from sealflow.tracing.lines import timestamp

WEBHOOK = "notices/webhook"
"""The vault's name for the webhook at which a tenant is notified of requests."""
WEBHOOK_CHANNEL = ""
"""Stands for that webhook among the names of connections."""
KINDS = {
    "approval_required": "request",
    "needs_input": "request",
    "request_reminded": "reminder",
    "approval_escalated": "escalation",
    "input_escalated": "escalation",
    "request_delegated": "delegation",
}
"""The events that people are told of, each with the kind of its notice."""
_SENDING = brief_lock_on("announcements")


class QueuedNotice(NamedTuple):
    run: int
    seq: int
    channel: str
    tenant: str
    request_id: str
    tries: int


def queue_notices(run: RunRecord, request_id: str, event: Event, transaction: Transaction) -> None:
    ((named, settings, has_webhook),) = transaction.execute(
        "SELECT channels, (SELECT settings FROM tenants t WHERE t.tenant = q.tenant), "
        "(SELECT count(*) FROM vault v WHERE v.tenant = q.tenant AND v.name = ?) "
        "FROM requests q WHERE tenant = ? AND id = ?",
        (WEBHOOK, run.tenant, request_id),
    )
    connections = decode(named) if named else decode(settings or "{}").get("notify", ())
    for channel in {*connections, *[WEBHOOK_CHANNEL] * has_webhook}:
        row = run.key, event["seq"], channel, run.tenant, request_id, event["timestamp"]
        transaction.execute("INSERT INTO notices VALUES (?, ?, ?, ?, ?, ?, 0)", row)


class Notices:
    """Hands out the notices that are due, so that one process at a time sends each."""

    def __init__(self, database: Database) -> None:
        self._database = database

    async def claim(self, seconds: float) -> list[QueuedNotice]:
        """Claim due notices of every tenant. One that is not settled within `seconds` is due again."""
        due = "SELECT run, seq, channel FROM notices WHERE send_at <= ? ORDER BY send_at LIMIT 100"
        if not await self._database.read(due, (now := timestamp(),)):
            return []
        rows = await self._database.execute(
            f"UPDATE notices SET send_at = ?, tries = tries + 1 WHERE send_at <= ? AND (run, seq, channel) IN ({due}) "
            "RETURNING run, seq, channel, tenant, request, tries",
            (timestamp(seconds), now, now),
            locks=_SENDING,
        )
        return sorted(QueuedNotice(*row) for row in rows)

    async def postpone(self, notice: QueuedNotice, seconds: float) -> None:
        sql = "UPDATE notices SET send_at = ? WHERE run = ? AND seq = ? AND channel = ?"
        await self._database.execute(sql, (timestamp(seconds), notice.run, notice.seq, notice.channel), locks=_SENDING)

    async def remove(self, notice: QueuedNotice) -> None:
        sql = "DELETE FROM notices WHERE run = ? AND seq = ? AND channel = ?"
        await self._database.execute(sql, (notice.run, notice.seq, notice.channel), locks=_SENDING)
