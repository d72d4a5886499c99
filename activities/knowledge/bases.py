"""Knowledge bases: how text becomes passages, and how a question finds them."""

import hashlib
import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Self

from pydantic import Field, model_validator

from sealflow.activities.connections.kinds import Strict
from sealflow.activities.errors import NodeError
from sealflow.activities.extras import import_late
from sealflow.activities.knowledge.documents.jobs import Section
from sealflow.activities.knowledge.search.waiting import Caller
from sealflow.activities.knowledge.splitting import TextSplitter, spans
from sealflow.activities.models.embeddings import embed, embedding_model
from sealflow.activities.node_api.attempt import attempt_of
from sealflow.activities.node_api.context import NodeContext
from sealflow.activities.services import Services
from sealflow.flows.values import as_text
from sealflow.store.knowledge.collections import Collection, Collections
from sealflow.store.knowledge.filters import conditions_in
from sealflow.store.knowledge.sources import BuiltOn, Chunk, Replaces

if TYPE_CHECKING:
    from sealflow.activities.knowledge.search.collection import IndexedCollection, Vectors
    from sealflow.activities.knowledge.search.scoring import Hit

Strategy = Literal["hybrid", "vector", "fulltext"]
EmbedQuery = Callable[[str, str], Awaitable[Sequence[float]]]
"""Returns the vector of a query, given a model and a text."""
UNNAMED_MODEL = "unnamed"
"""The model recorded for vectors that came without a model's name. No query can be embedded to match them."""
_PROGRESS_SECONDS = 1


class Searchable(Strict):
    description: str = ""
    embedding_model: str = Field("", description="`local`, or `provider:name`. It cannot be changed later.")
    milvus: str | None = Field(None, description="The `http` connection of a Milvus that is to search its vectors.")


class KnowledgeBase(Searchable):
    chunk_size: int = Field(800, ge=1, le=8192, description="In characters.")
    chunk_overlap: int = Field(100, ge=0, le=1024)

    @model_validator(mode="after")
    def _check_overlap(self) -> Self:
        if 2 * self.chunk_overlap > self.chunk_size:
            raise ValueError(
                f"chunkOverlap ({self.chunk_overlap}) may be at most half of chunkSize ({self.chunk_size})"
            )
        return self


def knowledge_bases(services: Services, tenant: str) -> Collections:
    return Collections(services.database, tenant, "knowledge base")


async def open_indexed(services: Services, collection: Collection, caller: Caller | None = None) -> "IndexedCollection":
    collection_index: IndexedCollection = (
        await import_late("sealflow.activities.knowledge.search.collection")
    ).IndexedCollection(services, collection, caller)
    return collection_index


def require_model(collection: Collection, model: str) -> None:
    if model != collection.model:
        cause = f"{collection} was embedded with {collection.model}, whose vectors cannot be compared with {model}'s"
        raise NodeError(f"{cause}: use that model, or another {collection.kind}", permanent=True)


async def ensure_base(context: NodeContext, name: str, model: str = "") -> Collection:
    """The knowledge base of this name, which is created if there is none. A given `model` must match its own."""
    services = attempt_of(context).host.services
    wanted = embedding_model(services.config, model)
    base = await knowledge_bases(services, context.tenant).ensure(name, wanted, {})
    if model or base.model == UNNAMED_MODEL:
        require_model(base, wanted)
    return base


def digest_of(value: Any) -> str:
    return f"sha256:{hashlib.sha256(as_text(value).encode()).hexdigest()}"


def passages(sections: Sequence[Section], base: KnowledgeBase, metadata: dict[str, Any]) -> Iterator[Chunk]:
    splitter = TextSplitter(chunk_size=base.chunk_size, chunk_overlap=base.chunk_overlap)
    for text, place in sections:
        text, counted, line = text.replace("\0", ""), 0, 1
        for start, end in spans(text, splitter):
            if content := text[start:end].strip():
                begins = text.index(content[0], start)
                line, counted = line + text.count("\n", counted, begins), begins
                last = line + content.count("\n")
                yield Chunk(content, place or (f"lines {line}-{last}" if last > line else f"line {line}"), metadata)


async def ingest(
    context: NodeContext,
    collection: Collection,
    source: str,
    digest: str,
    chunks: Sequence[Chunk],
    vectors: "Vectors | None",
    replaces: Replaces = "source",
    built_on: BuiltOn | None = None,
    *,
    resumes: bool = True,
) -> bool:
    """Add a source, with its progress in the journal. Returns False if it was there already."""
    reported = 0.0

    def progress(done: int, total: int) -> None:
        nonlocal reported
        if done == total or time.monotonic() - reported >= _PROGRESS_SECONDS:
            reported = time.monotonic()
            payload = {"source": source, "done": done, "total": total}
            context.progress("ingest", payload)

    collection_index = await open_indexed(attempt_of(context).host.services, collection, Caller(context, resumes))
    return await collection_index.add(context.masked(source), digest, chunks, vectors, replaces, progress, built_on)


def embedding_of(
    context: NodeContext, collection: Collection, chunks: Sequence[Chunk], *, resumes: bool = True
) -> "Vectors":
    async def vectors(start: int, end: int) -> list[list[float]]:
        texts = [chunk.embedded or chunk.content for chunk in chunks[start:end]]
        return await embed(context, collection.model, texts, resumes=resumes)

    return vectors


def query_embedder(context: NodeContext) -> EmbedQuery:
    async def embed_query(model: str, text: str) -> Sequence[float]:
        return (await embed(context, model, [text], is_query=True))[0]

    return embed_query


class Search(NamedTuple):
    query: str
    strategy: Strategy
    limit: int
    filters: Any = None
    document_threshold: float = 0
    qa_threshold: float = 0


async def find_passages(
    services: Services,
    bases: Sequence[Collection],
    search: Search,
    embed_query: EmbedQuery,
    caller: Caller | None = None,
) -> list[dict[str, Any]]:
    """Search these knowledge bases, and return the best passages of them all, the best first."""
    if not search.query.strip():
        raise NodeError("the query is blank", permanent=True)
    conditions = conditions_in(search.filters)
    thresholds = {"document": search.document_threshold, "qa": search.qa_threshold}
    vectors: dict[str, Sequence[float]] = {}
    results = []
    for base in bases:
        if base.model == UNNAMED_MODEL and search.strategy == "vector":
            raise NodeError(
                f"the vectors of {base} came without their model's name: search it by full text", permanent=True
            )
        if search.strategy != "fulltext" and base.dimensions and base.model not in (UNNAMED_MODEL, *vectors):
            vectors[base.model] = await embed_query(base.model, search.query)
        words = "" if search.strategy == "vector" else search.query
        collection_index = await open_indexed(services, base, caller)
        hits = await collection_index.search(words, vectors.get(base.model), search.limit, conditions, thresholds)
        results += [_result(base, hit) for hit in hits]
    return sorted(results, key=lambda result: -result["score"])[: search.limit]


def _result(base: Collection, hit: "Hit") -> dict[str, Any]:
    chunk = hit.chunk
    where = {"collection": base.name, "source": chunk.source, "place": chunk.place, "digest": chunk.digest}
    return {"content": chunk.content, "score": hit.score, "kind": chunk.kind, **where, "metadata": chunk.fields}
