import math
import re
from collections import Counter
from itertools import pairwise
from typing import Any, Literal

from pydantic import Field

from sealflow.activities.errors import NodeError
from sealflow.activities.knowledge.words import UNSPACED, keywords
from sealflow.activities.models.local import cross_encode
from sealflow.activities.node_api.context import NodeContext
from sealflow.activities.node_api.registry import node
from sealflow.activities.nodes.data.operands import Filled, path_of
from sealflow.flows.catalog import Settings
from sealflow.flows.templates.rendering import dig
from sealflow.flows.values import as_text, is_number

_USUAL_PATHS = ("results", "result.results", "chunks", "result.chunks", "documents", "matches")
_SATURATION, _LENGTH_WEIGHT, _PHRASE_BONUS = 1.2, 0.6, 0.75
Method = Literal["lexical", "cross-encoder"]


class Rerank(Settings):
    """Orders chunks of text by how well their words match a query (BM25), and keeps the best."""

    query: Filled
    chunks_path: str = Field("results", description="Where the list is, if the node's input is not one.")
    top_n: int = Field(5, ge=1, le=100)
    content_field: str = Field("content", description="Where a chunk's text is.")
    method: Method = Field("lexical", description="`cross-encoder` asks a local model, and makes the node an effect.")


@node(
    "rerank",
    kind="pure",
    effect_if=lambda settings: settings.get("method", "lexical") != "lexical",
    group="Data",
    primary="chunks",
    literal=("chunksPath", "contentField"),
)
async def rerank(settings: Rerank, context: NodeContext) -> dict[str, Any]:
    query = context.render(settings.query).strip()
    if not query:
        raise NodeError("its query is blank")
    chunks = [one if isinstance(one, dict) else {"content": one} for one in _find_chunks(context.input, settings)]
    contents = [chunk.get(settings.content_field, chunk.get("content", chunk.get("text"))) for chunk in chunks]
    if chunks and all(content is None for content in contents):
        raise NodeError(f"no chunk has '{settings.content_field}': set 'contentField' to where their text is")
    texts = ["" if content is None else as_text(content) for content in contents]
    scores = await relevance(context, settings.method, query, texts)
    earlier = [chunk["score"] if is_number(chunk.get("score")) else 0 for chunk in chunks]
    order = sorted(range(len(chunks)), key=lambda index: (-scores[index], -earlier[index]))[: settings.top_n]
    return {
        "query": query,
        "chunks": [
            chunks[index] | {"rerankScore": round(scores[index], 4), "rerankRank": rank}
            for rank, index in enumerate(order, 1)
        ],
        "inputCount": len(chunks),
        "outputCount": len(order),
        "reordered": order != list(range(len(order))),
        "method": "lexical-bm25" if settings.method == "lexical" else settings.method,
    }


async def relevance(context: NodeContext, method: Method, query: str, texts: list[str]) -> list[float]:
    if method == "cross-encoder" and texts:
        return await cross_encode(context, query, texts)
    return _score(_terms(query), [text.lower() for text in texts])


def _find_chunks(value: Any, settings: Rerank) -> list[Any]:
    for path in ("", settings.chunks_path, *_USUAL_PATHS):
        if isinstance(found := dig(value, path_of(path)), list):
            return found
    raise NodeError(f"its input has no list at '{settings.chunks_path}': set 'chunksPath' to where the chunks are")


def _terms(text: str) -> list[str]:
    def as_pairs(run: re.Match[str]) -> str:
        return f" {' '.join(map(''.join, pairwise(run[0])))} "

    return keywords(UNSPACED.sub(as_pairs, text))


def _score(query: list[str], texts: list[str]) -> list[float]:
    counts = [Counter(_terms(text)) for text in texts]
    average = sum(count.total() for count in counts) / (len(counts) or 1) or 1
    having = Counter(term for count in counts for term in count)
    weights = {
        term: max(0.01, math.log(1 + (len(texts) - having[term] + 0.5) / (having[term] + 0.5))) for term in query
    }
    phrases = [" ".join(pair) for pair in pairwise(query)]
    scores = []
    for text, count in zip(texts, counts, strict=True):
        damping = _SATURATION * (1 - _LENGTH_WEIGHT + _LENGTH_WEIGHT * count.total() / average)
        found = (weights[term] * n * (_SATURATION + 1) / (n + damping) for term, n in count.items() if term in weights)
        scores.append(math.fsum(found) + _PHRASE_BONUS * sum(phrase in text for phrase in phrases))
    return scores
