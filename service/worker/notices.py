"""Notifies a tenant's webhook of each request that waits for a person.

Neither a notice nor its links can decide one.
"""

import asyncio
import hmac
import logging
from contextlib import suppress

from sealflow.activities.services import Services
from sealflow.flows.backoff import Backoff
from sealflow.flows.errors import SealflowError
from sealflow.flows.values import decode, encode
from sealflow.store.runs.requests import WEBHOOK, Request, Requests
from sealflow.supervision.supervisor import Supervisor
from sealflow.supervision.tasks import spawn

_log = logging.getLogger(__name__)
_POLL_SECONDS = 1
_SEND_SECONDS = 10
_BACKOFF = Backoff(1)
_MAX_TRIES = 12
"""With pauses that double from one second, the last attempt comes after more than half an hour."""


class Announcer:
    """Sends the due notifications of requests, and retries those that fail."""

    def __init__(self, services: Services) -> None:
        self._services = services
        self._requests = Requests(services.database)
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
        for due in await self._requests.claim_announcements(3 * _SEND_SECONDS):
            task = spawn("announcing a request", self._announce(*due))
            self._sending.add(task)
            task.add_done_callback(self._sending.discard)

    async def _announce(self, tenant: str, request_id: str, tries: int) -> None:
        pause = None
        try:
            request, webhook = (
                await self._requests.find(tenant, request_id),
                await self._services.vault.get(tenant, WEBHOOK),
            )
            if webhook and request and request.status == "pending":
                await self._post(tenant, request, **decode(webhook))
        except SealflowError as error:
            _log.warning("could not announce request %s (try %d of %d): %s", request_id, tries, _MAX_TRIES, error)
            pause = _BACKOFF.delay(tries - 1) if tries < _MAX_TRIES else None
        await self._requests.announce_again(tenant, request_id, tries, pause)

    async def _post(self, tenant: str, request: Request, url: str, secret: str | None) -> None:
        from sealflow.activities.net import http

        path = (
            f"approvals/{request.id}"
            if request.kind == "approval_required"
            else f"executions/{request.run_id}/requests?request={request.id}"
        )
        link = f"{self._services.config.public_url.rstrip('/')}/api/workflows/{path}"
        body = encode({"type": request.kind, "tenant": tenant, "request": request.describe(), "url": link})
        headers = {"Content-Type": "application/json", "Idempotency-Key": f"{request.id}-{len(request.events)}"}
        if secret:
            headers["X-Webhook-Signature"] = f"sha256={hmac.digest(secret.encode(), body, 'sha256').hex()}"
        notice = http.Request("POST", url, headers, body=body, seconds=_SEND_SECONDS)
        (await http.exchange(self._services.resources, notice)).raise_for_status()
