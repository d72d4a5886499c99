"""HTTP requests under a retry policy. The pauses are durable, and hold no worker."""

from collections.abc import Awaitable, Callable
from itertools import count
from random import Random
from typing import TYPE_CHECKING

from sealflow.activities.errors import NodeError
from sealflow.activities.net.throttling import LONGEST_WAIT, Pauses
from sealflow.activities.node_api import unit_keys
from sealflow.activities.node_api.attempt import attempt_of
from sealflow.activities.node_api.context import NodeContext
from sealflow.activities.node_api.repeats import failure_of
from sealflow.activities.node_support.bookkeeping import has_begun, running_call
from sealflow.flows.request_retries import RetryPolicy
from sealflow.flows.scheduler.codes import Reason

if TYPE_CHECKING:
    from sealflow.activities.net.http import Reply, Request


async def send_patiently(
    context: NodeContext,
    request: "Request | Callable[[], Awaitable[Request]]",
    label: str = "",
    *,
    may_park: bool = True,
) -> "Reply":
    """Send a request, and again after the pause that a throttling server asks for."""
    from sealflow.activities.net.http import send

    pauses = Pauses(context, label, may_park=may_park)
    await pauses.resume()
    while True:
        sent = await request() if callable(request) else request
        reply = await send(context, sent)
        is_turned_away = reply.status in (429, 503) if sent.is_read else reply.status == 429
        seconds = reply.retry_after if is_turned_away else None
        if seconds is not None and reply.follows_effect and not sent.is_read:
            context.warn("the write is not sent again after HTTP 429, as the server that redirected it may have acted")
            return reply
        if seconds is None or not pauses.allow(seconds):
            return reply
        context.warn(f"the server answered HTTP {reply.status}; trying again in {seconds:.2f} s")
        await pauses.take(seconds)


async def send_retrying(
    context: NodeContext,
    build: Callable[[], Awaitable["Request"]],
    policy: RetryPolicy | None,
    check: Callable[["Reply"], None] = lambda reply: reply.raise_for_status(),
    label: str = "",
) -> "Reply":
    """The first reply for which `check` raises nothing. Each try is built anew, as a signature has a date.

    `label` tells apart the requests of one unit.
    """
    from sealflow.activities.net.http import send

    if policy is None:
        check(answer := await send_patiently(context, build, label))
        return answer
    for retries in count():
        # A pause in the journal means that the try before it failed, so that one is not made again.
        pause, seconds = unit_keys.inside(running_call(), f"pause {retries}{label}"), 0.0
        if not has_begun(context, pause):
            reply = None
            try:
                reply = await send(context, await build())
                check(reply)
                return reply
            except NodeError as error:
                covered = policy.covers(reply.status, reply.readable) if reply else not error.permanent
                failure = failure_of(
                    error, at_most_once=attempt_of(context).at_most_once, semantics=attempt_of(context).semantics
                )
                asked = (reply and reply.retry_after) or 0
                is_hopeless = failure.reason == Reason.OUTCOME_UNKNOWN or asked > LONGEST_WAIT
                if retries >= policy.max_attempts or is_hopeless or not covered:
                    raise
                seconds = max(asked, policy.delay(retries, reply.status if reply else None, Random()))
                context.warn(f"{error}; trying again in {seconds:.2f} s")
        await context.sleep(pause, seconds)
    raise AssertionError("count() has no end")
