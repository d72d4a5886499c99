"""A tenant's limits, budgets and webhook."""

from functools import partial

from pydantic import Field, HttpUrl

from sealflow.flows.values import encode
from sealflow.service.access.administration import administer, retry_on_conflict
from sealflow.service.api.responses import Reply
from sealflow.service.api.routing import Call, Model, route
from sealflow.service.replies.access import CurrentSettings, SettingsSaved
from sealflow.service.replies.common import Success
from sealflow.store.access.tenants import TenantSettings, save_settings
from sealflow.store.db.database import Write
from sealflow.store.runs.notices import WEBHOOK


class Webhook(Model):
    url: HttpUrl
    secret: str | None = Field(None, description="Signs each notice, in `X-Webhook-Signature`.")


@route("GET", "/api/admin/settings", "admin")
async def read_settings(call: Call) -> Reply[CurrentSettings]:
    """The tenant's settings, such as its budgets, and whether it has a webhook for requests."""
    settings = await call.services.tenants.reload(call.tenant)
    return Reply({"settings": settings, "hasWebhook": await call.services.vault.get(call.tenant, WEBHOOK) is not None})


@route("PUT", "/api/admin/settings", "admin")
async def change_settings(call: Call[TenantSettings]) -> Reply[SettingsSaved]:
    """Change the tenant's settings. What is left out stays as it is, and null removes a setting."""
    change, tenants = await call.body(), call.services.tenants
    changed = {name: getattr(change, name) for name in change.model_fields_set}

    async def save(guard: Write) -> None:
        write = partial(save_settings, call.tenant, (await tenants.reload(call.tenant)).model_copy(update=changed))
        details = change.model_dump(exclude_unset=True)
        await administer(call.services, call.caller, "settings.changed", details, guard, write)

    await retry_on_conflict(call.services, call.tenant, save)
    return Reply({"success": True, "settings": await tenants.reload(call.tenant)})


@route("PUT", "/api/admin/request-webhook", "admin")
async def set_webhook(call: Call[Webhook]) -> Reply[Success]:
    """Have each approval and request for input announced to a URL. Like a secret, it cannot be read back."""
    webhook = await call.body()
    put = call.services.vault.put(call.tenant, WEBHOOK, encode(webhook.model_dump(mode="json")).decode())
    await administer(call.services, call.caller, "webhook.set", {"host": webhook.url.host}, put)
    return Reply({"success": True})


@route("DELETE", "/api/admin/request-webhook", "admin")
async def delete_webhook(call: Call) -> Reply[Success]:
    """Stop announcing requests."""
    await administer(
        call.services, call.caller, "webhook.deleted", {}, call.services.vault.delete(call.tenant, WEBHOOK)
    )
    return Reply({"success": True})
