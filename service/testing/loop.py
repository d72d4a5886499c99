"""An event loop whose time passes in no time.

When it has nothing to do it jumps to its next timer. Only while something works outside it, such as a thread or a
sandbox, does its time pass at the real rate. Time-outs therefore behave as they do in production.
"""

import asyncio
import contextvars
import selectors
import time
from collections.abc import Callable
from typing import Any
from weakref import WeakKeyDictionary

from sealflow.activities.user_code.current import CURRENT
from sealflow.tracing.clock import THIS_THREAD

_LOOK_SECONDS = 0.05


class _Selector(selectors.DefaultSelector):
    def __init__(self, loop: "SkippingLoop") -> None:
        super().__init__()
        self._loop = loop

    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        loop = self._loop
        if (events := super().select(0)) or timeout == 0:
            return events
        if timeout is None or loop.is_paused:
            return super().select()
        if loop.waits_for_outside:
            began = time.monotonic()
            events = super().select(min(timeout, _LOOK_SECONDS))
            timeout = min(timeout, time.monotonic() - began)
        loop.skip(timeout)
        return events


class SkippingLoop(asyncio.SelectorEventLoop):
    """`is_working` says whether a node is busy outside the loop. While the loop `is_paused`, no timer fires."""

    def __init__(self, is_working: Callable[[], bool]) -> None:
        self.is_paused = True
        self._is_working = is_working
        self._seconds = 0.0
        self._on_threads: set[asyncio.Future[Any]] = set()
        self._sleeps = WeakKeyDictionary[asyncio.Task[Any], asyncio.Future[Any]]()
        self._node_timers: list[asyncio.TimerHandle] = []
        super().__init__(_Selector(self))
        self._clock_resolution = 1e-6  # The usual nanosecond would be lost in rounding, once a year has passed.

    def time(self) -> float:
        return self._seconds

    def skip(self, seconds: float) -> None:
        self._seconds += seconds

    @property
    def waits_for_outside(self) -> bool:
        return bool(self._on_threads) or self._is_working()

    def is_asleep(self, task: asyncio.Task[Any]) -> bool:
        """Whether the task is in `asyncio.sleep`."""
        return task in self._sleeps and not self._sleeps[task].done()

    def until_node_timer(self) -> float | None:
        """The seconds until the next sleep or time-out that a node's code has set."""
        self._node_timers = [each for each in self._node_timers if each.when() > self._seconds and not each.cancelled()]
        return min((each.when() - self._seconds for each in self._node_timers), default=None)

    def call_at(self, when: float, callback: Callable[..., object], *args: Any, context: Any = None) -> Any:  # type: ignore[override]
        timer = super().call_at(when, callback, *args, context=context)
        if context is None and CURRENT.get(None) is not None:
            self._node_timers.append(timer)
            if getattr(callback, "__module__", "") == "asyncio.futures" and (task := asyncio.current_task(self)):
                self._sleeps[task] = args[0]
        return timer

    def run_in_executor(self, executor: Any, func: Callable[..., Any], *args: Any) -> asyncio.Future[Any]:  # type: ignore[override]
        clock, context = THIS_THREAD.read, contextvars.copy_context()

        def on_our_clock() -> Any:
            before, THIS_THREAD.read = THIS_THREAD.read, clock
            try:
                return context.run(func, *args)
            finally:
                THIS_THREAD.read = before

        future = super().run_in_executor(executor, on_our_clock)
        self._on_threads.add(future)
        future.add_done_callback(self._on_threads.discard)
        return future
