"""Which idempotency keys have been used, and the reply to each. Replies can hold tokens, so they are in the vault."""

from base64 import b64decode, b64encode
from typing import Literal

from sealflow.store.db.database import Database, Transaction
from sealflow.store.db.locks import brief_lock_on
from sealflow.store.keys.vault import Vault
from sealflow.tracing.lines import timestamp

KEPT_SECONDS = 86_400
HELD_SECONDS = 10
"""A claim that is not renewed for this long was left by a process that has stopped."""
_PREFIX = "reply/"
_LOCK = brief_lock_on("receipts")
"""One lock serves all tenants, as a claim also deletes all that have expired."""
ClaimStatus = Literal["claimed", "working", "abandoned", "done"]


class Receipt:
    """The record of one idempotency key. `name` is a digest of the key and its user."""

    def __init__(self, database: Database, vault: Vault, tenant: str, name: str) -> None:
        self._database, self._vault = database, vault
        self._key = tenant, _PREFIX + name

    async def claim(self) -> ClaimStatus:
        """Claim the key. Exactly one caller gets `claimed`, and the others get the status of that caller's request."""

        def commit(transaction: Transaction) -> ClaimStatus:
            now = timestamp()
            expired = transaction.execute("DELETE FROM receipts WHERE expires_at <= ? RETURNING tenant, name", (now,))
            for tenant, name in expired:
                self._vault.delete(tenant, name)(transaction)
            for (until,) in transaction.execute(
                "SELECT held_until FROM receipts WHERE tenant = ? AND name = ?", self._key
            ):
                return "done" if until is None else "working" if until > now else "abandoned"
            row = (*self._key, timestamp(HELD_SECONDS), timestamp(KEPT_SECONDS))
            transaction.execute("INSERT INTO receipts VALUES (?, ?, ?, ?)", row)
            return "claimed"

        return await self._database.write(commit, locks=_LOCK)

    async def renew(self) -> None:
        sql = "UPDATE receipts SET held_until = ? WHERE tenant = ? AND name = ? AND held_until IS NOT NULL"
        await self._database.execute(sql, (timestamp(HELD_SECONDS), *self._key), locks=_LOCK)

    async def release(self) -> None:
        await self._database.execute("DELETE FROM receipts WHERE tenant = ? AND name = ?", self._key, locks=_LOCK)

    async def keep_piece(self, number: int, piece: bytes) -> None:
        """Store part of a large reply. It has a row like its receipt's, so that the two expire and are erased alike."""
        tenant, name = self._piece_key(number)
        keep = self._vault.put(tenant, name, b64encode(piece).decode())
        sql = "INSERT INTO receipts SELECT tenant, ?, NULL, expires_at FROM receipts WHERE tenant = ? AND name = ?"

        def commit(transaction: Transaction) -> None:
            keep(transaction)
            transaction.execute(sql, (name, *self._key))

        await self._database.write(commit, locks=_LOCK)

    async def piece(self, number: int) -> bytes | None:
        kept = await self._vault.get(*self._piece_key(number))
        return None if kept is None else b64decode(kept)

    def _piece_key(self, number: int) -> tuple[str, str]:
        tenant, name = self._key
        return tenant, f"{name}/{number}"

    async def complete(self, reply: str) -> None:
        keep = self._vault.put(*self._key, reply)

        def commit(transaction: Transaction) -> None:
            keep(transaction)
            transaction.execute("UPDATE receipts SET held_until = NULL WHERE tenant = ? AND name = ?", self._key)

        await self._database.write(commit, locks=_LOCK)

    async def reply(self) -> str | None:
        return await self._vault.get(*self._key)


def forget_replies(tenant: str, transaction: Transaction) -> None:
    """Delete a tenant's stored replies. The receipts stay, so that no request is done again."""
    sql = "DELETE FROM vault WHERE tenant = ? AND name IN (SELECT name FROM receipts WHERE tenant = ?)"
    transaction.execute(sql, (tenant, tenant))
