"""Publishing events, in our own form or as CloudEvents."""

import base64
from urllib.parse import unquote

from pydantic import Field, RootModel

from sealflow.flows.errors import Invalid, Problem
from sealflow.flows.values import LARGE_BYTES
from sealflow.service.api.fields import validated
from sealflow.service.api.lookups import find_saved_flow
from sealflow.service.api.responses import Reply
from sealflow.service.api.routing import Call, Page, route
from sealflow.service.replies.triggers import (
    BatchAccepted,
    EventAccepted,
    EventReceipt,
    TriggerRefusal,
    TriggerRefusalList,
)
from sealflow.service.triggers import publishing
from sealflow.service.triggers.bodies import read_body
from sealflow.service.triggers.publishing import Publication
from sealflow.store.triggers.firings import Firings
from sealflow.supervision.large_values import aside_if

_MAX_BATCH_SIZE = 1000


class Batch(RootModel[list[Publication]]):
    root: list[Publication] = Field(max_length=_MAX_BATCH_SIZE)


async def _read(call: Call) -> list[Publication] | Publication:
    body = await call.raw_body()
    return await aside_if(len(body) > LARGE_BYTES, _parse, call, body)


def _parse(call: Call, body: bytes) -> list[Publication] | Publication:
    headers, limits = call.request.headers, call.services.limits
    content_type = headers.get("content-type", "")
    if "ce-specversion" in headers and not content_type.startswith("application/cloudevents"):
        attributes = {name[3:]: unquote(value) for name, value in headers.items() if name.startswith("ce-")}
        return validated(Publication, attributes | {"data": read_body(body, content_type, limits)})
    sent = read_body(body, "application/json", limits)
    events = validated(Batch, sent).root if isinstance(sent, list) else [validated(Publication, sent)]
    for event in events:
        if event.data_base64 is not None:
            try:
                data = base64.b64decode(event.data_base64, validate=True)
            except ValueError:
                raise Invalid(Problem("INVALID_DATA", "data_base64 is not base64", "send `data` instead")) from None
            event.data = read_body(data, event.datacontenttype, limits)
    return events if isinstance(sent, list) else events[0]


async def _publish(call: Call, sent: Publication, event_id: str | None) -> EventReceipt:
    event = sent.event(call.caller.user_id, event_id)
    return await publishing.publish(call.runtime, call.caller, event, sent.correlation_key)


@route("POST", "/api/events", "runner", replies={202: "The event is durable"}, idempotent=True)
async def publish(call: Call[Publication]) -> Reply[EventAccepted | BatchAccepted]:
    """Publish an event, or a list of them. It starts the flows that listen for it, and wakes the runs that wait.

    CloudEvents 1.0 are accepted in structured, batched and binary mode. `Idempotency-Key` stands in for `id`.
    """
    sent, key = await _read(call), call.request.headers.get("idempotency-key")
    if isinstance(sent, list):
        events = [await _publish(call, event, key and f"{key}/{index}") for index, event in enumerate(sent)]
        return Reply({"accepted": True, "events": events}, 202)
    return Reply[EventAccepted]({"accepted": True, **await _publish(call, sent, key)}, 202)


@route("GET", "/api/workflows/{id}/refusals", "viewer")
async def list_refusals(call: Call[None, Page]) -> Reply[TriggerRefusalList]:
    """The events and finished runs for which this flow did not start, newest first, each with the reason."""
    saved_flow, page = await find_saved_flow(call), call.query().window
    refusals: list[TriggerRefusal] = [
        {
            "trigger_type": "event" if firing.run is None else "workflow_finished",
            "source_execution_id": None if firing.run is None else firing.cause,
            "error": firing.error,
            "created_at": firing.created_at,
        }
        for firing in await Firings(call.services.database).refused(call.tenant, saved_flow.id, **page)
    ]
    return Reply({"refusals": refusals, **page})
