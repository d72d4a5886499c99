"""One test's sealflow: its worker, which may crash and come back, and the passing of its time.

There are two clocks. The time of day, which runs see, stands still until the test moves it. The event loop's own time
runs ahead whenever the loop is idle, so that the engine's short pauses and polls cost nothing.
"""

import asyncio
import math
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager

from sealflow.activities.services import Services
from sealflow.flows.values import epoch_of
from sealflow.service.app import Sealflow
from sealflow.service.temporal.driver import Driver
from sealflow.service.testing.database import InMemoryDatabase
from sealflow.service.testing.interceptor import Interceptor, Script
from sealflow.service.testing.loop import SkippingLoop
from sealflow.tracing.lines import timestamp

_QUIET_SECONDS = 1.1
"""Each background loop that moves runs looks for work at least once a second."""
_PATIENCE_SECONDS = 60
"""A node that sleeps for longer is left in flight, until the test moves the clock."""
_DUE = (
    "SELECT min(due_at) FROM runs WHERE due_at > ? "
    "UNION SELECT min(start_at) FROM run_queue WHERE stage = 'arriving' AND start_at > ? "
    "UNION SELECT min(next_run_at) FROM schedules WHERE next_run_at > ?"
)
_ANY_DUE = (
    "SELECT 1 FROM runs WHERE due_at > ? AND key <= ? "
    "UNION SELECT 1 FROM run_queue WHERE stage = 'arriving' AND start_at > ? AND run <= ?"
)


class Session:
    """All its methods are for its own `loop`."""

    app: Sealflow

    def __init__(self, new_app: Callable[[], Sealflow], script: Script, start: float) -> None:
        self.loop = SkippingLoop(self._is_working)
        self.milliseconds = round(start * 1000)
        self._new_app, self._script = new_app, script
        self.interceptor = Interceptor(script, self._on_crash)
        self._exits = AsyncExitStack()
        self._commits = self._in_real_time = 0
        self._left_by_crash: bytes | None = None
        self._turn = asyncio.Lock()

    def now(self) -> float:
        # A little into the millisecond, so that rounding never gives the one before.
        return (self.milliseconds + 0.1) / 1000

    # The worker

    async def open(self) -> None:
        """Start the worker. After a crash it gets what was committed by then, and nothing later."""
        self.app = self._new_app()
        runtime, self._database = self.app.runtime, InMemoryDatabase(self._left_by_crash)
        self._database.query("DELETE FROM workers")
        self._left_by_crash, self.interceptor = None, Interceptor(self._script, self._on_crash)

        def open_services(*_: object) -> Services:
            services = Services(runtime.config, runtime.registry, self._database)
            services.resources.interceptor = self.interceptor
            services.observers.append(self._count_commit)
            return services

        runtime.driver, runtime.open_services = Driver(), open_services
        with self.real_time():
            await self._exits.enter_async_context(self.app)
        # Temporal would have kept the timers of waiting runs.
        for tenant, run_id in self._database.query("SELECT tenant, id FROM runs WHERE due_at > ?", (timestamp(),)):
            (await runtime.worker()).dispatcher.wake(await runtime.services.runs.get(tenant, run_id))

    async def close(self) -> None:
        self.interceptor.is_closing = True
        with self.real_time():
            await self._exits.aclose()

    def _count_commit(self, *_: object) -> None:
        self._commits += 1

    def _on_crash(self) -> None:
        self._left_by_crash = self._database.contents()

    # Time

    @contextmanager
    def real_time(self) -> Iterator[None]:
        """For work that may wait for a process, and is no node's."""
        self._in_real_time += 1
        try:
            yield
        finally:
            self._in_real_time -= 1

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        """The test's calls take turns, and no timer fires between them."""
        async with self._turn:
            self.loop.is_paused = False
            try:
                yield
            finally:
                self.loop.is_paused = True

    def _is_working(self) -> bool:
        if self._in_real_time:
            return True
        return not (self.interceptor.has_crashed or all(map(self.loop.is_asleep, self.interceptor.tasks)))

    def _until_node_timer(self) -> float:
        return (self.interceptor.tasks and self.loop.until_node_timer()) or math.inf

    async def settle(self) -> None:
        """Return once nothing more can happen at this time of day."""
        progress_at = self.loop.time()
        while True:
            commits, began = self._commits, self.loop.time()
            await asyncio.sleep(_QUIET_SECONDS)
            if self.interceptor.has_crashed:
                await self.close()
                await self.open()
            elif commits != self._commits or self.loop.waits_for_outside:
                progress_at = began
            elif (seconds := self._until_node_timer()) + began - progress_at <= _PATIENCE_SECONDS:
                self.loop.skip(seconds)
            else:
                return

    async def advance(self, milliseconds: int) -> None:
        """Move the time of day, and stop at each moment at which something is due."""
        end = self.milliseconds + milliseconds
        while self.milliseconds < end:
            await self._move_to(min(self._next_moment(), end))

    async def pass_time_until(self, holds: Callable[[], bool]) -> None:
        """Move from one due moment to the next, for as long as some run waits for one.

        Runs that start meanwhile do not count, as a schedule may start them for ever.
        """
        [(newest,)] = self._database.query("SELECT max(key) FROM runs")

        def any_waits() -> bool:
            in_flight = (attempt.host.record.key <= newest for attempt in self.interceptor.attempts)
            return any(in_flight) or bool(self._database.query(_ANY_DUE, (timestamp(), newest) * 2))

        while not holds() and any_waits() and (moment := self._next_moment()) < math.inf:
            await self._move_to(moment)

    def _next_moment(self) -> float:
        now = timestamp()
        times = [due for (due,) in self._database.query(_DUE, (now,) * 3)]
        # The row of a run with a node in flight does not have its next deadline.
        times += [attempt.host.state.wake_at for attempt in self.interceptor.attempts]
        moments = [round(epoch_of(due) * 1000) for due in times if due and due > now]
        return min([*moments, self.milliseconds + max(self._until_node_timer() * 1000, 1)])

    async def _move_to(self, moment: float) -> None:
        self.loop.skip((math.ceil(moment) - self.milliseconds) / 1000)
        self.milliseconds = math.ceil(moment)
        await self.settle()
