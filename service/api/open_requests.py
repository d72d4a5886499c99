"""Ends the requests that lose their access while they are open, such as streams."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Awaitable, Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from sealflow.flows.errors import SealflowError, Unavailable
from sealflow.service.access.callers import Caller, Need, Role
from sealflow.service.api.routing import Call
from sealflow.supervision.supervisor import Supervisor

_log = logging.getLogger(__name__)
_ROLES_THAT_SEE_MORE: tuple[Role, ...] = ("viewer", "admin")
_REVIEW_SECONDS = 2
"""How soon an expiry is noticed, and a change that another process made."""


@dataclass(eq=False)
class OpenRequest:
    call: Call
    credentials: str | None
    role: Need
    authenticate: Callable[[], Awaitable[Caller]]
    refusal: SealflowError | None = None
    _sending: asyncio.Timeout | None = None

    @property
    def tenant(self) -> str:
        return self.call.tenant

    @property
    def access(self) -> Hashable:
        """Requests with the same access are checked once."""
        call = self.call
        return self.credentials, self.role, call.caller.roles, frozenset(call.shown_runs), frozenset(call.shown_files)

    async def check(self) -> None:
        """Raises if it would not be let in now, or would be shown less."""
        caller = await self.authenticate()
        for role in _ROLES_THAT_SEE_MORE:
            if self.call.caller.has(role):
                caller.require(role)
        await self.call.check_shown()

    async def send(self, reply: Callable[[], Awaitable[None]]) -> None:
        """A reply that is cut breaks off, so that its reader cannot take what it has for the whole."""
        if self.refusal:
            raise self.refusal
        try:
            async with asyncio.timeout(None) as self._sending:
                await reply()
        except TimeoutError:
            if not self.refusal:
                raise
            _log.warning("a reply in tenant %s was cut: %s", self.tenant, self.refusal)
        finally:
            self._sending = None

    def refuse(self, refusal: SealflowError) -> None:
        """Its work goes on, as that was allowed when it was asked for. Only the reply is withheld."""
        if self._sending and not self.refusal:
            self._sending.reschedule(0)
        self.refusal = refusal


class OpenRequests:
    def __init__(self, supervisor: Supervisor) -> None:
        self._open: set[OpenRequest] = set()
        self._watching = supervisor.repeat("access_review", self._review_later)

    @contextmanager
    def watch(self, request: OpenRequest) -> Iterator[None]:
        self._open.add(request)
        try:
            yield
        finally:
            self._open.remove(request)

    async def _review_later(self) -> None:
        await asyncio.sleep(_REVIEW_SECONDS)
        await self.review()

    async def review(self, chosen: Callable[[OpenRequest], bool] = lambda _: True) -> None:
        alike = defaultdict(list)
        for request in self._open:
            if chosen(request) and not request.refusal:
                alike[request.access].append(request)
        for requests in alike.values():
            try:
                await requests[0].check()
            except Unavailable:
                continue  # An outage is no revocation.
            except SealflowError as refusal:
                for request in requests:
                    request.refuse(refusal)

    def close(self) -> None:
        self._watching.cancel()
