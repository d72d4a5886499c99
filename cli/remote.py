"""A session with the server that `--url` names, whose failures say what to put right."""

import aiohttp
from yarl import URL

from sealflow.flows.errors import SealflowError, Unavailable

_USER_TOKEN_PREFIX = "sf_"
_CONNECT_SECONDS = 30


def checked_url(url: str) -> URL:
    """Parse a server's address. No error quotes it, as it may hold a password, or be a token in the wrong place."""
    try:
        parsed = URL(url.strip())
    except ValueError:
        parsed = URL()
    if parsed.scheme not in ("http", "https") or not parsed.host:
        raise SealflowError("--url or SEALFLOW_URL is not an address: write it as https://sealflow.example.com")
    if parsed.user or parsed.password:
        raise SealflowError("--url or SEALFLOW_URL holds a user or a password: leave that out, and set SEALFLOW_TOKEN")
    if parsed.path_qs != "/" or parsed.fragment:
        raise SealflowError(f"--url or SEALFLOW_URL goes on after the host: give only {parsed.origin()}")
    return parsed.origin()


def checked_token(token: str | None, url: URL) -> str:
    if not (token := (token or "").strip()):
        fix = "set SEALFLOW_TOKEN to one that `sealflow tokens create` printed, or give --data-dir to work on a folder"
        raise SealflowError(f"{url} needs a token: {fix}")
    if not token.isprintable():
        raise SealflowError("the token holds a line break or another control character: copy it again")
    return token


def names_its_tenant(token: str) -> bool:
    """Whether this is a user's token or a JWT. The service key belongs to no tenant."""
    return token.startswith(_USER_TOKEN_PREFIX) or token.count(".") == 2


def remote_session(url: URL, headers: dict[str, str]) -> aiohttp.ClientSession:
    async def explained(request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType) -> aiohttp.ClientResponse:
        try:
            response = await send(request)
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
            raise Unavailable(_why_unreachable(url, error)) from None
        except aiohttp.ClientResponseError:
            raise Unavailable(f"{url} does not answer in HTTP: check the port, and whether it needs https") from None
        if refusal := _refusal(url, response):
            response.close()
            raise refusal
        return response

    timeout = aiohttp.ClientTimeout(connect=_CONNECT_SECONDS)
    return aiohttp.ClientSession(url, headers=headers, timeout=timeout, middlewares=[explained])


def _why_unreachable(url: URL, error: aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError) -> str:
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        cause = getattr(error.certificate_error, "verify_message", error.certificate_error)
        return f"the certificate of {url} is not trusted ({cause}): for a private CA, name its file in SSL_CERT_FILE"
    if isinstance(error, aiohttp.ClientSSLError):
        return f"{url} does not answer in TLS ({error.strerror}): check the port, and whether it serves https"
    cause = error.strerror or f"no answer in {_CONNECT_SECONDS} s"
    return f"cannot reach {url} ({cause}): check the address, and that the server is running"


def _refusal(url: URL, response: aiohttp.ClientResponse) -> SealflowError | None:
    # Following a redirect would send the request's body, which may be a secret, to wherever it points.
    if 300 <= response.status < 400:
        try:
            target = str(url.join(URL(response.headers.get("Location", ""))).origin())
        except ValueError:
            target = "another address"
        return SealflowError(f"{url} redirects to {target}, which is not followed: give the server's own address")
    if response.status == 401:
        return SealflowError(f"{url} refuses the token: it is unknown there, expired or revoked")
    # A stored file may be a page, but it is sent as an attachment.
    is_page = response.content_type == "text/html" and not response.content_disposition
    if is_page and (response.ok or response.status in (404, 405)):
        return SealflowError(f"{url} answers with a web page, and not as sealflow does: check the address")
    return None
