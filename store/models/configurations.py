"""A tenant's named models."""

from typing import Any

from sealflow.flows.values import decode, encode
from sealflow.store.db.database import Database, Write


def vault_name(name: str) -> str:
    """Return the vault's name for a configuration's API key."""
    return f"model/{name}"


class ModelConfigurations:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def find(self, tenant: str, name: str) -> dict[str, Any] | None:
        sql = "SELECT definition FROM model_configurations WHERE tenant = ? AND name = ?"
        return next((decode(definition) for (definition,) in await self._database.read(sql, (tenant, name))), None)

    async def all(self, tenant: str) -> dict[str, dict[str, Any]]:
        sql = "SELECT name, definition FROM model_configurations WHERE tenant = ? ORDER BY name"
        return {name: decode(definition) for name, definition in await self._database.read(sql, (tenant,))}

    def saving(self, tenant: str, name: str, definition: dict[str, Any]) -> Write:
        sql = (
            "INSERT INTO model_configurations VALUES (?, ?, ?) "
            "ON CONFLICT (tenant, name) DO UPDATE SET definition = excluded.definition"
        )
        return lambda transaction: transaction.execute(sql, (tenant, name, encode(definition).decode()))

    def deleting(self, tenant: str, name: str) -> Write:
        sql = "DELETE FROM model_configurations WHERE tenant = ? AND name = ?"
        return lambda transaction: transaction.execute(sql, (tenant, name))
