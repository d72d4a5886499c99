"""Filling datasets, and asking them."""

import asyncio
from typing import Any

from pydantic import AliasChoices, Field

from sealflow.activities.errors import NodeError
from sealflow.activities.knowledge.bases import (
    Search,
    digest_of,
    embedding_of,
    ingest,
)
from sealflow.activities.knowledge.datasets import Dataset, DatasetQuery, Operation, Reading
from sealflow.activities.knowledge.documents.jobs import Job, Table
from sealflow.activities.knowledge.documents.tables import numbered
from sealflow.activities.knowledge.for_nodes import (
    Collection,
    Outdated,
    bases_of,
    datasets_of,
    records_of,
    search_bases,
    search_dataset,
    table_in,
)
from sealflow.activities.node_api.context import NodeContext
from sealflow.activities.node_api.files import files_named
from sealflow.activities.node_api.required_values import require_values
from sealflow.activities.nodes.data.operands import Filled
from sealflow.activities.nodes.knowledge.ingesting import Members, filled, filters_in, knowledge_node
from sealflow.activities.nodes.models.common import text_in
from sealflow.activities.spreadsheets.totals import ends_with_totals
from sealflow.flows.catalog import Settings

_MERGES = 20
"""How often an import is merged anew, when others change its records meanwhile."""


class DatasetImport(Settings):
    """Imports records into a dataset, from a list or from a CSV, Excel or JSON file. One bad record stops them all."""

    dataset: Filled
    file: Any = Field(None, description="By default, the file in the node's input.")
    records: list[dict[str, Any]] | str = Field("", description="By default, the node's input or its `records`.")
    options: Reading = Reading()


async def _table(settings: DatasetImport, context: NodeContext, dataset: Dataset) -> tuple[str, str, Table]:
    """The source's name, its digest and its records."""
    if not settings.records and (files := await files_named(context, settings.file)):
        if len(files) > 1:
            raise NodeError(f"it imports one file, and was given {len(files)}: use a `loop`", permanent=True)
        options = settings.options
        columns = [*dataset.columns, *options.ignore_columns]
        texts = tuple(column.name for column in dataset.fields if column.type == "string")
        unmarked = tuple(one.name for one in dataset.fields if one.type == "number" and not options.decimal_mark)
        job = Job(files[0].mime_type, options.encoding, columns, options.sheet, options.delimiter, texts, unmarked)
        table = await table_in(context, files[0], job)
        is_sheet = "json" not in files[0].mime_type
        if is_sheet and ends_with_totals([list(record.values()) for _, record in table]):
            context.warn(f"{table.pop()[0]} holds the totals of the records above it, and was left out")
        return files[0].name, files[0].digest, table
    records = filled(context, settings.records) if settings.records else context.input
    records = records.get("records", records.get("rows")) if isinstance(records, dict) else records
    if not isinstance(records, list):
        raise NodeError("it was given neither a file nor a list of records: set `file` or `records`", permanent=True)
    return "records", digest_of(records), numbered(context.masked(records))


@knowledge_node("dataset_import", version=2, earlier_versions=(1,), primary="imported")
async def dataset_import(settings: DatasetImport, context: NodeContext) -> dict[str, Any]:
    require_values(context, dataset=settings.dataset)
    collection = await datasets_of(context).get(context.render(settings.dataset))
    dataset, replaces_all = Dataset.model_validate(collection.settings), settings.options.mode == "replace"
    name, digest, table = await _table(settings, context, dataset)
    if ignored := settings.options.ignore_columns - dataset.columns.keys():
        table = [(place, {name: record[name] for name in record.keys() - ignored}) for place, record in table]
    if table:
        await _store(context, collection, name, digest, table, settings.options)
    elif replaces_all:
        raise NodeError(
            "there are no records, so `replace` would only empty the dataset: check the source", permanent=True
        )
    return {"dataset": collection.name, "imported": len(table), "source": name, "digest": digest}


async def _store(
    context: NodeContext, collection: Collection, name: str, digest: str, table: Table, options: Reading
) -> None:
    dataset, merges = Dataset.model_validate(collection.settings), options.mode == "merge"
    ids = await asyncio.to_thread(dataset.partial_ids, table, options) if merges else []
    for tries_left in reversed(range(_MERGES)):
        stored = await records_of(context, collection, ids)
        chunks = await asyncio.to_thread(dataset.chunks, table, options, {one.id: one.fields for one in stored})
        vectors = embedding_of(context, collection, chunks) if dataset.vector_fields else None
        built_on = dict.fromkeys(ids) | {str(one.id): one.key for one in stored}
        try:
            await ingest(context, collection, name, digest, chunks, vectors, "ids" if merges else "all", built_on)
            return
        except Outdated:
            if not tries_left:
                raise


class DataQuery(Settings):
    """Asks a dataset by ids or fields, counts its records, or searches it. It can search a knowledge base too."""

    collection: str = Field("default", validation_alias=AliasChoices("collection", "collectionName", "dataset"))
    operation: Operation = Field("auto", description="`auto` searches if there is a query, and otherwise filters.")
    query: str = Field(
        "",
        validation_alias=AliasChoices("query", "text"),
        description="What to search for. Without it, `ids` and `filters`: the node's input.",
    )
    ids: list[Any] | str | None = Field(None, description="Values of the id field.")
    filters: Members = {}
    output_fields: list[str] | None = Field(None, description="By default, all.")
    limit: int = Field(10, ge=1, le=1000)
    offset: int = Field(0, ge=0, le=10**9)


def _found_something(output: dict[str, Any]) -> bool:
    """A count of 0, or no record with an id, is a valid answer.

    Only a search without a hit fails, as in OpenAgentic.
    """
    return bool(output["results"]) or "operation" in output


@knowledge_node(
    "data_query",
    version=2,
    earlier_versions=(1,),
    primary="results",
    assertions={"non_empty_content": _found_something},
)
async def data_query(settings: DataQuery, context: NodeContext) -> dict[str, Any]:
    require_values(context, collection=settings.collection, ids=settings.ids)
    name = context.render(settings.collection)
    text, filters = context.render(settings.query), filters_in(context, settings.filters)
    if settings.query and not text.strip():
        raise NodeError("the query is blank", permanent=True)
    collection = await datasets_of(context).find(name)
    if collection is None and (base := await bases_of(context).find(name)):
        search = Search(text or text_in(context.input, "query"), "hybrid", settings.limit, filters)
        results = await search_bases(context, [base], search)
        return {"collection": name, "results": results, "resultCount": len(results)}
    ids = None if settings.ids is None else filled(context, settings.ids)
    is_structured = settings.operation in ("query", "count") or (
        settings.operation == "auto" and (filters or ids is not None)
    )
    query = DatasetQuery(
        operation=settings.operation,
        text=text or ("" if is_structured else text_in(context.input, "query", "text")),
        ids=ids if ids is None or isinstance(ids, list) else [ids],
        filters=filters,
        output_fields=settings.output_fields,
        limit=settings.limit,
        offset=settings.offset,
    )
    collection = collection or await datasets_of(context).get(name)
    return await search_dataset(context, collection, query)
