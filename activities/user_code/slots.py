"""Limits how many calls each tenant has under way at once, and how many all have together."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from weakref import WeakValueDictionary

from sealflow.activities.user_code.current import CURRENT
from sealflow.supervision.fair_share import FairShare

_TENANTS_AT_THEIR_LIMIT = 4
"""All tenants together get this many times what one may have."""


class Slots:
    def __init__(self, each_tenant: int) -> None:
        self._each_tenant = each_tenant
        self._in_use: WeakValueDictionary[tuple[asyncio.AbstractEventLoop, str], asyncio.Semaphore] = (
            WeakValueDictionary()
        )
        self._all: WeakValueDictionary[asyncio.AbstractEventLoop, FairShare] = WeakValueDictionary()

    @asynccontextmanager
    async def held(self) -> AsyncIterator[None]:
        """If the wait is cancelled, the running node learns that its call never began."""
        node, unit = CURRENT.get((None, ""))
        loop, tenant = asyncio.get_running_loop(), node.tenant if node else ""
        own = self._in_use.get((loop, tenant)) or self._in_use.setdefault(
            (loop, tenant), asyncio.Semaphore(self._each_tenant)
        )
        shared = self._all.get(loop) or self._all.setdefault(
            loop, FairShare(_TENANTS_AT_THEIR_LIMIT * self._each_tenant)
        )
        has_begun = False
        try:
            async with own, shared.slot(tenant):
                has_begun = True
                yield
        except asyncio.CancelledError:
            if node and not has_begun:
                node.note_not_begun(unit)
            raise
