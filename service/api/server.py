"""Serves the API on a socket."""

import asyncio
import secrets
import socket
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager

import uvicorn

from sealflow.service.api.application import build_application
from sealflow.service.api.listening import Endpoint, url_of
from sealflow.service.api.open_requests import OpenRequests
from sealflow.service.runs.runtime import Runtime

_IDLE_SECONDS = 75
"""This is longer than clients and proxies keep an idle connection, as closing it first could reset their next request.
"""


@asynccontextmanager
async def serving(
    runtime: Runtime, listener: socket.socket, only: Collection[str] = (), *, key: str | None = None
) -> AsyncIterator[Endpoint]:
    key, open_requests = key or secrets.token_urlsafe(32), OpenRequests(runtime.services.supervisor)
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
    try:
        yield Endpoint(url_of(listener), key)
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
