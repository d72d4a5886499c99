"""Keeps the code of a test's runs off the network, whichever library it uses."""

import socket
import sys
from collections.abc import Callable, Collection
from contextvars import ContextVar
from functools import cache
from typing import Any

_ADDRESS_AT = {
    "socket.getaddrinfo": 0,
    "socket.gethostbyname": 0,
    "socket.gethostbyaddr": 0,
    "socket.connect": 1,
    "socket.sendto": 1,
    "socket.sendmsg": 1,
}
"""Python's audit events, and which of their arguments says where to."""
_GUARD: ContextVar["NetworkGuard"] = ContextVar("sealflow_network_guard")


class NetworkGuard:
    """`refuse` is given the reason, and returns the exception to raise."""

    def __init__(self, allowed: Collection[str], refuse: Callable[[str], Exception]) -> None:
        self.allowed = {host.lower() for host in allowed}
        self._refuse = refuse
        _add_audit_hook()

    def apply(self) -> None:
        """Guard the current task, and all tasks and threads that get its context."""
        _GUARD.set(self)

    def check(self, host: str, *, is_connecting: bool) -> None:
        if host.lower() not in self.allowed and not (is_connecting and host in self._addresses()):
            raise self._refuse(f"the run tried to reach {host}: mock what calls it, or add it to `allow_hosts`")

    def _addresses(self) -> set[object]:
        names = (name for name in self.allowed if "/" not in name)
        return {found[4][0] for name in names for found in socket.getaddrinfo(name, None)}


@cache
def _add_audit_hook() -> None:
    def audit(event: str, arguments: tuple[Any, ...]) -> None:
        if event in _ADDRESS_AT and (guard := _GUARD.get(None)) and (address := arguments[_ADDRESS_AT[event]]):
            host = address[0] if isinstance(address, tuple) else address
            guard.check(host.decode() if isinstance(host, bytes) else str(host), is_connecting=_ADDRESS_AT[event] == 1)

    sys.addaudithook(audit)
