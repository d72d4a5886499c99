"""Has an outside authority stamp each tenant's ledger (RFC 3161), and enters the stamp in that ledger."""

import base64
import logging
from typing import Any

import aiohttp

from sealflow.activities.net.http import uses_proxy
from sealflow.activities.services import Services
from sealflow.flows.errors import Conflict, Unavailable
from sealflow.service.audit.open_runs import commit_to_open_runs
from sealflow.service.replies.ledger import LedgerStamp
from sealflow.settings.config import Config
from sealflow.store.audit.ledger import Ledger
from sealflow.store.errors import IntegrityError
from sealflow.tracing.ledger.entries import TIMESTAMP, Entry
from sealflow.tracing.ledger.timestamps import instant, stamp_request, stamped_text, time_granted
from sealflow.tracing.lines import InvalidTrace, timestamp

_log = logging.getLogger(__name__)
LOOK_SECONDS = 60
_IDLE_SECONDS = 86_400
"""A ledger that has not grown is still stamped this often, so that no run can later be dated into the lull."""
_TIMEOUT = aiohttp.ClientTimeout(total=30)
_MOST_BYTES = 64 * 1024


async def stamp_ledger(services: Services, tenant: str) -> LedgerStamp:
    """Raises Unavailable if the authority gives no stamp."""
    ledger = Ledger(services.database)
    await commit_to_open_runs(services, tenant)
    stamp, fields = await _stamp(services, tenant, await ledger.size(tenant))
    await ledger.append(tenant, TIMESTAMP, fields)
    return stamp


async def stamp_if_due(services: Services, tenant: str) -> bool:
    ledger = Ledger(services.database)
    previous = await ledger.latest(tenant, TIMESTAMP)
    last = Entry.parse(0, previous) if previous else None
    if last and last.at > timestamp(-services.config.timestamp_seconds):
        return False
    await commit_to_open_runs(services, tenant)
    size = await ledger.size(tenant)
    if last and size == last.field("size", int) + 1 and last.at > timestamp(-_IDLE_SECONDS):
        return False
    await ledger.append_after(tenant, previous, TIMESTAMP, (await _stamp(services, tenant, size))[1])
    return True


async def _stamp(services: Services, tenant: str, size: int) -> tuple[LedgerStamp, dict[str, Any]]:
    """Return the stamp, and the fields of its entry."""
    if (url := services.config.timestamp_url) is None:
        raise Conflict("no time-stamping authority is named: set SEALFLOW_TIMESTAMP_URL")
    root = (await Ledger(services.database).roots(tenant, [(0, size)]))[0].hex()
    request = stamp_request(stamped_text(tenant, size, root))
    try:
        reply = await _ask(services.config, url.value, request.as_bytes())
        at = instant(time_granted(request, reply))
    except ValueError as error:
        raise Unavailable(f"the authority at SEALFLOW_TIMESTAMP_URL gave no time-stamp: {error}") from None
    fields = {"size": size, "root": root, "response": base64.b64encode(reply).decode()}
    return {"size": size, "root": root, "stampedAt": at}, fields


async def _ask(config: Config, url: str, request: bytes) -> bytes:
    """Raises ValueError, whose message leaves out the address, as that may hold a password."""
    headers, reply = {"Content-Type": "application/timestamp-query"}, b""
    try:
        async with (
            aiohttp.ClientSession(timeout=_TIMEOUT, trust_env=uses_proxy(config)) as session,
            session.post(url, data=request, headers=headers, allow_redirects=False) as response,
        ):
            if response.status != 200:
                raise ValueError(f"it answered with HTTP {response.status}")
            async for piece in response.content.iter_any():
                if len(reply := reply + piece) > _MOST_BYTES:
                    raise ValueError("its reply is too long to be one")
    except (aiohttp.InvalidURL, aiohttp.NonHttpUrlClientError):
        raise ValueError("that is not an http:// or https:// address") from None
    except (aiohttp.ClientError, TimeoutError) as error:
        raise ValueError(f"it cannot be reached ({type(error).__name__})") from None
    return reply


async def stamp_due_ledgers(services: Services) -> None:
    for tenant in await Ledger(services.database).tenants():
        try:
            await stamp_if_due(services, tenant)
        except (IntegrityError, InvalidTrace) as error:
            _log.error("the ledger of tenant %s cannot be stamped: %s", tenant, error)
