"""Shares a pool among tenants, so that none can hold all of it.

A tenant gets another slot only if, for every three that it already holds, one more would still be free. So a lone
tenant gets three quarters of the pool, the next gets three quarters of the rest, and busy tenants tend to equal shares.
The last slot goes only to a tenant that has none. Waiters are served tenant by tenant, in rotation.
"""

import asyncio
import math
import threading
from collections import Counter, OrderedDict
from collections.abc import AsyncIterator, Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import asynccontextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any, Generic, NamedTuple, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

TENANT: ContextVar[str] = ContextVar("sealflow_tenant", default="")
"""Whom the current task works for. The process's own work has no name, and counts as one more tenant."""

_HELD_PER_FREE = 3


def with_reserve(share: int) -> int:
    """The size of a pool in which a lone tenant gets this many slots."""
    return share + math.ceil(share / _HELD_PER_FREE)


class _Shares(Generic[T]):
    """Counts the slots, and decides whose turn it is. `T` is a waiter."""

    def __init__(self, total: int) -> None:
        self.free = total
        self._held: Counter[str] = Counter()
        self._waiting: dict[str, OrderedDict[T, None]] = {}

    def take(self, tenant: str) -> bool:
        if self._held[tenant] > _HELD_PER_FREE * (self.free - 1):
            return False
        self._held[tenant] += 1
        self.free -= 1
        return True

    def enqueue(self, tenant: str, waiter: T) -> None:
        self._waiting.setdefault(tenant, OrderedDict())[waiter] = None

    def withdraw(self, tenant: str, waiter: T) -> bool:
        """Take a waiter out of the queue. Returns false if it has already been given a slot."""
        if waiter not in (queue := self._waiting.get(tenant, OrderedDict())):
            return False
        del queue[waiter]
        if not queue:
            del self._waiting[tenant]
        return True

    def release(self, tenant: str) -> list[T]:
        """Free a slot, and return the waiters that now have one."""
        self.free += 1
        self._held[tenant] -= 1
        if not self._held[tenant]:
            del self._held[tenant]
        served = []
        while self.free and (turn := next(filter(self.take, self._waiting), None)) is not None:
            queue = self._waiting.pop(turn)
            served.append(queue.popitem(last=False)[0])
            if queue:
                self._waiting[turn] = queue
        return served


class FairShare:
    """A semaphore for the tasks of one event loop, of which no tenant can hold every slot."""

    def __init__(self, total: int) -> None:
        self._total = total
        self._shares: _Shares[asyncio.Future[None]] = _Shares(total)

    @property
    def idle(self) -> bool:
        return self._shares.free == self._total

    @asynccontextmanager
    async def slot(self, tenant: str) -> AsyncIterator[None]:
        await self.acquire(tenant)
        try:
            yield
        finally:
            self.release(tenant)

    def try_acquire(self, tenant: str) -> bool:
        return self._shares.take(tenant)

    async def acquire(self, tenant: str) -> None:
        if self.try_acquire(tenant):
            return
        waiter = asyncio.get_running_loop().create_future()
        self._shares.enqueue(tenant, waiter)
        try:
            await waiter
        except asyncio.CancelledError:
            if not self._shares.withdraw(tenant, waiter):
                self.release(tenant)
            raise

    def release(self, tenant: str) -> None:
        for waiter in self._shares.release(tenant):
            if not waiter.cancelled():
                waiter.set_result(None)


class _Job(NamedTuple):
    tenant: str
    call: Callable[[], Any]
    future: Future[Any]


class FairThreads(ThreadPoolExecutor):
    """A thread pool that is shared by the `TENANT` of whoever submits. A call holds its slot until it really ends."""

    def __init__(self, total: int, name: str) -> None:
        super().__init__(total, name)
        self._shares: _Shares[_Job] = _Shares(total)
        self._sharing = threading.Lock()

    def submit(self, function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        job = _Job(TENANT.get(), partial(function, *args, **kwargs), Future())
        with self._sharing:
            if not self._shares.take(job.tenant):
                self._shares.enqueue(job.tenant, job)
                return job.future
        try:
            super().submit(self._work, [job])
        except RuntimeError:
            with self._sharing:
                self._shares.release(job.tenant)
            raise
        return job.future

    def _work(self, jobs: list[_Job]) -> None:
        while jobs:
            job = jobs.pop()
            _run(job)
            with self._sharing:
                jobs += self._shares.release(job.tenant)
            try:
                while len(jobs) > 1:
                    super().submit(self._work, jobs[-1:])
                    jobs.pop()
            except RuntimeError:
                continue  # The pool is shutting down, so this thread runs them all.


def _run(job: _Job) -> None:
    if job.future.set_running_or_notify_cancel():
        try:
            job.future.set_result(job.call())
        except BaseException as error:
            job.future.set_exception(error)
