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
from sealflow.service.access.administration import administer
from sealflow.service.api.responses import Reply
from sealflow.service.api.routing import Call, route
from sealflow.service.replies.common import Success
from sealflow.service.replies.resources import ModelList, ModelSaved, NamedModel
from sealflow.store.models.configurations import ModelConfigurations, vault_name

_PATH = "/api/admin/models/{name}"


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


@route("PUT", _PATH, "admin")
async def save_model(call: Call[Configuration]) -> Reply[ModelSaved]:
    """Name a model, or replace one whole, with its key. The one named `default` is the tenant's `auto`."""
    name, given, services = call.path("name"), await call.body(read_only={"name"}), call.services
    if name == AUTO or not CONFIGURATION_NAME.fullmatch(name):
        fix = f"use up to 100 letters, digits, dots, hyphens and underscores, other than '{AUTO}'"
        raise Invalid(Problem("INVALID_NAME", "that cannot be the name of a model", fix))
    # Keeping the old key would let whoever changes the address have it sent there.
    if given.has_key and not (given.api_key or given.secret):
        fix = "give `apiKey` again, or leave `hasKey` out to remove the key"
        raise Invalid(Problem("MISSING_APIKEY", "a model is replaced whole, with its key", fix))
    prefix, model = split_name(given.model)
    provider = given.provider or prefix or (given.url and "compatible")
    if not provider:
        raise Invalid(Problem("MISSING_PROVIDER", "the model has no provider", f"write `provider:{model}`"))
    if given.url and providers()[provider].uses_machine_identity:
        raise Invalid(Problem("INVALID_URL", f"a {provider} model takes no URL", "remove `url`"))
    stored: dict[str, Any] = given.model_dump(mode="json", exclude_defaults=True, exclude={"api_key"})
    stored |= {
        "provider": provider,
        "model": model if prefix == provider else given.model,
        "hasKey": bool(given.api_key),
    }
    place = call.tenant, vault_name(name)
    key = services.vault.put(*place, given.api_key) if given.api_key else services.vault.delete(*place)
    saving = ModelConfigurations(services.database).saving(call.tenant, name, stored)
    # The log is never erased, and a URL or a parameter may hold a credential.
    details: dict[str, Any] = {
        field: stored[field] for field in ("provider", "model", "secret", "hasKey") if field in stored
    }
    host = {"host": urlsplit(given.url).hostname} if given.url else {}
    await administer(services, call.caller, "model.saved", {"name": name, **details, **host}, saving, key)
    return Reply({"success": True, "model": _describe(name, stored)})


@route("DELETE", _PATH, "admin")
async def delete_model(call: Call) -> Reply[Success]:
    """Delete a named model, and its key."""
    name, services = call.path("name"), call.services
    configurations = ModelConfigurations(services.database)
    if not (CONFIGURATION_NAME.fullmatch(name) and await configurations.find(call.tenant, name)):
        raise NotFound(f"there is no model '{name}'")
    removal = configurations.deleting(call.tenant, name), services.vault.delete(call.tenant, vault_name(name))
    await administer(services, call.caller, "model.deleted", {"name": name}, *removal)
    return Reply({"success": True})
