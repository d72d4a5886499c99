"""Serves the API on a socket."""

import asyncio
import secrets
import socket
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager
from typing import NamedTuple

import uvicorn

from sealflow.flows.errors import SealflowError
from sealflow.service.api.application import build_application
from sealflow.service.api.open_requests import OpenRequests
from sealflow.service.runs.runtime import Runtime

_IDLE_SECONDS = 75
"""This is longer than clients and proxies keep an idle connection, as closing it first could reset their next request.
"""


class Endpoint(NamedTuple):
    url: str
    key: str


def listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET, backlog=4096
        )
    except (OSError, OverflowError) as error:
        raise SealflowError(f"cannot listen on {host}:{port}: {error}") from None
    # Connections inherit TCP_NODELAY. asyncio's loop would not set it, and each reply would wait 40 ms for an ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


@asynccontextmanager
async def serving(runtime: Runtime, listener: socket.socket, only: Collection[str] = ()) -> AsyncIterator[Endpoint]:
    key, open_requests = secrets.token_urlsafe(32), OpenRequests(runtime.services.supervisor)
    config = uvicorn.Config(
        build_application(runtime, key, open_requests, only),
        lifespan="off",
        ws="none",
        log_config=None,
        access_log=False,
        date_header=False,
        timeout_keep_alive=_IDLE_SECONDS,
    )
    config.load()
    server = uvicorn.Server(config)
    server.lifespan = config.lifespan_class(config)
    # `serve()` would take over the process's signals, and poll for its exit flag.
    await server.startup([listener])
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    try:
        yield Endpoint(f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}", key)
    finally:
        open_requests.close()
        for accepting in server.servers:
            accepting.close()
        # Streams are cut, and their viewers resume elsewhere. Other requests get a moment to finish.
        for connection in list(server.server_state.connections):
            connection.shutdown()
        if server.server_state.tasks:
            await asyncio.wait(server.server_state.tasks, timeout=0.5)
        for connection in list(server.server_state.connections):
            connection.transport.abort()
        if server.server_state.tasks:
            await asyncio.wait(server.server_state.tasks, timeout=0.5)
