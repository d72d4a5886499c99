"""Managing connections."""

import re
from typing import cast

from sealflow.activities.connections.changing import require_same_destination, with_stored_credentials
from sealflow.activities.connections.kinds import HIDDEN, AnyConnection, Connection
from sealflow.activities.connections.managed import Connections
from sealflow.flows.documents import parse_json
from sealflow.flows.errors import Forbidden, Invalid, NotFound, Problem
from sealflow.service.access.administration import administer
from sealflow.service.api.fields import validated
from sealflow.service.api.responses import Reply
from sealflow.service.api.routing import Call, route
from sealflow.service.operations.checks import Checks, check_of
from sealflow.service.operations.probing import probe
from sealflow.service.replies.common import Success
from sealflow.service.replies.resources import Check, CheckList, ConnectionHeading, ConnectionList, OneConnection


def new_name(call: Call) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}", name := call.path("name")):
        fix = "use 1 to 64 letters, digits, `_` and `-`, starting with a letter or digit"
        raise Invalid(Problem("INVALID_NAME", f"{name[:80]!r} cannot be a name", fix))
    return name


def _connections(call: Call) -> Connections:
    return Connections(call.services, call.tenant)


def _checks(call: Call) -> Checks:
    return Checks(call.services.database, call.tenant, "connection")


async def _stored(call: Call, name: str) -> Connection | None:
    try:
        return await _connections(call).get(name)
    except NotFound:
        return None


async def _wanted(call: Call, name: str) -> Connection:
    limits, data = call.services.limits, await call.raw_body()
    given = parse_json(data or b"{}", "the request", limits)
    if isinstance(given, dict):
        given.pop("name", None)
    stored = await _stored(call, name) if HIDDEN.encode() in data else None
    filled = with_stored_credentials(given, stored) if stored else given
    connection = validated(AnyConnection, filled, limits).root
    if stored and filled != given:
        require_same_destination(connection, stored)
    return connection


@route("PUT", "/api/connections/{name}", "admin")
async def put_connection(call: Call[AnyConnection]) -> Reply[OneConnection]:
    """Add or replace a connection. One that names a command needs the service key.

    A credential that is sent as `[hidden]` stays as it is, unless the address changes.
    """
    name = new_name(call)
    connection = await _wanted(call, name)
    if connection.reaches_host and not call.caller.is_operator:
        raise Forbidden("only whoever runs sealflow may name a command or a file of its host: use the service key")
    details = {"name": name, "kind": connection.kind}
    writes = *_connections(call).put(name, connection), _checks(call).forget(name)
    await administer(call.services, call.caller, "connection.saved", details, *writes)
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
async def test_connection(call: Call) -> Reply[Check]:
    """Reach the service as a node would, changing nothing. Replies `{ok, message, advice}`."""
    name = call.path("name")
    connection = await _connections(call).get(name)
    check = check_of(*await probe(call.services, call.tenant, name, connection))
    if await _stored(call, name) == connection:
        await _checks(call).keep(name, check)
    return Reply(check)


@route("GET", "/api/admin/checks", "admin")
async def list_checks(call: Call) -> Reply[CheckList]:
    """The last test of each connection and model that has not been changed since, by name."""
    models = Checks(call.services.database, call.tenant, "model")
    return Reply({"connections": await _checks(call).all(), "models": await models.all()})


@route("DELETE", "/api/connections/{name}", "admin")
async def delete_connection(call: Call) -> Reply[Success]:
    """Delete a connection. Nodes that need it fail from then on."""
    name, connections = call.path("name"), _connections(call)
    if name not in await connections.summaries():
        raise NotFound(f"there is no connection '{name}'")
    writes = *connections.delete(name), _checks(call).forget(name)
    await administer(call.services, call.caller, "connection.deleted", {"name": name}, *writes)
    return Reply({"success": True})
