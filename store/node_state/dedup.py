"""Which keys have been seen before."""

import hashlib
from typing import NamedTuple

from sealflow.flows.values import encode
from sealflow.store.db.database import Database, Transaction
from sealflow.store.db.locks import brief_lock_on
from sealflow.tracing import clock


class DedupResult(NamedTuple):
    is_first: bool
    first_seen_at: int


class DedupKeys:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def claim(self, tenant: str, run: int | None, key: str, claimant: str, seconds: float | None) -> DedupResult:
        """Claim a key within one run, or else within the tenant. Exactly one claimant is first until the key expires.

        That claimant is first each time it asks, so a node that crashed before its result was recorded is still first.
        """
        digest = hashlib.sha256(encode([run, key])).hexdigest()

        def claim(transaction: Transaction) -> DedupResult:
            now = int(clock.now() * 1000)
            transaction.execute("DELETE FROM dedup_keys WHERE tenant = ? AND expires_at <= ?", (tenant, now))
            # The update changes nothing. It makes the statement return the row that won.
            [(first, first_seen_at)] = transaction.execute(
                "INSERT INTO dedup_keys VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT (tenant, digest) "
                "DO UPDATE SET claimant = dedup_keys.claimant RETURNING claimant, first_seen_at",
                (tenant, digest, run, claimant, now, now + round(seconds * 1000) if seconds else None),
            )
            return DedupResult(first == claimant, first_seen_at)

        return await self._database.write(claim, locks=brief_lock_on("dedup", tenant))
