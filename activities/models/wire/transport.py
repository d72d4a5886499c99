"""Carries the providers' libraries' requests on aiohttp, which reads a stream for a fraction of httpx's CPU time."""

import re
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from ssl import SSLContext

import aiohttp
import httpx2
from yarl import URL

from sealflow.activities.models.errors import ModelError
from sealflow.activities.net.http import check_address
from sealflow.activities.net.sockets import sockets
from sealflow.flows.scheduler.codes import Reason
from sealflow.flows.values import decode, encode
from sealflow.settings.config import Config
from sealflow.supervision.fair_share import TENANT

_CONNECT_SECONDS = 30
_SET_BY_AIOHTTP = ("host", "accept-encoding", "content-length", "transfer-encoding", "content-encoding")
_END_OF_COMPLETION = re.compile(rb'[\r\n]data: ?\[DONE\]|"finish_reason" ?: ?"[^"][^\r\n]*(\n\n|\r\r|\r\n\r\n)')
"""The end marker, or a whole event with a finish reason. Text cannot imitate either, as JSON escapes it."""
_LONGEST_EVENT = 65_536
_ASKS_FOR_STREAM = re.compile(rb'"stream": ?true')
"""Tells a completion from a request for embeddings, which the same client makes."""


@contextmanager
def _as_httpx_errors() -> Iterator[None]:
    try:
        yield
    except TimeoutError as error:
        raise httpx2.ReadTimeout("it did not answer in time") from error
    except aiohttp.ClientConnectorError as error:
        raise httpx2.ConnectError(str(error)) from error
    except (aiohttp.ClientError, OSError) as error:
        raise httpx2.ReadError(str(error)) from error


@dataclass
class Transport(httpx2.AsyncBaseTransport):
    session: aiohttp.ClientSession
    config: Config
    guarded: bool
    tls: SSLContext | None
    streams_chat_completions: bool = False
    """Many servers imitate that API loosely, so its replies need more care than the library gives them."""

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        url = URL(str(request.url), encoded=True)
        with _as_httpx_errors():
            if self.guarded:
                await check_address(self.config, url)
            response = await self._send(request, url)
        if 300 <= response.status < 400:
            response.release()
            message = f"{url.host} answered with a redirect (HTTP {response.status}), which is not followed"
            raise ModelError(Reason.MODEL_REJECTED, f"{message}: give the URL that it leads to", status=response.status)
        headers = [pair for pair in response.raw_headers if pair[0].decode("latin-1").lower() not in _SET_BY_AIOHTTP]
        body: httpx2.AsyncByteStream = _Body(response, self.config)
        if self.streams_chat_completions and response.ok and _ASKS_FOR_STREAM.search(request.content):
            if response.content_type == "application/json":
                whole = await httpx2.Response(response.status, stream=body).aread()
                return httpx2.Response(200, headers={"Content-Type": "text/event-stream"}, content=_as_stream(whole))
            body = _WholeCompletion(body)
        return httpx2.Response(response.status, headers=headers, stream=body)

    async def _send(self, request: httpx2.Request, url: URL) -> aiohttp.ClientResponse:
        """Make the request in one of the tenant's sockets, which it holds until the reply has been read or dropped."""
        silence = request.extensions.get("timeout", {}).get("read")
        pool, tenant, connection = sockets(), TENANT.get(), None
        await pool.acquire(tenant)
        try:
            response = await self.session.request(
                request.method,
                url,
                headers=[pair for pair in request.headers.multi_items() if pair[0] not in _SET_BY_AIOHTTP],
                data=memoryview(await request.aread()),
                allow_redirects=False,
                ssl=self.tls or True,
                timeout=aiohttp.ClientTimeout(sock_connect=_CONNECT_SECONDS, sock_read=silence),
            )
            if connection := response.connection:
                connection.add_callback(lambda: pool.release(tenant))
            return response
        finally:
            if not connection:
                pool.release(tenant)


def _as_stream(whole: bytes) -> bytes:
    """Some gateways answer a request for a stream with the whole completion."""
    completion = decode(whole)
    for choice in completion.get("choices") or ():
        delta = choice["delta"] = choice.pop("message")
        delta["tool_calls"] = [call | {"index": index} for index, call in enumerate(delta.get("tool_calls") or ())]
        choice["finish_reason"] = choice.get("finish_reason") or "stop"
    return b"data: %b\n\n" % encode(completion | {"object": "chat.completion.chunk"})


@dataclass
class _Body(httpx2.AsyncByteStream):
    response: aiohttp.ClientResponse
    config: Config

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        with _as_httpx_errors():
            while data := await self.response.content.readany():
                size += len(data)
                self.config.limits.check("file_bytes", size, "the size in bytes of the provider's response")
                yield data

    async def aclose(self) -> None:
        """A connection that was read to its end is kept. Any other is closed, which stops the model."""
        self.response.release()


@dataclass
class _WholeCompletion(httpx2.AsyncByteStream):
    """Fails a stream that just stops. The library would take half a reply for the whole one."""

    body: httpx2.AsyncByteStream

    async def __aiter__(self) -> AsyncIterator[bytes]:
        recent, ended = b"\n", False
        async for data in self.body:
            # A read may end anywhere, so the event that the last one ended in is searched again.
            recent = recent[max(recent.rfind(b"\ndata:"), 0) :][-_LONGEST_EVENT:] + data
            ended = ended or bool(_END_OF_COMPLETION.search(recent))
            yield data
        if not ended:
            raise httpx2.ReadError("the reply broke off before its end")

    async def aclose(self) -> None:
        await self.body.aclose()
