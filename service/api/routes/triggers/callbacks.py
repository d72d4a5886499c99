"""Calls to callback addresses. A call is acknowledged once it is on disk, whether or not its wait has begun."""

from http import HTTPStatus

from sealflow.activities.masking import MARK
from sealflow.activities.node_support.callbacks import CALLBACK_PATH
from sealflow.flows.values import decode, encode
from sealflow.service.api.responses import Refused, Reply, refuse
from sealflow.service.api.routing import Call, route
from sealflow.service.replies.common import Error
from sealflow.service.replies.triggers import CallbackAccepted
from sealflow.service.triggers.bodies import read_delivery
from sealflow.service.triggers.senders import delivery_id
from sealflow.store.triggers.callbacks import CallbackClosed, Callbacks

_REPLIES = {202: "The call is durable, or is a repeat", 410: "The address has been used, or its wait has ended"}


@route("POST", CALLBACK_PATH + "{token}", None, replies=_REPLIES, lenient=True)
async def call_back(call: Call) -> Reply[CallbackAccepted] | Refused[Error]:
    """Resume the wait on a callback address, with the body as its data. The address works once."""
    callbacks, token, headers = Callbacks(call.services.database), call.path("token"), call.request.headers
    await callbacks.require(token)
    body = await call.raw_body("webhook_bytes")
    payload = await read_delivery(body, headers, call.services.limits)
    delivery = delivery_id(headers, payload)
    # Many senders quote the address that they call.
    data = decode(encode(payload).replace(token.encode(), f"{MARK}callbackToken]".encode()))
    try:
        is_new = await callbacks.receive(token, encode(["id", delivery] if delivery else ["body", payload]), data)
    except CallbackClosed as error:
        return refuse({"error": str(error)}, HTTPStatus.GONE)
    return Reply({"accepted": True, "duplicate": not is_new}, HTTPStatus.ACCEPTED)
