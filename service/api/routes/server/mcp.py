"""The MCP endpoint."""

from starlette.responses import Response

from sealflow.activities.extras import import_late
from sealflow.service.api.routing import Call, route


@route(
    "POST",
    "/api/mcp",
    "runner",
    replies={200: "A JSON-RPC reply", 202: "A notification was taken"},
    lenient=True,
    idempotent=True,
)
async def serve_mcp(call: Call) -> Response:
    """The tenant's saved flows as MCP tools, over streamable HTTP. They run as the caller."""
    response: Response = (await import_late("sealflow.service.api.mcp_server")).McpReply(call)
    return response
