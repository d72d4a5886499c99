"""Changes what is in one collection.

A source is written in small transactions while no search sees it, and is then published in one, which also
retires what it replaces. So a search finds the old version or the new one, and a lost writer can be continued.
"""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

from sealflow.flows.errors import Conflict
from sealflow.flows.values import encode
from sealflow.store.db.database import Database, Transaction
from sealflow.store.db.locks import lock_on
from sealflow.store.knowledge.chunks import READY, TERMS_VERSION
from sealflow.store.knowledge.collections import Collection
from sealflow.store.knowledge.filters import field_rows
from sealflow.tracing.lines import timestamp

Replaces = Literal["source", "ids", "all"]
"""What a new source replaces: the source of the same name, the chunks with the same ids, or everything."""
BuiltOn = Mapping[str, int | None]
"""The ids of the records whose other fields a draft has kept, each with the key that it had then, if any."""
_AT_ONCE = 1000
_ABANDONED_SECONDS = 7 * 86_400


class Outdated(Conflict):
    """A record changed after a draft was built on it."""


class Chunk(NamedTuple):
    content: str
    place: str
    fields: dict[str, Any]
    kind: str = "document"
    id: str | None = None
    embedded: str | None = None
    """The text that was embedded, if that differs from `content`."""


class Draft(NamedTuple):
    first_chunk: int
    name: str
    done: int
    is_published: bool


class Sources:
    def __init__(self, database: Database, collection: Collection) -> None:
        self._database = database
        self._collection = collection
        self._key = collection.key
        self._lock = lock_on("collection", collection.key)

    async def begin(self, name: str, digest: str, fingerprint: str, total: int, replaces: Replaces) -> Draft:
        """Begin a new source, or resume the one that has this fingerprint."""

        def begin(transaction: Transaction) -> Draft:
            # Records that were imported before may have been replaced since, so those are written again.
            states = "'ingesting', 'ready'" if replaces == "source" else "'ingesting'"
            for first, done, state in transaction.execute(
                "SELECT first_chunk, done, state FROM sources "
                f"WHERE collection = ? AND name = ? AND fingerprint = ? AND state IN ({states})",
                (self._key, name, fingerprint),
            ):
                return Draft(first, name, done, state == "ready")
            sql = "UPDATE collections SET next_chunk = next_chunk + ? WHERE key = ? RETURNING next_chunk"
            if not (reserved := transaction.execute(sql, (total + 1, self._key))):
                raise Conflict(f"{self._collection} has been deleted")
            first = reserved[0][0] - total
            transaction.execute(
                "INSERT INTO sources VALUES (?, ?, ?, 0, 'ingesting', ?, ?, ?, ?)",
                (self._key, first, total, name, digest, fingerprint, timestamp()),
            )
            return Draft(first, name, 0, False)

        return await self._database.write(begin, locks=self._lock)

    async def fix_dimensions(self, dimensions: int) -> int:
        """Set the collection's dimensions unless they are set already, and return the stored value."""
        sql = (
            "UPDATE collections SET dimensions = coalesce(nullif(dimensions, 0), ?) WHERE key = ? RETURNING dimensions"
        )
        rows = await self._database.execute(sql, (dimensions, self._key), locks=self._lock)
        return int(rows[0][0]) if rows else dimensions

    def _state(self, draft: Draft, transaction: Transaction) -> str:
        sql = "SELECT state FROM sources WHERE collection = ? AND first_chunk = ? AND state <> 'retired'"
        if not (rows := transaction.execute(sql, (self._key, draft.first_chunk))):
            raise Conflict(f"'{draft.name}' was deleted or replaced while it was being added to {self._collection}")
        return str(rows[0][0])

    async def add(self, draft: Draft, start: int, batch: Sequence[tuple[Chunk, bytes, bytes]]) -> None:
        """Add chunks to a draft, each with its terms and its vector. `start` is the index of the first."""
        source, done = (self._key, draft.first_chunk), start + len(batch)
        chunks, fields = [], []
        for key, (chunk, terms, vector) in enumerate(batch, draft.first_chunk + start):
            described = (chunk.id, chunk.kind, chunk.place, chunk.content, encode(chunk.fields).decode())
            chunks.append((self._key, key, draft.first_chunk, *described, terms, vector, TERMS_VERSION))
            searched = chunk.fields if chunk.kind == "record" else {"source": draft.name} | chunk.fields
            fields += [(self._key, key, *row) for row in field_rows(searched)]

        def add(transaction: Transaction) -> None:
            if self._state(draft, transaction) == "ingesting":
                sql = "INSERT INTO chunks VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING"
                transaction.execute_many(sql, chunks)
                transaction.execute_many(
                    "INSERT INTO chunk_fields VALUES (?, ?, ?, ?, ?) ON CONFLICT DO NOTHING", fields
                )
                sql = (
                    "UPDATE sources SET done = ?, updated_at = ? WHERE collection = ? AND first_chunk = ? AND done < ?"
                )
                transaction.execute(sql, (done, timestamp(), *source, done))

        await self._database.write(add, locks=self._lock)

    async def publish(self, draft: Draft, replaces: Replaces, ids: Sequence[str], built_on: BuiltOn) -> list[int]:
        """Make a draft searchable. Returns the keys of the chunks that it replaced by their `ids`. Raises Outdated."""

        def publish(transaction: Transaction) -> list[int] | None:
            if self._state(draft, transaction) == "ready":
                return []
            replaced: list[tuple[str, int]] = []
            if replaces == "ids":
                for start in range(0, len(ids), _AT_ONCE):
                    some = ids[start : start + _AT_ONCE]
                    sql = f"SELECT id, key {READY} AND id IN ({', '.join('?' * len(some))})"
                    replaced += transaction.execute(sql, (self._key, *some))
                current = dict(replaced)
                if any(current.get(record_id) != key for record_id, key in built_on.items()):
                    self._retire("first_chunk = ?", (draft.first_chunk,), transaction)
                    return None
                self._delete([key for _, key in replaced], transaction)
            elif replaces == "all":
                self._retire("state = 'ready'", (), transaction)
            else:
                earlier = "name = ? AND (state = 'ready' OR first_chunk < ?)"
                self._retire(earlier, (draft.name, draft.first_chunk), transaction)
            sql = "UPDATE sources SET state = 'ready', updated_at = ? WHERE collection = ? AND first_chunk = ?"
            transaction.execute(sql, (timestamp(), self._key, draft.first_chunk))
            self._retire("state <> 'ready' AND updated_at < ?", (timestamp(-_ABANDONED_SECONDS),), transaction)
            return [key for _, key in replaced]

        if (keys := await self._database.write(publish, locks=self._lock)) is None:
            raise Outdated(f"other imports kept changing the same records of {self._collection}")
        return keys

    async def retire(self, name: str | None) -> int:
        """Retire the source of this name, or with None all sources. Returns how many there were."""
        which, values = ("1 = 1", ()) if name is None else ("name = ?", (name,))
        return await self._database.write(
            lambda transaction: self._retire(which, values, transaction), locks=self._lock
        )

    def _retire(self, which: str, values: Sequence[Any], transaction: Transaction) -> int:
        self._changed(transaction)
        sql = (
            f"UPDATE sources SET state = 'retired' WHERE collection = ? AND state <> 'retired' AND {which} RETURNING 1"
        )
        return len(transaction.execute(sql, (self._key, *values)))

    def _changed(self, transaction: Transaction) -> None:
        transaction.execute("UPDATE collections SET version = version + 1 WHERE key = ?", (self._key,))

    async def sweep(self) -> list[int]:
        """Delete a batch of chunks of a retired source, and return their keys. The list is empty once all are gone."""

        def sweep(transaction: Transaction) -> list[int]:
            retired = "SELECT first_chunk FROM sources WHERE collection = ? AND state <> 'ready' AND state = 'retired'"
            while found := transaction.execute(f"{retired} LIMIT 1", (self._key,)):
                source = (self._key, found[0][0])
                sql = f"SELECT key FROM chunks WHERE collection = ? AND source = ? LIMIT {_AT_ONCE}"
                if keys := [key for (key,) in transaction.execute(sql, source)]:
                    self._delete(keys, transaction)
                    return keys
                transaction.execute("DELETE FROM sources WHERE collection = ? AND first_chunk = ?", source)
            return []

        return await self._database.write(sweep, locks=self._lock)

    async def delete(self, keys: Sequence[int]) -> None:
        await self._database.write(lambda transaction: self._delete(keys, transaction), locks=self._lock)

    def _delete(self, keys: Sequence[int], transaction: Transaction) -> None:
        """Delete chunks, and each source that has none left."""
        sources = set()
        for start in range(0, len(keys), _AT_ONCE):
            some = ", ".join(f"{key:d}" for key in keys[start : start + _AT_ONCE])
            transaction.execute(f"DELETE FROM chunk_fields WHERE collection = ? AND chunk IN ({some})", (self._key,))
            sql = f"DELETE FROM chunks WHERE collection = ? AND key IN ({some}) RETURNING source"
            sources |= set(transaction.execute(sql, (self._key,)))
        transaction.execute_many(
            "DELETE FROM sources WHERE collection = ? AND first_chunk = ? AND NOT EXISTS "
            "(SELECT 1 FROM chunks WHERE chunks.collection = sources.collection AND source = first_chunk)",
            [(self._key, source) for (source,) in sorted(sources)],
        )
        # A partly deleted source no longer matches its fingerprint, so adding it again must write it again.
        sql = "UPDATE sources SET fingerprint = '' WHERE collection = ? AND first_chunk = ?"
        transaction.execute_many(sql, [(self._key, source) for (source,) in sorted(sources)])
        self._changed(transaction)
