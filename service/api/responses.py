"""JSON responses. A handler's return annotation names their models, so mypy checks what it builds."""

from collections.abc import Mapping
from contextlib import ExitStack, suppress
from tempfile import TemporaryFile
from typing import BinaryIO, Generic, TypeVar, cast

import msgspec
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from sealflow.flows.values import LARGE_BYTES, encode
from sealflow.service.replies.common import Error

JSON = "application/json"
ANY_MEDIA = "*/*"
T = TypeVar("T", covariant=True)


_MOST_HELD_BYTES = 4 * 1024 * 1024


def _spooled(body: bytes | memoryview) -> BinaryIO | None:
    """A file with the body, or None if the disk has no room for it."""
    with suppress(OSError), ExitStack() as on_failure:
        spool = on_failure.enter_context(TemporaryFile())
        spool.write(body)
        spool.seek(0)
        on_failure.pop_all()
        return spool
    return None


class _JsonResponse(Response, Generic[T]):
    def __init__(self, content: T, status: int = 200, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(encode(content), status, headers, JSON)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Send a large body from a nameless temporary file, so that slow readers hold no memory."""
        if len(self.body) <= _MOST_HELD_BYTES or not (spool := _spooled(self.body)):
            await super().__call__(scope, receive, send)
            return
        self.body = b""
        with spool:
            await send({"type": "http.response.start", "status": self.status_code, "headers": self.raw_headers})
            while piece := spool.read(LARGE_BYTES):
                await send({"type": "http.response.body", "body": piece, "more_body": True})
        await send({"type": "http.response.body", "body": b""})


class Reply(_JsonResponse[T]):
    """A successful response with a JSON body of the model `T`."""

    @classmethod
    def encoded(cls, content: bytes) -> "Reply[T]":
        return cls(cast(T, msgspec.Raw(content)))


class Refused(_JsonResponse[T]):
    """An error response. Any route may return an `Error`, so a handler that only raises need not name it."""


def refuse(error: Error, status: int, headers: Mapping[str, str] | None = None) -> Refused[Error]:
    return Refused(error, status, headers)
