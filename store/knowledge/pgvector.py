"""An index of one collection's vectors in pgvector. The index is derived from `chunks`, and can be rebuilt."""

from collections.abc import Sequence

from sealflow.flows.values import encode
from sealflow.store.db.database import Database, Transaction
from sealflow.store.db.locks import lock_on
from sealflow.store.knowledge.collections import Collection

_MAX_DIMENSIONS = 2000
_MOST_CANDIDATES = 1000
"""These are limits of pgvector's HNSW index."""
_SCHEMA = "sealflow_vectors"
"""A separate schema keeps the indexes out of backups, which hold only the store's own tables."""
# If the extension is missing or may not be installed, the store works without it.
_INSTALL = (
    f"DO $$ BEGIN CREATE EXTENSION IF NOT EXISTS vector; CREATE SCHEMA IF NOT EXISTS {_SCHEMA}; "
    "EXCEPTION WHEN OTHERS THEN NULL; END $$"
)
_IS_USABLE = (
    f"SELECT 1 FROM pg_namespace, pg_am WHERE nspname = '{_SCHEMA}' AND amname = 'hnsw' "
    "AND has_schema_privilege(pg_namespace.oid, 'CREATE') AND to_regtype('vector') IS NOT NULL"
)


async def has_pgvector(database: Database) -> bool:
    if database.dialect != "postgresql":
        return False
    await database.execute(_INSTALL)
    return bool(await database.read(_IS_USABLE))


class Pgvector:
    def __init__(self, database: Database, collection: Collection) -> None:
        self._database = database
        self._key, self._dimensions = collection.key, collection.dimensions
        self._table = f"{_SCHEMA}.collection_{collection.key:d}"

    @staticmethod
    def suits(collection: Collection) -> bool:
        return collection.dimensions <= _MAX_DIMENSIONS

    async def prepare(self) -> None:
        def create(transaction: Transaction) -> None:
            table = self._table
            if not transaction.execute("SELECT to_regclass(?)", (table,))[0][0]:
                transaction.execute(
                    f"CREATE TABLE {table} (key BIGINT PRIMARY KEY, place vector({self._dimensions:d}))"
                )
                transaction.execute(f"CREATE INDEX ON {table} USING hnsw (place vector_ip_ops)")

        await self._database.write(create)

    async def unindexed(self, after: int, limit: int) -> list[tuple[int, bytes]]:
        """Return the next keys and vectors that are not indexed yet, including those of sources that are not ready."""
        absent = f"NOT EXISTS (SELECT 1 FROM {self._table} indexed WHERE indexed.key = chunks.key)"
        sql = f"SELECT key, vector FROM chunks WHERE collection = ? AND key > ? AND {absent} ORDER BY key LIMIT ?"
        return await self._database.read(sql, (self._key, after, limit))

    async def add(self, keys: Sequence[int], vectors: Sequence[Sequence[float]]) -> None:
        values = [part for key, vector in zip(keys, vectors, strict=True) for part in (key, encode(vector).decode())]
        rows = ", ".join(["(?, ?)"] * len(keys))
        sql = f"INSERT INTO {self._table} VALUES {rows} ON CONFLICT (key) DO UPDATE SET place = excluded.place"
        # This uses a reader's connection, or runs' commits would queue behind the slow HNSW insert.
        await self._database.read(f"{sql} RETURNING 1", values)

    async def remove(self, keys: Sequence[int]) -> None:
        sql = f"DELETE FROM {self._table} WHERE key = ANY(?)"
        await self._database.execute(sql, (list(keys),), locks=lock_on("collection", self._key))

    async def drop(self) -> None:
        await self._database.execute(f"DROP TABLE IF EXISTS {self._table}")

    async def nearest(self, vector: Sequence[float], count: int, among: Sequence[int] | None) -> list[int]:
        query, select = encode(vector).decode(), f"SELECT key FROM {self._table}"
        if among is None and count <= _MOST_CANDIDATES:
            effort = f"(SELECT set_config('hnsw.ef_search', '{max(count, 200):d}', true)) IS NOT NULL"
            sql = f"{select} WHERE {effort} ORDER BY place <#> ?::vector LIMIT {count:d}"
            if len(rows := await self._database.read(sql, (query,))) == count:
                return [key for (key,) in rows]
        # HNSW picks its candidates before the filter, and would return too few. `+ 0` forces an exact scan.
        where, keys = ("", ()) if among is None else ("WHERE key = ANY(?)", (list(among),))
        sql = f"{select} {where} ORDER BY (place <#> ?::vector) + 0 LIMIT {count:d}"
        return [key for (key,) in await self._database.read(sql, (*keys, query))]
