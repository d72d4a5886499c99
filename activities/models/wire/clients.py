"""Gives each provider's model the HTTP client that it may use, and keeps the models that are in use."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import lru_cache, partial
from typing import Self

import aiohttp
import httpx2
from pydantic_ai.models import Model
from pydantic_ai.models.openai import OpenAIChatModel

from sealflow.activities.models.builders import compatible
from sealflow.activities.models.endpoints import Endpoint
from sealflow.activities.models.errors import not_configured
from sealflow.activities.models.wire.oci_transport import OciTransport
from sealflow.activities.models.wire.transport import Transport
from sealflow.activities.net.guarded_httpx import client_over
from sealflow.activities.net.http import open_session, uses_proxy
from sealflow.settings.config import Config
from sealflow.settings.extras import install_command

_NEUTRAL_HEADERS = {"host", "accept", "accept-encoding", "content-type", "content-length", "user-agent"}
_PROTOCOL_HEADERS = {"anthropic-version", "anthropic-beta"}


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
        async with direct, open_session(config) as guarded:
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
        base_transport = Transport(session, self._config, endpoint.guarded, endpoint.tls)
        transport = OciTransport(base_transport, endpoint, *endpoint.oci) if endpoint.oci else base_transport
        http = client_over(transport, event_hooks={"request": hooks}, timeout=endpoint.timeout_seconds)
        provider = endpoint.declaration
        try:
            model = (provider.build or compatible)(endpoint, http)
        except ImportError as error:
            fix = f"install it with `{install_command(provider.extra)}`" if provider.extra else str(error)
            raise not_configured(f"the library for {endpoint.provider} is missing: {fix}") from None
        except Exception as error:
            raise not_configured(f"{endpoint} is not set up: {error}") from None
        base_transport.streams_chat_completions = isinstance(model, OpenAIChatModel) and endpoint.api != "oci"
        return model


async def _confine(endpoint: Endpoint, request: httpx2.Request) -> None:
    """Remove the headers that the libraries add from the environment. A URL that a flow named gets only its own key."""
    for name in set(request.headers) - _NEUTRAL_HEADERS - _PROTOCOL_HEADERS:
        del request.headers[name]
    if endpoint.key:
        header = endpoint.declaration.key_header
        request.headers[header] = f"Bearer {endpoint.key}" if header == "authorization" else endpoint.key
    if endpoint.whole_url and endpoint.url:
        request.url = httpx2.URL(endpoint.url)
