"""Managing connections."""

import re
from typing import cast

from sealflow.activities.connections.kinds import AnyConnection
from sealflow.activities.connections.managed import Connections
from sealflow.flows.errors import Forbidden, Invalid, NotFound, Problem
from sealflow.service.access.administration import administer
from sealflow.service.api.responses import Reply
from sealflow.service.api.routing import Call, route
from sealflow.service.operations.probing import probe
from sealflow.service.replies.common import Success
from sealflow.service.replies.resources import ConnectionHeading, ConnectionList, ConnectionTest, OneConnection


def new_name(call: Call) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}", name := call.path("name")):
        fix = "use 1 to 64 letters, digits, `_` and `-`, starting with a letter or digit"
        raise Invalid(Problem("INVALID_NAME", f"{name[:80]!r} cannot be a name", fix))
    return name


def _connections(call: Call) -> Connections:
    return Connections(call.services, call.tenant)


@route("PUT", "/api/connections/{name}", "admin")
async def put_connection(call: Call[AnyConnection]) -> Reply[OneConnection]:
    """Add or replace a connection. One that names a command needs the service key."""
    name, connection = new_name(call), (await call.body(read_only={"name"})).root
    if connection.reaches_host and not call.caller.is_operator:
        raise Forbidden("only whoever runs sealflow may name a command or a file of its host: use the service key")
    details = {"name": name, "kind": connection.kind}
    await administer(call.services, call.caller, "connection.saved", details, *_connections(call).put(name, connection))
    return Reply({"name": name, "connection": connection})


@route("GET", "/api/connections", "runner or viewer")
async def list_connections(call: Call) -> Reply[ConnectionList]:
    """The name, kind and description of each connection."""
    summaries = await _connections(call).summaries()
    return Reply(
        {"connections": [cast(ConnectionHeading, {"name": name, **summary}) for name, summary in summaries.items()]}
    )


@route("GET", "/api/connections/{name}", "admin")
async def read_connection(call: Call) -> Reply[OneConnection]:
    """One connection, with its credentials hidden."""
    return Reply({"name": call.path("name"), "connection": await _connections(call).get(call.path("name"))})


@route("POST", "/api/connections/{name}/test", "admin", idempotent=True)
async def test_connection(call: Call) -> Reply[ConnectionTest]:
    """Reach the service as a node would, changing nothing. Replies `{ok, message}`."""
    name = call.path("name")
    ok, message = await probe(call.services, call.tenant, name, await _connections(call).get(name))
    return Reply({"ok": ok, "message": message})


@route("DELETE", "/api/connections/{name}", "admin")
async def delete_connection(call: Call) -> Reply[Success]:
    """Delete a connection. Nodes that need it fail from then on."""
    name, connections = call.path("name"), _connections(call)
    if name not in await connections.summaries():
        raise NotFound(f"there is no connection '{name}'")
    await administer(call.services, call.caller, "connection.deleted", {"name": name}, *connections.delete(name))
    return Reply({"success": True})
