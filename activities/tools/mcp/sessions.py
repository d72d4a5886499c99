"""One session with an MCP server, over any transport."""

import asyncio
import contextvars
import math
import os
import time
from collections import deque
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, TextIO

import anyio
import httpx2
from mcp import Client, MCPError, StdioServerParameters, stdio_client
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.types import Implementation, Tool
from yarl import URL

from sealflow.activities.errors import NodeError, describe
from sealflow.activities.net.guarded_httpx import client_over, guarded_transport
from sealflow.activities.net.sockets import idle_sessions
from sealflow.activities.net.throttling import retry_after
from sealflow.activities.net.tls import Trust
from sealflow.activities.tools.mcp.servers import Server
from sealflow.flows.templates.rendering import dig
from sealflow.flows.values import decode
from sealflow.settings.config import Config
from sealflow.supervision.children import dying_with_us

KEY_NAME = "sealflow/idempotencyKey"
_IDLE_SECONDS = 300
_MOST_PAGES = 100
_STDERR_BYTES = 2000


class Unreachable(NodeError):
    """No session could be opened."""


class _Bounded(httpx2.AsyncByteStream):
    def __init__(self, stream: Any, most: int) -> None:
        self._stream = stream
        self._left = most

    async def __aiter__(self) -> AsyncIterator[bytes]:
        async for piece in self._stream:
            self._left -= len(piece)
            if self._left < 0:
                raise httpx2.ReadError("the reply is over the limit (SEALFLOW_MAX_VALUE_BYTES)")
            yield piece

    async def aclose(self) -> None:
        await self._stream.aclose()


class Session:
    """One connection to an MCP server. A task of its own opens it, and closes it once it is retired or idle."""

    def __init__(self, config: Config, server: Server) -> None:
        self.ready: asyncio.Future[Client] = asyncio.get_running_loop().create_future()
        self.retired = False
        self.tools: dict[str, Tool] = {}
        self.listed_at = -math.inf
        self.server = replace(server, renew=None)  # The session outlasts the node that opened it.
        self._users = 0
        self._changed = asyncio.Event()
        self._stderr = b""
        self.status: int | None = None
        """The HTTP status of the last reply, if that was an error."""
        self.retry_after: float | None = None
        self.turned_away: deque[object] = deque(maxlen=100)
        """The keys of the calls that got a 429. `status` cannot tell which of several concurrent ones did."""
        # The SDK's contexts must be left by the task that entered them, which no node's task outlives.
        self.owner = asyncio.create_task(self._own(config), context=contextvars.Context())

    @contextmanager
    def in_use(self) -> Iterator[None]:
        self._users += 1
        self._changed.set()
        try:
            yield
        finally:
            self._users -= 1
            self._changed.set()

    def retire(self) -> None:
        """Take no new requests, and close after those under way."""
        self.retired = True
        self._changed.set()

    async def list_tools(self, client: Client) -> None:
        found: dict[str, Tool] = {}
        cursors: list[str | None] = [None]
        for _ in range(_MOST_PAGES):
            page = await client.list_tools(cursor=cursors[-1])
            found |= {tool.name: tool for tool in page.tools}
            # Empty text is a cursor like any other. A server that means the end by it gives it again.
            if page.next_cursor in cursors:
                self.tools, self.listed_at = found, time.monotonic()
                return
            cursors.append(page.next_cursor)
        raise NodeError(f"MCP server '{self.server.name}' lists more than {_MOST_PAGES} pages of tools", permanent=True)

    @property
    def refusal(self) -> dict[str, Any]:
        """The details for an error."""
        return {"status": self.status} | ({} if self.retry_after is None else {"retryAfter": self.retry_after})

    def error_suffix(self) -> str:
        text = self._stderr.decode(errors="replace").strip()
        return f". Its last output: {text}" if text else f" (HTTP {self.status})" if self.status else ""

    async def _own(self, config: Config) -> None:
        seconds, fault = self.server.settings.timeout_ms / 1000, None
        try:
            with anyio.fail_after(seconds) as starting:
                async with AsyncExitStack() as stack:
                    transport = await self._transport(config, stack)
                    about = Implementation(name="sealflow", version="1")
                    client = Client(transport, read_timeout_seconds=seconds, client_info=about, cache=None)
                    await stack.enter_async_context(client)
                    starting.deadline = math.inf
                    self.ready.set_result(client)
                    await self._until_retired()
        except Exception as error:
            fault = root_cause(error)
        finally:
            self.retired = True
            if not self.ready.done():
                cause = describe(fault) if fault else "sealflow is stopping"
                failure = Unreachable(
                    f"could not connect to MCP server '{self.server.name}': {cause}{self.error_suffix()}",
                    **self.refusal,
                )
                self.ready.set_exception(fault if isinstance(fault, NodeError) else failure)
                self.ready.exception()  # Nobody may be waiting any more.

    async def _until_retired(self) -> None:
        while self._users or not self.retired:
            self._changed.clear()
            if (is_idle := not self._users) and not idle_sessions().try_acquire(self.server.tenant):
                self.retired = True
                return
            try:
                await asyncio.wait_for(self._changed.wait(), _IDLE_SECONDS)
            except TimeoutError:
                self.retired = self.retired or not self._users
            finally:
                if is_idle:
                    idle_sessions().release(self.server.tenant)

    async def _transport(self, config: Config, stack: AsyncExitStack) -> Any:
        server, settings = self.server, self.server.settings
        if settings.command:
            env = settings.plain_env | {name: value.get_secret_value() for name, value in settings.env.items()}
            command = StdioServerParameters(command=settings.command, args=[*settings.args], env=env, cwd=settings.cwd)
            return _stdio(command, stack.enter_context(self._capturing_stderr()))
        # A result comes twice, as text and as a structure.
        url, most = str(URL(settings.url or "").extend_query(server.request_auth.query)), 2 * config.limits.value_bytes

        async def watch(response: httpx2.Response) -> None:
            """The SDK neither says which status it was refused with, nor bounds a reply that is not a stream."""
            if response.request.method == "POST" or settings.transport == "sse":  # A server need not take the others.
                self.status = response.status_code if response.is_error else None
                self.retry_after = retry_after(response.headers) if self.status in (429, 503) else None
                if self.status == 429 and response.request.method == "POST":
                    self.turned_away.append(dig(decode(response.request.content), ["params", "_meta", KEY_NAME]))
            if response.headers.get("content-encoding", "identity") != "identity":
                raise httpx2.ReadError("the reply is compressed, which was not asked for")
            if not response.headers.get("content-type", "").startswith("text/event-stream"):
                response.stream = _Bounded(response.stream, most)

        transport = guarded_transport(config, await (server.tls or Trust(settings.ca_certificate)).new_context())
        headers = server.request_auth.headers | {"Accept-Encoding": "identity"}
        http = client_over(transport, headers=headers, timeout=None, event_hooks={"response": [watch]})
        if settings.transport == "sse":
            return sse_client(url, httpx_client_factory=lambda *_, **__: http, max_sse_event_size=most)
        await stack.enter_async_context(http)
        return streamable_http_client(url, http_client=http, max_sse_event_size=most, keep_open_on_network_error=True)

    @contextmanager
    def _capturing_stderr(self) -> Iterator[TextIO]:
        """A server may print its credentials, so this goes into errors, which are masked, and never into our log."""
        loop, (reading, writing) = asyncio.get_running_loop(), os.pipe()

        def read() -> None:
            with suppress(BlockingIOError):
                self._stderr += os.read(reading, 2**16)
            if len(self._stderr) > _STDERR_BYTES:
                # Whole lines only: masking would miss a credential that was cut.
                self._stderr = self._stderr[-_STDERR_BYTES:].partition(b"\n")[2]

        os.set_blocking(reading, False)
        loop.add_reader(reading, read)
        try:
            with open(writing, "w") as pipe:
                yield pipe
        finally:
            loop.remove_reader(reading)
            read()
            os.close(reading)


@asynccontextmanager
async def _stdio(command: StdioServerParameters, stderr: TextIO) -> AsyncIterator[Any]:
    """Start a server that cannot outlive this process, even if it never notices that its input has closed."""
    with ExitStack() as ties:
        async with stdio_client(command, stderr) as streams:
            for group in _groups_writing_to(stderr):
                ties.enter_context(dying_with_us(-group))
            yield streams


def _groups_writing_to(pipe: TextIO) -> set[int]:
    """The SDK gives a server a process group of its own, but does not tell its id. Its standard error identifies it."""
    name, groups = f"pipe:[{os.fstat(pipe.fileno()).st_ino}]", set()
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if os.readlink(process / "fd/2") == name:
                groups.add(os.getpgid(int(process.name)))
    return groups - {os.getpgrp()}


def root_cause(error: BaseException) -> BaseException:
    if isinstance(error, BaseExceptionGroup):
        return root_cause(error.exceptions[0])
    return root_cause(error.__cause__) if isinstance(error, MCPError) and error.__cause__ else error
