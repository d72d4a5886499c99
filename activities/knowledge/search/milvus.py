"""An index of one collection's vectors in Milvus, through its REST API. It gets keys and vectors, and no text."""

from collections.abc import Sequence
from typing import Any

from sealflow.activities.connections.authentication import build_auth, masked
from sealflow.activities.connections.kinds import HttpConnection
from sealflow.activities.connections.managed import Connections
from sealflow.activities.errors import NodeError
from sealflow.activities.net import http
from sealflow.activities.net.tls import Trust, aiohttp_context
from sealflow.activities.services import Services
from sealflow.flows.templates.rendering import dig
from sealflow.store.knowledge.collections import Collection


class Milvus:
    def __init__(self, services: Services, collection: Collection) -> None:
        self._services = services
        self._collection = collection

    async def _call(self, action: str, **body: Any) -> Any:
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
            reply.raise_for_status()
            # Milvus reports a failure with HTTP 200.
            if dig(answer := reply.data, ["code"]) != 0:
                raise NodeError(f"Milvus refused {action}: {reply.text}")
        except NodeError as error:
            raise NodeError(masked(name, connection, error), permanent=error.permanent) from None
        return answer.get("data")

    async def prepare(self) -> None:
        if not (await self._call("collections/has"))["has"]:
            shape = {"dimension": self._collection.dimensions, "metricType": "COSINE", "idType": "Int64"}
            await self._call("collections/create", **shape, params={"consistencyLevel": "Strong"})

    async def add(self, keys: Sequence[int], vectors: Sequence[Sequence[float]]) -> None:
        entities = [{"id": key, "vector": vector} for key, vector in zip(keys, vectors, strict=True)]
        await self._call("entities/upsert", data=entities)

    async def remove(self, keys: Sequence[int]) -> None:
        await self._call("entities/delete", filter=f"id in {list(keys)}")

    async def drop(self) -> None:
        await self._call("collections/drop")

    async def nearest(self, vector: Sequence[float], count: int, among: Sequence[int] | None) -> list[int]:
        only = {} if among is None else {"filter": f"id in {list(among)}"}
        hits = await self._call("entities/search", data=[vector], annsField="vector", limit=count, **only)
        return [int(hit["id"]) for hit in hits or ()]
