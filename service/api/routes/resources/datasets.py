"""Datasets, and their records."""

import asyncio
from typing import Any, Self, cast

from pydantic import Field, model_validator

from sealflow.activities.connections.kinds import Strict
from sealflow.activities.knowledge.bases import open_indexed
from sealflow.activities.knowledge.datasets import Dataset, DatasetQuery, Reading, query_dataset
from sealflow.activities.knowledge.documents.jobs import Job, Table
from sealflow.activities.knowledge.documents.reading import read_table
from sealflow.activities.knowledge.inference import columns_of, id_field_of
from sealflow.service.api.responses import Reply
from sealflow.service.api.routes.resources import collections
from sealflow.service.api.routes.runs.execute import Mode
from sealflow.service.api.routing import Call, route
from sealflow.service.replies.common import Success
from sealflow.service.replies.knowledge import (
    DatasetField,
    DatasetInfo,
    DatasetList,
    OneDataset,
    ProposedDataset,
    RecordList,
    RecordsDeleted,
    RecordsImported,
)
from sealflow.service.replies.runs import RunAccepted

_PATH = "/api/datasets"
_DATASETS = collections.Family[DatasetInfo]("dataset")


class Import(Reading):
    file_id: str | None = Field(None, description="A CSV, Excel, JSON or JSON Lines file.")
    records: list[dict[str, Any]] | None = None

    @model_validator(mode="after")
    def _is_one_thing(self) -> Self:
        if (self.file_id is None) == (self.records is None):
            raise ValueError("give either `fileId` or `records`")
        return self


class Sample(Reading):
    file_id: str


class Removal(Strict):
    ids: list[Any] = Field(min_length=1)


@route("GET", _PATH, "runner or viewer")
async def list_datasets(call: Call) -> Reply[DatasetList]:
    """The tenant's datasets. `count` is of the records in each."""
    return Reply({"datasets": await _DATASETS.describe_all(call)})


@route("POST", "/api/dataset-proposals", "editor", idempotent=True)
async def propose_dataset(call: Call[Sample]) -> Reply[ProposedDataset]:
    """The fields that a dataset would need for a file, with their types. Nothing is stored."""
    wanted = await call.body()
    file = await call.files.get(wanted.file_id)
    job = Job(file.mime_type, wanted.encoding, [], wanted.sheet, wanted.delimiter)
    table = await read_table(call.services.resources, call.files, file, job)
    return Reply(await asyncio.to_thread(_proposal, table, wanted))


def _proposal(table: Table, reading: Reading) -> ProposedDataset:
    columns = [column for column in columns_of(table, reading) if column.name not in reading.ignore_columns]
    fields = [cast(DatasetField, column.model_dump()) for column in columns]
    return {"fields": fields, "idField": id_field_of(table, columns), "count": len(table)}


@route("PUT", _PATH + "/{name}", "editor")
async def save_dataset(call: Call[Dataset]) -> Reply[OneDataset]:
    """Create a dataset, or change its settings."""
    return Reply({"dataset": await _DATASETS.save(call)})


@route("GET", _PATH + "/{name}", "runner or viewer")
async def read_dataset(call: Call) -> Reply[OneDataset]:
    """One dataset, with its settings."""
    return Reply({"dataset": await _DATASETS.read(call)})


@route("DELETE", _PATH + "/{name}", "editor")
async def delete_dataset(call: Call) -> Reply[Success]:
    """Delete a dataset, and all that is in it."""
    return await _DATASETS.delete(call)


@route("POST", _PATH + "/{name}/import", "editor", replies=collections.RUN_REPLIES, idempotent=True)
async def import_records(call: Call[Import, Mode]) -> Reply[RecordsImported | RunAccepted]:
    """Import a file or a list of records: all of them, or none."""
    wanted = await call.body()
    values: dict[str, Any] = {"dataset": (await _DATASETS.find(call)).name}
    if wanted.file_id is None:
        values["records"] = wanted.records
    else:
        values["file"] = (await call.files.get(wanted.file_id)).reference
    options = wanted.model_dump(exclude={"file_id", "records"}, exclude_none=True)
    return await collections.run_node(call, "dataset_import", values, options=options)


@route("POST", _PATH + "/{name}/query", "runner", idempotent=True)
async def query_records(call: Call[DatasetQuery]) -> Reply[RecordList]:
    """Records by ids or fields, their count, or a search of them."""
    query = await call.body()
    found = await query_dataset(call.services, await _DATASETS.find(call), query, collections.query_embedder(call))
    return Reply(cast(RecordList, found))


@route("POST", _PATH + "/{name}/delete-records", "editor")
async def delete_records(call: Call[Removal]) -> Reply[RecordsDeleted]:
    """Delete records by their ids."""
    collection, removal = await _DATASETS.find(call), await call.body()
    collection_index = await open_indexed(call.services, collection)
    keys = await collection_index.chunks.keys(Dataset.model_validate(collection.settings).conditions({}, removal.ids))
    await collection_index.remove_chunks(keys)
    await collections.audit(call, collection, "records_deleted", count=len(keys))
    return Reply({"deleted": len(keys)})
