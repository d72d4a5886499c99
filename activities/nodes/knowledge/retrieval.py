"""Searching knowledge bases, and the files of a run."""

import asyncio
from typing import Annotated, Any, Literal

from pydantic import AliasChoices, Field

from sealflow.activities.errors import NodeError
from sealflow.activities.extras import import_late
from sealflow.activities.knowledge.bases import (
    KnowledgeBase,
    Search,
    Strategy,
    passages,
    query_embedder,
)
from sealflow.activities.knowledge.for_nodes import Collection, bases_of, search_bases, sections_in
from sealflow.activities.models.embeddings import embed, embedding_model
from sealflow.activities.models.windows import context_window
from sealflow.activities.node_api.context import NodeContext
from sealflow.activities.node_api.files import files_named
from sealflow.activities.node_api.required_values import require_values
from sealflow.activities.node_support.surroundings import config_of
from sealflow.activities.nodes.data.operands import Filled
from sealflow.activities.nodes.knowledge.ingesting import EmbeddingModel, Members, filters_in, knowledge_node
from sealflow.activities.nodes.text.multi_query import reworded
from sealflow.activities.nodes.text.rerank import Method, relevance
from sealflow.flows.catalog import Settings

Score = Annotated[float, Field(ge=0, le=1)]
Bases = Annotated[
    str | list[str],
    Field(
        validation_alias=AliasChoices("collection", "knowledgeBase", "collections", "knowledgeBases"),
        description="One knowledge base, or a list. By default, all of the tenant's.",
    ),
]
_BYTES_IN_A_TOKEN = 3
"""This is less than most text has, in any script, so that the estimate errs on the side of fitting."""
_PIPELINE_QUERIES, _PIPELINE_BREADTH = 3, 3
_MOST_EMBEDDED = 200


async def _bases(context: NodeContext, setting: str | list[str]) -> list[Collection]:
    bases = bases_of(context)
    if not setting:
        return await bases.all()
    # A template that comes out blank is refused by its name, and does not widen the search to all.
    require_values(context, collection=setting)
    named = context.templates.fill(setting)
    return [await bases.get(str(name)) for name in (named if isinstance(named, list) else [named])]


def _output(query: str, results: list[dict[str, Any]], **more: Any) -> dict[str, Any]:
    return {"query": query, "resultCount": len(results), "results": results, **more}


class KnowledgeSearch(Settings):
    """Finds the passages that best match a query, by meaning and by words."""

    query: Filled
    top_k: int = Field(5, ge=1, le=50)
    collection: Bases = ""
    strategy: Strategy = "hybrid"
    filters: Members = {}


@knowledge_node("knowledge_search", version=2, earlier_versions=(1,), primary="results")
async def knowledge_search(settings: KnowledgeSearch, context: NodeContext) -> dict[str, Any]:
    query, filters = context.render(settings.query), filters_in(context, settings.filters)
    search = Search(query, settings.strategy, settings.top_k, filters)
    return _output(query, await search_bases(context, await _bases(context, settings.collection), search))


class RagQuery(KnowledgeSearch):
    """Finds the passages whose meaning is at least so close to a query's."""

    top_k: int = Field(5, ge=1, le=100)
    strategy: Strategy = "vector"
    score_threshold: Score = 0.5


@knowledge_node("rag_query", version=2, earlier_versions=(1,), primary="results")
async def rag_query(settings: RagQuery, context: NodeContext) -> dict[str, Any]:
    query, filters = context.render(settings.query), filters_in(context, settings.filters)
    bases, least = await _bases(context, settings.collection), settings.score_threshold
    results = await search_bases(
        context, bases, Search(query, settings.strategy, settings.top_k, filters, least, least)
    )
    return _output(query, results, collection=", ".join(base.name for base in bases))


class ForPrompt(Settings):
    query: Filled
    max_results: int = Field(5, ge=1, le=100, validation_alias=AliasChoices("maxResults", "topK"))
    strategy: Strategy = "hybrid"
    model: str = Field("", description="The model that will read the passages. They fill at most half its window.")
    max_tokens: int | None = Field(None, ge=1, description="A budget for the passages, in place of that.")


async def _for_prompt(settings: ForPrompt, context: NodeContext, query: str, results: list[Any]) -> dict[str, Any]:
    """The best passages that fit, and all of them as one text with their sources."""
    tokens = settings.max_tokens or await context_window(config_of(context), context.render(settings.model)) // 2
    room, kept, blocks = tokens * _BYTES_IN_A_TOKEN, list[Any](), []
    for number, result in enumerate(results, 1):
        heading = f"[{number}] {result['source']}, {result['place']}\n"
        room -= len(heading.encode()) + len("\n\n")
        whole = result["content"].encode()
        if room <= 0 or (kept and len(whole) > room):
            break
        kept.append(result | {"content": whole[:room].decode(errors="ignore")})
        blocks.append(heading + kept[-1]["content"])
        room -= len(whole)
    return _output(query, kept, content="\n\n".join(blocks), trimmed=kept != results)


class KnowledgeRetrieval(ForPrompt):
    """Recalls passages and question-answer pairs for a model's prompt."""

    collection: Bases = ""
    filters: Members = {}
    document_threshold: Score = 0
    qa_threshold: Score = 0
    pipeline: bool = Field(False, description="Search for rewordings of the query too, and rerank all that is found.")
    reranker: Method = "lexical"


@knowledge_node(
    "knowledge_retrieval",
    version=2,
    earlier_versions=(1,),
    aliases=("knowledge_base_retrieval",),
    primary="content",
)
async def knowledge_retrieval(settings: KnowledgeRetrieval, context: NodeContext) -> dict[str, Any]:
    query, bases = context.render(settings.query).strip(), await _bases(context, settings.collection)
    filters, count = filters_in(context, settings.filters), settings.max_results
    search = Search(query, settings.strategy, count, filters, settings.document_threshold, settings.qa_threshold)
    if not (settings.pipeline and query):
        return await _for_prompt(settings, context, query, await search_bases(context, bases, search))
    queries, found = reworded(query)[:_PIPELINE_QUERIES], []
    for wording in queries:
        found += await search_bases(context, bases, search._replace(query=wording, limit=_PIPELINE_BREADTH * count))
    distinct: dict[tuple[str, ...], dict[str, Any]] = {}
    for result in sorted(found, key=lambda result: -result["score"]):
        distinct.setdefault((result["collection"], result["source"], result["place"], result["content"]), result)
    scores = await relevance(context, settings.reranker, query, [result["content"] for result in distinct.values()])
    results = [
        result | {"rerankScore": round(score, 4)} for result, score in zip(distinct.values(), scores, strict=True)
    ]
    results.sort(key=lambda result: -result["rerankScore"])
    return await _for_prompt(settings, context, query, results[:count]) | {"queries": queries}


class FileRetrieval(ForPrompt):
    """Finds the passages of some files that best match a query. Nothing is stored."""

    files: Any = Field(
        None, validation_alias=AliasChoices("files", "file"), description="By default, those in its input."
    )
    strategy: Literal["hybrid", "fulltext"] = "hybrid"
    embedding_model: EmbeddingModel = ""
    encoding: str | None = Field(None, description="Of text that is not Unicode, such as `cp1252`.")


@knowledge_node("file_retrieval", primary="content")
async def file_retrieval(settings: FileRetrieval, context: NodeContext) -> dict[str, Any]:
    query = context.render(settings.query).strip()
    if not query:
        raise NodeError("the query is blank", permanent=True)
    found = []
    for file in await files_named(context, settings.files):
        sections = await sections_in(context, file, settings.encoding)
        for chunk in await asyncio.to_thread(list, passages(sections, KnowledgeBase(), {})):
            found.append({"content": chunk.content, "source": file.name, "place": chunk.place, "digest": file.digest})
    if not found:
        return await _for_prompt(settings, context, query, [])
    texts, scoring = (
        [result["content"] for result in found],
        await import_late("sealflow.activities.knowledge.search.scoring"),
    )
    scores = await asyncio.to_thread(scoring.word_scores, query, texts)
    order = sorted(range(len(texts)), key=lambda at: -scores[at])
    if settings.strategy == "fulltext":
        ranked = [(scores[at], at) for at in order if scores[at]]
    else:
        # Of a long file only the passages with the best words are embedded, as all would take minutes.
        order, model = (
            order[:_MOST_EMBEDDED],
            embedding_model(config_of(context), context.render(settings.embedding_model)),
        )
        vectors = await embed(context, model, [texts[at] for at in order])
        blended = scoring.hybrid_scores(
            await query_embedder(context)(model, query), vectors, [scores[at] for at in order]
        )
        ranked = sorted(zip(blended, order, strict=True), key=lambda pair: -pair[0])
    results = [found[at] | {"score": round(score, 4)} for score, at in ranked[: settings.max_results]]
    return await _for_prompt(settings, context, query, results)
