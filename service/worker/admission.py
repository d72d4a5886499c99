"""Concurrency limits. A run beyond a limit is queued until there is room, unless the queue is full too.

Each tenant has a limit of its own, so a flood in one leaves the workers free for the others.
"""

import asyncio
import math
import time
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from sealflow.activities.engine.engine import Engine
from sealflow.activities.engine.writer import RunWriter
from sealflow.flows.errors import NotFound, QueueFull
from sealflow.flows.limits import limit_variable
from sealflow.store.errors import IntegrityError
from sealflow.store.leases import Lease
from sealflow.store.runs.queue import Place, RunQueue
from sealflow.supervision.supervisor import Healthy

_IDLE_SECONDS = 1
_SWEEP_SECONDS = 60
"""How often to look for runs that ended without a seal, and so without giving up their place."""
_DEBOUNCE_SECONDS = 0.01
"""The pause between two passes over the queue, so that one pass serves all the runs that end together."""


class Admission:
    """Decides whether a new run must queue, and admits queued runs as others end."""

    def __init__(self, engine: Engine, lease: Lease, *, serves_all: bool) -> None:
        self._engine = engine
        self._services = engine.services
        self._lease = lease
        self._serves_all = serves_all
        self._queue = RunQueue(engine.services.database)
        self._arrived = asyncio.Event()
        self._entering = Counter[str]()

    async def must_queue(self, tenant: str) -> bool:
        """Whether a new run may exceed the tenant's limit. A process that is far below the limit skips the count."""
        if (await self._services.tenants.settings(tenant)).max_concurrent_runs:
            return True
        most = self._services.limits.tenant_runs
        return self._engine.runs_in_memory >= most and await self._queue.active_runs(tenant) >= most

    @asynccontextmanager
    async def place_in_queue(self, tenant: str, place: Place) -> AsyncIterator[None]:
        """Hold a place while a run is accepted, or raise QueueFull. Other processes learn of it only once it is."""
        most, ahead = self._services.limits.queued_runs, self._entering[tenant]
        self._entering[tenant] += 1
        try:
            full = "the tenant's queue of runs" if ahead >= most else None
            if full := full or await self._queue.full_part(tenant, place, most - ahead):
                limit = f"{most:,} ({limit_variable('queued_runs')})"
                raise QueueFull(f"{full} is at its limit of {limit}: try again later")
            yield
        finally:
            self._entering -= Counter([tenant])

    def notice_arrival(self) -> None:
        self._arrived.set()

    async def keep_admitting(self, healthy: Healthy) -> None:
        statuses = self._services.journal.statuses
        swept_at = -math.inf
        while True:
            if time.monotonic() - swept_at > _SWEEP_SECONDS:
                await self._queue.note_unsealed_endings()
                swept_at = time.monotonic()
            self._arrived.clear()
            changes = statuses.changes
            tenants = await self._queue.tenants()
            has_more = await asyncio.gather(*map(self._admit_in, tenants))
            healthy()
            if any(has_more):
                continue
            if tenants or await self._queue.has_blocked():
                await asyncio.sleep(_DEBOUNCE_SECONDS)
                await statuses.wait(changes, _IDLE_SECONDS)
            else:
                with suppress(TimeoutError):
                    async with asyncio.timeout(_IDLE_SECONDS):
                        await self._arrived.wait()

    async def _admit_in(self, tenant: str) -> bool:
        """Make one pass over a tenant's queue. Returns whether another is due at once."""
        most = self._services.limits.tenant_runs
        limit = min((await self._services.tenants.settings(tenant)).max_concurrent_runs or most, most)
        living = set((await self._lease.alive()).values())

        def is_ours(queue: str) -> bool:
            return queue == self._lease.queue or (self._serves_all and queue not in living)

        async def admit(key: int, run_id: str) -> None:
            with suppress(IntegrityError, NotFound):
                await self._engine.decide(tenant, run_id, _admit)
            await self._queue.mark_admitted(tenant, key)

        chosen, has_more = await self._queue.choose(tenant, limit, is_ours)
        await asyncio.gather(*(admit(*run) for run in chosen))
        return has_more


def _admit(run: RunWriter) -> None:
    if run.state.queued and not run.state.stopping:
        run.append({"type": "execution_admitted"})
