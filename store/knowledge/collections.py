"""A tenant's knowledge bases and datasets. Their contents are reached only through a `Collection` from here."""

import secrets
from typing import Any, Literal, NamedTuple

from sealflow.flows.errors import NotFound, SealflowError, did_you_mean
from sealflow.flows.values import decode, encode
from sealflow.store.db.database import Database, Transaction

Kind = Literal["knowledge base", "dataset"]
_SELECT = "SELECT key, tenant, kind, name, model, dimensions, version, settings FROM collections"


class Collection(NamedTuple):
    key: int
    tenant: str
    kind: str
    name: str
    model: str
    dimensions: int
    version: int
    settings: dict[str, Any]

    def __str__(self) -> str:
        return f"the {self.kind} '{self.name}'"


def check_name(name: str, subject: str, longest: int = 128) -> str:
    if not (name.strip() and len(name) <= longest and all(character >= " " for character in name)):
        raise SealflowError(
            f"{name[:80]!r} cannot be the name of a {subject}: use 1 to {longest} characters on one line"
        )
    return name


class Collections:
    def __init__(self, database: Database, tenant: str, kind: Kind) -> None:
        self._database = database
        self._tenant = tenant
        self._kind = kind

    async def all(self) -> list[Collection]:
        return await self._select("ORDER BY name")

    async def find(self, name: str) -> Collection | None:
        return next(iter(await self._select("AND name = ?", check_name(name, self._kind))), None)

    async def get(self, name: str) -> Collection:
        if found := await self.find(name):
            return found
        fix = did_you_mean(name, [one.name for one in await self.all()], "create it first")
        raise NotFound(f"there is no {self._kind} '{name}': {fix}")

    async def _select(self, rest: str, *parameters: Any) -> list[Collection]:
        sql = f"{_SELECT} WHERE tenant = ? AND kind = ? {rest}"
        rows = await self._database.read(sql, (self._tenant, self._kind, *parameters))
        return [Collection._make((*row[:-1], decode(row[-1]))) for row in rows]

    async def ensure(self, name: str, model: str, settings: dict[str, Any]) -> Collection:
        """Return the collection of this name. If there is none, create it with this model and these settings."""
        if found := await self.find(name):
            return found
        if "/" in name:
            raise SealflowError(f"the name of a {self._kind} cannot hold a slash, as {name!r} does")
        await self._database.execute(
            "INSERT INTO collections VALUES (?, ?, ?, ?, ?, ?, 0, 0, 0) ON CONFLICT DO NOTHING",
            (secrets.randbits(62), self._tenant, self._kind, name, encode(settings).decode(), model),
        )
        return await self.get(name)

    def change(self, collection: Collection, settings: dict[str, Any], transaction: Transaction) -> None:
        sql = "UPDATE collections SET settings = ? WHERE tenant = ? AND key = ?"
        transaction.execute(sql, (encode(settings).decode(), self._tenant, collection.key))

    def remove(self, collection: Collection, transaction: Transaction) -> None:
        """Delete a collection and its remaining rows. Callers first empty it in small batches."""
        if transaction.execute(f"{_SELECT} WHERE tenant = ? AND key = ?", (self._tenant, collection.key)):
            for table in ("chunk_fields", "chunks", "sources"):
                transaction.execute(f"DELETE FROM {table} WHERE collection = ?", (collection.key,))
            transaction.execute("DELETE FROM collections WHERE key = ?", (collection.key,))
