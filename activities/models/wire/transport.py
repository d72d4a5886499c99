"""Carries the providers' libraries' requests on aiohttp, which reads a stream for a fraction of httpx's CPU time."""

from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from ssl import SSLContext

import aiohttp
import httpx2
from yarl import URL

from sealflow.activities.models.errors import ModelError
from sealflow.activities.models.wire.shortcut import TEXT_SHORTCUT, TextShortcut
from sealflow.activities.net.http import check_address
from sealflow.flows.scheduler.codes import Reason
from sealflow.flows.values import decode, encode
from sealflow.settings.config import Config

_CONNECT_SECONDS = 30
_SET_BY_AIOHTTP = ("host", "accept-encoding", "content-length", "transfer-encoding", "content-encoding")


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

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        url = URL(str(request.url), encoded=True)
        silence = request.extensions.get("timeout", {}).get("read")
        with _as_httpx_errors():
            if self.guarded:
                await check_address(self.config, url)
            response = await self.session.request(
                request.method,
                url,
                headers=[pair for pair in request.headers.multi_items() if pair[0] not in _SET_BY_AIOHTTP],
                data=memoryview(await request.aread()),
                allow_redirects=False,
                ssl=self.tls or True,
                timeout=aiohttp.ClientTimeout(sock_connect=_CONNECT_SECONDS, sock_read=silence),
            )
        if 300 <= response.status < 400:
            response.release()
            message = f"{url.host} answered with a redirect (HTTP {response.status}), which is not followed"
            raise ModelError(Reason.MODEL_REJECTED, f"{message}: give the URL that it leads to", status=response.status)
        headers = [pair for pair in response.raw_headers if pair[0].decode("latin-1").lower() not in _SET_BY_AIOHTTP]
        shortcut = TEXT_SHORTCUT.get(None) if response.ok else None
        body = _Body(response, self.config, shortcut if response.content_type != "application/json" else None)
        if shortcut and not body.shortcut:
            whole = await httpx2.Response(response.status, stream=body).aread()
            return httpx2.Response(200, headers={"Content-Type": "text/event-stream"}, content=_as_stream(whole))
        return httpx2.Response(response.status, headers=headers, stream=body)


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
    shortcut: TextShortcut | None

    async def __aiter__(self) -> AsyncIterator[bytes]:
        passed_on = 0
        with _as_httpx_errors():
            while data := await self.response.content.readany():
                for piece in self.shortcut.sift(data) if self.shortcut else (data,):
                    passed_on += len(piece)
                    self.config.limits.check("file_bytes", passed_on, "the size in bytes of the provider's response")
                    yield piece
        if self.shortcut and self.shortcut.rest:
            yield self.shortcut.rest

    async def aclose(self) -> None:
        """A connection that was read to its end is kept. Any other is closed, which stops the model."""
        self.response.release()
