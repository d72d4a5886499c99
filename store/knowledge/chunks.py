"""Reads the chunks of one collection. Only the chunks of sources that are ready are visible."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from sealflow.flows.values import decode
from sealflow.store.db.database import Database, Row
from sealflow.store.db.locks import lock_on
from sealflow.store.knowledge.collections import Collection
from sealflow.store.knowledge.filters import Condition, as_sql

_KEYS_AT_ONCE = 1000
TERMS_VERSION = 2
"""How a chunk's words were turned into its terms."""
READY = (
    "FROM chunks JOIN sources ON sources.collection = chunks.collection AND sources.first_chunk = chunks.source "
    "WHERE chunks.collection = ? AND state = 'ready'"
)


class Found(NamedTuple):
    key: int
    id: str | None
    kind: str
    place: str
    content: str
    vector: bytes
    source: str
    digest: str
    fields: dict[str, Any]


class Chunks:
    def __init__(self, database: Database, collection: Collection) -> None:
        self._database = database
        self._key = collection.key

    async def _select(self, columns: str, conditions: list[Condition], rest: str = "") -> list[Row]:
        filters, parameters = as_sql(self._key, conditions)
        return await self._database.read(f"SELECT {columns} {READY}{filters} {rest}", (self._key, *parameters))

    async def count(self, conditions: list[Condition]) -> int:
        return int((await self._select("count(*)", conditions))[0][0])

    async def keys(self, conditions: list[Condition], limit: int | None = None, offset: int = 0) -> list[int]:
        """Return the keys of the matching chunks, in the order in which they were added."""
        page = "" if limit is None else f"LIMIT {limit:d} OFFSET {offset:d}"
        return [key for (key,) in await self._select("chunks.key", conditions, f"ORDER BY chunks.key {page}")]

    async def keys_of(self, ids: Sequence[str]) -> list[int]:
        return [key for (key,) in await self._among("chunks.key", "id", ids)]

    async def _among(self, columns: str, column: str, values: Sequence[Any]) -> list[Row]:
        rows = []
        for start in range(0, len(values), _KEYS_AT_ONCE):
            some = values[start : start + _KEYS_AT_ONCE]
            sql = f"SELECT {columns} {READY} AND chunks.{column} IN ({', '.join('?' * len(some))})"
            rows += await self._database.read(sql, (self._key, *some))
        return rows

    async def get(self, keys: Sequence[int]) -> list[Found]:
        """Return the chunks in the order of `keys`, without any that have been deleted."""
        rows = await self._among("chunks.key, id, kind, place, content, vector, name, digest, fields", "key", keys)
        found = {row[0]: Found._make((*row[:-1], decode(row[-1]))) for row in rows}
        return [found[key] for key in keys if key in found]

    async def for_index(self, keys: Sequence[int], *, vectors: bool) -> list[Row]:
        """Return each chunk's key, its terms and, with `vectors`, its vector."""
        return await self._among("chunks.key, terms" + ", vector" * vectors, "key", keys)

    async def with_outdated_terms(self, limit: int) -> list[Row]:
        """Return the key and the content of some chunks whose terms are of an earlier version."""
        sql = "SELECT key, content FROM chunks WHERE collection = ? AND terms_version < ? LIMIT ?"
        return await self._database.read(sql, (self._key, TERMS_VERSION, limit))

    async def set_terms(self, terms_and_keys: Sequence[tuple[bytes, int]]) -> None:
        sql = "UPDATE chunks SET terms_version = ?, terms = ? WHERE key = ? AND collection = ?"
        rows = [(TERMS_VERSION, *pair, self._key) for pair in terms_and_keys]
        await self._database.write(
            lambda transaction: transaction.execute_many(sql, rows), locks=lock_on("collection", self._key)
        )

    async def has_source(self, name: str) -> bool:
        return await self.digest_of(name) is not None

    async def digest_of(self, source: str) -> str | None:
        sql = "SELECT digest FROM sources WHERE collection = ? AND name = ? AND state = 'ready'"
        return next((digest for (digest,) in await self._database.read(sql, (self._key, source))), None)

    async def sources(self, limit: int, offset: int) -> tuple[list[dict[str, Any]], int]:
        scope = "FROM sources WHERE collection = ? AND state <> 'retired'"
        sql = f"SELECT name, digest, state, total, done, updated_at {scope} ORDER BY first_chunk DESC LIMIT ? OFFSET ?"
        names = ("source", "digest", "status", "chunks", "chunksDone", "updatedAt")
        rows = await self._database.read(sql, (self._key, limit, offset))
        [(total,)] = await self._database.read(f"SELECT count(*) {scope}", (self._key,))
        return [dict(zip(names, row, strict=True)) for row in rows], total
