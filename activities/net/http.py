"""The one HTTP client for requests that a flow can aim. Every connection and redirect passes the outbound guard.

reply = await send(context, Request("POST", fill_url(context, settings.url), json={"total": 3}))
reply.raise_for_status()
"""

import asyncio
import re
import socket
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from ssl import SSLContext
from typing import Any
from urllib.parse import quote, unquote, urlsplit

import aiohttp
from aiohttp.abc import AbstractResolver, ResolveResult
from multidict import CIMultiDict
from yarl import URL

from sealflow.activities.errors import NodeError, describe
from sealflow.activities.masking.credentials import mentions_credential
from sealflow.activities.net.outbound import Guard
from sealflow.activities.net.recording import request_sending
from sealflow.activities.net.sockets import socket_to
from sealflow.activities.net.throttling import retry_after
from sealflow.activities.node_api.attempt import attempt_of
from sealflow.activities.node_api.context import NodeContext
from sealflow.activities.node_api.required_values import missing_value, require_values, tolerates_missing_values
from sealflow.activities.services import Resources
from sealflow.activities.text_encodings import Undecodable, decode_sent
from sealflow.activities.user_code.current import CURRENT, check_destination
from sealflow.flows.checks.ordering import is_blank
from sealflow.flows.limits import Limits
from sealflow.flows.scheduler.codes import Reason
from sealflow.flows.templates.rendering import parse
from sealflow.flows.values import as_text, decode, encode
from sealflow.settings.config import Config

_READS = ("GET", "HEAD", "OPTIONS")
_REDIRECTS = (301, 302, 303, 307, 308)
_MOST_REDIRECTS = 10
_BINARY_TYPES = ("image/png", "image/jpeg", "image/gif", "audio/", "video/", "application/pdf", "application/zip")
_FOR_ANY_HOST = ("accept", "accept-language", "content-type", "idempotency-key", "user-agent")
"""Any other header may hold a credential, and does not follow a redirect to another origin."""
_STRAY_PERCENT = re.compile(r"%(?![0-9A-Fa-f]{2})")
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")


class NotSent(NodeError):
    """No connection was made, so even a write can safely be tried again."""


@dataclass(frozen=True)
class Request:
    method: str
    url: str
    headers: Mapping[str, str] = field(default_factory=dict)
    params: Mapping[str, str | Sequence[str]] = field(default_factory=dict)
    """Added to the URL's query."""
    json: Any = None
    """Sent as JSON, unless it is None."""
    body: bytes | None = None
    seconds: float = 30
    """The time-out for the whole exchange, with its redirects."""
    allowed_urls: Sequence[str] | None = None
    """If given, every hop must have the origin of one of these, and a path at or under its path."""
    size_limit: str = "value_bytes"
    """The field of `Limits` that bounds the reply, after decompression."""
    tls: SSLContext | bool = True
    """False accepts any certificate."""
    at_most_once: bool = False
    on_redirect: Callable[[str, URL, bytes | None, str], Awaitable[None]] | None = None
    """Is given the method, URL, body and content type of each further request, and may refuse it."""

    @property
    def is_read(self) -> bool:
        return self.method.upper() in _READS


@dataclass(frozen=True)
class Reply:
    url: URL
    """The URL that answered, after redirects."""
    status: int
    reason: str
    headers: CIMultiDict[str]
    body: bytes
    charset: str | None
    follows_effect: bool = False
    """Whether a server that redirected the request may have acted on it."""

    @cached_property
    def _decoded(self) -> str | None:
        media_type = self.headers.get("Content-Type", "").lower()
        # Some servers add their default charset to every type.
        charset = None if media_type.startswith(_BINARY_TYPES) else self.charset
        with suppress(Undecodable):
            return decode_sent(self.body, charset, media_type)
        return None

    @property
    def is_text(self) -> bool:
        return self._decoded is not None

    @property
    def readable(self) -> str:
        """The text, for searching and for messages. Bytes that cannot be decoded are written as escapes."""
        return self.body.decode(errors="backslashreplace") if self._decoded is None else self._decoded

    @property
    def text(self) -> str:
        """The body's text. Raises NodeError if it has none, unless that would hide a status of failure."""
        if not self.is_text and self.status < 400:
            cause = f"the reply of {_origin(self.url)} is not text in the encoding that it declares, or else UTF-8"
            raise NodeError(f"{cause}: fetch it with `http_request`, or with `document_loader`", permanent=True)
        return self.readable

    @property
    def data(self) -> Any:
        """The body's JSON value if it has one, and otherwise its text."""
        text = self.text
        with suppress(ValueError, RecursionError):
            return decode(text)
        return text

    @property
    def retry_after(self) -> float | None:
        return retry_after(self.headers)

    def raise_for_status(self, **details: Any) -> None:
        """Fail on 400 and above. A retry of the node then waits for as long as `Retry-After` asks."""
        if self.status >= 400:
            if self.retry_after is not None:
                details["retryAfter"] = self.retry_after
            # A long body is left out and not cut, as a cut could leave a part of a secret that masking would miss.
            said = f": {self.text}" if 0 < len(self.body) <= 2000 else ""
            message = f"{_origin(self.url)} answered HTTP {self.status} {self.reason}".rstrip() + said
            raise NodeError(message, status=self.status, **details)


async def send(context: NodeContext, request: Request) -> Reply:
    """Make a node's request. A write carries the call's `Idempotency-Key`, unless it has one of its own."""
    if not request.is_read and "Idempotency-Key" not in CIMultiDict(request.headers):
        request = replace(request, headers={**request.headers, "Idempotency-Key": context.idempotency_key})
    await announce(context, request)
    attempt, on_redirect = attempt_of(context), partial(request_sending, context, is_redirect=True)
    return await exchange(
        attempt.host.resources, replace(request, at_most_once=attempt.at_most_once, on_redirect=on_redirect)
    )


async def announce(context: NodeContext, request: Request) -> None:
    """Take a request through the gate for effects."""
    url, (headers, body) = _parse(request.url).extend_query(request.params), _content(request)
    _check_allowed(request, url)
    await request_sending(context, request.method.upper(), _plain(url), body, headers.get("Content-Type", ""))


async def exchange(resources: Resources, request: Request) -> Reply:
    """Make a request outside any node. Raises NodeError if there is no reply; any status is a reply."""
    session = await resources.get(open_session)
    url = _parse(request.url).extend_query(request.params)
    follow: Callable[[], Awaitable[Reply]] = partial(_follow, session, resources.config, request, url)
    if resources.interceptor:
        _check_allowed(request, url)
        follow = partial(resources.interceptor, "http", request, url, follow)
    try:
        async with socket_to(_origin(url)), asyncio.timeout(request.seconds):
            return _noticed(await follow())
    except TimeoutError:
        message = f"the request to {_origin(url)} timed out after {request.seconds * 1000:g} ms"
        raise NodeError(message, reason=Reason.TIMEOUT) from None
    except aiohttp.ClientResponseError as error:
        # The error's own text has the whole URL, whose path or query may be a credential.
        raise NodeError(
            f"the reply from {_origin(url)} is not valid HTTP: {error.message}", reason=Reason.NO_REPLY
        ) from None
    except (aiohttp.ClientError, OSError, ValueError) as error:
        raise NodeError(f"the request to {_origin(url)} failed: {describe(error)}", reason=Reason.NO_REPLY) from None


def _noticed(reply: Reply) -> Reply:
    """Mask the credentials in a reply at once, as the node may output one under another name."""
    if (current := CURRENT.get(None)) and (masker := current[0].masker):
        headers = {str(name): value for name, value in reply.headers.items() if value.isascii()}
        masker.notice([headers, reply.readable if mentions_credential(reply.body) else None])
    return reply


async def _without_resending(request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType) -> aiohttp.ClientResponse:
    """Keep aiohttp from resending a PUT, DELETE or GET by itself, as it does after these errors."""
    try:
        return await send(request)
    except (aiohttp.ClientOSError, aiohttp.ServerDisconnectedError) as error:
        if isinstance(error, aiohttp.ClientConnectorError):
            raise
        raise aiohttp.ClientConnectionError(describe(error)) from None


async def _follow(session: aiohttp.ClientSession, config: Config, request: Request, url: URL) -> Reply:
    method, (headers, body) = request.method.upper(), _content(request)
    middlewares = () if method in _READS and not request.at_most_once else (_without_resending,)
    follows_effect = False
    for redirects in range(_MOST_REDIRECTS + 1):
        _check_allowed(request, url)
        await check_address(config, url)
        if redirects and request.on_redirect:
            await request.on_redirect(method, _plain(url), body, headers.get("Content-Type", ""))
        try:
            response = await session.request(
                method,
                url,
                headers=headers,
                # A signed URL may cover the content type, so none is made up.
                skip_auto_headers=("Content-Type",),
                data=body,
                allow_redirects=False,
                ssl=request.tls,
                middlewares=middlewares,
            )
        except aiohttp.ClientConnectorError as error:
            message = f"the request to {_origin(url)} failed: {describe(error)}"
            untrusted = isinstance(error, aiohttp.ClientConnectorCertificateError)
            if redirects:  # The first server has answered, and may have acted.
                raise NodeError(message, permanent=untrusted, reason=Reason.NO_REPLY) from None
            raise NotSent(message, permanent=untrusted) from None
        async with response:
            if response.status not in _REDIRECTS or "Location" not in response.headers:
                content = await _read(response, config.limits, request.size_limit)
                head = response.status, response.reason or "", response.headers.copy()
                return Reply(url, *head, content, response.charset, follows_effect=follows_effect)
        # 307 and 308 ask for the same request elsewhere. An at-most-once write does not take their word for it.
        follows_effect |= response.status not in (307, 308) or request.at_most_once
        target = _parse(str(url.join(URL(response.headers["Location"].strip(), encoded=True))))
        if (response.status == 303 and method != "HEAD") or (response.status < 303 and method == "POST"):
            method, body = "GET", None
            headers.popall("Content-Type", None)
        if _origin(target) not in (_origin(url), _origin(url.with_scheme("https"))):
            headers = CIMultiDict((name, value) for name, value in headers.items() if name.lower() in _FOR_ANY_HOST)
        url = target
    raise NodeError(f"{_origin(url)} redirected more than {_MOST_REDIRECTS} times", permanent=True)


def _parse(text: str) -> URL:
    """Parse a URL, and keep its path and query as they are written, since a signature may cover their bytes."""
    with suppress(ValueError):
        url, written = URL(text.strip()), urlsplit(text.strip())
        if url.scheme in ("http", "https") and url.host and url.port:
            # `..` is resolved here, so that the path which is checked is the one that the server acts on.
            climbs = {".", ".."} & set(unquote(written.path).split("/"))
            path, query = url.raw_path if climbs else _legal(written.path), _legal(written.query)
            return URL(f"{url.with_path('')}{path}{'?' * bool(query)}{query}", encoded=True)
    raise NodeError("the URL is not valid: it must begin with http:// or https:// and a host", permanent=True)


def _legal(text: str) -> str:
    """Escape only what cannot stand in a URL."""
    return quote(_STRAY_PERCENT.sub("%25", text), safe="%/?:@!$&'()*+,;=[]|", errors="surrogateescape")


def _plain(url: URL) -> URL:
    """The URL without needless escapes, for checks that `%61dmin` must not get past."""
    return URL(str(url))


def _origin(url: URL) -> str:
    return f"{url.scheme}://{url.host_port_subcomponent}"


def _content(request: Request) -> tuple[CIMultiDict[str], bytes | None]:
    headers = CIMultiDict(request.headers)
    for name, value in headers.items():
        if _CONTROL.search(name + value):
            raise NodeError(f"the header {name!r} holds a line break or a control character", permanent=True)
    for framing in ("Content-Length", "Transfer-Encoding"):
        headers.popall(framing, None)
    if request.json is None:
        return headers, request.body
    headers.setdefault("Content-Type", "application/json")
    return headers, encode(request.json)


def _check_allowed(request: Request, url: URL) -> None:
    check_destination(str(url))
    if request.allowed_urls is not None and not any(_is_under(url, entry) for entry in request.allowed_urls):
        message = f"the request to {_origin(url)} was refused: its URL is not on the node's allow list"
        raise NodeError(message, permanent=True, reason=Reason.OUTBOUND_REFUSED)


async def check_address(config: Config, url: URL) -> None:
    """Apply the guard to a literal IP address. aiohttp sends only names through the resolver, which holds the guard."""
    host = url.raw_host or ""
    if ":" in host or host.replace(".", "").isdigit():
        await Guard.of(config).resolve(host, url.port or 0)


def _is_under(url: URL, entry: str) -> bool:
    allowed = _parse(entry if "://" in entry else f"{url.scheme}://{entry}")
    path, root = _plain(url).raw_path, _plain(allowed).raw_path
    return _origin(url) == _origin(allowed) and f"{path}/".startswith(root.rstrip("/") + "/")


async def _read(response: aiohttp.ClientResponse, limits: Limits, limit: str) -> bytes:
    subject = "the size in bytes of the reply"
    if response.method != "HEAD":
        limits.check(limit, response.content_length or 0, subject)
    content = bytearray()
    async for chunk in response.content.iter_chunked(2**16):
        content += chunk
        limits.check(limit, len(content), f"{subject} so far")
    return bytes(content)


class _GuardedResolver(AbstractResolver):
    def __init__(self, config: Config) -> None:
        self._config = config

    async def resolve(self, host: str, port: int = 0, family: int = socket.AF_INET) -> list[ResolveResult]:
        return [
            ResolveResult(
                hostname=host,
                host=address,
                port=port,
                family=socket.AF_INET6 if ":" in address else socket.AF_INET,
                proto=0,
                flags=socket.AI_NUMERICHOST | socket.AI_NUMERICSERV,
            )
            for address in await Guard.of(self._config).resolve(host, port)
        ]

    async def close(self) -> None:
        """No-op: the resolver holds no resources."""


@asynccontextmanager
async def open_session(config: Config) -> AsyncIterator[aiohttp.ClientSession]:
    """A session whose resolver applies the guard. Call `check_address` before each request on it."""
    # Many servers drop a connection after five idle seconds, and a write that met that could not be repeated.
    connector = aiohttp.TCPConnector(
        resolver=_GuardedResolver(config), use_dns_cache=False, limit=0, keepalive_timeout=4
    )
    async with aiohttp.ClientSession(
        connector=connector,
        cookie_jar=aiohttp.DummyCookieJar(),
        timeout=aiohttp.ClientTimeout(),
        headers={"User-Agent": "sealflow"},
    ) as session:
        yield session


def uses_proxy(config: Config) -> bool:
    """Whether the operator has set a proxy.

    Only the operator's own services use it, as it hides addresses from the guard.
    """
    return any(name.lower() in ("http_proxy", "https_proxy") for name in config.env)


def fill_url(context: NodeContext, template: str, setting: str | None = "url") -> str:
    """A URL with its templates filled in as values. They must have values, unless no `setting` is named."""
    pieces: list[Any] = [""]
    names = []
    if setting:
        require_values(context, **{setting: template})
    for part in parse(template.strip()):
        if isinstance(part, str):
            pieces[-1] += part
        elif (value := context.templates.value(part)) != "" or part.default != "":
            pieces += [value, ""]
            names.append(part.text)
    if setting:
        refuse_gaps(context, pieces, names)
    return join_url(list(map(as_text, pieces)))


def refuse_gaps(context: NodeContext, pieces: Sequence[Any], names: Sequence[str]) -> None:
    """Fail where a value would make `/customers/{{id}}` into `/customers/` or `/customers/null`."""
    for number, name in enumerate(names):
        before, value, after = pieces[2 * number : 2 * number + 3]
        if "?" in before or "#" in before or tolerates_missing_values(context):
            return
        ends_segment = after[0] in "/?#" if after else number == len(names) - 1
        if value is None or (before.endswith("/") and ends_segment and is_blank(value)):
            raise missing_value(f"{{{{{name}}}}} is null or blank, so the URL would lead to another path")


def join_url(pieces: Sequence[str]) -> str:
    """Join the author's text, at even positions, with values, at odd ones.

    A value that opens the URL is its base, and is taken as it is. Any other stays within the host, path
    segment or query value in which it stands.
    """
    url = pieces[0]
    for value, text in zip(pieces[1::2], pieces[2::2], strict=True):
        if not url:
            url = value.strip() + text
            continue
        in_host = bool(re.fullmatch(r"[^/]*//[^/?#]*", url))
        segment = url.rpartition("/")[2] + value + re.split("[/?#]", text)[0]
        if value and "?" not in url and segment.partition(";")[0] in (".", ".."):
            raise NodeError(f"the value '{value}' would move the URL to another path", permanent=True)
        url += (value if in_host and re.fullmatch(r"[\w.:-]*", value) else quote(value, safe="")) + text
    return url
