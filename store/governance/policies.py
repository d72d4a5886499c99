"""The versions of each tenant's policy."""

import asyncio
import time
from typing import NamedTuple

from msgspec import Struct

from sealflow.store.audit.ledger import append_to_ledger
from sealflow.store.db.database import Database, Lookup, Transaction
from sealflow.tracing.policies.rules import Policy, read_policy

FRESH_SECONDS = 0.5
"""Every effect needs the policy, so a process goes by the one that it read up to this long ago."""
_LATEST = Lookup("SELECT version, text FROM policies WHERE tenant = ? AND version > ? ORDER BY version DESC LIMIT 1")


class PolicyVersion(Struct):
    version: int
    text: str
    digest: str
    set_by: str | None
    set_at: str


class InForce(NamedTuple):
    version: int
    """0 for a tenant that has never had a policy."""
    policy: Policy


def save_policy(tenant: str, new: PolicyVersion, transaction: Transaction) -> None:
    row = tenant, new.version, new.text, new.digest, new.set_by, new.set_at
    transaction.execute("INSERT INTO policies VALUES (?, ?, ?, ?, ?, ?)", row)
    # Rules name people, and the ledger can never be erased, so it gets only their digest.
    append_to_ledger(transaction, tenant, "policy", {"subject": "policy", "version": new.version, "digest": new.digest})


class Policies:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._known: dict[str, tuple[float, InForce]] = {}

    async def in_force(self, tenant: str) -> InForce:
        known = self._known.get(tenant)
        return known[1] if known and time.monotonic() - known[0] < FRESH_SECONDS else await self.reload(tenant)

    async def reload(self, tenant: str) -> InForce:
        asked_at, found = time.monotonic(), self._known.get(tenant, (0, InForce(0, Policy())))[1]
        for version, text in await self._database.read(_LATEST, (tenant, found.version)):
            found = InForce(version, await asyncio.to_thread(read_policy, text))
        read_at, known = self._known.get(tenant, (0, found))
        self._known[tenant] = max(asked_at, read_at), max(known, found, key=lambda one: one.version)
        return self._known[tenant][1]

    async def versions(self, tenant: str, *, limit: int, up_to: int | None = None) -> list[PolicyVersion]:
        """Newest first."""
        rows = await self._database.read(
            "SELECT version, text, digest, set_by, set_at FROM policies WHERE tenant = ? AND version <= ? "
            "ORDER BY version DESC LIMIT ?",
            (tenant, up_to or 2**31 - 1, limit),
        )
        return [PolicyVersion(*row) for row in rows]
