"""A tenant's users, and the tokens that they sign in with. Only a token's hash is kept."""

import hashlib
import secrets
from collections.abc import Sequence
from dataclasses import dataclass

from sealflow.flows.errors import NotFound
from sealflow.flows.values import decode, encode
from sealflow.store.db.database import Database, Lookup, Row, Transaction, Write
from sealflow.tracing.lines import timestamp

TOKEN_PREFIX = "sf_"
_USER = "u.tenant, u.id, u.email, u.roles, u.member_of, u.disabled, u.removed"


@dataclass(frozen=True)
class User:
    tenant: str
    id: str
    email: str | None = None
    roles: Sequence[str] = ("viewer",)
    groups: Sequence[str] = ()
    disabled: bool = False
    removed: bool = False
    """A removed user is listed nowhere, and is found as a disabled one without roles."""

    @property
    def administers(self) -> bool:
        return "admin" in self.roles and not self.disabled

    @classmethod
    def from_row(cls, row: Row) -> "User":
        tenant, user_id, email, roles, groups, disabled, removed = row
        return cls(tenant, user_id, email, decode(roles), decode(groups), bool(disabled), bool(removed))

    def save(self, transaction: Transaction) -> None:
        lists = encode(self.roles).decode(), encode(self.groups).decode()
        transaction.execute(
            "INSERT INTO users VALUES (?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (tenant, id) DO UPDATE SET email = "
            "excluded.email, roles = excluded.roles, member_of = excluded.member_of, disabled = excluded.disabled, "
            "removed = excluded.removed",
            (self.tenant, self.id, self.email, *lists, int(self.disabled), timestamp(), int(self.removed)),
        )

    def revoke_tokens(self, transaction: Transaction) -> None:
        sql = "UPDATE tokens SET revoked_at = coalesce(revoked_at, ?) WHERE tenant = ? AND user_id = ?"
        transaction.execute(sql, (timestamp(), self.tenant, self.id))


@dataclass(frozen=True)
class Token:
    id: str
    user_id: str
    name: str | None
    created_at: str
    expires_at: str | None
    revoked_at: str | None = None


def hash_of(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()


def new_token(user: User, name: str | None, seconds: float | None = None) -> tuple[Token, str, Write]:
    """Return a new token's record, its secret text, and the write that makes it valid."""
    secret = TOKEN_PREFIX + secrets.token_urlsafe(32)
    token = Token(secrets.token_hex(6), user.id, name, timestamp(), timestamp(seconds) if seconds else None)
    row = (hash_of(secret), user.tenant, token.id, user.id, name, token.created_at, token.expires_at)
    sql = "INSERT INTO tokens VALUES (?, ?, ?, ?, ?, ?, ?, NULL)"
    return token, secret, lambda transaction: transaction.execute(sql, row)


def revoke_token(tenant: str, token_id: str, transaction: Transaction) -> None:
    sql = "UPDATE tokens SET revoked_at = coalesce(revoked_at, ?) WHERE tenant = ? AND id = ? RETURNING id"
    if not transaction.execute(sql, (timestamp(), tenant, token_id)):
        raise NotFound(f"there is no token '{token_id}'")


class Users:
    """Looks up users and their tokens."""

    def __init__(self, database: Database) -> None:
        self._database = database

    async def find(self, tenant: str, user_id: str) -> User | None:
        rows = await self._database.read(f"SELECT {_USER} FROM users u WHERE tenant = ? AND id = ?", (tenant, user_id))
        return User.from_row(rows[0]) if rows else None

    async def listed(self, tenant: str, user_id: str) -> User | None:
        """Like `find`, but None for a user who was removed."""
        user = await self.find(tenant, user_id)
        return None if user and user.removed else user

    async def all(self, tenant: str) -> list[User]:
        sql = f"SELECT {_USER} FROM users u WHERE tenant = ? AND removed = 0 ORDER BY id"
        return [User.from_row(row) for row in await self._database.read(sql, (tenant,))]

    async def groups_of(self, tenant: str, user_id: str | None, claimed: Sequence[str] = ()) -> list[str]:
        """Return a user's stored groups, together with those that their identity provider `claimed` at sign-in."""
        user = await self.find(tenant, user_id) if user_id else None
        return sorted({*claimed, *(user.groups if user else ())})

    async def user_for_secret(self, secret: str) -> User | None:
        """Return the user of a token that is valid now. The token alone identifies the tenant."""
        sql = Lookup(
            f"SELECT {_USER} FROM tokens t JOIN users u ON (u.tenant, u.id) = (t.tenant, t.user_id) "
            "WHERE t.hash = ? AND t.revoked_at IS NULL AND (t.expires_at IS NULL OR t.expires_at > ?)"
        )
        rows = await self._database.read(sql, (hash_of(secret), timestamp()))
        return User.from_row(rows[0]) if rows else None

    async def tokens(self, tenant: str) -> list[Token]:
        rows = await self._database.read(
            "SELECT id, user_id, name, created_at, expires_at, revoked_at FROM tokens WHERE tenant = ? "
            "ORDER BY created_at, id",
            (tenant,),
        )
        return [Token(*row) for row in rows]
