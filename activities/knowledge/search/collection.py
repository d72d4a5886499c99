"""One collection with its indexes: the one way to add to it, remove from it and search it."""

import asyncio
import hashlib
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from sealflow.activities.errors import NodeError
from sealflow.activities.knowledge.search.index import Indexes, as_matrix
from sealflow.activities.knowledge.search.milvus import Milvus
from sealflow.activities.knowledge.search.scoring import Hit, Scoring, unit
from sealflow.activities.knowledge.search.terms import text_terms
from sealflow.activities.knowledge.search.waiting import Caller
from sealflow.activities.services import Services
from sealflow.flows.errors import SealflowError
from sealflow.flows.values import encode
from sealflow.settings.config import Config
from sealflow.store.knowledge.chunks import Chunks
from sealflow.store.knowledge.collections import Collection, check_name
from sealflow.store.knowledge.filters import Condition
from sealflow.store.knowledge.pgvector import Pgvector, has_pgvector
from sealflow.store.knowledge.sources import BuiltOn, Chunk, Replaces, Sources
from sealflow.supervision.tasks import spawn

_log = logging.getLogger(__name__)
Vectors = Callable[[int, int], Awaitable[Sequence[Sequence[float]]]]
"""Returns the vectors of the chunks from one position up to another."""
_BATCH = 64
_BATCH_WITHOUT_VECTORS = 256
_FEWEST_CANDIDATES, _MOST_CANDIDATES = 40, 10_000
_BROAD_FILTER = 4
"""A filter that allows more than 1/n of the chunks is applied to an external index's results, and not sent to it."""


@dataclass
class _Shared:
    indexes: Indexes
    has_pgvector: bool | None = None
    prepared: set[int] = field(default_factory=set)
    complete_at: dict[int, int] = field(default_factory=dict)
    """The version of each collection at which pgvector was seen to have all its vectors."""
    filling: dict[int, asyncio.Task[None]] = field(default_factory=dict)


@asynccontextmanager
async def _open_shared(config: Config) -> AsyncIterator[_Shared]:
    shared = _Shared(Indexes(config.limits.index_bytes))
    try:
        yield shared
    finally:
        for task in shared.filling.values():
            task.cancel()


async def _fill(external: Pgvector, collection: Collection) -> None:
    last = 0
    try:
        while rows := await external.unindexed(last, _BATCH):
            keys, vectors = zip(*rows, strict=True)
            await external.add(keys, as_matrix(vectors).tolist())
            last = keys[-1]
    except SealflowError as error:
        _log.warning("the index of %s will be filled at its next search: %s", collection, error)


async def _nearest(
    external: Milvus | Pgvector, vector: list[float], count: int, among: list[int] | None, total: int
) -> list[int]:
    if among is not None and len(among) * _BROAD_FILTER > total > _MOST_CANDIDATES:
        allowed, breadth = set(among), min(count * _BROAD_FILTER, _MOST_CANDIDATES)
        unfiltered = await external.nearest(vector, breadth, None)
        if len(near := [key for key in unfiltered if key in allowed]) >= count:
            return near[:count]
    return await external.nearest(vector, count, among)


class IndexedCollection:
    """Adds to a collection, removes from it and searches it, and keeps its indexes in step with the store."""

    def __init__(self, services: Services, collection: Collection, caller: Caller | None = None) -> None:
        self._services = services
        self._caller = caller
        self.collection = collection
        self.chunks = Chunks(services.database, collection)
        self._sources = Sources(services.database, collection)

    async def _external_index(self) -> Milvus | Pgvector | None:
        """The external index that holds the collection's vectors, or None if they are searched in memory."""
        services, collection = self._services, self.collection
        shared = await services.resources.get(_open_shared)
        if shared.has_pgvector is None:
            shared.has_pgvector = await has_pgvector(services.database)
        external: Milvus | Pgvector
        if collection.dimensions and collection.settings.get("milvus"):
            external = Milvus(services, collection, self._caller)
        elif collection.dimensions and shared.has_pgvector and Pgvector.suits(collection):
            external = Pgvector(services.database, collection)
        else:
            return None
        if collection.key not in shared.prepared:
            await external.prepare()
            shared.prepared.add(collection.key)
        return external

    async def _complete_index(self) -> Milvus | Pgvector | None:
        """The external index, if it has every vector.

        Chunks may be older than pgvector, or come from another database. Memory is searched while they are added.
        """
        external, shared = await self._external_index(), await self._services.resources.get(_open_shared)
        key, version = self.collection.key, self.collection.version
        if not isinstance(external, Pgvector) or shared.complete_at.get(key) == version:
            return external
        if key not in shared.filling and not await external.unindexed(0, 1):
            shared.complete_at[key] = version
            return external
        if key not in shared.filling:
            shared.filling[key] = spawn("filling a vector index", _fill(external, self.collection))
            shared.filling[key].add_done_callback(lambda _: shared.filling.pop(key))
        return None

    def _check_dimensions(self, dimensions: int) -> None:
        if dimensions != self.collection.dimensions:
            cause = f"{self.collection} holds vectors of {self.collection.dimensions} dimensions, not {dimensions}"
            raise NodeError(f"{cause}: use its model, {self.collection.model}", permanent=True)

    async def add(
        self,
        name: str,
        digest: str,
        chunks: Sequence[Chunk],
        vectors: Vectors | None,
        replaces: Replaces,
        progress: Callable[[int, int], object],
        built_on: BuiltOn | None = None,
    ) -> bool:
        """Add a source, or go on where an earlier try stopped. Returns False if it was there already."""
        fingerprint = await asyncio.to_thread(lambda: hashlib.sha256(encode([digest, chunks])).hexdigest())
        draft = await self._sources.begin(check_name(name, "source", 500), digest, fingerprint, len(chunks), replaces)
        size = _BATCH if vectors else _BATCH_WITHOUT_VECTORS
        for start in range(draft.done, len(chunks), size):
            some = chunks[start : start + size]
            stored = [b""] * len(some)
            if vectors:
                stored = await self._store_vectors(draft.first_chunk + start, await vectors(start, start + len(some)))
            terms = await asyncio.to_thread(list, map(text_terms, [chunk.content for chunk in some]))
            await self._sources.add(draft, start, list(zip(some, terms, stored, strict=True)))
            progress(start + len(some), len(chunks))
        ids = [chunk.id for chunk in chunks if chunk.id is not None]
        await self._purge_deleted(await self._sources.publish(draft, replaces, ids, built_on or {}))
        return not draft.is_published

    async def _store_vectors(self, first_key: int, vectors: Sequence[Sequence[float]]) -> list[bytes]:
        matrix = unit(vectors)
        if not self.collection.dimensions:
            self.collection = self.collection._replace(dimensions=await self._sources.fix_dimensions(matrix.shape[1]))
        self._check_dimensions(matrix.shape[1])
        if external := await self._external_index():
            await external.add(range(first_key, first_key + len(matrix)), matrix.tolist())
        return [vector.tobytes() for vector in matrix]

    async def _purge_deleted(self, deleted: Sequence[int] = ()) -> None:
        external = await self._external_index()
        while keys := deleted or await self._sources.sweep():
            if external:
                await external.remove(keys)
            deleted = ()

    async def remove_source(self, name: str) -> bool:
        found = await self._sources.retire(check_name(name, "source", 500))
        await self._purge_deleted()
        return bool(found)

    async def remove_chunks(self, keys: Sequence[int]) -> None:
        await self._sources.delete(keys)
        await self._purge_deleted(keys)

    async def clear(self) -> None:
        """Remove all sources and the external index, before the collection is deleted."""
        if external := await self._external_index():
            shared = await self._services.resources.get(_open_shared)
            if filling := shared.filling.get(self.collection.key):
                filling.cancel()
            await external.drop()
            shared.prepared.discard(self.collection.key)
        await self._sources.retire(None)
        while await self._sources.sweep():
            pass

    async def search(
        self,
        words: str,
        near_to: Sequence[float] | None,
        limit: int,
        conditions: list[Condition],
        thresholds: Mapping[str, float],
    ) -> list[Hit]:
        """Search by words, a vector or both, the best first.

        `thresholds` has the least score for each kind of chunk.
        """
        among = await self.chunks.keys(conditions) if conditions else None
        external = await self._complete_index()
        indexes = (await self._services.resources.get(_open_shared)).indexes
        index = await indexes.of(self.collection, self.chunks, vectors=external is None)
        if among == [] or not index.alive.any():
            return []
        vector = None if near_to is None else unit(near_to)
        if vector is not None:
            self._check_dimensions(len(vector))
        scoring = await asyncio.to_thread(Scoring, index, among, words, vector, external is None)
        count, lowest = max(_FEWEST_CANDIDATES, 2 * limit), min(thresholds.values())
        while True:
            near = None
            if external and vector is not None:
                near = await _nearest(external, vector.tolist(), count, among, len(index.keys))
            keys, has_more = scoring.candidates(count, near)
            hits = scoring.rank(await self.chunks.get(keys))
            passing = [hit for hit in hits if hit.score >= thresholds[hit.chunk.kind]]
            # One kind's high threshold, or a source that is not ready, may have used up the candidates.
            is_settled = len(passing) >= limit or (hits and hits[-1].score < lowest)
            if is_settled or not has_more or count >= _MOST_CANDIDATES:
                return passing[:limit]
            count = min(4 * count, _MOST_CANDIDATES)
