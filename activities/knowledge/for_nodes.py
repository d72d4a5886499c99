"""The tenant's knowledge bases, datasets, documents and databases, as a node reaches them through its context."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from sealflow.activities.connections.kinds import DatabaseConnection
from sealflow.activities.knowledge.bases import Search, find_passages, knowledge_bases, open_indexed, query_embedder
from sealflow.activities.knowledge.datasets import DatasetQuery, datasets, query_dataset
from sealflow.activities.knowledge.documents.jobs import Job, Section, Table
from sealflow.activities.knowledge.documents.reading import read_document, read_sections, read_table
from sealflow.activities.knowledge.search.waiting import Caller
from sealflow.activities.knowledge.sql.querying import Result, Source, Statement, run_query, tables_of
from sealflow.activities.node_api.attempt import attempt_of
from sealflow.activities.node_api.context import NodeContext
from sealflow.activities.node_api.effects import Target, request_effect
from sealflow.activities.node_api.files import files_of
from sealflow.activities.services import Services
from sealflow.store.files.contents import File
from sealflow.store.knowledge.chunks import Chunks, Found
from sealflow.store.knowledge.collections import Collection as Collection
from sealflow.store.knowledge.collections import Collections
from sealflow.store.knowledge.filters import conditions_in
from sealflow.store.knowledge.filters import indexed as indexed
from sealflow.store.knowledge.sources import Chunk as Chunk
from sealflow.store.knowledge.sources import Outdated as Outdated


def _services(context: NodeContext) -> Services:
    return attempt_of(context).host.services


def bases_of(context: NodeContext) -> Collections:
    return knowledge_bases(_services(context), context.tenant)


def datasets_of(context: NodeContext) -> Collections:
    return datasets(_services(context), context.tenant)


async def search_bases(context: NodeContext, bases: Sequence[Collection], search: Search) -> list[dict[str, Any]]:
    return await find_passages(_services(context), bases, search, query_embedder(context), Caller(context))


async def search_dataset(context: NodeContext, dataset: Collection, query: DatasetQuery) -> dict[str, Any]:
    return await query_dataset(_services(context), dataset, query, query_embedder(context), Caller(context))


async def has_source(context: NodeContext, base: Collection, name: str) -> bool:
    return await Chunks(_services(context).database, base).has_source(context.masked(name))


async def records_of(context: NodeContext, dataset: Collection, ids: Sequence[str]) -> list[Found]:
    chunks = Chunks(_services(context).database, dataset)
    return await chunks.get(await chunks.keys_of(ids))


async def remove_chunks(context: NodeContext, base: Collection, ids: list[Any], metadata: dict[str, Any]) -> int:
    """Remove the chunks with these ids, or without ids those with this metadata. Returns how many there were."""
    opened = await open_indexed(_services(context), base, Caller(context))
    keys = await (opened.chunks.keys_of(ids) if ids else opened.chunks.keys(conditions_in(metadata)))
    await opened.remove_chunks(keys)
    return len(keys)


async def sections_in(context: NodeContext, file: File, encoding: str | None = None) -> list[Section]:
    return await read_document(attempt_of(context).host.resources, files_of(context), file, encoding)


async def sections_at(context: NodeContext, path: Path, name: str, job: Job) -> list[Section]:
    return await read_sections(attempt_of(context).host.resources, path, name, job)


async def table_in(context: NodeContext, file: File, job: Job) -> Table:
    return await read_table(attempt_of(context).host.resources, files_of(context), file, job)


async def query_source(context: NodeContext, source: Source, statement: Statement, most_rows: int) -> Result:
    target = Target("sql", host=source.host if isinstance(source, DatabaseConnection) else None)
    await request_effect(context, target, {"query": statement.shown, "values": statement.values}, writes=False)
    return await run_query(_services(context), context.tenant, source, statement, most_rows)


async def tables_in(context: NodeContext, source: Source) -> dict[str, str]:
    return await tables_of(_services(context), context.tenant, source)
