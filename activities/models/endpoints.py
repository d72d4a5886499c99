"""Decides where a model's requests go, and with whose key.

The operator's variables apply as a whole or not at all: a flow or a tenant that names a URL brings its own key.
"""

import asyncio
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from ssl import SSLContext
from typing import Any
from urllib.parse import urlsplit

from sealflow.activities.host_files import allowed_file
from sealflow.activities.model_messages import Prompt
from sealflow.activities.models.errors import not_configured
from sealflow.activities.models.machine_identity import require_machine_identity
from sealflow.activities.models.oci.identities import find_identity, service_origin
from sealflow.activities.models.oci.signing import Signer
from sealflow.activities.models.providers import providers, split_name
from sealflow.activities.models.references import AUTO, ModelRef, OciModel
from sealflow.activities.node_api.attempt import attempt_of
from sealflow.activities.node_api.context import NodeContext
from sealflow.activities.registry.providers import Provider
from sealflow.flows.values import decode
from sealflow.settings.config import Config
from sealflow.store.models.configurations import ModelConfigurations, vault_name

CONFIGURATION_NAME = re.compile(r"[\w.-]{1,100}")
_MODEL_NAME = re.compile(r"(?!.*\.\.)[^?#%\\\x00-\x1f]+")
"""Some providers put the name in the URL's path, where it must not lead to another resource."""
_SECRET_OPTIONS = ("secret_access_key", "session_token")
_NEUTRAL_OPTIONS = ("region", "api_version")
_OTHER_NAMES_OF_THE_CAP = ("max_completion_tokens", "max_output_tokens")
_ONLY_IN_CHAT = {
    *("stop", "seed", "presence_penalty", "frequency_penalty", "logit_bias", "logprobs", "n"),
    *("response_format", "verbosity", "prediction", "modalities", "web_search_options"),
}
"""Parameters that OpenAI's Responses API does not have."""
_VERTEX_PATH = re.compile(r"projects/(?P<project>[^/]*)(?:/locations/(?P<region>[^/]*))?")


@dataclass(frozen=True)
class Endpoint:
    """One model with everything that is needed to call it: its provider, URL, key and options."""

    provider: str
    model: str
    url: str | None
    guarded: bool
    """A flow or a tenant chose the URL."""
    whole_url: bool
    api: str
    key: str | None = field(repr=False)
    options: tuple[tuple[str, str], ...] = field(repr=False)
    parameters: Mapping[str, Any] = field(compare=False)
    timeout_seconds: float
    tls: SSLContext | None
    oci: tuple[OciModel, Signer] | None = None
    registered_as: str | None = field(default=None, compare=False)
    """The name of the tenant's model that it is."""
    streams: bool = field(default=True, compare=False)

    @property
    def declaration(self) -> Provider:
        return providers()[self.provider]

    def __str__(self) -> str:
        return f"{self.provider}:{self.model}"


async def find_endpoint(context: NodeContext, ref: ModelRef) -> Endpoint:
    """Resolve a model reference to its endpoint, whose keys are masked from now on."""
    config = attempt_of(context).host.services.config
    registered_as = "default" if ref.model == AUTO else ref.model
    configured = await _configured(context, ref, registered_as)
    ref = configured or ref
    name, model = _choose(ref, config)
    provider = providers()[name]
    if not _MODEL_NAME.fullmatch(model):
        raise not_configured(f"'{model}' is not the name of a model")
    own_key = await _own_key(context, ref)
    # The one exception is a whole URL of Vertex AI, which gets the flow's own access token and nothing else.
    if ref.url and provider.uses_machine_identity and not (name == "vertex" and ref.whole_url and own_key):
        raise not_configured(
            f"a {name} model takes no URL: the operator sets {next(iter(provider.url_variables), 'it')}"
        )
    options = _options(context, ref, provider, own=bool(own_key or ref.url))
    named_url = ref.url or _setting(context, provider.url_variables)
    key = own_key if own_key or ref.url else _setting(context, provider.key_variables, secret=True)
    if provider.uses_machine_identity and not own_key:
        _check_operator_credentials(context, ref, name, model, has_key=bool(key) and "credentials_file" not in options)
    if name == "vertex" and own_key and own_key.endswith(".json") and not ref.url:
        key = (await asyncio.to_thread(Path(allowed_file(config, own_key)).read_text, "utf-8-sig")).strip()
    if not (named_url or provider.url or provider.uses_machine_identity):
        raise not_configured(f"{name}:{model} has no URL: set {', '.join((*provider.url_variables, 'its `url`'))}")
    if provider.needs_key and not (key or named_url):
        raise not_configured(f"{name}:{model} has no key: set {next(iter(provider.key_variables), 'its `secret`')}")
    # Ollama's usual address is on loopback, which a flow may not choose by itself.
    unasked = provider.self_hosted and not named_url and split_name(config.model)[0] != name
    if ref.api == "oci" and not ref.stream:
        raise not_configured("OCI's own API is always streamed: remove `stream`, or use the `api` chat_completions")
    url = _base_url(provider, named_url, ref.whole_url) if named_url else provider.url
    endpoint = Endpoint(
        name,
        model,
        url,
        bool(ref.url) or unasked,
        bool(ref.url) and ref.whole_url,
        ref.api or _usual_api(ref, model, url),
        key,
        tuple(options.items()),
        ref.parameters,
        ref.timeout_seconds or config.model_timeout,
        await ref.certificates.load(context) if ref.certificates and ref.url else None,
        registered_as=registered_as if configured else None,
        streams=ref.stream,
    )
    return await _signed(context, endpoint, ref.url, ref.oci or OciModel()) if name == "oci" and ref.url else endpoint


def _usual_api(ref: ModelRef, model: str, url: str | None) -> str:
    is_openai = re.match(r"https://([a-z]+\.)?api\.openai\.com/", url or "") and not ref.whole_url
    needs_chat = ref.parameters.keys() & _ONLY_IN_CHAT or re.search("-(search|audio)", model)
    return "responses" if is_openai and not needs_chat else "chat_completions"


def parameters_for(endpoint: Endpoint, prompt: Prompt) -> dict[str, Any]:
    """The model's parameters, overridden by those that the node has set. The token cap is `max_tokens` in both."""
    return {
        "max_tokens" if name in _OTHER_NAMES_OF_THE_CAP else name: value
        for name, value in (*endpoint.parameters.items(), *prompt.parameters.items())
        if value is not None
    }


def _setting(context: NodeContext, variables: tuple[str, ...], *, secret: bool = False) -> str | None:
    env = attempt_of(context).host.services.config.env
    variable = next((variable for variable in variables if variable in env), None)
    if variable and secret:
        context.mask(variable, env[variable].strip())
    return variable and env[variable].strip()


def _options(context: NodeContext, ref: ModelRef, provider: Provider, *, own: bool) -> dict[str, str]:
    """The provider's options.

    A model with its `own` key or URL gets only those of the operator's that are not credentials.
    """
    options = {
        option: _setting(context, variables, secret=option in _SECRET_OPTIONS)
        for option, variables in provider.option_variables.items()
        if not own or option in _NEUTRAL_OPTIONS
    }
    if provider.name == "vertex":
        options["token_url"] = attempt_of(context).host.services.config.google_token_url
    options |= ref.model_dump(include={"api_version", "project", "region"}, exclude_none=True, by_alias=False)
    return {option: value for option, value in options.items() if value}


def _check_operator_credentials(context: NodeContext, ref: ModelRef, name: str, model: str, *, has_key: bool) -> None:
    """Allow the operator's cloud credentials only in the operator's project and region."""
    config, variables = attempt_of(context).host.services.config, providers()[name].option_variables
    if not has_key:
        require_machine_identity(config, name)
    chosen = [("project", ref.project), ("region", ref.region)]
    if (path := _VERTEX_PATH.match(model)) and model != split_name(config.model)[1]:
        chosen += path.groupdict().items()
    for option, value in chosen:
        usual = "global" if (name, option) == ("vertex", "region") else None
        if value and option in variables and value != (_setting(context, variables[option]) or usual):
            fix = f"leave the {option} out, give the model a key of its own, or set {variables[option][0]}"
            raise not_configured(
                f"a flow may not use the operator's {name} credentials in the {option} '{value}': {fix}"
            )


async def _signed(context: NodeContext, endpoint: Endpoint, url: str, oci_model: OciModel) -> Endpoint:
    origin = service_origin(url)
    signer, compartment = await find_identity(context, oci_model, endpoint.key, origin)
    oci_model = oci_model.model_copy(update={"compartment_id": oci_model.compartment_id or compartment})
    if not oci_model.compartment_id:
        raise not_configured(f"{endpoint} has no compartment: give it `compartmentId`, or its key compartment_ocid")
    base = f"{origin}/20231130" if endpoint.api == "oci" else f"{origin}/openai/v1"
    return replace(endpoint, url=base, whole_url=False, key=None, oci=(oci_model, signer))


async def _configured(context: NodeContext, ref: ModelRef, name: str) -> ModelRef | None:
    """The tenant's model of that name. A flow may tune it, but cannot send its key anywhere else."""
    services, tenant = attempt_of(context).host.services, context.tenant
    if ref.url or ref.secret or ref.api_key or not CONFIGURATION_NAME.fullmatch(name):
        return None
    stored = await ModelConfigurations(services.database).find(tenant, name)
    if stored is None or ref.provider not in (None, stored["provider"]):
        return None
    found = ModelRef.model_validate(stored)
    tuned = {
        "parameters": found.parameters | ref.parameters,
        "timeout_seconds": ref.timeout_seconds or found.timeout_seconds,
        "stream": ref.stream and found.stream,
    }
    key = await services.vault.get(tenant, vault_name(name)) if stored["hasKey"] else None
    return found.model_copy(update=tuned | {"api_key": key})


async def _own_key(context: NodeContext, ref: ModelRef) -> str | None:
    key = (await context.secret(ref.secret) if ref.secret else ref.api_key or "").strip()
    with suppress(ValueError, KeyError, TypeError, AttributeError):
        key = decode(key)["access_token"].strip()  # A credential as Oracle Database stores it.
    if key:
        context.mask(ref.secret or "api_key", key)
    return key or None


def _choose(ref: ModelRef, config: Config) -> tuple[str, str]:
    """The provider, and its name for the model."""
    default_provider, default_model = split_name(config.model)
    if default_model and not default_provider:
        raise not_configured(f"SEALFLOW_MODEL must be `provider:name`, with one of {', '.join(providers())}")
    if ref.model == AUTO:
        if not default_provider or ref.url or ref.provider not in (None, default_provider):
            example = f"{ref.provider or 'provider'}:name"
            raise not_configured(f"no model is chosen: name one in the node, or set SEALFLOW_MODEL to `{example}`")
        return default_provider, default_model
    prefix, model = split_name(ref.model)
    if ref.provider:
        return ref.provider, model if prefix == ref.provider else ref.model
    if prefix or ref.url:
        return prefix or "compatible", model
    for name, provider in providers().items():
        if model.startswith(provider.model_prefixes) and (
            not default_provider or config.env.keys() & provider.key_variables
        ):
            return name, model
    if not default_provider:
        raise not_configured(f"the model '{model}' has no provider: write `provider:{model}`, or set SEALFLOW_MODEL")
    return default_provider, model


def _base_url(provider: Provider, url: str, whole: bool) -> str:
    """Normalise a server's address, which people write without its scheme, without `/v1`, or with the whole path."""
    parts = urlsplit(url.strip() if "://" in url else f"http://{url.strip()}")
    if parts.scheme not in ("http", "https") or not re.fullmatch(r"[\w.:@%\[\]-]+", parts.netloc):
        raise not_configured(f"'{url}' is not the URL of a model server: write it as https://host/path")
    if whole:
        return parts.geturl()
    # Ollama reads its own variable so: without a scheme, the port is its usual one.
    if provider.name == "ollama" and "://" not in url and not re.search(r":\d+$", parts.netloc):
        parts = parts._replace(netloc=f"{parts.netloc}:{urlsplit(provider.url).port}")
    path = re.sub(r"/(chat/completions|responses|embeddings|v1/messages)$", "", parts.path.rstrip("/"))
    return parts._replace(path=path or provider.default_path).geturl()
