"""Shares a worker's activity slots among tenants.

Temporal hands out a step before its tenant is known. So a step whose tenant has used up its share has already taken a
slot of the reserve. It may wait there for a moment, which spares a lone tenant's backlog any trip back to Temporal. If
another tenant has work, it leaves at once.
"""

import asyncio
import math
import time
from collections.abc import Callable
from dataclasses import replace
from datetime import timedelta
from typing import Any

from temporalio import activity
from temporalio.common import RawValue
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory
from temporalio.worker import ActivityInboundInterceptor, ExecuteActivityInput, Interceptor

from sealflow.activities.engine.frontier import StepRequest
from sealflow.flows.backoff import Backoff
from sealflow.flows.errors import Unavailable
from sealflow.store.db.database import Database
from sealflow.store.runs.busy_tenants import some_busy_tenants
from sealflow.supervision.fair_share import TENANT, FairShare

_LOOK_SECONDS = 0.25
_LOOKS = 6
"""A step waits for less than its heartbeat timeout, and then lets a worker with a free slot have it."""
_COME_BACK = Backoff(0.1, 5, jitter="equal")


class FairSlots(Interceptor):
    """The slots of one task queue. Temporal counts regular and local activities apart."""

    def __init__(self, slots: int, database: Database) -> None:
        self.regular, self.local = FairShare(slots), FairShare(slots)
        self._database = database
        self._looked_at = -math.inf
        self._busy_tenants: set[str] = set()

    def intercept_activity(self, next: ActivityInboundInterceptor) -> ActivityInboundInterceptor:
        return _InTurn(next, self)

    async def acquire(self, pool: FairShare, tenant: str) -> Callable[[], None] | None:
        """Return the function that releases the slot, or None if the step must make way."""
        if not pool.try_acquire(tenant):
            waiting = asyncio.create_task(pool.acquire(tenant))
            try:
                for _ in range(_LOOKS):
                    if (
                        await self._others_have_work(tenant)
                        or (await asyncio.wait([waiting], timeout=_LOOK_SECONDS))[0]
                    ):
                        break
            except BaseException:
                if not waiting.cancel():
                    pool.release(tenant)
                raise
            if waiting.cancel():
                return None
        return lambda: pool.release(tenant)

    async def _others_have_work(self, tenant: str) -> bool:
        if time.monotonic() - self._looked_at >= _LOOK_SECONDS:
            self._looked_at = time.monotonic()
            try:
                self._busy_tenants = await some_busy_tenants(self._database)
            except Unavailable:
                return False  # No step of any tenant can work now.
        return bool(self._busy_tenants - {tenant})


class _InTurn(ActivityInboundInterceptor):
    def __init__(self, next: ActivityInboundInterceptor, slots: FairSlots) -> None:
        super().__init__(next)
        self._slots = slots

    async def execute_activity(self, input: ExecuteActivityInput) -> Any:
        converter, info, slots = activity.payload_converter(), activity.info(), self._slots
        request: StepRequest = converter.from_payload(input.args[0][0].payload, StepRequest)
        TENANT.set(request.tenant)
        if request.step is None:
            return await self.next.execute_activity(input)
        if release := await slots.acquire(slots.local if info.is_local else slots.regular, request.tenant):
            try:
                return await self.next.execute_activity(input)
            finally:
                release()
        if info.is_local:
            # Its workflow sees that the step still has work, and queues a regular activity for it.
            only_frontier = RawValue(converter.to_payload(replace(request, step=None)))
            return await self.next.execute_activity(replace(input, args=[[only_frontier]]))
        raise ApplicationError(
            "the tenant has its share of this worker's slots",
            type="NoSlot",
            category=ApplicationErrorCategory.BENIGN,
            next_retry_delay=timedelta(seconds=_COME_BACK.delay(info.attempt - 1)),
        )
