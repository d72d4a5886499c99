"""The guard on requests that a flow can aim: public addresses only, unless the operator allows a host.

The check is on the address that a socket is about to connect to, so it holds for every redirect, and a
name cannot resolve one way for the check and another for the connection.
"""

import asyncio
import socket
from collections.abc import Iterable
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

from sealflow.activities.errors import NodeError
from sealflow.flows.scheduler.codes import Reason
from sealflow.settings.config import Config

_CARRY_IPV4 = (ip_network("64:ff9b::/96"), ip_network("::ffff:0:0/96"), ip_network("::/96"))


class Blocked(NodeError):
    def __init__(self, host: str, address: str) -> None:
        where = host if host == address else f"{host} ({address})"
        message = f"the outbound guard refused {where}, which is not a public address: add it to SEALFLOW_ALLOW_HOSTS"
        super().__init__(message, permanent=True, reason=Reason.OUTBOUND_REFUSED)


def is_public(address: IPv4Address | IPv6Address) -> bool:
    if isinstance(address, IPv6Address):
        if any(address in network for network in _CARRY_IPV4):
            return is_public(IPv4Address(int(address) & 0xFFFFFFFF))
        if address.sixtofour:
            return is_public(address.sixtofour)
        if address.is_site_local:
            return False
    return address.is_global and not (address.is_multicast or address.is_reserved)


class Guard:
    """Decides which addresses may be called.

    `allowed` holds names, addresses or networks. A name or an address may end in `:port`.
    """

    def __init__(self, allowed: Iterable[str]) -> None:
        self._allowed = {entry.lower() for entry in allowed}
        self._networks = []
        for entry in self._allowed:
            with suppress(ValueError):
                self._networks.append(ip_network(entry.strip("[]"), strict=False))

    @classmethod
    def of(cls, config: Config) -> "Guard":
        return cls(config.allow_hosts)

    def permits(self, host: str, address: str, port: int) -> bool:
        parsed = ip_address(address)
        names = {f"[{name}]" if ":" in name else name for name in (host.lower().removesuffix("."), address)}
        listed = names | {f"{name}:{port}" for name in names}
        return is_public(parsed) or bool(listed & self._allowed) or any(parsed in net for net in self._networks)

    async def resolve(self, host: str, port: int) -> list[str]:
        """The addresses of a host that may be called. Connect to one of these, and never to the name."""
        # uvloop's own look-ups have four threads, which one tenant's slow name server could hold.
        found = await asyncio.to_thread(socket.getaddrinfo, host, port, type=socket.SOCK_STREAM)
        addresses = list(dict.fromkeys(str(entry[4][0]) for entry in found))
        permitted = [address for address in addresses if self.permits(host, address, port)]
        if not permitted:
            raise Blocked(host, addresses[0])
        return permitted
