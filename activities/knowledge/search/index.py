"""A collection's index in this process's memory: BM25 over its words, and exact search over its vectors.

It is a few immutable segments. After a change only the new chunks are read, together with any segments that
are smaller than those, so each chunk is read a logarithmic number of times.
"""

import asyncio
import math
from collections import OrderedDict
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from sealflow.activities.knowledge.search.terms import COUNT_MASK, FRAGMENT, Sought, text_terms
from sealflow.store.db.database import Row
from sealflow.store.knowledge.chunks import Chunks
from sealflow.store.knowledge.collections import Collection

Array = NDArray[Any]
_SATURATION, _LENGTH_WEIGHT = 1.2, 0.6
_JOINED_WEIGHT = 0.4
"""What a word counts for where it is only a part of another."""
_REBUILT_AT_ONCE = 256
_LARGEST_SEGMENT = 32_768


def as_matrix(vectors: Sequence[bytes]) -> Array:
    return np.frombuffer(b"".join(vectors), "<f4").reshape(len(vectors), -1)


class Segment:
    """An immutable index of some chunks: their keys, their vectors and the postings of their terms."""

    def __init__(self, rows: list[Row]) -> None:
        self.keys = np.array([row[0] for row in rows], np.int64)
        self.vectors = as_matrix([row[2] if len(row) > 2 else b"" for row in rows])
        terms = np.frombuffer(b"".join(row[1] for row in rows), "<u8")
        owners = np.repeat(np.arange(len(rows), dtype=np.int32), [len(row[1]) // 8 for row in rows])
        whole_words = (terms & COUNT_MASK) * (terms & FRAGMENT == 0)
        self.lengths = np.bincount(owners, whole_words.astype(np.float64), len(rows))
        order = np.argsort(terms)
        self.terms, self.owners = terms[order], owners[order]

    def postings(self, term: int) -> tuple[Array, Array]:
        """The positions of the chunks that have the term, and its count in each."""
        start, end = np.searchsorted(self.terms, np.array([term, term | COUNT_MASK], np.uint64), "right")
        return self.owners[start:end], (self.terms[start:end] & COUNT_MASK).astype(np.float64)

    def matches(self, sought: Sought) -> tuple[Array, Array]:
        """As `postings`, with the chunks that have only all the word's fragments."""
        at, counts = self.postings(sought.term)
        if not sought.fragments:
            return at, counts
        joined, least = self.postings(sought.fragments[0])
        for fragment in sought.fragments[1:]:
            having, more = self.postings(fragment)
            joined, here, there = np.intersect1d(joined, having, True, True)
            least = np.minimum(least[here], more[there])
        others = ~np.isin(joined, at)
        # However often it is there, it counts for less than the word itself.
        weights = _JOINED_WEIGHT * (2 - 1 / least[others])
        return np.concatenate([at, joined[others]]), np.concatenate([counts, weights])


class Index:
    """One version of a collection's index. Its arrays have an entry for each chunk, in the order of `keys`."""

    def __init__(self, version: int, segments: list[Segment], live: Array) -> None:
        self.version, self._segments = version, segments
        self.keys = np.concatenate([np.empty(0, np.int64), *(segment.keys for segment in segments)])
        self.alive = np.isin(self.keys, live)
        self._order = np.argsort(self.keys)
        lengths = np.concatenate([np.empty(0), *(segment.lengths for segment in segments)])
        average = lengths[self.alive].mean() if self.alive.any() else 0
        self._damping = _SATURATION * (1 - _LENGTH_WEIGHT + _LENGTH_WEIGHT * lengths / (average or 1))
        self.size = sum(part.nbytes for one in segments for part in (one.vectors, one.terms, one.owners))

    async def updated(self, chunks: Chunks, version: int, *, vectors: bool) -> Self:
        live = np.array(await chunks.keys([]), np.int64)
        # Chunks that an earlier release stored have other terms. This comes second, so that it covers all of `live`.
        while outdated := await chunks.with_outdated_terms(_REBUILT_AT_ONCE):
            rebuilt = await asyncio.to_thread(list, ((text_terms(content), key) for key, content in outdated))
            await chunks.set_terms(rebuilt)
        kept = [segment for segment in self._segments if np.isin(segment.keys, live).mean() > 0.5]

        def lacking() -> Array:
            return np.setdiff1d(live, np.concatenate([live[:0], *(segment.keys for segment in kept)]), True)

        count = len(lacking())
        while kept and len(kept[-1].keys) <= min(count, _LARGEST_SEGMENT // 2):
            count += len(kept.pop().keys)
        missing = lacking().tolist()
        for start in range(0, len(missing), _LARGEST_SEGMENT):
            if rows := await chunks.for_index(missing[start : start + _LARGEST_SEGMENT], vectors=vectors):
                kept.append(await asyncio.to_thread(Segment, rows))
        return await asyncio.to_thread(type(self), version, kept, live)

    def positions(self, keys: Sequence[int]) -> Array:
        """The positions of the keys that are in the index, in the order given."""
        wanted = np.array(keys, np.int64)
        found = self._order[np.searchsorted(self.keys, wanted, sorter=self._order).clip(max=len(self.keys) - 1)]
        here: Array = found[self.keys[found] == wanted]
        return here

    def similarities(self, vector: Array) -> Array:
        # `@` would start a thread on every core, which gains little here and takes them from other searches.
        return np.concatenate([np.vecdot(segment.vectors, vector) for segment in self._segments])

    def text_scores(self, terms: Sequence[Sought]) -> Array:
        """BM25, as a share of the most that the terms could give."""
        scores, most, count = np.zeros(len(self.keys)), 0.0, int(self.alive.sum())
        starts = np.cumsum([0, *(len(segment.keys) for segment in self._segments)])
        for term in terms:
            found = [segment.matches(term) for segment in self._segments]
            at = np.concatenate([owners + start for (owners, _), start in zip(found, starts, strict=False)])
            counts = np.concatenate([counts for _, counts in found])
            having = int(self.alive[at].sum())
            weight = math.log(1 + (count - having + 0.5) / (having + 0.5))
            scores[at] += weight * counts / (counts + self._damping[at])
            most += weight
        # The root puts one mention of every term, in a chunk of the usual length, at about two thirds.
        return np.sqrt(scores / (most or 1))


def best(scores: Array, allowed: Array, count: int) -> Array:
    """The positions of the highest scores among those allowed, the highest first."""
    at = np.flatnonzero(allowed)
    if len(at) > count:
        at = at[np.argpartition(-scores[at], count)[:count]]
    ordered: Array = at[np.argsort(-scores[at], kind="stable")]
    return ordered


class Indexes:
    """An LRU cache of indexes, within a budget of memory."""

    def __init__(self, most_bytes: int) -> None:
        self._most_bytes = most_bytes
        self._cache: OrderedDict[tuple[int, bool], Index] = OrderedDict()
        self._locks: dict[int, asyncio.Lock] = {}

    async def of(self, collection: Collection, chunks: Chunks, *, vectors: bool) -> Index:
        name = (collection.key, vectors)
        async with self._locks.setdefault(collection.key, asyncio.Lock()):
            index = self._cache.get(name) or Index(-1, [], np.empty(0))
            if index.version < collection.version:
                index = await index.updated(chunks, collection.version, vectors=vectors)
            self._cache[name] = index
            self._cache.move_to_end(name)
        while len(self._cache) > 1 and sum(kept.size for kept in self._cache.values()) > self._most_bytes:
            self._cache.popitem(last=False)
        return index
