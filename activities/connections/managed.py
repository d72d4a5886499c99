"""A tenant's connections. Each is encrypted whole, so nobody can pair its credentials with another address."""

from typing import Any, TypeVar

from sealflow.activities.connections.kinds import AnyConnection, Connection
from sealflow.activities.errors import NodeError
from sealflow.activities.node_api.attempt import attempt_of
from sealflow.activities.node_api.context import NodeContext
from sealflow.activities.services import Services
from sealflow.flows.errors import NotFound
from sealflow.flows.values import decode, encode
from sealflow.store.db.database import Write
from sealflow.store.definitions import Definitions

C = TypeVar("C", bound=Connection)
_VERSION = 2
"""The version of the stored form."""


class NoConnection(NodeError):
    """The tenant has no connection of that name."""


class Connections:
    """Reads and writes one tenant's connections: the whole of each in the vault, and a summary for listing."""

    def __init__(self, services: Services, tenant: str) -> None:
        self._vault = services.vault
        self._summaries = Definitions(services.database, "connection")
        self._tenant = tenant

    @classmethod
    def of(cls, context: NodeContext) -> "Connections":
        return cls(attempt_of(context).host.services, context.tenant)

    def put(self, name: str, connection: Connection) -> tuple[Write, Write]:
        summary = connection.model_dump_json(include={"kind", "description"})
        stored = {"version": _VERSION, **decode(connection.revealed())}
        sealed = self._vault.put(self._tenant, f"connection/{name}", encode(stored).decode())
        return self._summaries.put(self._tenant, name, summary), sealed

    def delete(self, name: str) -> tuple[Write, Write]:
        return self._summaries.delete(self._tenant, name), self._vault.delete(self._tenant, f"connection/{name}")

    async def get(self, name: str) -> Connection:
        if (document := await self._vault.get(self._tenant, f"connection/{name}")) is None:
            raise await self._summaries.absence(self._tenant, name)
        stored = decode(document)
        if stored.pop("version", 1) == 1:
            # Version 1 wrote this as true by default, so it does not show that an administrator trusts the server.
            stored.pop("trustAnnotations", None)
        return AnyConnection.model_validate(stored).root

    async def summaries(self) -> dict[str, dict[str, Any]]:
        """The `kind` and `description` of each connection, by name."""
        return {name: decode(summary) for name, summary in (await self._summaries.all(self._tenant)).items()}

    async def named(self, *kinds: str) -> list[str]:
        """The names of the connections of these kinds."""
        return [name for name, summary in (await self.summaries()).items() if summary["kind"] in kinds]


async def use_connection(context: NodeContext, name: str, kind: type[C]) -> C:
    """A connection for a node. From now on its credentials are masked in all that the node records."""
    try:
        connection = await Connections.of(context).get(name)
    except NotFound as error:
        raise NoConnection(str(error), permanent=True) from None
    if not isinstance(connection, kind):
        raise NodeError(
            f"the connection '{name}' is of the kind {connection.kind}, which is no use here", permanent=True
        )
    for credential in connection.credentials():
        context.mask(name, credential)
    return connection
