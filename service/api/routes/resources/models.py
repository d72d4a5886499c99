"""A tenant's named models. A key goes in, and no route gives it back."""

from typing import Any, cast
from urllib.parse import urlsplit

from pydantic import Field
from pydantic.json_schema import SkipJsonSchema

from sealflow.activities.masking import SHORTEST
from sealflow.activities.models.endpoints import CONFIGURATION_NAME
from sealflow.activities.models.providers import providers, split_name
from sealflow.activities.models.references import AUTO, ModelRef
from sealflow.flows.errors import Invalid, NotFound, Problem
from sealflow.service.access.administration import administer, retry_on_conflict
from sealflow.service.api.responses import Reply
from sealflow.service.api.routes.resources.collections import start_node
from sealflow.service.api.routing import Call, route
from sealflow.service.audit.traces import summary_of
from sealflow.service.operations.checks import Checks, check_of
from sealflow.service.replies.common import Success
from sealflow.service.replies.resources import Check, ModelList, ModelSaved, NamedModel
from sealflow.store.audit.log import AuditLog
from sealflow.store.db.database import Write
from sealflow.store.models.configurations import ModelConfigurations, vault_name

_PATH = "/api/admin/models/{name}"
_FREE_TO_CHANGE = {"model", "parameters", "timeoutSeconds", "api", "apiVersion"}
_LOGGED = ("provider", "model", "secret", "hasKey")
_WITHOUT_WAITING = {"timeoutSeconds": 30, "retries": {"maxAttempts": 0}}


class Configuration(ModelRef):
    model: str = Field(min_length=1, description="`provider:name`, or the name alone with `provider` or `url`.")
    api_key: str | None = Field(None, min_length=SHORTEST, description="Kept encrypted. Or name a `secret`.")
    retries: None = Field(None, description="Retries are the node's to set.")
    has_key: SkipJsonSchema[bool] = Field(False, exclude=True)


def _describe(name: str, stored: dict[str, Any]) -> NamedModel:
    return cast(NamedModel, {"name": name, **stored})


@route("GET", "/api/models", "runner or viewer")
async def list_models(call: Call) -> Reply[ModelList]:
    """The tenant's named models, the operator's default, and the providers."""
    found = await ModelConfigurations(call.services.database).all(call.tenant)
    public = ("provider", "model")
    models = [
        _describe(name, stored if call.caller.has("admin") else {field: stored[field] for field in public})
        for name, stored in found.items()
    ]
    return Reply({"models": models, "default": call.services.config.model or None, "providers": [*providers()]})


def _to_store(given: Configuration) -> dict[str, Any]:
    prefix, model = split_name(given.model)
    provider = given.provider or prefix or (given.url and "compatible")
    if not provider:
        raise Invalid(Problem("MISSING_PROVIDER", "the model has no provider", f"write `provider:{model}`"))
    # A gateway's own name for a model may begin with a provider's. Any other server would be sent another's key.
    if prefix not in (None, provider) and not providers()[provider].self_hosted:
        cause = f"the model is one of {prefix}, but `provider` is {provider}"
        raise Invalid(Problem("INVALID_PROVIDER", cause, "name one provider, or `compatible` for a gateway"))
    if given.url and providers()[provider].uses_machine_identity:
        raise Invalid(Problem("INVALID_URL", f"a {provider} model takes no URL", "remove `url`"))
    return given.model_dump(mode="json", exclude_defaults=True, exclude={"api_key"}) | {
        "provider": provider,
        "model": model if prefix == provider else given.model,
        "hasKey": bool(given.api_key or (given.has_key and not given.secret)),
    }


async def _stored_key(call: Call, name: str, changed: dict[str, Any]) -> str:
    """Keeping the key for another destination would let whoever changes the address have it sent there."""
    old = await ModelConfigurations(call.services.database).find(call.tenant, name) or {}
    key = await call.services.vault.get(call.tenant, vault_name(name))
    if not key or any(old.get(field) != changed.get(field) for field in {*old, *changed} - _FREE_TO_CHANGE):
        cause = "a stored key is not kept when the provider or the address changes" if key else "no key is stored"
        raise Invalid(Problem("MISSING_APIKEY", cause, "give `apiKey` again"))
    return key


def _checks(call: Call) -> Checks:
    return Checks(call.services.database, call.tenant, "model")


async def _find(call: Call) -> dict[str, Any]:
    name, configurations = call.path("name"), ModelConfigurations(call.services.database)
    if CONFIGURATION_NAME.fullmatch(name) and (stored := await configurations.find(call.tenant, name)):
        return stored
    raise NotFound(f"there is no model '{name}'")


@route("PUT", _PATH, "admin")
async def save_model(call: Call[Configuration]) -> Reply[ModelSaved]:
    """Name a model, or replace one whole. The one named `default` is the tenant's `auto`.

    With `hasKey` and no `apiKey` the stored key stays, unless the provider or the address changes.
    """
    name, given, services = call.path("name"), await call.body(read_only={"name"}), call.services
    if name == AUTO or not CONFIGURATION_NAME.fullmatch(name):
        fix = f"use up to 100 letters, digits, dots, hyphens and underscores, other than '{AUTO}'"
        raise Invalid(Problem("INVALID_NAME", "that cannot be the name of a model", fix))
    stored, place = _to_store(given), (call.tenant, vault_name(name))
    # The log is never erased, and a URL or a parameter may hold a credential.
    details = {"name": name} | {field: stored[field] for field in _LOGGED if field in stored}
    host = {"host": urlsplit(given.url).hostname} if given.url else {}

    async def save(guard: Write) -> None:
        key = given.api_key or (stored["hasKey"] and await _stored_key(call, name, stored))
        writes = (
            ModelConfigurations(services.database).saving(call.tenant, name, stored),
            services.vault.put(*place, key) if key else services.vault.delete(*place),
            _checks(call).forget(name),
        )
        await administer(services, call.caller, "model.saved", details | host, guard, *writes)

    await retry_on_conflict(services, call.tenant, save)
    return Reply({"success": True, "model": _describe(name, stored)})


@route("POST", _PATH + "/test", "admin", idempotent=True)
async def test_model(call: Call) -> Reply[Check]:
    """Ask a named model for one short reply, in a run that budgets cover. Replies `{ok, message, advice}`."""
    name, stored = call.path("name"), await _find(call)
    position = await AuditLog(call.services.database).position(call.tenant)
    if "embed" in stored["model"].lower():
        kind, settings = "embedding", dict[str, Any](model=name)
    else:
        kind, settings = "llm_completion", {"model": {"model": name, **_WITHOUT_WAITING}}
    run = await start_node(
        call, kind, settings, {"text": "Say hello in one short sentence."}, call.run_id, "Model test"
    )
    summary = await summary_of(call.services, await call.runtime.wait(run))
    ok = summary["status"] == "completed"
    check = check_of(ok, f"{stored['model']} answered" if ok else summary["error"] or "a budget waits for approval")
    # The model, or only its key, may have been changed meanwhile.
    if position == await AuditLog(call.services.database).position(call.tenant):
        await _checks(call).keep(name, check)
    return Reply(check)


@route("DELETE", _PATH, "admin")
async def delete_model(call: Call) -> Reply[Success]:
    """Delete a named model, and its key."""
    name, services = call.path("name"), call.services
    await _find(call)
    removal = (
        ModelConfigurations(services.database).deleting(call.tenant, name),
        services.vault.delete(call.tenant, vault_name(name)),
        _checks(call).forget(name),
    )
    await administer(services, call.caller, "model.deleted", {"name": name}, *removal)
    return Reply({"success": True})
