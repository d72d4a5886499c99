"""Aborts open requests, such as streams, whose callers lose their access."""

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
"""An expiry, or a change that another process made, is noticed within this time."""


@dataclass(eq=False)
class OpenRequest:
    """A request that is being served, with what is needed to authenticate it again."""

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
        """A key that is equal for requests with the same access, so that they are checked once."""
        call = self.call
        return self.credentials, self.role, call.caller.roles, frozenset(call.shown_runs), frozenset(call.shown_files)

    async def check(self) -> None:
        """Raise if the caller would now be refused, or would see less than the reply shows."""
        caller = await self.authenticate()
        for role in _ROLES_THAT_SEE_MORE:
            if self.call.caller.has(role):
                caller.require(role)
        await self.call.check_shown()

    async def send(self, reply: Callable[[], Awaitable[None]]) -> None:
        """Send the reply.

        A refusal breaks the connection, so the client cannot take a partial reply for a whole one.
        """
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
        """Withhold or abort the reply. The request's work goes on, as it was authorised when it began."""
        if self._sending and not self.refusal:
            self._sending.reschedule(0)
        self.refusal = refusal


class OpenRequests:
    """Re-checks the access of every open request, periodically and after each revocation."""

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
                continue  # An outage does not revoke access.
            except SealflowError as refusal:
                for request in requests:
                    request.refuse(refusal)

    def close(self) -> None:
        self._watching.cancel()
