"""How well a chunk answers a query, from 0 to 1. It is the same wherever the vectors are searched."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from sealflow.activities.errors import NodeError
from sealflow.activities.knowledge.search.index import Array, Index, Segment, as_matrix, best
from sealflow.activities.knowledge.search.terms import query_terms, text_terms
from sealflow.store.knowledge.chunks import Found

_WORDS_WEIGHT = 0.6
"""In a hybrid search, how much of the way from its similarity to 1 a chunk can gain by its words."""


class Hit(NamedTuple):
    score: float
    chunk: Found


def unit(vectors: Any) -> Array:
    """The vectors scaled to length 1, so that a dot product is a cosine."""
    matrix = np.array(vectors, np.float64)
    lengths = np.linalg.norm(matrix, axis=-1, keepdims=True)
    if not (np.isfinite(lengths).all() and lengths.all()):
        raise NodeError("a vector is all zeros, or is not finite, so it has no direction to search by", permanent=True)
    scaled: Array = (matrix / lengths).astype("<f4")
    return scaled


def _blend(similarity: Array, by_words: Array) -> Array:
    closeness: Array = similarity.clip(0, 1)
    blended: Array = closeness + (1 - closeness) * _WORDS_WEIGHT * by_words
    return blended


class Scoring:
    """One search's scores, as far as the index in memory can give them."""

    def __init__(self, index: Index, among: list[int] | None, words: str, vector: Array | None, has_all: bool) -> None:
        self._index, self._vector = index, vector
        allowed = index.alive if among is None else index.alive & np.isin(index.keys, among)
        self._by_words = index.text_scores(query_terms(words))
        if vector is not None and has_all:
            self._known, self._allowed = _blend(index.similarities(vector), self._by_words), allowed
        else:
            self._known, self._allowed = self._by_words, allowed & (self._by_words > 0)

    def candidates(self, count: int, near: list[int] | None) -> tuple[list[int], bool]:
        """The candidates' keys, and whether a higher count would give more. `near` comes from an external index."""
        index = self._index
        own = best(self._known, self._allowed, count)
        at = np.union1d(own, index.positions(near or []))
        return index.keys[at[index.alive[at]]].tolist(), count in (len(own), len(near or ()))

    def rank(self, found: list[Found]) -> list[Hit]:
        scores = self._by_words[self._index.positions([chunk.key for chunk in found])]
        if self._vector is not None and found:
            scores = _blend(as_matrix([chunk.vector for chunk in found]) @ self._vector, scores)
        hits = map(Hit, scores.round(4).tolist(), found)
        return sorted(hits, key=lambda hit: (-hit.score, hit.chunk.key))


def word_scores(query: str, texts: Sequence[str]) -> list[float]:
    """The BM25 scores of texts that are in no collection."""
    index = Index(0, [Segment(list(enumerate(map(text_terms, texts))))], np.arange(len(texts)))
    return list(index.text_scores(query_terms(query)).tolist())


def hybrid_scores(query: Sequence[float], vectors: Sequence[Sequence[float]], by_words: Sequence[float]) -> list[float]:
    return list(_blend(unit(vectors) @ unit(query), np.array(by_words)).tolist())
