"""Documents that a tenant's administrators keep by name: connections, operators, and the outcomes of tests."""

from typing import Literal

from sealflow.flows.errors import NotFound, did_you_mean
from sealflow.store.db.database import Database, Write

Subject = Literal["connection", "operator", "connection check", "model check"]


class Definitions:
    """Stores the JSON documents of one subject, by tenant and name."""

    def __init__(self, database: Database, subject: Subject) -> None:
        self._database = database
        self._subject = subject

    def put(self, tenant: str, name: str, document: str) -> Write:
        sql = (
            "INSERT INTO definitions VALUES (?, ?, ?, ?) "
            "ON CONFLICT (tenant, subject, name) DO UPDATE SET document = excluded.document"
        )
        return lambda transaction: transaction.execute(sql, (tenant, self._subject, name, document))

    def delete(self, tenant: str, name: str) -> Write:
        sql = "DELETE FROM definitions WHERE tenant = ? AND subject = ? AND name = ?"
        return lambda transaction: transaction.execute(sql, (tenant, self._subject, name))

    async def get(self, tenant: str, name: str) -> str:
        sql = "SELECT document FROM definitions WHERE tenant = ? AND subject = ? AND name = ?"
        if rows := await self._database.read(sql, (tenant, self._subject, name)):
            return str(rows[0][0])
        raise await self.absence(tenant, name)

    async def absence(self, tenant: str, name: str) -> NotFound:
        fix = did_you_mean(name, await self.all(tenant), f"add it with `sealflow {self._subject}s set`")
        return NotFound(f"there is no {self._subject} '{name}': {fix}")

    async def all(self, tenant: str) -> dict[str, str]:
        sql = "SELECT name, document FROM definitions WHERE tenant = ? AND subject = ? ORDER BY name"
        return dict(await self._database.read(sql, (tenant, self._subject)))
