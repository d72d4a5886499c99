"""Limits how many calls each tenant has under way at once. A tenant waits only for its own."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from weakref import WeakValueDictionary

from sealflow.activities.user_code.current import CURRENT


class Slots:
    def __init__(self, each_tenant: int) -> None:
        self._each_tenant = each_tenant
        self._in_use: WeakValueDictionary[tuple[asyncio.AbstractEventLoop, str], asyncio.Semaphore] = (
            WeakValueDictionary()
        )

    @asynccontextmanager
    async def held(self) -> AsyncIterator[None]:
        """If the wait is cancelled, the running node learns that its call never began."""
        node, unit = CURRENT.get((None, ""))
        key = asyncio.get_running_loop(), node.tenant if node else ""
        slots = self._in_use.get(key) or self._in_use.setdefault(key, asyncio.Semaphore(self._each_tenant))
        try:
            await slots.acquire()
        except asyncio.CancelledError:
            if node:
                node.note_not_begun(unit)
            raise
        try:
            yield
        finally:
            slots.release()
