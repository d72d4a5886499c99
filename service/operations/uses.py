"""Finds what would stop working if something of a tenant's were deleted."""

import asyncio
from collections.abc import AsyncIterator
from typing import Any

from sealflow.activities.services import Services
from sealflow.flows.errors import NotFound
from sealflow.flows.values import decode
from sealflow.service.access.callers import Caller
from sealflow.service.loading.references import Subject, refers_to
from sealflow.service.replies.resources import Use
from sealflow.store.definitions import Definitions
from sealflow.store.keys.secrets import Secrets
from sealflow.store.knowledge.collections import Collections
from sealflow.store.models.configurations import ModelConfigurations
from sealflow.store.saved_flows.versions import SavedFlow, SavedFlows

_FLOWS_AT_ONCE = 50


async def uses_of(services: Services, caller: Caller, subject: Subject, name: str) -> list[Use]:
    """The flows and settings that name something. A flow that is hidden from the caller is listed without its name."""
    flows, visibility = SavedFlows(services.database), caller.visibility(services.database)
    try:
        itself = await SavedFlows(services.database, visibility).get(caller.tenant, name) if subject == "flow" else None
    except NotFound:  # It may be that a deletion has lost its reply.
        return []
    names = {itself.id, itself.slug} if itself else {name}

    def is_user(document: Any) -> bool:
        return any(refers_to(document, subject, one) for one in names)

    uses: list[Use] = []
    async for active in _all_flows(flows, caller.tenant):
        has_draft = active.latest_version != active.version
        versions = [active, await flows.at(active, active.latest_version)] if has_draft else [active]
        runs_as_them = subject == "user" and active.created_by == name and active.is_active
        if active != itself and (runs_as_them or await asyncio.to_thread(is_user, [v.definition for v in versions])):
            uses.append({"kind": "flow", "name": None if await visibility.hidden_among([active.id]) else active.name})
    if caller.has("admin"):
        uses += [use async for use, document in _settings(services, caller.tenant) if is_user(document)]
    return uses


async def _all_flows(flows: SavedFlows, tenant: str) -> AsyncIterator[SavedFlow]:
    offset = 0
    while page := (await flows.page(tenant, limit=_FLOWS_AT_ONCE, offset=offset))[0]:
        offset += len(page)
        for saved_flow in page:
            yield saved_flow


async def _settings(services: Services, tenant: str) -> AsyncIterator[tuple[Use, Any]]:
    database = services.database
    for name, operator in (await Definitions(database, "operator").all(tenant)).items():
        yield {"kind": "operator", "name": name}, {"connection": decode(operator)["connection"]}
    for name, model in (await ModelConfigurations(database).all(tenant)).items():
        yield {"kind": "model", "name": name}, {"secret": model.get("secret")}
    for kind in ("knowledge base", "dataset"):
        for collection in await Collections(database, tenant, kind).all():
            yield {"kind": kind, "name": collection.name}, {"milvus": collection.settings.get("milvus")}
    for secret in await Secrets(database).all(tenant):
        yield {"kind": "secret", "name": secret.name}, {"allowedUsers": secret.allowed_users}
    yield {"kind": "settings", "name": tenant}, (await services.tenants.reload(tenant)).model_dump()
