"""Publishes a webhook's delivery as an event."""

import uuid
from typing import Any

from sealflow.flows.errors import InvalidInput, Problem
from sealflow.flows.templates.rendering import MISSING, Reference, dig_trigger, parse
from sealflow.flows.values import as_text
from sealflow.service.replies.triggers import DeliveryPublished
from sealflow.service.saved_flows.starting import derived_run_id
from sealflow.store.db.database import Database
from sealflow.store.saved_flows.webhooks import Webhook
from sealflow.store.triggers.events import Events, Published

_LONGEST_NAME = 200


async def publish_delivery(
    database: Database, webhook: Webhook, delivery: str | None, payload: Any, sent: dict[str, Any]
) -> DeliveryPublished:
    """The trigger loop starts the flows that listen, as the sender is told nothing of them. Raises RateLimited."""
    name = _render(webhook.event or "", payload, sent)
    if len(name) > _LONGEST_NAME or "\0" in name:
        cause = f"the event's name has a NUL character, or more than {_LONGEST_NAME} characters"
        raise InvalidInput(Problem("INVALID_EVENT", cause, "send a plain name"))
    key = webhook.correlation_key and _render(webhook.correlation_key, payload, sent)
    if not delivery:
        webhook.check_rate(webhook.calls_this_minute + 1)  # A flood is refused here, without a write.
    # Only someone who knows the webhook's key can tell the id beforehand, and so publish an event in its place.
    event_id = derived_run_id("delivery", webhook.key, delivery) if delivery else str(uuid.uuid4())
    event = Published(f"webhook/{webhook.id}", event_id, name, {} if payload is None else payload, None)
    receipt = await Events(database).publish(webhook.tenant, event, key, webhook.count_call())
    return {"accepted": True, "eventId": event_id, "duplicate": receipt.duplicate}


def _render(template: str, payload: Any, sent: dict[str, Any]) -> str:
    return "".join(part if isinstance(part, str) else _value(part, payload, sent) for part in parse(template))


def _value(reference: Reference, payload: Any, sent: dict[str, Any]) -> str:
    path = reference.path[1:] if reference.path[0] == "trigger" else reference.path
    value = dig_trigger(payload, list(path), sent)
    if value not in (MISSING, None) and not isinstance(value, dict | list) and as_text(value).strip():
        return as_text(value)
    if reference.default is None:
        cause = f"the delivery has no text or number at '{reference.text}'"
        raise InvalidInput(Problem("MISSING_VALUE", cause, "send one, as the event needs it", field=reference.text))
    return reference.default
