"""`Idempotency-Key`: a request that repeats a key of its user is not done again.

A key is claimed before its request is served, and the reply is stored before it is sent. If the process stops between
the two, nobody knows whether the change was made, so a repeat is refused. A request that starts a run has no such gap:
its key gives the run's id, which commits with the run.
"""

import asyncio
import hashlib
import logging
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from http import HTTPStatus

from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Message

from sealflow.flows.errors import Conflict, SealflowError, Unavailable
from sealflow.flows.values import LARGE_BYTES, decode, encode
from sealflow.service.api.responses import Reply, pieces_of
from sealflow.service.api.routing import Call
from sealflow.service.saved_flows.starting import derived_run_id
from sealflow.store.db.database import Unreachable
from sealflow.store.files.contents import PIECE_BYTES
from sealflow.store.keys.receipts import HELD_SECONDS, Receipt

_log = logging.getLogger(__name__)
_POLL_SECONDS = 0.1
_TIMEOUT_SECONDS = 30
_ERASED = "the request with this idempotency key was done, and an erasure has since removed its reply"


async def serve_once(call: Call) -> Response:
    route, key = call.route, call.request.headers.get("idempotency-key")
    if not key or route.method == "GET" or route.role is None:
        return await route.handler(call)
    call = replace(call, run_id=await keyed_run_id(call, "request", key))
    if route.idempotent:
        return await route.handler(call)
    name = hashlib.sha256(encode([call.caller.user_id, key])).hexdigest()
    receipt = Receipt(call.services.database, call.services.vault, call.tenant, name)
    async with _received(call) as (call, fingerprint):
        if await _claim(receipt):
            return await _serve(call, receipt, fingerprint)
    return await _replay(receipt, fingerprint)


async def keyed_run_id(call: Call, kind: str, key: str) -> str:
    """Return the id of the run that this user's key starts or joins."""
    runs, user_id = call.services.runs, call.caller.user_id
    # Keys were once shared by a tenant's users. A run that was started then is still joined by whoever started it.
    shared = derived_run_id(kind, call.tenant, key)
    run = await runs.find(call.tenant, shared)
    is_theirs = run.started_by in (None, user_id) if run else await runs.archived_as(call.tenant, shared)
    return shared if is_theirs else derived_run_id(kind, call.tenant, user_id or "", key)


@asynccontextmanager
async def _received(call: Call) -> AsyncIterator[tuple[Call, str]]:
    """Buffer the whole body, so that a stalled sender holds no key. Yields the call and its fingerprint."""
    route, request = call.route, call.request
    digest = hashlib.sha256(encode([request.method, request.url.path, request.url.query]))
    with tempfile.SpooledTemporaryFile(PIECE_BYTES) as spool:
        if route.body or route.raw_body:
            async for piece in call.pieces("file_bytes" if route.raw_body else "value_bytes"):
                digest.update(piece)
                spool.write(piece)
        spool.seek(0)

        async def receive() -> Message:
            piece = spool.read(PIECE_BYTES)
            return {"type": "http.request", "body": piece, "more_body": bool(piece)}

        yield replace(call, request=Request(request.scope, receive)), digest.hexdigest()


async def _claim(receipt: Receipt) -> bool:
    """Claim the key, waiting while another request holds it. Returns False if that request has completed."""
    for _ in range(round(_TIMEOUT_SECONDS / _POLL_SECONDS)):
        status = await receipt.claim()
        if status == "abandoned":
            raise Conflict(
                "outcome unknown: the server broke this request off the first time. "
                "See whether it took effect, and only then send it with a new idempotency key"
            )
        if status != "working":
            return status == "claimed"
        await asyncio.sleep(_POLL_SECONDS)
    raise Unavailable("the first request with this idempotency key is still being served: try again later")


async def _renew_later(receipt: Receipt) -> None:
    await asyncio.sleep(HELD_SECONDS / 5)
    await receipt.renew()


async def _serve(call: Call, receipt: Receipt, fingerprint: str) -> Response:
    """Serve a request and store its reply. A refusal frees the key, and any other failure lets the claim expire."""
    keeping = call.services.supervisor.repeat("idempotency_keys", lambda: _renew_later(receipt))
    try:
        response = await call.route.handler(call)
        if response.status_code < HTTPStatus.BAD_REQUEST:
            await _keep(receipt, fingerprint, response)
            return response
    except SealflowError as refusal:
        if not isinstance(refusal, Unreachable):
            await receipt.release()
        raise
    finally:
        keeping.cancel()
    await receipt.release()
    return response


async def _keep(receipt: Receipt, fingerprint: str, response: Response) -> None:
    """A large body is stored a piece in each commit, and the receipt then has the number of pieces in its place."""
    body: str | int = 0
    try:
        if int(response.headers.get("content-length", 0)) <= LARGE_BYTES:
            body = bytes(response.body).decode()
        else:
            for body, piece in enumerate(pieces_of(response), 1):
                await receipt.keep_piece(body, piece)
        await receipt.complete(encode([fingerprint, response.status_code, dict(response.headers), body]).decode())
    except SealflowError as error:
        _log.warning("could not keep the reply to a request that was done: %s", error)


async def _replay(receipt: Receipt, fingerprint: str) -> Response:
    if (kept := await receipt.reply()) is None:
        raise Conflict(_ERASED)
    first, status, headers, body = decode(kept)
    if first != fingerprint:
        raise Conflict("this idempotency key was used for another request: use a new one")
    headers["Idempotent-Replay"] = "true"
    if isinstance(body, str):
        return Response(body, status, headers)
    return await Reply.gathered(_kept_pieces(receipt, body), status, headers)


async def _kept_pieces(receipt: Receipt, count: int) -> AsyncIterator[bytes]:
    for number in range(1, count + 1):
        if (piece := await receipt.piece(number)) is None:
            raise Conflict(_ERASED)
        yield piece
