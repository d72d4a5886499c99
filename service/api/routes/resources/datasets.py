"""Datasets, and their records."""

from typing import Any, Self

from pydantic import Field, model_validator
from starlette.responses import Response

from sealflow.activities.connections.kinds import Strict
from sealflow.activities.knowledge.bases import shelf_of
from sealflow.activities.knowledge.datasets import Dataset, DatasetQuery, Reading, query_dataset
from sealflow.service.api.routes.resources import collections
from sealflow.service.api.routes.runs.execute import Mode
from sealflow.service.api.routing import Call, reply, route

_PATH = "/api/datasets"
_DATASETS = collections.Family("dataset", _PATH, "dataset", Dataset)
_DATASETS.declare_routes()


class Import(Reading):
    file_id: str | None = Field(None, description="A CSV, Excel, JSON or JSON Lines file.")
    records: list[dict[str, Any]] | None = None

    @model_validator(mode="after")
    def _is_one_thing(self) -> Self:
        if (self.file_id is None) == (self.records is None):
            raise ValueError("give either `fileId` or `records`")
        return self


class Removal(Strict):
    ids: list[Any] = Field(min_length=1)


@route(
    "POST",
    _PATH + "/{name}/import",
    "editor",
    body=Import,
    query=Mode,
    replies=collections.RUN_REPLIES,
    idempotent=True,
)
async def import_records(call: Call) -> Response:
    """Import a file or a list of records: all of them, or none."""
    wanted = await call.body(Import)
    values: dict[str, Any] = {"dataset": (await _DATASETS.find(call)).name}
    if wanted.file_id is None:
        values["records"] = wanted.records
    else:
        values["file"] = (await call.files.get(wanted.file_id)).reference
    options = wanted.model_dump(exclude={"file_id", "records"}, exclude_none=True)
    return await collections.run_node(call, "dataset_import", values, options=options)


@route("POST", _PATH + "/{name}/query", "runner", body=DatasetQuery, idempotent=True)
async def query_records(call: Call) -> Response:
    """Records by ids or fields, their count, or a search of them."""
    query = await call.body(DatasetQuery)
    return reply(
        await query_dataset(call.services, await _DATASETS.find(call), query, collections.query_embedder(call))
    )


@route("POST", _PATH + "/{name}/delete-records", "editor", body=Removal)
async def delete_records(call: Call) -> Response:
    """Delete records by their ids."""
    collection, removal = await _DATASETS.find(call), await call.body(Removal)
    shelf = await shelf_of(call.services, collection)
    keys = await shelf.chunks.keys(Dataset.model_validate(collection.settings).conditions({}, removal.ids))
    await shelf.remove_chunks(keys)
    await collections.audit(call, collection, "records_deleted", count=len(keys))
    return reply({"deleted": len(keys)})
