"""Stored secrets: their scopes and access lists. The values are in the vault."""

from typing import Literal

import msgspec

from sealflow.flows.errors import NotFound
from sealflow.store.db.database import Database, Transaction

Scope = Literal["global", "group", "workflow"]


class Secret(msgspec.Struct, frozen=True, kw_only=True):
    """A stored secret, without its value. An empty access list allows everything."""

    id: str
    name: str
    scope: Scope = "global"
    workflow_id: str | None = None
    group_id: str | None = None
    description: str | None = None
    allowed_node_types: tuple[str, ...] = ()
    allowed_nodes: tuple[str, ...] = ()
    allowed_users: tuple[str, ...] = ()
    allowed_groups: tuple[str, ...] = ()
    allowed_hosts: tuple[str, ...] = ()
    expires_at: str | None = None
    created_by: str | None = None
    created_at: str = ""
    updated_at: str = ""

    @property
    def scope_id(self) -> str:
        return self.workflow_id or self.group_id or ""

    @property
    def vault_name(self) -> str:
        return f"secret/{self.scope}/{self.scope_id}/{self.name}"

    def insert(self, tenant: str, transaction: Transaction) -> None:
        row = (tenant, self.id, self.name, self.scope, self.scope_id, msgspec.json.encode(self).decode())
        transaction.execute("INSERT INTO secrets VALUES (?, ?, ?, ?, ?, ?)", row)

    def delete(self, tenant: str, transaction: Transaction) -> None:
        if not transaction.execute("DELETE FROM secrets WHERE tenant = ? AND id = ? RETURNING id", (tenant, self.id)):
            raise NotFound(f"there is no secret '{self.id}'")


class Secrets:
    """Looks up a tenant's secrets. Their values are read from the `Vault`."""

    def __init__(self, database: Database) -> None:
        self._database = database

    async def _select(self, where: str, *parameters: str) -> list[Secret]:
        sql = f"SELECT details FROM secrets WHERE {where} ORDER BY name, scope, scope_id"
        return [msgspec.json.decode(details, type=Secret) for (details,) in await self._database.read(sql, parameters)]

    async def all(self, tenant: str) -> list[Secret]:
        return await self._select("tenant = ?", tenant)

    async def named(self, tenant: str, name: str) -> list[Secret]:
        """Return the secrets of this name, in every scope."""
        return await self._select("tenant = ? AND name = ?", tenant, name)

    async def get(self, tenant: str, secret_id: str) -> Secret:
        found = await self._select("tenant = ? AND id = ?", tenant, secret_id)
        if not found:
            raise NotFound(f"there is no secret '{secret_id}'")
        return found[0]
