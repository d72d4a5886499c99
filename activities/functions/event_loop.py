"""The event loop of one flow function. It has no I/O, threads or clock, so the same results give the same order."""

import asyncio
import logging
import sys
import weakref
from collections import deque
from collections.abc import AsyncGenerator, Callable, Coroutine, Iterator
from contextlib import contextmanager, suppress
from contextvars import Context
from itertools import count
from typing import Any, NoReturn

from sealflow.activities.errors import Escaped, NodeError
from sealflow.activities.functions.forgotten import ORIGIN_DEPTH, watch_for_forgotten_awaits
from sealflow.activities.node_api.python_tools import StepTaker

_log = logging.getLogger(__name__)
_CALLBACKS_AT_ONCE = 10_000
"""After this many, a function that never waits lets the process do something else."""
_CLOSING_ROUNDS = 100
"""How often a task that goes on after being cancelled is cancelled again."""


class NotDurable(NodeError):
    """A flow's function did something that would not come out the same when it is replayed."""

    def __init__(self, what: str) -> None:
        super().__init__(f"a flow's function cannot {what}: do that in a @tool", permanent=True)


def _refused(what: str) -> Any:
    def refuse(*_arguments: Any, **_named: Any) -> NoReturn:
        raise NotDurable(what)

    return refuse


# asyncio keeps tasks and futures in sets. Hashed by their numbers, they come out in the same order in every process.
class _Future(asyncio.Future[Any]):
    def __init__(self, loop: "FlowLoop") -> None:
        self._number = next(loop.numbers)
        super().__init__(loop=loop)

    def __hash__(self) -> int:
        return self._number


class _Task(asyncio.Task[Any]):
    def __init__(self, coroutine: Any, loop: "FlowLoop", **options: Any) -> None:
        self._number = next(loop.numbers)
        super().__init__(coroutine, loop=loop, **options)

    def __hash__(self) -> int:
        return self._number


class FlowLoop(asyncio.AbstractEventLoop):
    """Runs only inside `run_ready`. Its owner completes futures in between, and is given each timer to keep."""

    def __init__(self, steps: StepTaker, start_timer: Callable[[float], asyncio.Future[Any]]) -> None:
        self.sealflow_steps = steps
        self.numbers = count()
        self.tasks: dict[asyncio.Task[Any], None] = {}
        self.clock = 0.0
        self.forgotten: list[str] = []
        """What to say of each call that the function has dropped without an `await`."""
        watch_for_forgotten_awaits()
        self._start_timer = start_timer
        self._ready: deque[asyncio.Handle] = deque()
        self._timers: dict[int, asyncio.Future[Any]] = {}
        self._generators: weakref.WeakSet[AsyncGenerator[Any, Any]] = weakref.WeakSet()

    # For its owner

    @property
    def is_idle(self) -> bool:
        return not self._ready

    def run_ready(self) -> None:
        with self._running():
            for _ in range(_CALLBACKS_AT_ONCE):
                if not self._ready:
                    break
                if not (handle := self._ready.popleft()).cancelled():
                    with suppress(SystemExit, KeyboardInterrupt):  # The task that raised it keeps it as its result.
                        handle._run()

    def unwind(self) -> bool:
        """End every task here, where the owner can refuse the steps of a `finally`. Returns whether all have ended.

        Left to the garbage collector, a `finally` would run outside any flow, where a tool is a plain function.
        """
        for _ in range(_CLOSING_ROUNDS):
            if not self.tasks:
                for generator in list(self._generators):
                    self._close_generator(generator)
                if not self.tasks:
                    return True
                self.run_ready()
            for task in list(self.tasks):
                task.cancel()
            self.run_ready()
        return False

    @contextmanager
    def _running(self) -> Iterator[None]:
        outer, hooks = asyncio._get_running_loop(), sys.get_asyncgen_hooks()
        caller = outer and asyncio.current_task(outer)
        if outer and caller:
            asyncio._leave_task(outer, caller)
        asyncio._set_running_loop(self)
        depth = sys.get_coroutine_origin_tracking_depth()
        sys.set_coroutine_origin_tracking_depth(ORIGIN_DEPTH)
        sys.set_asyncgen_hooks(self._generators.add, self._close_generator)
        try:
            yield
        finally:
            sys.set_asyncgen_hooks(*hooks)
            sys.set_coroutine_origin_tracking_depth(depth)
            asyncio._set_running_loop(outer)
            if outer and caller:
                asyncio._enter_task(outer, caller)

    def _close_generator(self, generator: AsyncGenerator[Any, Any]) -> None:
        self._generators.discard(generator)
        self.create_task(_closed(generator))

    # For asyncio

    def call_soon(self, callback: Any, *arguments: Any, context: Context | None = None) -> asyncio.Handle:  # type: ignore[override]
        handle = asyncio.Handle(callback, arguments, self, context)
        self._ready.append(handle)
        return handle

    def call_later(  # type: ignore[override]
        self, delay: float, callback: Any, *arguments: Any, context: Context | None = None
    ) -> asyncio.TimerHandle:
        handle = asyncio.TimerHandle(self.clock + delay, callback, arguments, self, context)
        if (seconds := round(delay, 3)) <= 0:
            self._ready.append(handle)
            return handle

        def fire(timer: asyncio.Future[Any]) -> None:
            del self._timers[id(handle)]
            if not (timer.cancelled() or handle.cancelled()):
                handle._run()

        self._timers[id(handle)] = timer = self._start_timer(seconds)
        timer.add_done_callback(fire)
        return handle

    def call_at(  # type: ignore[override]
        self, when: float, callback: Any, *arguments: Any, context: Context | None = None
    ) -> asyncio.TimerHandle:
        return self.call_later(when - self.clock, callback, *arguments, context=context)

    def _timer_handle_cancelled(self, handle: asyncio.TimerHandle) -> None:
        if timer := self._timers.get(id(handle)):
            timer.cancel()

    def time(self) -> float:
        return self.clock

    def create_future(self) -> asyncio.Future[Any]:
        return _Future(self)

    def create_task(self, coro: Any, **options: Any) -> asyncio.Task[Any]:
        task = _Task(coro, self, **{name: value for name, value in options.items() if value is not None})
        self.tasks[task] = None
        task.add_done_callback(self.tasks.pop)
        return task

    def get_task_factory(self) -> None:
        return None

    def get_debug(self) -> bool:
        return False

    def is_running(self) -> bool:
        return True

    def is_closed(self) -> bool:
        return False

    def call_exception_handler(self, context: dict[str, Any]) -> None:
        # The exception's text is left out, as nothing here has masked it.
        _log.warning("in a flow's function: %s (%s)", context["message"], type(context.get("exception")).__name__)

    run_in_executor = call_soon_threadsafe = _refused("use a thread")
    subprocess_exec = subprocess_shell = add_signal_handler = _refused("start or signal a process")
    getaddrinfo = getnameinfo = create_connection = create_unix_connection = _refused("use the network")
    create_server = create_unix_server = create_datagram_endpoint = _refused("use the network")
    sock_connect = sock_accept = sock_recv = sock_recv_into = sock_sendall = _refused("use the network")
    add_reader = add_writer = connect_read_pipe = connect_write_pipe = _refused("read or write a pipe or socket")


async def _closed(generator: AsyncGenerator[Any, Any]) -> None:
    with suppress(Exception):
        await generator.aclose()


async def as_main(coroutine: Coroutine[Any, Any, Any]) -> Any:
    """Await a function, and turn what asyncio would not carry into an ordinary exception."""
    try:
        return await coroutine
    except Exception:
        raise
    except BaseException as error:
        raise Escaped.of(error) from error
