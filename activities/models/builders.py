"""Builds each built-in provider's model, with its library's own retries off. A library is imported when it is used."""

from __future__ import annotations

import json
import re
from typing import TYPE_CHECKING, Any, Unpack
from urllib.parse import parse_qsl, urlsplit

from sealflow.activities.registry.providers import ModelEndpoint

if TYPE_CHECKING:
    import httpx2
    from pydantic_ai.models import Model
    from pydantic_ai.profiles.openai import OpenAIModelProfile

_NO_KEY = "none"
"""Given to a library in place of a key, so that it does not look for one in the environment."""
_AZURE_VERSION = "2025-04-01-preview"
"""The last dated version. Reasoning models and the Responses API need one that is later than the last stable one."""
_AZURE_RESPONSES_SINCE = "2025-03-01"
_ACCOUNT_MEMBERS = ("client_email", "private_key", "private_key_id", "project_id")
_GOOGLE_SCOPES = ["https://www.googleapis.com/auth/cloud-platform"]


def openai(endpoint: ModelEndpoint, http: httpx2.AsyncClient) -> Model:
    return compatible(endpoint, http, is_openai=True)


def compatible(endpoint: ModelEndpoint, http: httpx2.AsyncClient, *, is_openai: bool = False) -> Model:
    from openai import AsyncOpenAI
    from pydantic_ai.providers.openai import OpenAIProvider

    client = AsyncOpenAI(base_url=endpoint.url, **_openai_arguments(endpoint, http))
    provider = OpenAIProvider(openai_client=client)
    if is_openai:
        return _openai_model(endpoint, provider, openai_chat_supports_max_completion_tokens=True)
    # Other servers ignore the newer name of `max_tokens`, and a gateway may allow tools where OpenAI does not.
    return _openai_model(
        endpoint,
        provider,
        openai_chat_supports_max_completion_tokens=False,
        openai_chat_function_tools_require_reasoning_off=False,
    )


def ollama(endpoint: ModelEndpoint, http: httpx2.AsyncClient) -> Model:
    from openai import AsyncOpenAI
    from pydantic_ai.providers.ollama import OllamaProvider

    provider = OllamaProvider(openai_client=AsyncOpenAI(base_url=endpoint.url, **_openai_arguments(endpoint, http)))
    return _openai_model(endpoint, provider, openai_chat_supports_max_completion_tokens=False)


def azure(endpoint: ModelEndpoint, http: httpx2.AsyncClient) -> Model:
    """The address is the resource's, its `/openai/v1`, or the whole target that the portal shows for a deployment."""
    from openai import AsyncAzureOpenAI, AsyncOpenAI
    from pydantic_ai.providers.azure import AzureProvider

    url, arguments = urlsplit(endpoint.url or ""), _openai_arguments(endpoint, http)
    client: Any
    if url.path.endswith("/v1"):
        client = AsyncOpenAI(base_url=url._replace(query="").geturl(), **arguments)  # This API has no versions.
    else:
        resource = url._replace(path=re.sub(r"/openai(/deployments/.*)?$", "", url.path), query="").geturl()
        version = dict(endpoint.options).get("api_version") or dict(parse_qsl(url.query)).get("api-version")
        if endpoint.api == "responses" and (version or "") < _AZURE_RESPONSES_SINCE:
            version = None
        client = AsyncAzureOpenAI(azure_endpoint=resource, api_version=version or _AZURE_VERSION, **arguments)
    return _openai_model(endpoint, AzureProvider(openai_client=client))


def _openai_arguments(endpoint: ModelEndpoint, http: httpx2.AsyncClient) -> dict[str, Any]:
    return {"api_key": endpoint.key or _NO_KEY, "http_client": http, "max_retries": 0}


def _openai_model(endpoint: ModelEndpoint, provider: Any, **profile: Unpack[OpenAIModelProfile]) -> Model:
    from pydantic_ai.models.openai import OpenAIResponsesModel

    from sealflow.activities.models.chat_completions import ChatModel

    kind = OpenAIResponsesModel if endpoint.api == "responses" else ChatModel
    return kind(endpoint.model, provider=provider, profile=profile)


def anthropic(endpoint: ModelEndpoint, http: httpx2.AsyncClient) -> Model:
    from anthropic import AsyncAnthropic
    from pydantic_ai.models.anthropic import AnthropicModel
    from pydantic_ai.providers.anthropic import AnthropicProvider

    # Later versions of the API take no temperature, and fewer gateways speak them.
    shared: dict[str, Any] = {"default_headers": {"anthropic-version": "2023-06-01"}, "max_retries": 0}
    client = AsyncAnthropic(api_key=endpoint.key or _NO_KEY, base_url=endpoint.url, http_client=http, **shared)
    return AnthropicModel(endpoint.model, provider=AnthropicProvider(anthropic_client=client))


def gemini(endpoint: ModelEndpoint, http: httpx2.AsyncClient) -> Model:
    from pydantic_ai.models.google import GoogleModel
    from pydantic_ai.providers.google import GoogleProvider

    provider = GoogleProvider(api_key=endpoint.key or _NO_KEY, **_google_arguments(endpoint, http))
    return GoogleModel(endpoint.model, provider=provider)


def vertex(endpoint: ModelEndpoint, http: httpx2.AsyncClient) -> Model:
    from pydantic_ai.models.google import GoogleModel
    from pydantic_ai.providers.google_cloud import GoogleCloudProvider

    provider = GoogleCloudProvider(**_vertex_identity(endpoint), **_google_arguments(endpoint, http))
    return GoogleModel(endpoint.model, provider=provider)


def _google_arguments(endpoint: ModelEndpoint, http: httpx2.AsyncClient) -> dict[str, Any]:
    from google.genai.types import HttpRetryOptions

    return {"http_client": http, "base_url": endpoint.url, "retry_options": HttpRetryOptions(attempts=1)}


def _vertex_identity(endpoint: ModelEndpoint) -> dict[str, Any]:
    """A key is an API key or a service account's JSON. Without one, the machine's own credentials apply."""
    from google.oauth2.service_account import Credentials

    accounts: Any = Credentials
    options, key = dict(endpoint.options), endpoint.key or ""
    if endpoint.guarded:
        return {"api_key": _NO_KEY}
    if key.startswith("{"):
        # The library would call the addresses in its other members, such as `token_uri`, without the outbound guard.
        account = {name: value for name, value in json.loads(key).items() if name in _ACCOUNT_MEMBERS}
        account["token_uri"] = options.get("token_url", "https://oauth2.googleapis.com/token")
        credentials = accounts.from_service_account_info(account, scopes=_GOOGLE_SCOPES)
        options.setdefault("project", credentials.project_id)
    elif key and "credentials_file" not in options:
        return {"api_key": key}
    else:
        credentials = None
    return {"credentials": credentials, "project": options.get("project"), "location": options.get("region", "global")}


def bedrock(endpoint: ModelEndpoint, http: httpx2.AsyncClient) -> Model:
    import boto3
    from botocore import UNSIGNED
    from botocore.config import Config as BotoConfig
    from pydantic_ai.models.bedrock import BedrockConverseModel
    from pydantic_ai.providers.bedrock import BedrockProvider

    options = dict(endpoint.options)
    session = boto3.Session(
        options.get("access_key_id"), options.get("secret_access_key"), options.get("session_token")
    )
    settings = BotoConfig(
        retries={"total_max_attempts": 1},
        read_timeout=endpoint.timeout_seconds,
        max_pool_connections=100,
        signature_version=UNSIGNED if endpoint.key else None,
    )
    client = session.client("bedrock-runtime", options.get("region"), endpoint_url=endpoint.url, config=settings)
    if endpoint.key:
        bearer = {"Authorization": f"Bearer {endpoint.key}"}
        client.meta.events.register("before-send", lambda request, **_: request.headers.update(bearer))
    return BedrockConverseModel(endpoint.model, provider=BedrockProvider(bedrock_client=client))
