"""Lets quick runs of one flow share a Temporal workflow, as commits share an fsync.

A run's workflow begins with a local activity. For about a second that activity is a **host**: further runs of its flow
that this process accepts are its **guests**, and work under it without any call to Temporal. A guest that has not ended
when a local activity would have to return, or whose host returns, gets a workflow of its own.

Temporal never hears of a guest. If this process dies, the reconciler finds a run without a workflow, and starts one.
"""

import asyncio
import contextvars
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from sealflow.activities.engine.engine import Engine
from sealflow.activities.engine.frontier import LOCAL_SECONDS, Frontier, StepRequest
from sealflow.flows.model import FUSED
from sealflow.store.runs.records import RunRecord
from sealflow.supervision.fair_share import FairShare

_OPEN_SECONDS = 1.2
"""How long a host takes guests. With the last guest's time, that stays under the time-out of a workflow task."""
_SUCCESSOR_SECONDS = 1.0
"""After this, one run starts its own workflow, so that the next host is there before this one closes."""
_IDLE_SECONDS = 0.25
_SLOTS_PER_HOST = 16
"""A host holds one of the worker's slots even while it idles."""


@dataclass(slots=True)
class _Host:
    opened_at: float
    used_at: float
    has_successor: bool = False
    guests: dict[asyncio.Task[None], None] = field(default_factory=dict)


class SharedActivities:
    """`hand_over` starts a run's own workflow."""

    def __init__(self, engine: Engine, hand_over: Callable[[RunRecord, Frontier], None]) -> None:
        config = engine.services.config
        self._engine, self._hand_over = engine, hand_over
        self._room = config.worker_slots // _SLOTS_PER_HOST if config.share_workflows else 0
        self._slots = FairShare(config.worker_slots)
        self._hosts: dict[tuple[str, str], _Host] = {}
        self._guests: set[asyncio.Task[None]] = set()
        self._closing = asyncio.Event()

    def admit(self, run: RunRecord, frontier: Frontier) -> bool:
        """Work on a new run under a host. Returns false if it needs a workflow of its own."""
        host, loop = self._hosts.get((run.tenant, run.flow_digest)), asyncio.get_running_loop()
        if host is None or len(frontier.steps) != 1 or FUSED not in frontier.steps:
            return False
        now = loop.time()
        if now - host.opened_at > _SUCCESSOR_SECONDS and not host.has_successor:
            host.has_successor = True
            return False
        if now - host.opened_at > _OPEN_SECONDS or not self._slots.try_acquire(run.tenant):
            return False
        host.used_at, latest = now, frontier

        async def work() -> None:
            nonlocal latest
            # The run's own workflow meets any error again, and logs it.
            with suppress(Exception):
                latest = await self._engine.work(StepRequest(run.tenant, run.id, frontier.seq, FUSED, LOCAL_SECONDS))

        def leave(task: asyncio.Task[None]) -> None:
            del host.guests[task]
            self._guests.discard(task)
            self._slots.release(run.tenant)
            host.used_at = loop.time()
            if not latest.outcome:
                self._hand_over(run, latest)

        context = contextvars.Context()
        task = loop.create_task(work(), context=context)
        task.add_done_callback(leave, context=context)
        host.guests[task] = None
        self._guests.add(task)
        return True

    async def work(self, request: StepRequest, heartbeat: Callable[[], None]) -> Frontier:
        """The body of an activity, as `Engine.work` is."""
        is_quick = request.step == FUSED and request.local_seconds is not None
        if not (is_quick and (live := self._engine.peek(request.tenant, request.run_id))):
            return await self._engine.work(request, heartbeat)
        with self.hosting(live.record) as host:
            frontier = await self._engine.work(request, heartbeat)
            # The workflow of a run that goes on must have its frontier at once.
            while host and frontier.outcome and self._is_in_use(host):
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._closing.wait(), _IDLE_SECONDS / 2)
            return frontier

    @contextmanager
    def hosting(self, run: RunRecord) -> Iterator[_Host | None]:
        """Take guests of this run's flow, unless another host does."""
        key, now = (run.tenant, run.flow_digest), asyncio.get_running_loop().time()
        if not self._room or self._closing.is_set() or (key in self._hosts and not self._hosts[key].has_successor):
            yield None
            return
        host = self._hosts[key] = _Host(now, now)
        self._room -= 1
        try:
            yield host
        finally:
            self._room += 1
            if self._hosts.get(key) is host:
                del self._hosts[key]
            for guest in host.guests:
                guest.cancel()

    def _is_in_use(self, host: _Host) -> bool:
        now = asyncio.get_running_loop().time()
        expects_more = now < min(host.opened_at + _OPEN_SECONDS, host.used_at + _IDLE_SECONDS)
        return not self._closing.is_set() and (bool(host.guests) or expects_more)

    async def close(self) -> None:
        """Let every host return, and hand every guest over."""
        self._closing.set()
        self._hosts.clear()
        for guest in self._guests:
            guest.cancel()
        if self._guests:
            await asyncio.wait(self._guests)
