"""Adding to knowledge bases."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from functools import partial
from typing import Annotated, Any, Literal

from pydantic import Field

from sealflow.activities.errors import NodeError
from sealflow.activities.knowledge.bases import (
    UNNAMED_MODEL,
    KnowledgeBase,
    digest_of,
    embedding_of,
    ensure_base,
    ingest,
    passages,
    require_model,
)
from sealflow.activities.knowledge.documents.jobs import Section
from sealflow.activities.knowledge.for_nodes import (
    Chunk,
    Collection,
    bases_of,
    has_source,
    indexed,
    remove_chunks,
    sections_in,
)
from sealflow.activities.models.embeddings import embed, embedding_model
from sealflow.activities.node_api.context import NodeContext
from sealflow.activities.node_api.files import files_named
from sealflow.activities.node_api.registry import node
from sealflow.activities.node_api.required_values import require_values
from sealflow.activities.node_support.surroundings import config_of
from sealflow.activities.nodes.data.operands import kind_of, operand
from sealflow.activities.nodes.models.common import text_in
from sealflow.flows.catalog import Settings
from sealflow.flows.values import as_text, is_number

knowledge_node = partial(node, group="Knowledge", slow=True, is_service=True)
Members = Annotated[dict[str, Any] | str, Field(description="An object, or one as JSON text. It may hold templates.")]
EmbeddingModel = Annotated[str, Field(description="`local`, or `provider:name`. By default, the server's.")]
_SHORTEST = 10
_GENERIC_NAMES = ("", "workflow", "workflow-upload")
"""Default names that many texts share. If those replaced one another, all but the last would be lost."""


def filled(context: NodeContext, setting: Any) -> Any:
    """A setting that is a list or an object, however it is written."""
    return operand(context, setting) if isinstance(setting, str) else context.templates.fill(setting)


def members(context: NodeContext, setting: Members, name: str) -> dict[str, Any]:
    if not isinstance(value := filled(context, setting) or {}, dict):
        raise NodeError(f"its `{name}` is {kind_of(value)}, not a JSON object", permanent=True)
    return value


def filters_in(context: NodeContext, setting: Members) -> dict[str, Any]:
    """The filters, with every value required: one that lost its value would find nothing, or everything."""
    require_values(context, filters=setting)
    return members(context, setting, "filters")


class Ingesting(Settings):
    content: str = Field("", description="By default, the files in the node's input, or else its text.")
    file: Any = Field(None, description="A file or a list of them, each of which is a source under its own name.")
    encoding: str = Field("", description="Of a file of text that is not Unicode, such as `cp1252`.")
    metadata: Members = {}
    model: EmbeddingModel = ""


class KnowledgeIngest(Ingesting):
    """Adds text, files or question-answer pairs to a knowledge base. A source replaces the one of the same name."""

    collection: str = "shared"
    source: str = Field("workflow", description="Left at this, it is the file's name, or is made from the digest.")
    pairs: list[dict[str, Any]] | str = Field("", description="A list of `{question, answer}`.")


class FileUpload(Ingesting):
    """Adds text or files to a knowledge base, in chunks of a chosen size."""

    collection: str = "default"
    file_name: str = Field("workflow-upload", description="The source's name, as for `knowledge_ingest`.")
    chunk_size: int = Field(512, ge=1, le=8192)
    chunk_overlap: int = Field(50, ge=0, le=1024)


async def _documents(settings: Ingesting, context: NodeContext) -> AsyncIterator[tuple[str | None, str, list[Section]]]:
    """Yield each document's name, if it has one, its digest and its sections."""
    files = [] if settings.content and not settings.file else await files_named(context, settings.file)
    for file in files:
        encoding = context.render(settings.encoding) or None
        yield (
            file.name,
            file.digest,
            await sections_in(context, file, encoding),
        )
    if not files:
        given = context.input.get("output", context.input) if isinstance(context.input, dict) else context.input
        text = (
            context.render(settings.content) if settings.content or settings.file else text_in(given, "content", "text")
        )
        if len(text.strip()) < _SHORTEST:
            raise NodeError(f"there is no file to add, and under {_SHORTEST} characters of text", permanent=True)
        yield None, digest_of(text), [Section(context.masked(text))]


async def _add(
    context: NodeContext, base: Collection, name: str, digest: str, chunks: list[Chunk], *, is_first: bool = True
) -> dict[str, Any]:
    existed = await has_source(context, base, name)
    # A node that began again would report its earlier sources as unchanged.
    vectors = embedding_of(context, base, chunks, resumes=is_first)
    is_new = await ingest(context, base, name, digest, chunks, vectors, resumes=is_first)
    return {"source": name, "digest": digest, "chunks": len(chunks), "changed": is_new, "replaced": is_new and existed}


def _source_name(named: str, digest: str, file_name: str | None = None) -> str:
    if named in _GENERIC_NAMES:
        return file_name or f"{named or 'text'}-{digest.partition(':')[2][:16]}"
    return named


async def _add_documents(
    settings: Ingesting, context: NodeContext, base: Collection, named: str, chunking: KnowledgeBase
) -> list[dict[str, Any]]:
    metadata = context.masked(members(context, settings.metadata, "metadata"))
    documents = [document async for document in _documents(settings, context)]
    names = [_source_name(named, digest, name) for name, digest, _ in documents]
    if len(set(names)) < len(names):
        raise NodeError(
            "two of its files would be one source: leave out the source's name, or rename one", permanent=True
        )
    sources: list[dict[str, Any]] = []
    for name, (_, digest, sections) in zip(names, documents, strict=True):
        chunks = await asyncio.to_thread(list, passages(sections, chunking, metadata))
        sources.append(await _add(context, base, name, digest, chunks, is_first=not sources))
    return sources


def _pair_chunks(pairs: Any, metadata: dict[str, Any]) -> list[Chunk]:
    chunks = []
    for number, pair in enumerate(pairs if isinstance(pairs, list) else [pairs], 1):
        if not (isinstance(pair, dict) and pair.get("question") and pair.get("answer") not in (None, "")):
            raise NodeError(f"pair {number} lacks a `question` or an `answer`", permanent=True)
        question, answer = (as_text(pair[part]).replace("\0", "") for part in ("question", "answer"))
        chunks.append(Chunk(f"Q: {question}\nA: {answer}", f"pair {number}", metadata, "qa", embedded=question))
    return chunks


@knowledge_node("knowledge_ingest", version=2, earlier_versions=(1,))
async def knowledge_ingest(settings: KnowledgeIngest, context: NodeContext) -> dict[str, Any]:
    require_values(context, collection=settings.collection, source=settings.source)
    base = await ensure_base(context, context.render(settings.collection), context.render(settings.model))
    named = context.render(settings.source)
    if pairs := context.masked(filled(context, settings.pairs)):
        chunks = _pair_chunks(pairs, context.masked(members(context, settings.metadata, "metadata")))
        sources = [await _add(context, base, _source_name(named, digest_of(pairs)), digest_of(pairs), chunks)]
    else:
        sources = await _add_documents(settings, context, base, named, KnowledgeBase.model_validate(base.settings))
    count = sum(source["chunks"] for source in sources)
    return {"success": True, "chunksIngested": count, "collection": base.name, "sources": sources}


@knowledge_node("file_upload", version=2, earlier_versions=(1,), primary="chunkCount")
async def file_upload(settings: FileUpload, context: NodeContext) -> dict[str, Any]:
    require_values(context, collection=settings.collection, fileName=settings.file_name)
    base = await ensure_base(context, context.render(settings.collection), context.render(settings.model))
    size, named = settings.chunk_size, context.render(settings.file_name)
    chunking = KnowledgeBase(chunk_size=size, chunk_overlap=min(settings.chunk_overlap, size // 2))
    sources = await _add_documents(settings, context, base, named, chunking)
    count = sum(source["chunks"] for source in sources)
    return {"collection": base.name, "fileName": named, "chunkCount": count, "status": "embedded", "sources": sources}


class Embedding(Settings):
    """Turns texts into vectors: the input's `chunks`, its items, its `content` or `text`, or else all of it."""

    model: EmbeddingModel = ""
    batch_size: int = Field(100, ge=1, le=2048, description="How many texts go to the model at once.")
    purpose: Literal["document", "query"] = Field("document", description="Some models embed the two differently.")


@knowledge_node("embedding", primary="vectors")
async def embedding(settings: Embedding, context: NodeContext) -> dict[str, Any]:
    given = context.input.get("chunks", context.input) if isinstance(context.input, dict) else context.input
    texts = [text_in(item, "content", "text") for item in (given if isinstance(given, list) else [given])]
    if not texts or not all(map(str.strip, texts)):
        raise NodeError("there is no text to embed, or one of the texts is blank", permanent=True)
    model = embedding_model(config_of(context), context.render(settings.model))
    vectors: list[list[float]] = []
    for start in range(0, len(texts), settings.batch_size):
        batch = await embed(
            context, model, texts[start : start + settings.batch_size], is_query=settings.purpose == "query"
        )
        # A model gives 32-bit floats, whose further digits would only swell the journal.
        vectors += [[float(f"{number:.7g}") for number in vector] for vector in batch]
        least = 8 * len(texts) * len(vectors[0])
        context.limits.check("value_bytes", least, "the size in bytes of the vectors (`knowledge_ingest` has no limit)")
    return {"vectors": vectors, "model": model, "count": len(vectors), "dimensions": len(vectors[0]), "texts": texts}


class VectorStore(Settings):
    """Stores the input's `vectors` and `texts` in a knowledge base, or deletes them, by their texts or `ids`."""

    operation: Literal["upsert", "delete"] = "upsert"
    collection: str = "default"
    create_if_missing: bool = True
    metadata: Members = Field(
        {}, description="Stored with each. `delete` without texts or ids takes all that match it."
    )


def _listed(context: NodeContext, name: str) -> list[Any]:
    found = context.input.get(name) if isinstance(context.input, dict) else None
    return found if isinstance(found, list) else []


@knowledge_node("vector_store", version=2, earlier_versions=(1,), primary="stored")
async def vector_store(settings: VectorStore, context: NodeContext) -> dict[str, Any]:
    require_values(context, collection=settings.collection)
    if settings.operation == "delete":
        require_values(context, metadata=settings.metadata)
    name = context.render(settings.collection)
    bases, metadata = (
        bases_of(context),
        members(context, settings.metadata, "metadata"),
    )
    texts, vectors = list(map(as_text, _listed(context, "texts"))), _listed(context, "vectors")
    ids, output = (
        list(map(indexed, _listed(context, "ids") or texts)),
        {"collection": name, "operation": settings.operation},
    )
    if settings.operation == "delete":
        if not (ids or metadata):
            raise NodeError("nothing says what to delete: give it `ids` or `texts`, or set `metadata`", permanent=True)
        deleted = await remove_chunks(context, await bases.get(name), ids, metadata)
        return output | {"stored": 0, "deleted": deleted}
    if not (vectors and len(vectors) == len(texts) == len(ids) and _are_vectors(vectors)):
        cause = "its input needs `vectors` of one length, and as many `texts`"
        raise NodeError(f"{cause}: connect an `embedding` node before it", permanent=True)
    named_model = context.input.get("model")
    model = embedding_model(config_of(context), as_text(named_model)) if named_model else UNNAMED_MODEL
    base = await (bases.ensure(name, model, {}) if settings.create_if_missing else bases.get(name))
    require_model(base, model)
    positions = list({record_id: at for at, record_id in enumerate(ids)}.values())
    metadata, digest = context.masked(metadata), digest_of([texts, vectors])
    chunks = [Chunk(texts[at].replace("\0", ""), f"text {at + 1}", metadata, id=ids[at]) for at in positions]

    async def given(start: int, end: int) -> Sequence[Sequence[float]]:
        return [vectors[at] for at in positions[start:end]]

    await ingest(context, base, as_text(metadata.get("source") or "vector_store"), digest, chunks, given, "ids")
    return output | {"stored": len(chunks)}


def _are_vectors(vectors: list[Any]) -> bool:
    return all(isinstance(one, list) and len(one) == len(vectors[0]) and all(map(is_number, one)) for one in vectors)
