"""Each tenant's feed of changes of status.

A change is written to an outbox in the commit that causes it, and such commits land in any order. Changes get their
place in the feed when they are moved out of the outbox, by one transaction at a time, so a cursor never skips one.
"""

from functools import partial
from typing import Any

from sealflow.store.access.visibility import Visibility
from sealflow.store.db.database import Database, Transaction
from sealflow.store.db.locks import brief_lock_on
from sealflow.store.runs.records import RunRecord

_BATCH = 2000
_COLUMNS = "tenant, run, status, changed_at"
_NOTE = f"INSERT INTO run_changes_outbox ({_COLUMNS})"


def note_accepted(transaction: Transaction, run: RunRecord) -> None:
    transaction.execute(f"{_NOTE} VALUES (?, ?, ?, ?)", (run.tenant, run.key, run.status, run.started_at))


def note_status(transaction: Transaction, run: RunRecord, status: str, at: str) -> None:
    """Add a change of status to the tenant's feed. Call this before the run's row is updated."""
    sql = f"{_NOTE} SELECT tenant, key, ?, ? FROM runs WHERE key = ? AND status <> ? AND ended_at IS NULL"
    transaction.execute(sql, (status, at, run.key, status))


class StatusFeed:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def tenants_behind(self) -> list[str]:
        return [tenant for (tenant,) in await self._database.read("SELECT DISTINCT tenant FROM run_changes_outbox")]

    async def last_key(self, tenant: str) -> int:
        """Move every committed change into the feed, and return the key of the last."""
        while True:
            last, moved = await self._database.write(partial(_extend, tenant), locks=brief_lock_on("feed", tenant))
            if moved < _BATCH:
                return last

    async def changes(self, visibility: Visibility, after: int, limit: int) -> list[tuple[int, dict[str, Any] | None]]:
        """Return changes of status in order, each with its key. For a hidden run, the change is None."""
        tenant = visibility.tenant
        news = "SELECT 1 FROM run_changes_outbox WHERE tenant = ? UNION ALL "
        news += "SELECT 1 FROM run_changes WHERE tenant = ? AND key > ? LIMIT 1"
        if not await self._database.read(news, (tenant, tenant, after)):
            return []
        # A later key may not be on disk yet, and could be given to another change after a crash.
        last, shown = await self.last_key(tenant), await visibility.runs("r")
        rows = await self._database.read(
            f"SELECT c.key, CASE WHEN {shown.sql} THEN 1 END, "
            "r.id, c.status, c.changed_at, r.workflow_id, r.flow_name, r.started_by, r.started_at "
            "FROM run_changes c JOIN runs r ON r.key = c.run WHERE c.tenant = ? AND c.key > ? AND c.key <= ? "
            "ORDER BY c.key LIMIT ?",
            (*shown.values, tenant, after, last, limit),
        )
        names = ("id", "status", "changed_at", "workflow_id", "flow_name", "started_by", "started_at")
        return [(key, dict(zip(names, change, strict=True)) if seen else None) for key, seen, *change in rows]


def _extend(tenant: str, transaction: Transaction) -> tuple[int, int]:
    oldest = f"SELECT key FROM run_changes_outbox WHERE tenant = ? ORDER BY key LIMIT {_BATCH}"
    taken = transaction.execute(
        f"DELETE FROM run_changes_outbox WHERE key IN ({oldest}) RETURNING key, {_COLUMNS}", (tenant,)
    )
    sql = f"INSERT INTO run_changes ({_COLUMNS}) VALUES (?, ?, ?, ?)"
    transaction.execute_many(sql, [row[1:] for row in sorted(taken)])
    ((last,),) = transaction.execute("SELECT coalesce(max(key), 0) FROM run_changes WHERE tenant = ?", (tenant,))
    return last, len(taken)
