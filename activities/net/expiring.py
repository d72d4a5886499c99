"""A credential that has to be fetched, and lasts a while."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import Generic, TypeVar

T = TypeVar("T")


class Expiring(Generic[T]):
    """Caches a credential. It is fetched once for all who wait for it, and again shortly before it expires."""

    def __init__(self) -> None:
        self._lock = asyncio.Lock()
        self._value: T | None = None
        self._good_until = 0.0

    async def get(self, fetch: Callable[[], Awaitable[tuple[T, float]]], refused: T | None = None) -> T:
        """`fetch` gives a value, and the seconds that it lasts. `refused` is one that a service no longer takes."""
        async with self._lock:
            if self._value is None or self._value == refused or time.monotonic() >= self._good_until:
                self._value, seconds = await fetch()
                self._good_until = time.monotonic() + 0.9 * seconds
            return self._value
