"""One session with each MCP server, shared by all runs: opened on first use, and again after the server dies.

Importing this imports the SDK, which is slow, so other modules import it late.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import replace
from random import Random
from typing import Any, TypeVar

from mcp import Client, MCPError
from mcp.shared.exceptions import ConnectionClosedError, RequestTimeoutError, SessionNotFoundError
from mcp.types import CallToolResult, Tool

from sealflow.activities.errors import NodeError, Throttled, describe
from sealflow.activities.net.sockets import sockets
from sealflow.activities.tools.mcp.servers import Server
from sealflow.activities.tools.mcp.sessions import KEY_NAME, Session, Unreachable, root_cause
from sealflow.flows.request_retries import RetryPolicy
from sealflow.flows.scheduler.codes import Reason
from sealflow.settings.config import Config

T = TypeVar("T")
_LISTING_SECONDS = 30
_RETRY_ONCE = RetryPolicy(max_attempts=1, initial_retry_delay=0.25)


class _Lost(NodeError):
    """The session ended during a request, which the server may or may not have acted on."""


class _Refused(NodeError):
    """The server answered a request with an error."""


class Pool:
    """Sends requests to MCP servers over shared sessions, and retries them where that is safe."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._current: dict[str, Session] = {}
        self._open: set[Session] = set()

    def _session(self, server: Server) -> Session:
        key, session = server.key, self._current.get(server.key)
        if session is None or session.retired:
            opened = session = self._current[key] = Session(self._config, server)

            def forget(_: object) -> None:
                self._open.discard(opened)
                if self._current.get(key) is opened:
                    del self._current[key]

            self._open.add(opened)
            opened.owner.add_done_callback(forget)
        return session

    async def _attempt(self, server: Server, work: Callable[[Session, Client], Awaitable[T]]) -> T:
        async with sockets().slot(server.tenant):
            return await self._in_session(server, work)

    async def _in_session(self, server: Server, work: Callable[[Session, Client], Awaitable[T]]) -> T:
        session, about = self._session(server), f"MCP server '{server.name}'"
        with session.in_use():
            client = await asyncio.shield(session.ready)
            try:
                return await work(session, client)
            except RequestTimeoutError:
                session.retire()
                raise _Lost(
                    f"{about} timed out after {server.settings.timeout_ms:g} ms", reason=Reason.TIMEOUT
                ) from None
            except (ConnectionClosedError, SessionNotFoundError) as error:
                session.retire()
                raise _Lost(f"lost {about}: {describe(root_cause(error))}{session.error_suffix()}") from None
            except MCPError as error:
                message = f"{about} refused: {error.message}{session.error_suffix()}"
                raise _Refused(message, **session.refusal) from None

    async def _request(self, server: Server, work: Callable[[Session, Client], Awaitable[T]]) -> T:
        """Make a request that may be repeated. Without a retry policy, a dead or busy server gets one more try."""
        failures, may_restart = 0, bool(server.settings.command)
        while True:
            try:
                return await self._attempt(server, work)
            except (_Lost, Unreachable, _Refused) as error:
                # A signal to the whole service ends a command too, even while it starts. That is not the call's fault.
                if may_restart and not (error.reason or isinstance(error, _Refused)):
                    may_restart = False
                    continue
                if "retryAfter" in error.details:
                    raise Throttled(str(error), **error.details) from None
                status = error.details.get("status")
                policy = server.retry or (_RETRY_ONCE if status or isinstance(error, _Lost) else None)
                if status == 401 and server.renew:
                    server = replace(server, request_auth=await server.renew(server.request_auth), renew=None)
                    continue
                transient = policy.covers(status, str(error)) if policy and status else not isinstance(error, _Refused)
                if not (policy and transient and failures < policy.max_attempts) or (error.reason and not server.retry):
                    raise
                await asyncio.sleep(policy.delay(failures, status, Random()))
            failures += 1

    async def tools(self, server: Server, *, fresh: bool = False) -> dict[str, Tool]:
        """A server's tools by name. Unless `fresh`, a recent listing will do."""

        async def listed(session: Session, client: Client) -> dict[str, Tool]:
            if fresh or time.monotonic() - session.listed_at >= _LISTING_SECONDS:
                await session.list_tools(client)
            return session.tools

        return await self._request(server, listed)

    async def call(self, server: Server, name: str, arguments: Any, key: str, *, repeatable: bool) -> CallToolResult:
        was_turned_away = False

        async def call_tool(session: Session, client: Client) -> CallToolResult:
            nonlocal was_turned_away
            meta: Any = {KEY_NAME: key}
            try:
                return await client.call_tool(name, arguments, meta=meta)
            finally:
                if was_turned_away := key in session.turned_away:
                    session.turned_away.remove(key)

        async def answering(session: Session, client: Client) -> Server:
            await session.list_tools(client)
            return session.server

        if repeatable:
            return await self._request(server, call_tool)
        # A server that died while idle is found by this, and not by the call, whose outcome would be unknown.
        server = await self._request(server, answering)
        try:
            return await self._attempt(server, call_tool)
        except _Refused as error:
            if was_turned_away and "retryAfter" in error.details:
                raise Throttled(str(error), **error.details) from None
            raise
        except _Lost as error:
            message = f"outcome unknown: '{name}' was called, and may not be repeated: {error}"
            raise NodeError(message, permanent=True, reason=Reason.OUTCOME_UNKNOWN) from None

    async def close(self) -> None:
        for session in self._open:
            session.retire()
            if not session.ready.done():
                session.owner.cancel()
        await asyncio.gather(*(session.owner for session in self._open), return_exceptions=True)


@asynccontextmanager
async def open_pool(config: Config) -> AsyncIterator[Pool]:
    pool = Pool(config)
    try:
        yield pool
    finally:
        await pool.close()
