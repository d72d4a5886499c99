"""Replies about the node types and tools that flows can use."""

from typing import Literal

from typing_extensions import TypedDict

from sealflow.flows.catalog import Kind
from sealflow.service.replies.common import JsonObject, JsonSchema

ToolSource = Literal["python", "builtin", "operator", "mcp"]


class NodeSchema(TypedDict):
    type: str
    version: int
    aliases: list[str]
    group: str
    kind: Kind
    description: str
    ports: list[str]
    primary: str | None
    assertions: list[str]
    settings: JsonSchema


class NodeSchemaList(TypedDict):
    schemas: list[NodeSchema]
    count: int
    types: list[str]
    aiPromptFragment: str


class PaletteEntry(NodeSchema):
    starts: bool
    chooses: bool
    forwards: bool
    """Its edges carry its input, and not its output."""
    literal: list[str]
    """The settings in which `{{` is not a template."""


class NodeCatalog(TypedDict):
    types: list[PaletteEntry]
    common: JsonSchema
    document: JsonSchema
    triggers: dict[str, JsonSchema]
    """The `triggerConfig` of each type of trigger that has one."""


class ToolNode(TypedDict):
    type: str
    data: JsonObject


class ToolInfo(TypedDict):
    source: ToolSource
    name: str
    description: str
    inputSchema: JsonSchema
    needsSignOff: bool
    node: ToolNode
    """A node that calls the tool."""


class ToolList(TypedDict):
    tools: list[ToolInfo]
    unreachable: dict[str, str]
