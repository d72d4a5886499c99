"""Replies about the server itself."""

from typing import Literal, NotRequired

from typing_extensions import TypedDict

from sealflow.service.replies.common import JsonObject


class Alive(TypedDict):
    status: Literal["ok"]


class Health(Alive):
    service: Literal["sealflow"]


class Checks(TypedDict):
    database: bool
    temporal: bool
    failing_loops: list[str]
    stuck_threads: int


class Ready(Alive, Checks):
    pass


class NotReady(Checks):
    error: str


class OpenApi(TypedDict):
    openapi: str
    info: JsonObject
    paths: dict[str, JsonObject]
    components: dict[str, JsonObject]


class JsonRpcReply(TypedDict):
    """The Model Context Protocol defines its `result` and its `error`."""

    jsonrpc: Literal["2.0"]
    id: str | int | None
    result: NotRequired[JsonObject]
    error: NotRequired[JsonObject]


class ProtectedResource(TypedDict):
    resource: str
    authorization_servers: list[str]
    bearer_methods_supported: list[str]
