"""The socket that the API is served on."""

import socket
from typing import NamedTuple

from sealflow.flows.errors import SealflowError


class Endpoint(NamedTuple):
    url: str
    key: str


def listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET, backlog=4096
        )
    except (OSError, OverflowError) as error:
        raise SealflowError(f"cannot listen on {host}:{port}: {error}") from None
    # Connections inherit TCP_NODELAY. asyncio's loop would not set it, and each reply would wait 40 ms for an ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def url_of(listener: socket.socket) -> str:
    """Where this machine reaches the socket."""
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
