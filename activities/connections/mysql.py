"""Sessions on MySQL. Its driver blocks, so each call is made on a thread."""

import asyncio
import socket
from typing import Any, NamedTuple

from sealflow.activities.connections.kinds import DatabaseConnection
from sealflow.activities.net.tls import Trust, unchecked_context


class Session(NamedTuple):
    connection: Any

    async def ping(self) -> None:
        await asyncio.to_thread(self.connection.ping, False)

    async def close(self) -> None:
        await asyncio.to_thread(self.connection.close)


async def connect_mysql(pymysql: Any, settings: DatabaseConnection, addresses: list[str]) -> Session:
    seconds = settings.timeout_ms / 1000
    tls: dict[str, Any] = {"ssl_disabled": True}
    if settings.ssl_mode != "disable":
        verifies = settings.ssl_mode == "verify-full"
        tls = {"ssl": await Trust(settings.ca_certificate).new_context() if verifies else unchecked_context()}

    def connect() -> Session:
        connection = pymysql.Connection(
            host=settings.host,
            database=settings.database,
            user=settings.user,
            password=settings.password.get_secret_value().encode(),
            charset="utf8mb4",
            cursorclass=pymysql.cursors.SSCursor,
            read_timeout=2 * seconds,
            # The server must read quotes as the check of a statement does.
            sql_mode="",
            init_command=f"SET max_execution_time = {settings.timeout_ms:d}",
            defer_connect=True,
            **tls,
        )
        # To the address that the guard passed. The name serves only to check the certificate.
        connection.connect(socket.create_connection((addresses[0], settings.port), seconds))
        return Session(connection)

    return await asyncio.to_thread(connect)
