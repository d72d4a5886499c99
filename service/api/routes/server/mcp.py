"""The MCP endpoint, and how its clients find where to sign in (RFC 9728)."""

from starlette.requests import Request

from sealflow.activities.extras import import_late
from sealflow.flows.errors import NotFound
from sealflow.service.api.responses import Reply
from sealflow.service.api.routing import Call, route
from sealflow.service.replies.server import JsonRpcReply, ProtectedResource
from sealflow.settings.config import Config

MCP_PATH = "/api/mcp"
_METADATA_PATH = "/.well-known/oauth-protected-resource"


@route(
    "POST",
    MCP_PATH,
    "runner",
    replies={200: "A JSON-RPC reply", 202: "A notification was taken"},
    lenient=True,
    idempotent=True,
)
async def serve_mcp(call: Call) -> Reply[JsonRpcReply]:
    """The tenant's saved flows as MCP tools, over streamable HTTP. They run as the caller."""
    response: Reply[JsonRpcReply] = (await import_late("sealflow.service.api.mcp_server")).McpReply(call)
    return response


@route("GET", _METADATA_PATH + MCP_PATH, None, lenient=True)
async def describe_mcp_sign_in(call: Call) -> Reply[ProtectedResource]:
    """The identity provider whose tokens the MCP endpoint takes."""
    return _protected(call, MCP_PATH)


@route("GET", _METADATA_PATH, None, lenient=True)
async def describe_sign_in(call: Call) -> Reply[ProtectedResource]:
    """The identity provider whose tokens this server takes."""
    return _protected(call, "")


def _protected(call: Call, path: str) -> Reply[ProtectedResource]:
    config = call.services.config
    if not config.oidc_issuer:
        raise NotFound("this server has no identity provider: send a user's token, or set SEALFLOW_OIDC_ISSUER")
    resource = _origin(config, call.request) + path
    return Reply(
        {"resource": resource, "authorization_servers": [config.oidc_issuer], "bearer_methods_supported": ["header"]}
    )


def sign_in_challenge(config: Config, request: Request) -> dict[str, str]:
    return {"WWW-Authenticate": f'Bearer resource_metadata="{_origin(config, request)}{_METADATA_PATH}{MCP_PATH}"'}


def _origin(config: Config, request: Request) -> str:
    return (config.public_url or str(request.base_url)).rstrip("/")
