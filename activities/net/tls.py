"""SSL contexts for outbound connections.

A library may change the context that it is given: Oracle's driver turns its host-name check off. So code passes a
`Trust` around, and each session with a database or an MCP server gets a context of its own.
"""

import asyncio
import ssl
from dataclasses import dataclass
from functools import lru_cache

from sealflow.activities.errors import NodeError


@dataclass(frozen=True)
class Trust:
    """Which servers to accept, and which certificate to show them. By default, the system's authorities decide."""

    authorities: str | None = None
    """Certificates in PEM."""
    ca_file: str | None = None
    cert_file: str | None = None
    key_file: str | None = None
    changed: float = 0
    """When the files last changed, so that renewed ones are read again."""

    async def new_context(self) -> ssl.SSLContext:
        """Build a context on a thread, as loading the system's authorities takes tens of milliseconds."""
        return await asyncio.to_thread(_load, self)


def _load(trust: Trust) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=trust.ca_file, cadata=trust.authorities)
        if trust.ca_file or trust.authorities:
            # Python 3.13 sets this, and then refuses many private authorities, such as EKS's without key identifiers.
            context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        if trust.cert_file:
            context.load_cert_chain(trust.cert_file, trust.key_file, password="")
    except OSError as error:
        raise unusable_files(error) from None
    return context


def unusable_files(error: OSError) -> NodeError:
    return NodeError(f"its certificate files cannot be used: {error}", permanent=True)


@lru_cache(maxsize=128)
def aiohttp_context(trust: Trust) -> ssl.SSLContext:
    """A shared context, for aiohttp only: aiohttp never changes it, and pools its connections by context."""
    return _load(trust)


def unchecked_context() -> ssl.SSLContext:
    """A context that encrypts, and accepts any certificate."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context
