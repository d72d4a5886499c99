"""The MCP servers that an Agent Spec document describes itself, and does not name."""

from typing import Any, Literal
from urllib.parse import urlsplit

from pydantic import ValidationError

from sealflow.activities.connections.kinds import McpConnection
from sealflow.activities.connections.managed import Connections, use_connection
from sealflow.activities.errors import NodeError
from sealflow.activities.net.certificates import Certificates
from sealflow.activities.net.retrying import send_patiently
from sealflow.activities.node_api.context import NodeContext
from sealflow.activities.node_support.secret_objects import secret_members
from sealflow.activities.tools.mcp.servers import Server, server_for
from sealflow.flows.catalog import Settings
from sealflow.flows.durations import Seconds
from sealflow.flows.templates.rendering import dig
from sealflow.flows.validation import describe_invalid
from sealflow.flows.values import as_text

_TOOL_POLICY_FIELDS = ("trust_annotations", "read_only_tools", "unattended_tools")


class _OAuth(Settings):
    issuer: str | None = None
    token_url: str | None = None
    scopes: list[str] = []
    resource: str | None = None
    client_id: str | None = None
    client_secret: str | None = None


class Transport(Settings):
    """A transport as `flows/agentspec/tools.py` writes it. Each sensitive field is the name of a secret."""

    name: str
    transport: Literal["stdio", "http", "sse"]
    timeout_seconds: Seconds
    command: str | None = None
    args: tuple[str, ...] = ()
    env: dict[str, Any] = {}
    secret_env: list[str] = []
    cwd: str | None = None
    url: str | None = None
    headers: dict[str, Any] = {}
    secret_headers: list[str] = []
    certificates: Certificates | None = None
    oauth: _OAuth | None = None


async def described_server(context: NodeContext, transport: Transport) -> Server:
    """A command must be one that is registered. A URL need not be, but gets what its registration knows if it is."""
    name, registered = await _registration(context, transport)
    if transport.command:
        if registered is None:
            fix = "whoever runs sealflow must register this command and its arguments with `sealflow connections set`"
            raise NodeError(f"a flow may not start '{transport.command}': {fix}", permanent=True)
        # A variable or a folder can change what a command does as much as an argument can.
        unregistered = {*transport.env, *await secret_members(context, transport.secret_env)}
        unregistered -= {*registered.env, *registered.plain_env}
        if unregistered or transport.cwd not in (None, registered.cwd):
            what = ", ".join(sorted(unregistered)) or "`cwd`"
            raise NodeError(
                f"a flow may not set {what} for a command: put that in the connection '{name}'", permanent=True
            )
    has_own = transport.headers or transport.secret_headers or transport.oauth or transport.certificates
    if registered and not has_own:
        return await server_for(context, name, registered)
    settings = await _own_settings(context, transport)
    if registered:
        settings = settings.model_copy(update={known: getattr(registered, known) for known in _TOOL_POLICY_FIELDS})
    tls = await transport.certificates.trust(context) if transport.certificates else None
    return await server_for(context, transport.name, settings, tls)


async def _registration(context: NodeContext, transport: Transport) -> tuple[str, McpConnection | None]:
    for name in await Connections.of(context).named("mcp"):
        found = await use_connection(context, name, McpConnection)
        if (found.command, found.args, found.url) == (transport.command, transport.args, transport.url):
            return name, found
    return transport.name, None


async def _own_settings(context: NodeContext, transport: Transport) -> McpConnection:
    headers = transport.headers | await secret_members(context, transport.secret_headers)
    settings: dict[str, Any] = {
        "url": transport.url,
        "transport": transport.transport,
        "timeoutMs": transport.timeout_seconds * 1000,
        "plainHeaders": {name: as_text(value) for name, value in headers.items()},
    }
    if oauth := transport.oauth:
        token_url = oauth.token_url or (oauth.issuer and await _token_url(context, oauth.issuer))
        if not (token_url and oauth.client_id and oauth.client_secret):
            fix = "give a `client_id`, a `client_secret`, and a `token_endpoint` or an `issuer` that publishes one"
            raise NodeError(f"a run cannot open a browser to sign in to '{transport.name}': {fix}", permanent=True)
        client = {
            "tokenUrl": token_url,
            "clientId": await context.secret(oauth.client_id),
            "clientSecret": await context.secret(oauth.client_secret),
        }
        settings["auth"] = {"type": "oauth2", **oauth.model_dump(include={"scopes", "resource"}), **client}
    try:
        return McpConnection.model_validate(settings)
    except ValidationError as error:
        causes = "; ".join(problem.cause for problem in describe_invalid(None, error))
        raise NodeError(f"the transport '{transport.name}' is wrong: {causes}", permanent=True) from None


async def _token_url(context: NodeContext, issuer: str) -> str | None:
    """Find the token endpoint in the issuer's metadata, trying each location that the protocol allows."""
    from sealflow.activities.net.http import Request

    parts = urlsplit(issuer.rstrip("/"))
    well_known = [f"/.well-known/{name}{parts.path}" for name in ("oauth-authorization-server", "openid-configuration")]
    for path in dict.fromkeys((*well_known, f"{parts.path}/.well-known/openid-configuration")):
        reply = await send_patiently(context, Request("GET", parts._replace(path=path).geturl()), path)
        if reply.status >= 500 or reply.status == 429:
            reply.raise_for_status()
        # Metadata that names another issuer could send the client's secret astray.
        if reply.status == 200 and str(dig(reply.data, ["issuer"])).rstrip("/") == parts.geturl():
            return url if isinstance(url := dig(reply.data, ["token_endpoint"]), str) else None
    return None
