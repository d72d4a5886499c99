"""Managing a flow's webhooks. A webhook's key is a credential, so only editors see it."""

from dataclasses import replace
from typing import Literal

from pydantic import Field

from sealflow.flows.errors import Invalid, Problem
from sealflow.flows.templates.rendering import references
from sealflow.service.access.administration import administer, retry_on_conflict
from sealflow.service.api.lookups import find_saved_flow
from sealflow.service.api.responses import Reply
from sealflow.service.api.routing import Call, Model, ShortList, route
from sealflow.service.replies.common import Confirmation
from sealflow.service.replies.triggers import WebhookInfo, WebhookList, WebhookSaved
from sealflow.store.db.database import Write
from sealflow.store.saved_flows.webhooks import Webhook, Webhooks

_READ_ONLY = ("id", "key", "url", "has_secret", "total_calls", "last_called_at", "created_at")


class WebhookSettings(Model):
    name: str = Field("webhook", min_length=1, max_length=200)
    response_mode: Literal["sync", "async"] = Field("sync", description="`async` replies once the run is accepted.")
    secret: str | None = Field(None, min_length=1, max_length=1000, description="Deliveries must be signed with it.")
    rate_limit_per_minute: int = Field(60_000, ge=1, le=10**9, description="Further deliveries get 429.")
    is_active: bool = True
    event: str | None = Field(
        None, min_length=1, max_length=200, description="Publish an event of this name, and do not start the flow."
    )
    correlation_key: str | None = Field(
        None, max_length=500, description="The event's key, as a template over the body: `{{payment.id}}`."
    )


def _check_event(webhook: Webhook) -> None:
    if webhook.correlation_key is None:
        return
    if webhook.event is None:
        cause, fix = "a correlation key belongs to an event", "give `event` too, or set the key to null"
    elif not any(references(webhook.correlation_key)):
        cause, fix = "the correlation key would be the same for every delivery", "write one like {{payment.id}}"
    else:
        return
    raise Invalid(Problem("INVALID_CORRELATION_KEY", cause, fix, field="correlation_key"))


def _describe(call: Call, webhook: Webhook) -> WebhookInfo:
    return {
        "id": webhook.id,
        "key": webhook.key,
        "name": webhook.name,
        "response_mode": webhook.response_mode,
        "event": webhook.event,
        "correlation_key": webhook.correlation_key,
        "rate_limit_per_minute": webhook.rate_limit_per_minute,
        "total_calls": webhook.total_calls,
        "last_called_at": webhook.last_called_at,
        "url": f"{call.request.base_url}api/v1/hooks/{webhook.key}",
        "has_secret": bool(webhook.signed),
        "is_active": bool(webhook.is_active),
        "created_at": webhook.created_at,
    }


async def _commit(call: Call, action: str, webhook: Webhook, *writes: Write) -> None:
    details = {"id": webhook.id, "workflow_id": webhook.workflow_id, "signed": bool(webhook.signed)}
    details |= {
        "is_active": bool(webhook.is_active),
        "event": webhook.event,
        "correlation_key": webhook.correlation_key,
    }
    await administer(call.services, call.caller, f"webhook.{action}", details, *writes)


async def _save(call: Call, action: str, webhook: Webhook, settings: WebhookSettings, *first: Write) -> WebhookSaved:
    changed = settings.model_dump(exclude={"secret"}, exclude_unset=True)
    vault, writes = call.services.vault, []
    if "secret" in settings.model_fields_set:
        changed["signed"], name = settings.secret is not None, webhook.vault_name
        writes = [vault.put(call.tenant, name, settings.secret) if settings.secret else vault.delete(call.tenant, name)]
    changed = {name: int(value) if isinstance(value, bool) else value for name, value in changed.items()}
    webhook = replace(webhook, **changed)
    _check_event(webhook)
    await _commit(call, action, webhook, *first, webhook.put, *writes)
    return {"success": True, "webhook": _describe(call, webhook)}


async def _find(call: Call) -> Webhook:
    saved_flow = await find_saved_flow(call)
    return await Webhooks(call.services.database).get(call.tenant, saved_flow.id, call.path("webhookId"))


@route("GET", "/api/workflows/{id}/webhooks", "editor")
async def list_webhooks(call: Call[None, ShortList]) -> Reply[WebhookList]:
    """A flow's webhooks, without their secrets."""
    webhooks = await Webhooks(call.services.database).of_flow(call.tenant, (await find_saved_flow(call)).id)
    page = call.query()
    described = [_describe(call, webhook) for webhook in page.of(webhooks)]
    return Reply({"webhooks": described, "total": len(webhooks), **page.window})


@route("POST", "/api/workflows/{id}/webhooks", "editor", replies={201: "The webhook"})
async def create_webhook(call: Call[WebhookSettings]) -> Reply[WebhookSaved]:
    """Give a flow an address at which it takes deliveries."""
    saved_flow, settings = await find_saved_flow(call), await call.body(_READ_ONLY)
    defaults = settings.model_dump(exclude={"secret", "is_active"})
    webhook = Webhook(tenant=call.tenant, workflow_id=saved_flow.id, **defaults)
    return Reply(await _save(call, "created", webhook, settings), 201)


@route("PATCH", "/api/workflows/{id}/webhooks/{webhookId}", "editor")
async def amend_webhook(call: Call[WebhookSettings]) -> Reply[WebhookSaved]:
    """Change a webhook, and keep its address. What is left out stays as it is."""
    settings = await call.body(_READ_ONLY)

    async def amend(guard: Write) -> WebhookSaved:
        return await _save(call, "updated", await _find(call), settings, guard)

    return Reply(await retry_on_conflict(call.services, call.tenant, amend))


@route("DELETE", "/api/workflows/{id}/webhooks/{webhookId}", "editor")
async def delete_webhook(call: Call) -> Reply[Confirmation]:
    """Remove a webhook."""
    webhook = await _find(call)
    await _commit(call, "deleted", webhook, webhook.delete, call.services.vault.delete(call.tenant, webhook.vault_name))
    return Reply({"success": True, "message": f"webhook '{webhook.name}' was deleted"})
