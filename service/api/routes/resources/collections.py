"""What the routes of knowledge bases and of datasets share."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, TypeVar, cast

from sealflow.activities.connections.managed import Connections
from sealflow.activities.knowledge.bases import EmbedQuery, Searchable, open_indexed, require_model
from sealflow.activities.models.embeddings import LOCAL, embedding_model
from sealflow.activities.models.local import embed_locally
from sealflow.flows.errors import Conflict, SealflowError
from sealflow.service.access.administration import administer
from sealflow.service.api.keyed_runs import start_once
from sealflow.service.api.responses import Reply
from sealflow.service.api.routes.runs.execute import Execution, Mode, accepted, run_id_for
from sealflow.service.api.routing import Call
from sealflow.service.audit.traces import summary_of
from sealflow.service.loading.reading import prepare
from sealflow.service.replies.common import Success
from sealflow.service.runs.runtime import Origin
from sealflow.store.db.database import Write
from sealflow.store.knowledge.chunks import Chunks
from sealflow.store.knowledge.collections import Collection, Collections, Kind
from sealflow.store.runs.records import RunRecord

RUN_REPLIES = {200: "The node's output. With `async`, `{executionId}`", 400: "Why nothing was added"}
_READ_ONLY = ("name", "dimensions", "count")
_BOUND_TO_CONTENTS = ("milvus", "fields", "idField", "vectorFields")
Info = TypeVar("Info")


@dataclass(frozen=True)
class Family(Generic[Info]):
    """The shared handlers for one kind of collection: knowledge bases or datasets."""

    kind: Kind

    def _of(self, call: Call) -> Collections:
        return Collections(call.services.database, call.tenant, self.kind)

    async def find(self, call: Call) -> Collection:
        """Return the collection that the path names."""
        return await self._of(call).get(call.path("name"))

    async def describe_all(self, call: Call) -> list[Info]:
        return [await self._describe(call, one) for one in await self._of(call).all()]

    async def read(self, call: Call) -> Info:
        return await self._describe(call, await self.find(call))

    async def save(self, call: Call[Searchable]) -> Info:
        wanted, collections = await call.body(_READ_ONLY), self._of(call)
        if wanted.milvus:
            call.caller.require("admin")
            await Connections(call.services, call.tenant).get(wanted.milvus)
        model = embedding_model(call.services.config, wanted.embedding_model)
        settings = wanted.model_dump(exclude={"embedding_model"})
        collection = await collections.ensure(call.path("name"), model, settings)
        if wanted.embedding_model:
            require_model(collection, model)
        changed = [name for name in _BOUND_TO_CONTENTS if settings.get(name) != collection.settings.get(name)]
        if changed and collection.version:
            raise Conflict(f"the `{changed[0]}` of {collection} is fixed once it has been filled: delete it first")
        await audit(call, collection, "saved", partial(collections.change, collection, settings))
        return await self._describe(call, collection._replace(settings=settings))

    async def delete(self, call: Call) -> Reply[Success]:
        collection = await self.find(call)
        await (await open_indexed(call.services, collection)).clear()
        await audit(call, collection, "deleted", partial(self._of(call).remove, collection))
        return Reply({"success": True})

    async def _describe(self, call: Call, collection: Collection) -> Info:
        count = await Chunks(call.services.database, collection).count([])
        model = {"embeddingModel": collection.model, "dimensions": collection.dimensions or None}
        return cast(Info, {"name": collection.name, "description": "", **collection.settings, **model, "count": count})


async def audit(call: Call, collection: Collection, act: str, *writes: Write, **facts: Any) -> None:
    action = f"{collection.kind.split()[0]}.{act}"
    await administer(call.services, call.caller, action, {"name": collection.name, **facts}, *writes)


async def start_node(
    call: Call, kind: str, settings: dict[str, Any], run_input: Any, run_id: str | None, name: str = ""
) -> RunRecord:
    """Start a run of one node. The run is named after the node's type, unless it is given a `name`."""
    nodes = [{"id": "start", "type": "trigger", "data": {}}, {"id": kind, "type": kind, "data": settings}]
    document = {"nodes": nodes, "edges": [{"id": "edge", "source": "start", "target": kind}]}
    flow = prepare(document, name or kind, call.services.limits, call.services.registry).flow
    return await start_once(call, [settings, run_input], flow, run_input, Origin(run_id, trigger_type="api"))


async def _output_of(call: Call, run: RunRecord) -> Any:
    summary = await summary_of(call.services, await call.runtime.wait(run))
    if summary["status"] != "completed":
        raise SealflowError(summary["error"] or f"its run '{run.id}' is {summary['status']}")
    return summary["output"]


async def run_node(call: Call[object, Mode], kind: str, values: dict[str, Any], **settings: Any) -> Reply[Any]:
    """Run one node as a run of its own, so that long work shows progress, survives a crash and leaves a trace.

    `values` reach the settings of the same names through the run's input, so nothing in them is read as a template.
    """
    settings |= {name: f"{{{{input.{name}}}}}" for name in values}
    run = await start_node(call, kind, settings, values, run_id_for(call, Execution()))
    if call.query().detached:
        return accepted(run)
    return Reply(await _output_of(call, run) | {"executionId": run.id})


def query_embedder(call: Call) -> EmbedQuery:
    async def embed_query(model: str, text: str) -> Sequence[float]:
        if model.startswith(LOCAL):
            vectors = await embed_locally(call.services.resources, model.removeprefix(LOCAL), [text], is_query=True)
        else:
            # A provider is called only from a run, where its keys are masked and its use is on record.
            run = await start_node(call, "embedding", {"model": model, "purpose": "query"}, {"text": text}, None)
            vectors = (await _output_of(call, run))["vectors"]
        return vectors[0]

    return embed_query
