"""Tries a connection outside any run."""

from sealflow.activities.connections.authentication import build_auth, masked
from sealflow.activities.connections.databases import database_session
from sealflow.activities.connections.kinds import (
    Connection,
    DatabaseConnection,
    HttpConnection,
    McpConnection,
    SlackConnection,
    SmtpConnection,
    SqliteConnection,
    WebhookConnection,
)
from sealflow.activities.errors import NodeError
from sealflow.activities.knowledge.sql.querying import tables_of
from sealflow.activities.net.smtp import try_signing_in
from sealflow.activities.net.tls import Trust, aiohttp_context
from sealflow.activities.services import Services
from sealflow.activities.tools.mcp.opening import pool_of
from sealflow.activities.tools.mcp.servers import Server
from sealflow.flows.errors import SealflowError
from sealflow.service.worker.notice_senders import account_of


async def probe(services: Services, tenant: str, name: str, connection: Connection) -> tuple[bool, str]:
    """Return whether a connection's service answers, and its message."""
    try:
        return True, await _reach(services, tenant, name, connection)
    except SealflowError as error:
        return False, masked(name, connection, error)


async def _reach(services: Services, tenant: str, name: str, connection: Connection) -> str:
    resources = services.resources
    if isinstance(connection, SqliteConnection):
        return f"it has {len(await tables_of(services, tenant, connection))} tables"
    if isinstance(connection, DatabaseConnection):
        async with database_session(resources, tenant, connection):
            return f"signed in to {connection.database} as {connection.user}"
    if isinstance(connection, McpConnection):
        server = await Server.of(resources, tenant, name, connection)
        return f"it has {len(await (await pool_of(resources)).tools(server, fresh=True))} tools"
    if isinstance(connection, SmtpConnection):
        await try_signing_in(services.config, await account_of(services, connection))
        return f"signed in to {connection.host} as {connection.user}"
    if isinstance(connection, SlackConnection | WebhookConnection):
        raise NodeError("a webhook cannot be tried without posting to it, so it is tried only by a notice")
    if not isinstance(connection, HttpConnection):
        raise NodeError("a provider may charge for each request, so it is tried only by running its tool")
    from sealflow.activities.net.http import Request, exchange

    proof, url = await build_auth(resources, connection), connection.base_url
    tls = aiohttp_context(Trust(connection.ca_certificate))
    reply = await exchange(resources, Request("HEAD", url, proof.headers, proof.query, allowed_urls=[url], tls=tls))
    # Few services have a page at their base URL, so only an authentication or server error counts as a failure.
    answer = f"{url} answered HTTP {reply.status} {reply.reason}"
    if reply.status in (401, 403, 500, 502, 503, 504):
        raise NodeError(answer)
    return answer
