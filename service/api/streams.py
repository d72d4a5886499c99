"""A run's events over HTTP. What is sent is the journal's own bytes."""

import asyncio
import logging
from collections.abc import AsyncIterator, Collection

from sse_starlette import EventSourceResponse
from sse_starlette.sse import SendTimeoutError
from starlette.responses import Response
from starlette.types import Message, Receive, Scope, Send

from sealflow.flows.errors import Invalid, NotFound, Problem
from sealflow.flows.values import LARGE_BYTES
from sealflow.service.api.responses import send_in_slices
from sealflow.service.api.routing import Call
from sealflow.store.errors import IntegrityError
from sealflow.store.runs.records import RunRecord
from sealflow.supervision.large_values import aside_if
from sealflow.tracing.seal import SignedExecutionTrace

_log = logging.getLogger(__name__)
SSE = "text/event-stream"
NDJSON = "application/x-ndjson"
RUN_MEDIA = (SSE, NDJSON)
_STALLED_SECONDS = 60
"""A viewer that reads nothing for this long is dropped, and can resume."""


class _Stream(EventSourceResponse):
    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        turn = asyncio.Lock()  # A keep-alive must not come between two slices of an event.

        async def send_whole(message: Message) -> None:
            async with turn:
                if len(message.get("body", b"")) > LARGE_BYTES:
                    await send_in_slices(send, message["body"])
                else:
                    await send(message)

        try:
            await super().__call__(scope, receive, send_whole)
        except SendTimeoutError:
            _log.info("dropped a viewer that had stopped reading")


def last_event_id(call: Call) -> int | None:
    last_seen = call.request.headers.get("last-event-id", "").strip()
    if last_seen and not (last_seen.isascii() and last_seen.isdecimal() and len(last_seen) < 19):
        raise Invalid(Problem("INVALID_LAST_EVENT_ID", "Last-Event-ID is not an event's seq", "send the last `id`"))
    return int(last_seen) if last_seen else None


def stream_run(call: Call, run: RunRecord, until: Collection[str] = ()) -> Response:
    """Stream a run's events as SSE or NDJSON, by `Accept`, from the start or after `Last-Event-ID`."""
    seq = 0 if (seen := last_event_id(call)) is None else seen + 1
    if run.fault:
        raise IntegrityError(run.fault)
    if run.seal and seq > SignedExecutionTrace.parse(run.seal).event_count:
        return Response(status_code=204)
    as_sse = SSE in call.request.headers.get("accept", "")
    call.will_show(run)
    watches_another = bool(call.shown_runs) and not call.caller.has("admin")

    async def pieces() -> AsyncIterator[bytes]:
        try:
            async for first, lines in call.services.journal.follow(run, seq, until):
                # A run that calls a hidden flow is hidden from that event on.
                if watches_another and any(b'"flowDigest"' in line for line in lines):
                    await call.check_shown()
                yield await aside_if(sum(map(len, lines)) > LARGE_BYTES, _framed, first, lines, as_sse)
        except (IntegrityError, NotFound):
            return  # The stream ends without a seal, and a reconnect gets the error.
        # Closing costs far more than sending, so every other viewer gets the last events first.
        await asyncio.sleep(0)

    return event_stream(call, pieces(), SSE if as_sse else NDJSON, {"X-Execution-Id": run.id})


def event_stream(
    call: Call, pieces: AsyncIterator[bytes], media_type: str, headers: dict[str, str] | None = None
) -> Response:
    """Return a streaming response with keep-alives."""
    return _Stream(
        pieces,
        media_type=media_type,
        # With the library's X-Accel-Buffering, this keeps proxies from buffering or compressing the stream.
        headers={"Cache-Control": "no-store, no-transform", **(headers or {})},
        ping=call.runtime.config.keepalive_seconds,
        ping_message_factory=lambda: b": keep-alive\n\n" if media_type == SSE else b"\n",  # type: ignore[arg-type, return-value]
        send_timeout=_STALLED_SECONDS,
    )


def _framed(first: int, lines: list[bytes], as_sse: bool) -> bytes:
    if not as_sse:
        return b"\n".join([*lines, b""])
    parts: list[bytes] = []
    for seq, line in enumerate(lines, first):
        start = line.index(b'"type":"') + len(b'"type":"')
        parts += b"id: %d\nevent: %b\ndata: " % (seq, line[start : line.index(b'"', start)]), line, b"\n\n"
    return b"".join(parts)
