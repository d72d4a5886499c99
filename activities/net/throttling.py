"""Waits for as long as a server asks, before a request that it turned away is sent again."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from itertools import count
from typing import TypeVar

from sealflow.activities.errors import Throttled
from sealflow.activities.node_api import unit_keys
from sealflow.activities.node_api.attempt import attempt_of
from sealflow.activities.node_api.context import NodeContext
from sealflow.activities.node_support.bookkeeping import has_begun, running_call
from sealflow.tracing import clock

T = TypeVar("T")
_RETRIES = 2
LONGEST_WAIT = 3600
"""A server that asks for more seconds than this has refused the request."""


def retry_after(headers: Mapping[str, str]) -> float | None:
    """The seconds that a server asks callers to wait."""
    value = headers.get("Retry-After", "").strip()
    with suppress(ValueError, OverflowError):
        return (
            float(value[:20])
            if re.fullmatch(r"[0-9]+(\.[0-9]+)?", value)
            else max(0, parsedate_to_datetime(value).timestamp() - clock.now())
        )
    return None


async def patiently(
    context: NodeContext,
    label: str,
    work: Callable[[], Awaitable[T]],
    most: int | None = None,
    *,
    may_park: bool = True,
) -> T:
    """Do the work, and do it again after the pause that a throttling server asks for, at `most` this often."""
    pauses = Pauses(context, label, may_park=may_park)
    await pauses.resume()
    while True:
        try:
            return await work()
        except Throttled as error:
            if not pauses.allow(seconds := error.details["retryAfter"], most):
                raise
            context.warn(f"{error}; trying again in {seconds:.2f} s")
        await pauses.take(seconds)


class Pauses:
    """The pauses between the tries at one request. Make it before the first try, and call `resume`.

    A durable pause parks the node, which later begins again from the top. Where that would lose or repeat work, the
    pause is spent in place.
    """

    def __init__(self, context: NodeContext, request: str = "", *, may_park: bool = True) -> None:
        """`request` tells apart the requests of one call."""
        attempt, call = attempt_of(context), running_call()
        unit = attempt.activation.units.get(call)
        self._context, self._prefix = context, unit_keys.inside(call, f"throttled {context.failures} {request}#")
        self._may_park = may_park and call not in attempt.has_written and not (unit and unit.opened.get("atMostOnce"))
        self._parked = next(number for number in count() if not has_begun(context, f"{self._prefix}{number}"))
        self.taken = self._parked

    @property
    def are_left_to_policy(self) -> bool:
        """A node with a retry policy gets exactly the tries that it asks for, and that policy waits too."""
        return attempt_of(self._context).activation.node.policy.retry is not None

    def allow(self, seconds: float, most: int | None = None) -> bool:
        is_left = self.taken < (_RETRIES if most is None else most)
        return is_left and seconds <= LONGEST_WAIT and not self.are_left_to_policy

    async def resume(self) -> None:
        """Finish the pause that is under way, as other work may have woken the node before its end."""
        if self._parked:
            await self._context.sleep(f"{self._prefix}{self._parked - 1}", 0)

    async def take(self, seconds: float) -> None:
        self.taken += 1
        if self._may_park and seconds >= 1:
            await self._context.sleep(f"{self._prefix}{self._parked}", seconds)
        else:
            await attempt_of(self._context).host.committed()
            await asyncio.sleep(seconds)
