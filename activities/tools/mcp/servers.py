"""Finds the MCP server that a flow means, and what is known of its tools."""

import hashlib
import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import cached_property, partial
from typing import TYPE_CHECKING

from sealflow.activities.connections.authentication import RequestAuth, build_auth
from sealflow.activities.connections.kinds import McpConnection
from sealflow.activities.connections.managed import Connections, NoConnection, use_connection
from sealflow.activities.errors import NodeError
from sealflow.activities.net.throttling import patiently
from sealflow.activities.net.tls import Trust
from sealflow.activities.node_api.attempt import attempt_of
from sealflow.activities.node_api.context import NodeContext
from sealflow.activities.services import Resources
from sealflow.activities.user_code.current import check_destination
from sealflow.flows.errors import did_you_mean
from sealflow.flows.request_retries import RetryPolicy
from sealflow.flows.values import encode

REGISTER_SERVER = "register it with `sealflow connections set`"

if TYPE_CHECKING:
    from mcp.types import Tool


@dataclass(frozen=True)
class Server:
    """An MCP server with the credentials to reach it, and the policy for its tools."""

    tenant: str
    name: str
    settings: McpConnection
    request_auth: RequestAuth = field(repr=False)
    tls: Trust | None = None
    retry: RetryPolicy | None = None
    renew: Callable[[RequestAuth], Awaitable[RequestAuth]] | None = None
    """Given credentials whose access token the server has refused, returns ones with a new token."""

    @classmethod
    async def of(cls, resources: Resources, tenant: str, name: str, settings: McpConnection) -> "Server":
        return cls(tenant, name, settings, await build_auth(resources, settings))

    @cached_property
    def key(self) -> str:
        """The pool's key. Only servers with the same tenant, settings and credentials share a session."""
        return hashlib.sha256(
            encode([self.tenant, self.name, self.settings.revealed(), self.request_auth, self.tls])
        ).hexdigest()

    def reads_only(self, tool: "Tool") -> bool:
        hinted = self.settings.trust_annotations and tool.annotations and tool.annotations.read_only_hint
        return bool(hinted) or _matches(tool.name, self.settings.read_only_tools)

    def repeatable(self, tool: "Tool") -> bool:
        hinted = self.settings.trust_annotations and tool.annotations and tool.annotations.idempotent_hint
        return bool(hinted) or self.reads_only(tool)

    def needs_sign_off(self, tool: "Tool") -> bool:
        return not (self.reads_only(tool) or _matches(tool.name, self.settings.unattended_tools))


def _matches(name: str, patterns: tuple[str, ...]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)


def _plain(name: str) -> str:
    return re.sub("_mcp$", "", name.replace("-", "_"))


def server_named(name: str, registered: list[str]) -> str | None:
    """`aws-mcp` and `aws` are one name. A server registered as `aws` also answers to `openagentic_aws`."""
    known = {_plain(other): other for other in registered}
    return known.get(_plain(name)) or known.get(_plain(name).removeprefix("openagentic_"))


async def registered_server(context: NodeContext, name: str) -> Server:
    try:
        settings = await use_connection(context, name, McpConnection)
    except NoConnection:
        known = await Connections.of(context).named("mcp")
        if not (found := server_named(name, known)):
            fix = did_you_mean(name, known, REGISTER_SERVER)
            raise NodeError(f"there is no MCP server '{name}': {fix}", permanent=True) from None
        name, settings = found, await use_connection(context, found, McpConnection)
    return await server_for(context, name, settings)


async def server_for(context: NodeContext, name: str, settings: McpConnection, tls: Trust | None = None) -> Server:
    # A command could send a secret anywhere, so it counts as a host that no list has.
    check_destination(settings.url or "//command.invalid")
    sign_in = partial(Server.of, attempt_of(context).host.resources, context.tenant, name, settings)
    server = await patiently(context, f"token {name}", sign_in)

    def masked(request_auth: RequestAuth) -> RequestAuth:
        if request_auth.token:
            context.mask(name, request_auth.token)
        return request_auth

    async def renew(refused: RequestAuth) -> RequestAuth:
        return masked(await build_auth(attempt_of(context).host.resources, settings, refused.token))

    return replace(server, tls=tls, renew=renew if masked(server.request_auth).token else None)
