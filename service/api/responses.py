"""JSON responses. A handler's return annotation names their models, so mypy checks what it builds."""

import asyncio
from collections.abc import AsyncIterable, Iterator, Mapping
from functools import cached_property
from itertools import zip_longest
from typing import Generic, TypeVar, cast

import msgspec
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from sealflow.flows.values import LARGE_BYTES, convert_model
from sealflow.service.audit.spilling import Spill, Spilled
from sealflow.service.replies.common import Error

JSON = "application/json"
ANY_MEDIA = "*/*"
T = TypeVar("T", covariant=True)


_MOST_HELD_BYTES = 4 * 1024 * 1024
_MARK = b"\0"
"""The place of a spilled value. No JSON has this byte."""


class _JsonResponse(Response, Generic[T]):
    """A large body is sent from nameless temporary files, so that slow readers hold no memory."""

    def __init__(self, content: T, status: int = 200, headers: Mapping[str, str] | None = None) -> None:
        spilled: list[Spilled] = []

        def mark(value: object) -> object:
            if not isinstance(value, Spilled):
                return convert_model(value)
            spilled.append(value)
            return msgspec.Raw(_MARK)

        data = msgspec.json.encode(content, enc_hook=mark)
        super().__init__(data, status, headers, JSON)
        self._parts: list[bytes | Spilled] = []
        if spilled or len(data) > _MOST_HELD_BYTES:
            spill = Spill(_MOST_HELD_BYTES)
            for text, value in zip_longest(data.split(_MARK) if spilled else [data], spilled):
                self._parts += filter(None, (spill.take(text) or text, value))
            self.headers["content-length"] = str(len(data) + sum(value.size - len(_MARK) for value in spilled))
            del self.body

    @cached_property
    def body(self) -> bytes:  # type: ignore[override]
        return b"".join(self._pieces())

    def _pieces(self) -> Iterator[bytes]:
        for part in self._parts:
            yield from part.pieces() if isinstance(part, Spilled) else (part,)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if not self._parts:
            await super().__call__(scope, receive, send)
            return
        await send({"type": "http.response.start", "status": self.status_code, "headers": self.raw_headers})
        for piece in self._pieces():
            await send_in_slices(send, piece)
        await send({"type": "http.response.body", "body": b""})


async def send_in_slices(send: Send, piece: bytes) -> None:
    """Send part of a body. The server would keep a copy of all that a slow reader has not yet taken."""
    for start in range(0, len(piece), LARGE_BYTES):
        await send({"type": "http.response.body", "body": piece[start : start + LARGE_BYTES], "more_body": True})
        await asyncio.sleep(0)


class Reply(_JsonResponse[T]):
    """A successful response with a JSON body of the model `T`."""

    @classmethod
    def encoded(cls, content: bytes) -> "Reply[T]":
        return cls(cast(T, msgspec.Raw(content)))

    @classmethod
    async def gathered(cls, pieces: AsyncIterable[bytes], status: int, headers: Mapping[str, str]) -> "Reply[T]":
        """A reply whose JSON is read in pieces. `headers` must have its length."""
        reply, spill = cls(cast(T, None), status, headers), Spill()
        reply._parts = [spill.take(piece) or piece async for piece in pieces]
        del reply.body
        return reply


def pieces_of(response: Response) -> Iterator[bytes]:
    """Yield a body that is not streamed, in pieces of at most `LARGE_BYTES`."""
    parts = response._pieces() if isinstance(response, _JsonResponse) and response._parts else [bytes(response.body)]
    for part in parts:
        for start in range(0, len(part), LARGE_BYTES):
            yield part[start : start + LARGE_BYTES]


class Refused(_JsonResponse[T]):
    """An error response. Any route may return an `Error`, so a handler that only raises need not name it."""


def refuse(error: Error, status: int, headers: Mapping[str, str] | None = None) -> Refused[Error]:
    return Refused(error, status, headers)
