"""Sessions on outside databases, pooled for each connection."""

import asyncio
import ssl
import tempfile
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any, NamedTuple

import msgspec

from sealflow.activities.connections.kinds import DatabaseConnection
from sealflow.activities.connections.mysql import connect_mysql
from sealflow.activities.errors import NodeError
from sealflow.activities.extras import import_late
from sealflow.activities.net.outbound import Guard
from sealflow.activities.net.sockets import idle_sessions, sockets
from sealflow.activities.net.tls import Trust, unchecked_context
from sealflow.activities.services import Resources
from sealflow.activities.user_code.current import check_host
from sealflow.flows.scheduler.codes import Reason
from sealflow.settings.config import Config
from sealflow.supervision.tasks import spawn

_IDLE_SECONDS = 60


class _Driver(NamedTuple):
    module: str
    extra: str
    connect: Callable[[Any, DatabaseConnection, list[str]], Awaitable[Any]]
    """Opens a session, given the module, the connection, and the addresses that the outbound guard permits."""
    ping: Callable[[Any], Awaitable[Any]]


async def _connect_postgres(psycopg: Any, connection: DatabaseConnection, addresses: list[str]) -> Any:
    with tempfile.NamedTemporaryFile("w") as authorities:
        trust = {}
        if connection.ssl_mode == "verify-full":
            print(connection.ca_certificate or "", file=authorities, flush=True)
            system = ssl.get_default_verify_paths().cafile or "system"
            trust["sslrootcert"] = authorities.name if connection.ca_certificate else system
        return await psycopg.AsyncConnection.connect(
            host=",".join([connection.host] * len(addresses)),
            hostaddr=",".join(addresses),
            port=connection.port,
            dbname=connection.database,
            user=connection.user,
            password=connection.password.get_secret_value(),
            sslmode=connection.ssl_mode,
            # libpq would otherwise offer this machine's own certificate or Kerberos ticket.
            sslcertmode="disable",
            gssencmode="disable",
            require_auth="!gss,!sspi",
            # A pooler such as PgBouncer refuses startup options, and loses prepared statements between transactions.
            prepare_threshold=None,
            application_name="sealflow",
            client_encoding="utf8",
            autocommit=True,
            **trust,
        )


async def _connect_oracle(oracledb: Any, connection: DatabaseConnection, addresses: list[str]) -> Any:
    verifies = connection.ssl_mode == "verify-full"
    session = await oracledb.connect_async(
        # The certificate is checked against the name, and no other machine that the name came to mean would pass.
        host=connection.host if verifies else addresses[0],
        port=connection.port,
        service_name=connection.database,
        user=connection.user,
        password=connection.password.get_secret_value(),
        protocol="tcp" if connection.ssl_mode == "disable" else "tcps",
        ssl_context=await Trust(connection.ca_certificate).new_context() if verifies else unchecked_context(),
        ssl_server_dn_match=verifies,
    )
    session.call_timeout = connection.timeout_ms
    return session


_DRIVERS = {
    "postgresql": _Driver("psycopg", "postgres", _connect_postgres, lambda session: session.execute("")),
    "mysql": _Driver("pymysql", "mysql", connect_mysql, lambda session: session.ping()),
    "oracle": _Driver("oracledb", "oracle", _connect_oracle, lambda session: session.ping()),
}


@dataclass
class _Pool:
    tenant: str
    slots: asyncio.Semaphore
    idle: list[tuple[float, Any]] = field(default_factory=list)
    """Sessions with the time of their return, oldest first."""

    async def put_back(self, session: Any) -> None:
        if idle_sessions().try_acquire(self.tenant):
            self.idle.append((time.monotonic(), session))
        else:
            await _close(session)

    def take_idle(self, position: int) -> Any:
        idle_sessions().release(self.tenant)
        return self.idle.pop(position)[1]

    async def close_idle(self, seconds: float) -> None:
        while self.idle and self.idle[0][0] <= time.monotonic() - seconds:
            await _close(self.take_idle(0))


async def _close(session: Any) -> None:
    with suppress(Exception):  # The session is being discarded, often because it is broken.
        await session.close()


@asynccontextmanager
async def _open_pools(config: Config) -> AsyncIterator[dict[tuple[str, DatabaseConnection], _Pool]]:
    pools: dict[tuple[str, DatabaseConnection], _Pool] = {}

    async def close_idle(seconds: float) -> None:
        for pool in list(pools.values()):
            await pool.close_idle(seconds)

    async def sweep() -> None:
        while True:
            await asyncio.sleep(_IDLE_SECONDS / 2)
            await close_idle(_IDLE_SECONDS)

    sweeper = spawn("closing idle database sessions", sweep())
    try:
        yield pools
    finally:
        sweeper.cancel()
        await close_idle(0)


@asynccontextmanager
async def database_session(resources: Resources, tenant: str, connection: DatabaseConnection) -> AsyncIterator[Any]:
    """Borrow the driver's own async connection. Its errors become NodeErrors, and after any error it is closed."""
    check_host(connection.host, connection.port)
    driver = _DRIVERS[connection.kind]
    module = await import_late(driver.module, driver.extra)
    pools = await resources.get(_open_pools)
    pool = pools.setdefault((tenant, connection), _Pool(tenant, asyncio.Semaphore(connection.pool_size)))
    async with pool.slots, sockets().slot(tenant):
        session = await _take(resources.config, pool, module, connection)
        try:
            yield session
        except BaseException as error:
            await _close(session)
            if isinstance(error, module.Error):
                permanent = isinstance(error, module.ProgrammingError | module.DataError)
                # A connection that breaks says nothing of whether the statement was committed.
                reason = Reason.NO_REPLY if isinstance(error, module.OperationalError | module.InterfaceError) else None
                raise NodeError(f"the database refused: {error}", permanent=permanent, reason=reason) from None
            raise
        await pool.put_back(session)


async def _take(config: Config, pool: _Pool, module: Any, connection: DatabaseConnection) -> Any:
    driver, seconds = _DRIVERS[connection.kind], connection.timeout_ms / 1000
    while pool.idle:
        session = pool.take_idle(-1)
        with suppress(module.Error, TimeoutError):
            async with asyncio.timeout(seconds):
                await driver.ping(session)
            return session
        await _close(session)
    try:
        async with asyncio.timeout(seconds):
            addresses = await Guard.of(config).resolve(connection.host, connection.port)
            return await driver.connect(module, connection, addresses)
    except (module.Error, OSError) as error:
        cause = str(error) or f"no answer in {connection.timeout_ms} ms"
        raise NodeError(f"could not connect to {connection.host}:{connection.port}: {cause}") from None


def as_json(value: Any) -> Any:
    """A value from a database as JSON. A decimal that a JSON reader would round becomes text."""
    if isinstance(value, Decimal) and value.is_finite():
        if value == value.to_integral_value():
            return int(value)
        return float(value) if Decimal(repr(float(value))) == value else str(value)
    if isinstance(value, list | tuple):
        return [as_json(item) for item in value]
    return msgspec.to_builtins(value, enc_hook=str)
