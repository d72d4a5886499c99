"""The tools of MCP servers, as nodes and agents call them."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar
from urllib.parse import urlsplit

from sealflow.activities.errors import NodeError
from sealflow.activities.net.throttling import patiently
from sealflow.activities.node_api.attempt import attempt_of
from sealflow.activities.node_api.context import NodeContext
from sealflow.activities.tools.calling import BoundTool
from sealflow.activities.tools.mcp.opening import pool_of
from sealflow.activities.tools.mcp.servers import Server
from sealflow.flows.errors import did_you_mean
from sealflow.flows.values import as_text, decode

if TYPE_CHECKING:
    from mcp.types import CallToolResult, Tool

    from sealflow.activities.tools.mcp.pool import Pool

T = TypeVar("T")


async def _ask(context: NodeContext, server: Server, request: Callable[["Pool"], Awaitable[T]]) -> T:
    pool, most = await pool_of(attempt_of(context).host.resources), server.retry.max_attempts if server.retry else None
    return await patiently(context, f"mcp {server.name}", partial(request, pool), most)


async def list_tools(context: NodeContext, server: Server, *, fresh: bool = False) -> dict[str, "Tool"]:
    return await _ask(context, server, lambda pool: pool.tools(server, fresh=fresh))


async def find_tool(context: NodeContext, server: Server, name: str) -> "Tool":
    if name not in (tools := await list_tools(context, server)):
        tools = await list_tools(context, server, fresh=True)
    if name not in tools:
        fix = did_you_mean(name, tools, "`sealflow tools` lists those that it has")
        raise NodeError(f"MCP server '{server.name}' has no tool '{name}': {fix}", permanent=True)
    return tools[name]


class Result(NamedTuple):
    text: str
    structured: Any
    attachments: list[dict[str, Any]]
    """The blocks that are not text."""

    @property
    def fields(self) -> dict[str, Any]:
        """The structured content as an object. The SDK wraps in `result` whatever is not a declared object."""
        if not isinstance(self.structured, dict):
            return {} if self.structured is None else {"result": self.structured}
        wrapped = self.structured.get("result") if len(self.structured) == 1 else None
        return wrapped if isinstance(wrapped, dict) else self.structured


def whole_result(result: Result) -> dict[str, Any]:
    """A result for a node: the structured fields at the top, and the text as `content`."""
    output = result.fields | {"content": result.text or (as_text(result.fields) if result.fields else "")}
    if result.structured is not None:
        output["structuredContent"] = result.structured
    return output | ({"attachments": result.attachments} if result.attachments else {})


def plain_result(result: Result) -> Any:
    """A result for a model, which should read it only once: the structured value, or else the text."""
    value = result.fields.get("result") if list(result.fields) == ["result"] else result.fields or result.text
    return {"content": value, "attachments": result.attachments} if result.attachments else value


def as_tool(context: NodeContext, server: Server, tool: "Tool", shape: Callable[[Result], Any]) -> BoundTool:
    repeatable = server.repeatable(tool)

    async def run(arguments: dict[str, Any]) -> Any:
        key = context.idempotency_key
        reply = await _ask(
            context, server, lambda pool: pool.call(server, tool.name, arguments, key, repeatable=repeatable)
        )
        return shape(_successful(tool.name, reply))

    async def locate() -> str | None:
        return urlsplit(server.settings.url or "").hostname

    description, mutating = tool.description or "", server.needs_sign_off(tool)
    return BoundTool(
        tool.name, description, tool.input_schema, run, mutating, not repeatable, server.name, locate=locate
    )


def _successful(name: str, reply: "CallToolResult") -> Result:
    blocks = [block.model_dump(mode="json", by_alias=True, exclude_none=True) for block in reply.content]
    text = "\n".join(block["text"] for block in blocks if block["type"] == "text")
    result = Result(text, reply.structured_content, [block for block in blocks if block["type"] != "text"])
    if reply.is_error:
        raise NodeError(f"the tool '{name}' failed: {text or as_text(result.fields)}")
    for reported in (result.fields, _as_object(text)):
        if reported.get("success") is False and reported.get("error"):
            raise NodeError(f"the tool '{name}' failed: {as_text(reported['error'])}")
    return result


def _as_object(text: str) -> dict[str, Any]:
    with suppress(ValueError, RecursionError):
        return dict(decode(text)) if text.lstrip().startswith("{") else {}
    return {}
