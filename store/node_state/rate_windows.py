"""Counts calls in fixed windows of time, across runs and processes."""

import hashlib

from sealflow.store.db.database import Database, Row, Transaction
from sealflow.store.db.locks import brief_lock_on
from sealflow.tracing import clock


class RateWindows:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def count(self, tenant: str, key: str, seconds: float, call_id: str) -> tuple[int, float]:
        """Count a call, opening a window if none is open. Returns the calls in that window, and when it ends.

        While that window lasts, the same `call_id` gets the same answer and is not counted again.
        """
        # A key is often a person's address or id, which only the journal should hold.
        digest = hashlib.sha256(key.encode()).hexdigest()

        def commit(transaction: Transaction) -> Row:
            now = clock.now()
            transaction.execute("DELETE FROM rate_windows WHERE tenant = ? AND ends_at <= ?", (tenant, now))
            transaction.execute("DELETE FROM rate_calls WHERE tenant = ? AND ends_at <= ?", (tenant, now))
            sql = "SELECT calls, ends_at FROM rate_calls WHERE tenant = ? AND call_id = ?"
            if earlier := transaction.execute(sql, (tenant, call_id)):
                return earlier[0]
            window = transaction.execute(
                "INSERT INTO rate_windows VALUES (?, ?, 1, ?) ON CONFLICT (tenant, key_digest) "
                "DO UPDATE SET calls = rate_windows.calls + 1 RETURNING calls, ends_at",
                (tenant, digest, now + seconds),
            )[0]
            transaction.execute("INSERT INTO rate_calls VALUES (?, ?, ?, ?)", (tenant, call_id, *window))
            return window

        calls, ends_at = await self._database.write(commit, locks=brief_lock_on("rates", tenant))
        return calls, ends_at
