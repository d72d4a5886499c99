"""Browsers that are signed in, and the links that sign one in. Only hashes of their secrets are kept."""

import secrets
from typing import Literal

from sealflow.store.access.users import User, Users, hash_of
from sealflow.store.db.database import Database, Transaction, Write
from sealflow.store.db.locks import SHARED
from sealflow.tracing.lines import timestamp

LINK_PREFIX = "once_"
LINK_SECONDS = 3600


def _insert(
    kind: Literal["link", "session"], secret: str, tenant: str, user_id: str, seconds: float, token: str | None
) -> Write:
    def write(transaction: Transaction) -> None:
        transaction.execute("DELETE FROM sessions WHERE expires_at <= ?", (timestamp(),))
        row = (hash_of(secret), kind, tenant, user_id, token and hash_of(token), timestamp(seconds))
        transaction.execute("INSERT INTO sessions VALUES (?, ?, ?, ?, ?, ?)", row)

    return write


def new_link(user: User) -> tuple[str, Write]:
    """Return a sign-in link's secret, and the write that makes it valid."""
    secret = LINK_PREFIX + secrets.token_urlsafe(32)
    return secret, _insert("link", secret, user.tenant, user.id, LINK_SECONDS, None)


def new_session(secret: str, tenant: str, user_id: str, seconds: float, token: str | None) -> Write:
    return _insert("session", secret, tenant, user_id, seconds, token)


def end_sessions(user: User, transaction: Transaction) -> None:
    """End all of a user's sessions, and void their unused links."""
    transaction.execute("DELETE FROM sessions WHERE tenant = ? AND user_id = ?", (user.tenant, user.id))


class Sessions:
    """Looks up sessions and sign-in links. As with a token, the secret alone identifies the tenant."""

    def __init__(self, database: Database) -> None:
        self._database = database

    async def use_link(self, secret: str) -> User | None:
        """Consume a sign-in link and return its user. Of concurrent callers, only one gets the user."""
        sql = "DELETE FROM sessions WHERE hash = ? AND kind = 'link' AND expires_at > ? RETURNING tenant, user_id"
        rows = await self._database.execute(sql, (hash_of(secret), timestamp()), locks=SHARED)
        return await Users(self._database).find(*rows[0]) if rows else None

    async def user_for_secret(self, secret: str) -> User | None:
        rows = await self._database.read(
            "SELECT s.tenant, s.user_id FROM sessions s LEFT JOIN tokens t ON t.hash = s.token_hash "
            "WHERE s.hash = ? AND s.kind = 'session' AND s.expires_at > ? "
            "AND t.revoked_at IS NULL AND (t.expires_at IS NULL OR t.expires_at > ?)",
            (hash_of(secret), now := timestamp(), now),
        )
        return await Users(self._database).find(*rows[0]) if rows else None

    async def end(self, secret: str) -> None:
        sql = "DELETE FROM sessions WHERE hash = ?"
        await self._database.execute(sql, (hash_of(secret),), locks=SHARED)
