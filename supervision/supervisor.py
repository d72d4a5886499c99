"""Keeps the background loops of a process running.

Every loop has one error policy. When it raises, the error is logged, the loop counts as failing, and it starts again
after a back-off. It is failing until it has done some work without an error.

A loop is **essential** if the process cannot do its share of the work without it, so that it is not ready meanwhile.
The others work through shared tables, where one bad row or an archive's outage would fail them in every process at
once. Those are only reported, as taking every process out of service would help nobody.
"""

import asyncio
import logging
import threading
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from sealflow.flows.backoff import Backoff
from sealflow.flows.errors import SealflowError
from sealflow.supervision.tasks import spawn

_log = logging.getLogger(__name__)
_FIRST_RETRY_SECONDS = 0.05
_RETRY_SECONDS = 1
"""The longest back-off, except in a loop whose passes are further apart than this."""
_LOG_AGAIN_SECONDS = 60
Healthy = Callable[[], None]
"""A loop calls this to say that it works."""


@dataclass(eq=False)
class _Loop:
    name: str
    essential: bool
    backoff: Backoff
    failures: int = 0
    """The number of failures since the loop last worked."""
    _logged: tuple[type[BaseException], float] | None = None

    def healthy(self) -> None:
        if self.failures:
            _log.info("the background loop '%s' works again, after %d failures", self.name, self.failures)
            self.failures, self._logged = 0, None

    def failed(self, error: BaseException) -> float:
        """Record a failure, and return the back-off. One type of error is logged at most once a minute."""
        now = time.monotonic()
        if not self._logged or self._logged[0] is not type(error) or now - self._logged[1] > _LOG_AGAIN_SECONDS:
            self._logged = type(error), now
            # An outage explains itself. Anything else is a bug, which needs its traceback.
            level, trace = (logging.WARNING, None) if isinstance(error, SealflowError) else (logging.ERROR, error)
            _log.log(level, "the background loop '%s' failed, and restarts: %s", self.name, error, exc_info=trace)
        self.failures += 1
        return self.backoff.delay(self.failures - 1)


class Supervisor:
    """Runs and restarts the background loops of one process.

    A loop's name appears in probes and metrics, and several loops may share a name.
    """

    def __init__(self) -> None:
        self.failures: Counter[str] = Counter()
        """The total number of failures, by name, of every loop that has been started."""
        self._loops: set[_Loop] = set()

    def failing(self, *, essential_only: bool = False) -> list[str]:
        loops = [loop for loop in self._loops.copy() if loop.failures]
        return sorted({loop.name for loop in loops if loop.essential or not essential_only})

    def repeat(
        self, name: str, step: Callable[[], Awaitable[object]], seconds: float = 0, *, essential: bool = False
    ) -> asyncio.Task[None]:
        """Call `step` every `seconds` until the task is cancelled.

        If `step` returns true, the next call is immediate.
        """

        async def work(healthy: Healthy) -> None:
            while True:
                found_work = await step()
                healthy()
                await asyncio.sleep(0 if found_work else seconds)

        return self._start(self._add(name, essential, max(seconds, _RETRY_SECONDS)), work)

    def keep_running(
        self, name: str, work: Callable[[Healthy], Awaitable[None]], *, essential: bool = False
    ) -> asyncio.Task[None]:
        """Run work that has its own loop, such as a listener, until it returns or the task is cancelled."""
        return self._start(self._add(name, essential, _RETRY_SECONDS), work)

    def repeat_on_thread(
        self, name: str, step: Callable[[], None], seconds: float, until: threading.Event, *, essential: bool = False
    ) -> threading.Thread:
        """Call `step` on a thread, which goes on while the event loop is blocked. No pause is longer than `seconds`."""
        loop = self._add(name, essential, seconds)

        def run() -> None:
            pause = seconds
            while not until.wait(pause):
                try:
                    step()
                except Exception as error:
                    pause = self._failed(loop, error)
                else:
                    loop.healthy()
                    pause = seconds
            self._loops.discard(loop)

        thread = threading.Thread(target=run, name=f"sealflow-{name}", daemon=True)
        thread.start()
        return thread

    def _add(self, name: str, essential: bool, longest_backoff: float) -> _Loop:
        loop = _Loop(name, essential, Backoff(_FIRST_RETRY_SECONDS, longest_backoff))
        self._loops.add(loop)
        self.failures.setdefault(name, 0)
        return loop

    def _failed(self, loop: _Loop, error: BaseException) -> float:
        self.failures[loop.name] += 1
        return loop.failed(error)

    def _start(self, loop: _Loop, work: Callable[[Healthy], Awaitable[None]]) -> asyncio.Task[None]:
        async def run() -> None:
            while True:
                try:
                    return await work(loop.healthy)
                except (Exception, asyncio.CancelledError) as error:
                    # The error's type does not say whether this task was cancelled. It may have awaited another that
                    # was, and a library may turn a cancellation into an error of its own.
                    if (task := asyncio.current_task()) and task.cancelling():
                        raise asyncio.CancelledError from error
                    pause = self._failed(loop, error)
                await asyncio.sleep(pause)

        running = spawn(loop.name, run())
        running.add_done_callback(lambda _: self._loops.discard(loop))
        return running
