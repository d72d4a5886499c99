"""An index of one collection's vectors in Milvus, through its REST API. It gets keys and vectors, and no text."""

import asyncio
from collections.abc import Sequence
from functools import partial
from typing import Any

from sealflow.activities.connections.authentication import build_auth, masked
from sealflow.activities.connections.kinds import HttpConnection
from sealflow.activities.connections.managed import Connections
from sealflow.activities.errors import NodeError, Throttled
from sealflow.activities.knowledge.search.waiting import Caller
from sealflow.activities.net import http
from sealflow.activities.net.throttling import patiently
from sealflow.activities.net.tls import Trust, aiohttp_context
from sealflow.activities.services import Services
from sealflow.flows.templates.rendering import dig
from sealflow.store.knowledge.collections import Collection

_NOT_LOADED = 101
_LOAD_SECONDS = 60


class _NotLoaded(NodeError):
    """The collection was released, or its making broke off before its index was loaded."""


class Milvus:
    def __init__(self, services: Services, collection: Collection, caller: Caller | None = None) -> None:
        self._services = services
        self._collection = collection
        self._caller = caller

    async def _call(self, action: str, **body: Any) -> Any:
        send = partial(self._send, action, body)
        if self._caller is None:
            return await send()
        batch = body["data"][0]["id"] if action == "entities/upsert" else ""
        # Keys are deleted here after they have left the store, so a node that began again would not know them.
        may_park = self._caller.resumes and action in ("entities/upsert", "entities/search")
        label = f"milvus {self._collection.key} {action} {batch}"
        return await patiently(self._caller.context, label, send, may_park=may_park)

    async def _send(self, action: str, body: dict[str, Any]) -> Any:
        name, resources = self._collection.settings["milvus"], self._services.resources
        connection = await Connections(self._services, self._collection.tenant).get(name)
        if not isinstance(connection, HttpConnection):
            raise NodeError(f"Milvus is reached through a connection of the kind http, which '{name}' is not")
        request_auth, url = (
            await build_auth(resources, connection),
            f"{connection.base_url.rstrip('/')}/v2/vectordb/{action}",
        )
        body["collectionName"] = f"sealflow_{self._collection.key}"
        tls = aiohttp_context(Trust(connection.ca_certificate))
        try:
            request = http.Request(
                "POST", url, request_auth.headers, request_auth.query, body, allowed_urls=[url], tls=tls
            )
            reply = await http.exchange(resources, request)
            if reply.status in (429, 503) and (pause := reply.retry_after) is not None:
                raise Throttled(f"Milvus answered HTTP {reply.status}", status=reply.status, retryAfter=pause)
            reply.raise_for_status()
            # Milvus reports a failure with HTTP 200.
            if (code := dig(answer := reply.data, ["code"])) != 0:
                raise (_NotLoaded if code == _NOT_LOADED else NodeError)(f"Milvus refused {action}: {reply.text}")
        except NodeError as error:
            kind = type(error) if isinstance(error, _NotLoaded | Throttled) else NodeError
            raise kind(masked(name, connection, error), permanent=error.permanent, **error.details) from None
        return answer.get("data")

    async def _call_loaded(self, action: str, **body: Any) -> Any:
        try:
            return await self._call(action, **body)
        except _NotLoaded:
            await self._load()
        return await self._call(action, **body)

    async def _load(self) -> None:
        if not (await self._call("collections/describe")).get("indexes"):
            index = {"fieldName": "vector", "indexName": "vector", "metricType": "COSINE", "indexType": "AUTOINDEX"}
            await self._call("indexes/create", indexParams=[index])
        await self._call("collections/load")
        for _ in range(_LOAD_SECONDS):
            if (await self._call("collections/get_load_state"))["loadState"] == "LoadStateLoaded":
                return
            await asyncio.sleep(1)
        raise NodeError(f"Milvus is still loading {self._collection}: try again later")

    async def prepare(self) -> None:
        if not (await self._call("collections/has"))["has"]:
            shape = {"dimension": self._collection.dimensions, "metricType": "COSINE", "idType": "Int64"}
            await self._call("collections/create", **shape, params={"consistencyLevel": "Strong"})

    async def add(self, keys: Sequence[int], vectors: Sequence[Sequence[float]]) -> None:
        entities = [{"id": key, "vector": vector} for key, vector in zip(keys, vectors, strict=True)]
        await self._call_loaded("entities/upsert", data=entities)

    async def remove(self, keys: Sequence[int]) -> None:
        await self._call_loaded("entities/delete", filter=f"id in {list(keys)}")

    async def drop(self) -> None:
        await self._call("collections/drop")

    async def nearest(self, vector: Sequence[float], count: int, among: Sequence[int] | None) -> list[int]:
        only = {} if among is None else {"filter": f"id in {list(among)}"}
        hits = await self._call_loaded("entities/search", data=[vector], annsField="vector", limit=count, **only)
        return [int(hit["id"]) for hit in hits or ()]
