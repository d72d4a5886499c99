"""What `sealflow check` asks of the server."""

from typing import Any, NotRequired

from typing_extensions import TypedDict

from sealflow.service.replies.common import JsonObject


class PublishedFlow(TypedDict):
    tenant: str
    id: str
    slug: str
    name: str
    version: int
    definition: JsonObject


class CodeUsage(TypedDict):
    tenant: str | None
    """The one tenant that this covers, or null for all."""
    tools: dict[str, JsonObject]
    """The JSON Schema of the arguments of each of the server's tools."""
    limits: dict[str, float]
    savedFlows: list[PublishedFlow]
    runFlows: list[str]
    """The compiled flows that open runs run or may call, each as its line in a trace."""
    openRuns: int


class PendingCall(TypedDict):
    tool: str
    arguments: JsonObject


class RemainingNode(TypedDict):
    flowDigest: str
    index: int
    """The node's position in `Graph.all_nodes`. Ids may repeat in nested graphs."""
    input: NotRequired[Any]
    """Only if the run has already decided it."""
    calls: list[PendingCall]
    """The calls that were put to a person for sign-off, and have not been made."""
    onlyUndo: NotRequired[bool]
    """The node has done its work, and `calls` holds the call that would undo it."""


class OpenRun(TypedDict):
    tenant: str
    id: str
    code: dict[str, str]
    """The digest of each tool's source, as the run last saw it."""
    nodes: list[RemainingNode]
    error: NotRequired[str]
    """Why its journal cannot be read."""
