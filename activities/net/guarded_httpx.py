"""httpx behind the outbound guard, for the libraries that are built on it. It is slow to import: import it late."""

from collections.abc import Iterable
from http.cookiejar import CookieJar, DefaultCookiePolicy
from ssl import SSLContext
from typing import Any

import httpcore2
import httpx2

from sealflow.activities.errors import NodeError
from sealflow.activities.net.outbound import Guard
from sealflow.settings.config import Config


class _GuardedNetwork(httpcore2.AnyIOBackend):
    def __init__(self, config: Config) -> None:
        self._config = config

    async def connect_tcp(
        self,
        host: str,
        port: int,
        timeout: float | None = None,
        local_address: str | None = None,
        socket_options: Iterable[Any] | None = None,
    ) -> httpcore2.AsyncNetworkStream:
        try:
            addresses = await Guard.of(self._config).resolve(host, port)
        except OSError as error:
            raise httpcore2.ConnectError(f"{host}: {error}") from None
        for address in addresses[:-1]:
            try:
                return await super().connect_tcp(address, port, timeout, local_address, socket_options)
            except (httpcore2.ConnectError, httpcore2.ConnectTimeout):
                continue
        return await super().connect_tcp(addresses[-1], port, timeout, local_address, socket_options)


def guarded_transport(config: Config, tls: SSLContext) -> httpx2.AsyncHTTPTransport:
    """A transport that raises Blocked instead of connecting to an address that the guard refuses."""
    transport = httpx2.AsyncHTTPTransport(verify=tls, limits=httpx2.Limits(max_keepalive_connections=100))
    network = transport._pool._network_backend = _GuardedNetwork(config)
    # The hook is a private attribute, which another release could ignore. This connection is never opened.
    sample = transport._pool.create_connection(httpcore2.Origin(b"https", b"sample.invalid", 443))
    if network not in vars(sample).values():
        cause = f"the outbound guard cannot hook into httpx2 {httpx2.__version__}, so no request is made"
        raise NodeError(f"{cause}: install the versions that constraints.txt names", permanent=True)
    return transport


def client_over(transport: httpx2.AsyncBaseTransport, **options: Any) -> httpx2.AsyncClient:
    """A client that keeps no cookies, so tenants may share it, and takes no proxy or password from the environment."""
    no_cookies = CookieJar(DefaultCookiePolicy(allowed_domains=[]))
    return httpx2.AsyncClient(transport=transport, cookies=no_cookies, trust_env=False, **options)
