"""Turns a connection's `auth` into what a request carries."""

from base64 import b64encode
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from typing import NamedTuple
from urllib.parse import quote_plus, urlencode

from sealflow.activities.connections.kinds import ApiKey, Authenticated, Basic, Bearer, Connection, OAuth2
from sealflow.activities.errors import NodeError, Throttled
from sealflow.activities.masking import Masker
from sealflow.activities.net.expiring import Expiring
from sealflow.activities.net.throttling import patiently
from sealflow.activities.net.tls import Trust, aiohttp_context
from sealflow.activities.node_api.attempt import attempt_of
from sealflow.activities.node_api.context import NodeContext
from sealflow.activities.services import Resources
from sealflow.flows.templates.rendering import dig
from sealflow.settings.config import Config

_DEFAULT_TOKEN_SECONDS = 300


class RequestAuth(NamedTuple):
    """The headers and query parameters that authenticate a request."""

    headers: dict[str, str]
    query: dict[str, str]
    token: str | None = None
    """The OAuth access token, if one was fetched. It must be masked like the connection's own credentials."""


def basic_authorization(username: str, password: str) -> str:
    return "Basic " + b64encode(f"{username}:{password}".encode()).decode()


async def build_auth(resources: Resources, connection: Authenticated, refused: str | None = None) -> RequestAuth:
    """Build a connection's headers and query. `refused` is an access token that the service no longer accepts."""
    headers = connection.plain_headers | {name: value.get_secret_value() for name, value in connection.headers.items()}
    match auth := connection.auth:
        case Bearer():
            headers["Authorization"] = f"Bearer {auth.token.get_secret_value()}"
        case Basic():
            headers["Authorization"] = basic_authorization(auth.username, auth.password.get_secret_value())
        case ApiKey(place="query"):
            return RequestAuth(headers, {auth.name: auth.value.get_secret_value()})
        case ApiKey():
            headers[auth.name] = auth.value.get_secret_value()
        case OAuth2():
            tokens = await resources.get(_open_tokens)
            fetch = partial(_fetch_token, resources, auth, connection.ca_certificate)
            token = await tokens[auth, connection.ca_certificate].get(fetch, refused)
            return RequestAuth(headers | {"Authorization": f"Bearer {token}"}, {}, token)
    return RequestAuth(headers, {})


async def access_token(context: NodeContext, name: str, auth: OAuth2) -> str:
    """A token for a node, in whose records it is masked under this name."""
    sign_in = partial(build_auth, attempt_of(context).host.resources, Authenticated(kind="http", auth=auth))
    token = (await patiently(context, "token", sign_in)).token or ""
    context.mask(name, token)
    return token


@asynccontextmanager
async def _open_tokens(config: Config) -> AsyncIterator[dict[tuple[OAuth2, str | None], Expiring[str]]]:
    yield defaultdict(Expiring)


async def _fetch_token(resources: Resources, auth: OAuth2, authorities: str | None) -> tuple[str, int]:
    from sealflow.activities.net import http

    asked = {"grant_type": "client_credentials", "scope": " ".join(auth.scopes), "resource": auth.resource}
    form = {name: value for name, value in asked.items() if value}
    client = basic_authorization(quote_plus(auth.client_id), quote_plus(auth.client_secret.get_secret_value()))
    headers = {"Authorization": client, "Content-Type": "application/x-www-form-urlencoded"}
    tls = aiohttp_context(Trust(authorities))
    request = http.Request("POST", auth.token_url, headers, body=urlencode(form).encode(), tls=tls)
    reply = await http.exchange(resources, request)
    if reply.status in (429, 503) and (pause := reply.retry_after) is not None:
        raise Throttled(f"{auth.token_url} answered HTTP {reply.status}", status=reply.status, retryAfter=pause)
    reply.raise_for_status()
    token, seconds = dig(reply.data, ["access_token"]), str(dig(reply.data, ["expires_in"]))
    if not isinstance(token, str):
        raise NodeError(f"{auth.token_url} gave no access token: check the connection's `tokenUrl`", permanent=True)
    return token, int(seconds) if seconds.isdecimal() else _DEFAULT_TOKEN_SECONDS


def masked(name: str, connection: Connection, error: Exception) -> str:
    masker = Masker()
    for credential in connection.credentials():
        masker.add(name, credential)
    return str(masker.prose(str(error)))
