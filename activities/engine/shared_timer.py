"""One timer for many callbacks. Otherwise each node of each run would set a timer of its own."""

import asyncio
import contextvars
from collections.abc import Callable
from weakref import WeakKeyDictionary


class SharedTimer:
    """Calls back within `seconds`, and sooner if another callback on the same event loop is already waiting."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._waiting: WeakKeyDictionary[asyncio.AbstractEventLoop, list[Callable[[], None]]] = WeakKeyDictionary()

    def add(self, loop: asyncio.AbstractEventLoop, callback: Callable[[], None]) -> None:
        waiting = self._waiting.get(loop)
        if waiting is None:
            waiting = self._waiting[loop] = []
            loop.call_later(self._seconds, self._fire, loop, context=contextvars.Context())
        waiting.append(callback)

    def _fire(self, loop: asyncio.AbstractEventLoop) -> None:
        for callback in self._waiting.pop(loop):
            callback()
