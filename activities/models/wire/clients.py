"""Builds each provider's client, with its own retries off, and keeps those in use."""

import asyncio
import json
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import lru_cache, partial
from typing import Any, Self

import aiohttp
import httpx2
from pydantic_ai.models import Model

from sealflow.activities.models.endpoints import Endpoint
from sealflow.activities.models.errors import not_configured
from sealflow.activities.models.providers import PROVIDERS
from sealflow.activities.models.wire.oci_transport import OciTransport
from sealflow.activities.models.wire.transport import Transport
from sealflow.activities.net.guarded_httpx import client_over
from sealflow.activities.net.http import open_session, uses_proxy
from sealflow.settings.config import Config

_NO_KEY = "none"
"""Given to a library in place of a key, so that it does not look for one in the environment."""
_NEUTRAL_HEADERS = {"host", "accept", "accept-encoding", "content-type", "content-length", "user-agent"}
_PROTOCOL_HEADERS = {"anthropic-version", "anthropic-beta"}
_ACCOUNT_MEMBERS = ("client_email", "private_key", "private_key_id", "project_id")
_GOOGLE_SCOPES = ["https://www.googleapis.com/auth/cloud-platform"]


class Clients:
    def __init__(self, config: Config, guarded: aiohttp.ClientSession, direct: aiohttp.ClientSession) -> None:
        self._config, self._guarded, self._direct = config, guarded, direct
        self._building = lru_cache(256)(self._start_building)

    @classmethod
    @asynccontextmanager
    async def open(cls, config: Config) -> AsyncIterator[Self]:
        direct = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=4),
            cookie_jar=aiohttp.DummyCookieJar(),
            trust_env=uses_proxy(config),
        )
        async with direct, open_session(config, per_host=0) as guarded:
            yield cls(config, guarded, direct)

    async def model(self, endpoint: Endpoint) -> Model:
        building = self._building(endpoint)
        try:
            return building.result() if building.done() else await asyncio.shield(building)
        except Exception:
            self._building.cache_clear()
            raise

    def _start_building(self, endpoint: Endpoint) -> asyncio.Task[Model]:
        return asyncio.create_task(asyncio.to_thread(self._build, endpoint))

    def _build(self, endpoint: Endpoint) -> Model:
        session, hooks = (self._guarded, [partial(_confine, endpoint)]) if endpoint.guarded else (self._direct, [])
        transport: httpx2.AsyncBaseTransport = Transport(session, self._config, endpoint.guarded, endpoint.tls)
        if endpoint.oci:
            transport = OciTransport(transport, endpoint, *endpoint.oci)
        http = client_over(transport, event_hooks={"request": hooks}, timeout=endpoint.timeout_seconds)
        try:
            return _BUILDERS[endpoint.provider](endpoint, http)
        except ImportError:
            fix = f'install it with `pip install ".[{PROVIDERS[endpoint.provider].extra}]"`'
            raise not_configured(f"the library for {endpoint.provider} is missing: {fix}") from None
        except Exception as error:
            raise not_configured(f"{endpoint} is not set up: {error}") from None


async def _confine(endpoint: Endpoint, request: httpx2.Request) -> None:
    """The libraries add headers from the environment. A URL that a flow named gets its own key and no more."""
    for name in set(request.headers) - _NEUTRAL_HEADERS - _PROTOCOL_HEADERS:
        del request.headers[name]
    if endpoint.key:
        header = PROVIDERS[endpoint.provider].key_header
        request.headers[header] = f"Bearer {endpoint.key}" if header == "authorization" else endpoint.key
    if endpoint.whole_url and endpoint.url:
        request.url = httpx2.URL(endpoint.url)


def _openai(endpoint: Endpoint, http: httpx2.AsyncClient) -> Model:
    from openai import AsyncAzureOpenAI, AsyncOpenAI
    from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
    from pydantic_ai.profiles.openai import OpenAIModelProfile
    from pydantic_ai.providers.azure import AzureProvider
    from pydantic_ai.providers.ollama import OllamaProvider
    from pydantic_ai.providers.openai import OpenAIProvider

    shared: dict[str, Any] = {"api_key": endpoint.key or _NO_KEY, "http_client": http, "max_retries": 0}
    profile = OpenAIModelProfile()
    provider: Any
    if endpoint.provider == "azure":
        version = dict(endpoint.options).get("api_version", "2024-10-21")
        azure = AsyncAzureOpenAI(azure_endpoint=endpoint.url or "", api_version=version, **shared)
        provider = AzureProvider(openai_client=azure)
    else:
        client = AsyncOpenAI(base_url=endpoint.url, **shared)
        provider = (OllamaProvider if endpoint.provider == "ollama" else OpenAIProvider)(openai_client=client)
        # Other servers ignore the newer name of `max_tokens`, and would write without limit.
        profile["openai_chat_supports_max_completion_tokens"] = endpoint.provider == "openai"
    kind = OpenAIResponsesModel if endpoint.api == "responses" else OpenAIChatModel
    return kind(endpoint.model, provider=provider, profile=profile)


def _anthropic(endpoint: Endpoint, http: httpx2.AsyncClient) -> Model:
    from anthropic import AsyncAnthropic
    from pydantic_ai.models.anthropic import AnthropicModel
    from pydantic_ai.providers.anthropic import AnthropicProvider

    # Later versions of the API take no temperature, and fewer gateways speak them.
    shared: dict[str, Any] = {"default_headers": {"anthropic-version": "2023-06-01"}, "max_retries": 0}
    client = AsyncAnthropic(api_key=endpoint.key or _NO_KEY, base_url=endpoint.url, http_client=http, **shared)
    return AnthropicModel(endpoint.model, provider=AnthropicProvider(anthropic_client=client))


def _google(endpoint: Endpoint, http: httpx2.AsyncClient) -> Model:
    from google.genai.types import HttpRetryOptions
    from pydantic_ai.models.google import GoogleModel
    from pydantic_ai.providers.google import GoogleProvider
    from pydantic_ai.providers.google_cloud import GoogleCloudProvider

    shared: dict[str, Any] = {"http_client": http, "base_url": endpoint.url}
    shared["retry_options"] = HttpRetryOptions(attempts=1)
    if endpoint.provider == "gemini":
        return GoogleModel(endpoint.model, provider=GoogleProvider(api_key=endpoint.key or _NO_KEY, **shared))
    return GoogleModel(endpoint.model, provider=GoogleCloudProvider(**_vertex_identity(endpoint), **shared))


def _vertex_identity(endpoint: Endpoint) -> dict[str, Any]:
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


def _bedrock(endpoint: Endpoint, http: httpx2.AsyncClient) -> Model:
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


_BUILDERS: dict[str, Callable[[Endpoint, httpx2.AsyncClient], Model]] = {
    **dict.fromkeys(("openai", "compatible", "ollama", "azure", "oci"), _openai),
    "anthropic": _anthropic,
    "gemini": _google,
    "vertex": _google,
    "bedrock": _bedrock,
}
