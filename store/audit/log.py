"""Each tenant's record of administrative changes."""

import hashlib
from typing import Any

from sealflow.flows.errors import Conflict
from sealflow.flows.values import decode, encode
from sealflow.store.audit.ledger import append_to_ledger
from sealflow.store.db.database import Database, Row, Transaction, Write
from sealflow.tracing.collector import new_salt
from sealflow.tracing.lines import timestamp

_POSITION = "SELECT max(key) FROM audit_log WHERE tenant = ?"


def _digest(entry: bytes) -> str:
    return hashlib.sha256(entry).hexdigest()


def audit_entry(tenant: str, actor: dict[str, Any], action: str, details: dict[str, Any]) -> Write:
    """Return the write that records a change. Commit it in the transaction that makes the change."""
    entry = encode({"at": timestamp(), "action": action, "by": actor, "details": details, "salt": new_salt()})

    def record(transaction: Transaction) -> None:
        sql = "INSERT INTO audit_log (tenant, action, entry) VALUES (?, ?, ?)"
        transaction.execute(sql, (tenant, action, entry.decode()))
        # The ledger gets only the digest, as it can never be erased. The salt keeps the entry from being guessed.
        append_to_ledger(transaction, tenant, "audit", {"action": action, "digest": _digest(entry)})

    return record


class ConcurrentChange(Conflict):
    """Another administrative change was committed since this one read what it changes."""


def require_latest(tenant: str, position: list[Row], transaction: Transaction) -> None:
    if transaction.execute(_POSITION, (tenant,)) != position:
        raise ConcurrentChange("someone else has just made a change")


class AuditLog:
    """Reads a tenant's log of administrative changes."""

    def __init__(self, database: Database) -> None:
        self._database = database

    async def position(self, tenant: str) -> list[Row]:
        """Return a marker that changes with each new entry of the tenant, for `require_latest`."""
        return await self._database.read(_POSITION, (tenant,))

    async def page(self, tenant: str, *, limit: int, before: int | None, action: str | None) -> list[dict[str, Any]]:
        """Return entries, newest first. `digest` is the SHA-256 of `line`, and is what the ledger holds."""
        rows = await self._database.read(
            "SELECT key, entry FROM audit_log WHERE tenant = ? AND key < ? AND action = coalesce(?, action) "
            "ORDER BY key DESC LIMIT ?",
            (tenant, before or 2**62, action, limit),
        )
        return [{"id": key, **decode(entry), "line": entry, "digest": _digest(entry.encode())} for key, entry in rows]
