"""Stored secrets. A value goes in, and no route gives it back."""

import uuid
from datetime import datetime
from functools import partial
from typing import Annotated, Any

import msgspec
from pydantic import ConfigDict, Field, StringConstraints
from pydantic.alias_generators import to_camel

from sealflow.activities.masking import SHORTEST
from sealflow.flows.errors import Conflict, Forbidden, Invalid, Problem
from sealflow.flows.values import instant
from sealflow.service.access.administration import administer, retry_on_conflict
from sealflow.service.access.callers import Caller
from sealflow.service.api.lookups import visible_secrets
from sealflow.service.api.responses import Reply
from sealflow.service.api.routing import Call, Model, ShortList, route
from sealflow.service.replies.access import (
    KeyRotated,
    OneSecret,
    SecretHeading,
    SecretHeadingList,
    SecretList,
    SecretSaved,
)
from sealflow.service.replies.common import Confirmation
from sealflow.store.db.database import Duplicate, Write
from sealflow.store.keys.secrets import Scope, Secret, Secrets
from sealflow.store.saved_flows.versions import SavedFlows
from sealflow.tracing.lines import timestamp

_PATH = "/api/admin/workflow-secrets"
_READ_ONLY = ("id", "created_by", "created_at", "updated_at")
SecretName = Annotated[str, StringConstraints(pattern=r"^[\w.-]{1,128}$")]
Value = Annotated[str, StringConstraints(min_length=1, max_length=65_536)]
Host = Annotated[str, StringConstraints(to_lower=True, pattern=r"^((\*\.)?[\w.-]+|\[[0-9a-fA-F:]+\])(:\d+)?$")]


class SecretChange(Model):
    model_config = ConfigDict(alias_generator=to_camel)
    name: SecretName | None = None
    value: Value | None = None
    scope: Scope | None = Field(None, description="`global` is the whole tenant.")
    workflow_id: str | None = None
    group_id: str | None = None
    description: str | None = None
    allowed_node_types: tuple[str, ...] | None = None
    allowed_nodes: tuple[str, ...] | None = None
    allowed_users: tuple[str, ...] | None = None
    allowed_groups: tuple[str, ...] | None = None
    allowed_hosts: tuple[Host, ...] | None = Field(None, description="`host`, `host:port` or `*.domain`.")
    expires_at: datetime | None = None


class NewSecret(SecretChange):
    name: SecretName
    value: Value


class SecretFilter(ShortList):
    scope: Scope | None = None
    workflow_id: str | None = Field(None, alias="workflowId")
    group_id: str | None = Field(None, alias="groupId")
    search: str = ""


class Rotation(Model):
    all_tenants: bool = Field(False, alias="allTenants", description="Needs the service key.")


async def _changed(call: Call, secret: Secret, change: SecretChange) -> Secret:
    fields: dict[str, Any] = {"workflow_id": None, "group_id": None} if change.scope not in (None, secret.scope) else {}
    for name, value in change.model_dump(exclude_unset=True, exclude={"value"}).items():
        if name.startswith("allowed_"):
            fields[name] = value or ()
        elif value is not None or name not in ("name", "scope"):
            fields[name] = value
    if change.allowed_node_types:
        kinds = call.services.registry.node_types
        fields["allowed_node_types"] = tuple(kinds[n].name if n in kinds else n for n in change.allowed_node_types)
    if change.expires_at:
        fields["expires_at"] = instant(change.expires_at)
    secret = msgspec.structs.replace(secret, **fields, updated_at=timestamp())
    for scope, scope_id in (("workflow", secret.workflow_id), ("group", secret.group_id)):
        if (secret.scope == scope) != bool(scope_id):
            cause = f"the scope '{scope}' and `{scope}Id` go together"
            raise Invalid(Problem("INVALID_SCOPE", cause, "give both, or neither"))
    if change.workflow_id:
        saved_flow = await SavedFlows(call.services.database).get(call.tenant, change.workflow_id)
        # The request may have given the flow's slug.
        secret = msgspec.structs.replace(secret, workflow_id=saved_flow.id)
    return secret


async def _save(call: Call, action: str, secret: Secret, value: str, *first: Write) -> SecretSaved:
    if len(value) < SHORTEST:
        cause = f"a value of under {SHORTEST} characters cannot be masked in what a run records"
        raise Invalid(Problem("INVALID_VALUE", cause, "keep it in the flow's variables"))
    writes: tuple[Write, ...] = (
        *first,
        partial(secret.insert, call.tenant),
        call.services.vault.put(call.tenant, secret.vault_name, value),
    )
    try:
        await administer(call.services, call.caller, f"secret.{action}", msgspec.structs.asdict(secret), *writes)
    except Duplicate:
        raise Conflict(f"there is already a secret '{secret.name}' in this scope: change that one") from None
    return {"success": True, "secret": secret, "message": f"the secret '{secret.name}' was {action}"}


def _removal(call: Call, secret: Secret) -> tuple[Write, Write]:
    return partial(secret.delete, call.tenant), call.services.vault.delete(call.tenant, secret.vault_name)


async def _find(call: Call) -> Secret:
    return await Secrets(call.services.database).get(call.tenant, call.path("secretId"))


@route("POST", _PATH, "admin", replies={201: "The secret, without its value"})
async def create_secret(call: Call[NewSecret]) -> Reply[SecretSaved]:
    """Store a secret."""
    new = await call.body(_READ_ONLY)
    blank = Secret(id=str(uuid.uuid4()), name=new.name, created_by=call.caller.user_id, created_at=timestamp())
    return Reply(await _save(call, "created", await _changed(call, blank, new), new.value), 201)


@route("PUT", _PATH + "/{secretId}", "admin")
async def update_secret(call: Call[SecretChange]) -> Reply[SecretSaved]:
    """Change a secret. What is left out stays as it is."""
    change = await call.body(_READ_ONLY)

    async def update(guard: Write) -> SecretSaved:
        old = await _find(call)
        value = change.value or await call.services.vault.get(call.tenant, old.vault_name) or ""
        return await _save(call, "updated", await _changed(call, old, change), value, guard, *_removal(call, old))

    return Reply(await retry_on_conflict(call.services, call.tenant, update))


@route("DELETE", _PATH + "/{secretId}", "admin")
async def delete_secret(call: Call) -> Reply[Confirmation]:
    """Delete a secret."""
    secret = await _find(call)
    details = {"id": secret.id, "name": secret.name}
    await administer(call.services, call.caller, "secret.deleted", details, *_removal(call, secret))
    return Reply({"success": True, "message": f"the secret '{secret.name}' was deleted"})


@route("GET", _PATH + "/{secretId}", "admin")
async def read_secret(call: Call) -> Reply[OneSecret]:
    """One secret, without its value."""
    return Reply({"secret": await _find(call)})


@route("GET", _PATH, "admin")
async def list_secrets(call: Call[None, SecretFilter]) -> Reply[SecretList]:
    """The tenant's secrets, without their values."""
    wanted = call.query()
    exact = wanted.model_dump(include={"scope", "workflow_id", "group_id"}, exclude_none=True)
    secrets = [
        secret
        for secret in await Secrets(call.services.database).all(call.tenant)
        if all(getattr(secret, name) == value for name, value in exact.items())
        and wanted.search.lower() in f"{secret.name}\n{secret.description or ''}".lower()
    ]
    return Reply({"secrets": wanted.of(secrets), "total": len(secrets), **wanted.window})


@route("GET", "/api/workflows/secrets", "editor")
async def list_secret_names(call: Call[None, ShortList]) -> Reply[SecretHeadingList]:
    """The secrets that a flow's author may name."""
    secrets: list[SecretHeading] = [
        {
            "id": secret.id,
            "name": secret.name,
            "description": secret.description,
            "scope": secret.scope,
            "workflow_id": secret.workflow_id,
            "created_at": secret.created_at,
        }
        for secret in await visible_secrets(call)
    ]
    page = call.query()
    return Reply({"secrets": page.of(secrets), "total": len(secrets), **page.window})


@route("POST", _PATH + "/rotate", "admin")
async def rotate_key(call: Call[Rotation]) -> Reply[KeyRotated]:
    """Encrypt every stored value again, with the current encryption key."""
    vault, caller = call.services.vault, call.caller
    all_tenants = (await call.body()).all_tenants
    if all_tenants and not caller.is_operator:
        raise Forbidden("only the service key may act on all tenants")
    rotated = 0
    for tenant in await vault.tenants_to_rotate() if all_tenants else [call.tenant]:
        count = await call.services.database.write(partial(vault.rotate, tenant))
        await administer(call.services, Caller(tenant, caller.user_id, caller.email), "key.rotated", {"values": count})
        rotated += count
    return Reply({"success": True, "rotated": rotated})
