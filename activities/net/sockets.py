"""The sockets that flows have in use: to web servers, models, databases and MCP servers. Tenants share them fairly."""

import asyncio
import resource
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from weakref import WeakKeyDictionary, WeakValueDictionary

from sealflow.supervision.fair_share import TENANT, FairShare

MOST_OPEN_FILES = 65_536
_EACH_ORIGIN = 256
_MOST_IDLE = 256

_pools: WeakKeyDictionary[asyncio.AbstractEventLoop, FairShare] = WeakKeyDictionary()
_idle: WeakKeyDictionary[asyncio.AbstractEventLoop, FairShare] = WeakKeyDictionary()
_origins: WeakValueDictionary[tuple[asyncio.AbstractEventLoop, str], FairShare] = WeakValueDictionary()


def sockets() -> FairShare:
    """Half of the files that the process may open. The rest are for its store, its clients and its sandboxes."""
    loop = asyncio.get_running_loop()
    if loop not in _pools:
        _pools[loop] = FairShare(_open_files() // 2)
    return _pools[loop]


def idle_sessions() -> FairShare:
    """Places for sessions with databases and MCP servers that are kept for later. One that finds none is closed."""
    loop = asyncio.get_running_loop()
    if loop not in _idle:
        _idle[loop] = FairShare(min(_open_files() // 16, _MOST_IDLE))
    return _idle[loop]


def _open_files() -> int:
    allowed = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return allowed if 0 < allowed < MOST_OPEN_FILES else MOST_OPEN_FILES


@asynccontextmanager
async def socket_to(origin: str) -> AsyncIterator[None]:
    """Wait for a turn among the requests to one web server, which tenants may have in common, and for a socket."""
    pool = _origins.setdefault((asyncio.get_running_loop(), origin), FairShare(_EACH_ORIGIN))
    async with pool.slot(TENANT.get()), sockets().slot(TENANT.get()):
        yield
