"""The MCP endpoint."""

from sealflow.activities.extras import import_late
from sealflow.service.api.responses import Reply
from sealflow.service.api.routing import Call, route
from sealflow.service.replies.server import JsonRpcReply


@route(
    "POST",
    "/api/mcp",
    "runner",
    replies={200: "A JSON-RPC reply", 202: "A notification was taken"},
    lenient=True,
    idempotent=True,
)
async def serve_mcp(call: Call) -> Reply[JsonRpcReply]:
    """The tenant's saved flows as MCP tools, over streamable HTTP. They run as the caller."""
    response: Reply[JsonRpcReply] = (await import_late("sealflow.service.api.mcp_server")).McpReply(call)
    return response
