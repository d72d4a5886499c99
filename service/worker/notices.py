"""Sends the notices in the outbox, and retries those that fail. Neither a notice nor its links can decide a request."""

import asyncio
import logging
from contextlib import suppress

from pydantic import SecretStr

from sealflow.activities.connections.authentication import masked
from sealflow.activities.connections.kinds import Connection, WebhookConnection
from sealflow.activities.connections.managed import Connections
from sealflow.activities.errors import NodeError
from sealflow.activities.net.throttling import LONGEST_WAIT
from sealflow.activities.services import Services
from sealflow.flows.backoff import Backoff
from sealflow.flows.errors import SealflowError
from sealflow.flows.values import decode
from sealflow.service.worker.notice_senders import Notice, send
from sealflow.store.runs.notices import KINDS, WEBHOOK, WEBHOOK_CHANNEL, Notices, QueuedNotice
from sealflow.store.runs.requests import Requests
from sealflow.supervision.supervisor import Supervisor
from sealflow.supervision.tasks import spawn

_log = logging.getLogger(__name__)
_POLL_SECONDS = 1
_SEND_SECONDS = 20
_CLAIM_SECONDS = 30
_BACKOFF = Backoff(1)
_MAX_TRIES = 12
"""With pauses that double from one second, the last attempt comes after more than half an hour."""


class Announcer:
    """Sends each due notice over its channel. A channel that fails holds up no other."""

    def __init__(self, services: Services) -> None:
        self._services = services
        self._outbox = Notices(services.database)
        self._sending: set[asyncio.Task[None]] = set()

    def start_loop(self, supervisor: Supervisor) -> asyncio.Task[None]:
        return supervisor.repeat("notices", self._send_due, _POLL_SECONDS)

    async def close(self) -> None:
        """Send what is due before exiting, as a command may end as soon as its run waits.

        A later process sends the rest.
        """
        with suppress(SealflowError):
            await self._send_due()
        if self._sending:
            _, unsent = await asyncio.wait(self._sending, timeout=2)
            for task in unsent:
                task.cancel()

    async def _send_due(self) -> None:
        for queued in await self._outbox.claim(_CLAIM_SECONDS):
            task = spawn("announcing a request", self._announce(queued))
            self._sending.add(task)
            task.add_done_callback(self._sending.discard)

    async def _announce(self, queued: QueuedNotice) -> None:
        try:
            await self._send(queued)
        except SealflowError as error:
            where, tries = queued.channel or "the webhook", f"try {queued.tries} of {_MAX_TRIES}"
            _log.warning("could not announce request %s through %s (%s): %s", queued.request_id, where, tries, error)
            if queued.tries < _MAX_TRIES:
                asked = min(error.details.get("retryAfter", 0), LONGEST_WAIT) if isinstance(error, NodeError) else 0
                await self._outbox.postpone(queued, max(asked, _BACKOFF.delay(queued.tries - 1)))
                return
        await self._outbox.remove(queued)

    async def _send(self, queued: QueuedNotice) -> None:
        request = await Requests(self._services.database).find(queued.tenant, queued.request_id)
        if request is None or request.status != "pending" or (connection := await self._connection(queued)) is None:
            return
        events = [event for event in request.events if event["seq"] <= queued.seq]
        # A notice that an earlier release queued may point at a vote that came after its event.
        cause = next(event for event in reversed(events) if event["type"] in KINDS)
        notice = Notice(queued.tenant, request, cause, f"{request.id}-{len(events)}")
        try:
            async with asyncio.timeout(_SEND_SECONDS):
                await send(self._services, connection, notice)
        except TimeoutError:
            raise NodeError(f"it took longer than {_SEND_SECONDS} s") from None
        except SealflowError as error:
            details = error.details if isinstance(error, NodeError) else {}
            raise NodeError(masked(queued.channel, connection, error), **details) from None

    async def _connection(self, queued: QueuedNotice) -> Connection | None:
        if queued.channel != WEBHOOK_CHANNEL:
            return await Connections(self._services, queued.tenant).get(queued.channel)
        if (stored := await self._services.vault.get(queued.tenant, WEBHOOK)) is None:
            return None
        # It was checked when it was set, by rules that allow more than a connection's do.
        url, secret = (decode(stored)[name] for name in ("url", "secret"))
        return WebhookConnection.model_construct(url=SecretStr(url), secret=SecretStr(secret) if secret else None)
