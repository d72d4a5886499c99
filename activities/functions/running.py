"""Runs a function as a node. While the node is parked its function stays suspended here, so a wake replays nothing."""

import asyncio
from collections import OrderedDict
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from contextvars import Context
from typing import Any, NamedTuple

from sealflow.activities.errors import NodeError
from sealflow.activities.functions.definitions import FlowFunction
from sealflow.activities.functions.driver import Driver
from sealflow.activities.functions.execution import Drift, Execution
from sealflow.activities.functions.values import Values
from sealflow.activities.functions.works import Backlog
from sealflow.activities.node_api.attempt import Attempt, attempt_of
from sealflow.activities.node_api.context import NodeContext
from sealflow.activities.node_api.units import Held, Parked
from sealflow.settings.config import Config

MOST_SUSPENDED = 1000
_LONGEST_SUSPENSION_SECONDS = 3600
"""A run may have ended elsewhere, and its data must not stay in memory for good."""


class _Suspended(NamedTuple):
    execution: Execution
    backlog: Backlog
    expiry: asyncio.TimerHandle


class SuspendedFunctions:
    """The functions that wait in this process, oldest first. One that is evicted is replayed when its run goes on."""

    def __init__(self) -> None:
        self._kept: OrderedDict[object, _Suspended] = OrderedDict()

    def keep(self, key: object, execution: Execution, backlog: Backlog) -> None:
        self._evict(key)
        loop = asyncio.get_running_loop()
        expiry = loop.call_later(_LONGEST_SUSPENSION_SECONDS, self._evict, key, context=Context())
        self._kept[key] = _Suspended(execution, backlog, expiry)
        while len(self._kept) > MOST_SUSPENDED:
            self._evict(next(iter(self._kept)))

    def take(self, key: object) -> _Suspended | None:
        if suspended := self._kept.pop(key, None):
            suspended.expiry.cancel()
        return suspended

    def _evict(self, key: object) -> None:
        if suspended := self.take(key):
            suspended.execution.close()

    def clear(self) -> None:
        for key in list(self._kept):
            self._evict(key)


@asynccontextmanager
async def open_suspended(_: Config) -> AsyncIterator[SuspendedFunctions]:
    suspended = SuspendedFunctions()
    try:
        yield suspended
    finally:
        suspended.clear()


async def run_function(context: NodeContext, function: FlowFunction[..., Any], arguments: Mapping[str, Any]) -> Any:
    attempt, suspended = attempt_of(context), await context.resource(open_suspended)
    key = (function, attempt.host.state.start["nonce"], attempt.activation.location, attempt.activation.failures)
    kept = suspended.take(key)
    execution, backlog = kept[:2] if kept else (_begin(attempt, function, arguments), Backlog())
    is_kept = False
    try:
        return await Driver(context, execution, backlog).run()
    except Parked:
        is_kept = True
        suspended.keep(key, execution, backlog)
        raise
    except Drift as drift:
        raise Held(f"code that fits the run ({drift})") from None
    finally:
        if not is_kept:
            execution.close()


def _begin(attempt: Attempt, function: FlowFunction[..., Any], arguments: Mapping[str, Any]) -> Execution:
    host = attempt.host
    if refusal := function.refusal_of(attempt.activation):
        raise NodeError(refusal, permanent=True)
    values = Values(host.limits)
    values.attach(attempt)
    values.resolved(attempt.activation.input)
    return Execution(function.name, function.bound(arguments), host.state.start, values, host.registry)
