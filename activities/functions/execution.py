"""One execution of a flow's function, and how it is matched with the journal. Nothing here has an effect.

The function runs on an event loop of its own until it can only wait. Each step that it has asked for then has a key,
and a future. The function is handed one result at a time, in the order in which the journal settled them, and runs
until it can only wait again. It is the same whether a result is a moment old or a year, so a replay is no special case.

Only when no recorded result is left may a new step begin. By then the function must have asked for every step that
the journal has. If it has not, its code has **drifted**: it is not the code that the run has followed so far.

A retry begins with the results that it inherits. The function need not ask for them, as its code may have changed.
It gets each as soon as it does ask, and among several in the order that they had.
"""

import asyncio
import atexit
import heapq
import sys
from collections.abc import Awaitable, Callable, Coroutine, Generator, Mapping, Sequence
from contextvars import Context, copy_context
from functools import partial
from itertools import islice
from traceback import walk_tb
from typing import Any, NamedTuple, TypeVar

from sealflow.activities.errors import NodeError, describe
from sealflow.activities.functions import keys
from sealflow.activities.functions.event_loop import FlowLoop, as_main
from sealflow.activities.functions.failures import note_unit, uncaught
from sealflow.activities.functions.forgotten import place
from sealflow.activities.functions.steps import Step
from sealflow.activities.functions.tool_steps import tool_step
from sealflow.activities.functions.values import Values
from sealflow.activities.functions.waits import timer_step
from sealflow.activities.registry import Registry
from sealflow.activities.registry.tools import Tool
from sealflow.flows.errors import SealflowError
from sealflow.flows.scheduler.state import Activation, Event, Unit
from sealflow.flows.values import epoch_of

T = TypeVar("T")
_NAMED_IN_DRIFT = 3
_LIBRARIES = {"sealflow", *sys.stdlib_module_names}


class Drift(SealflowError):
    """A function does not ask for a step that its run has recorded."""


class Asked(NamedTuple):
    """A step that has no result yet."""

    step: Step[Any]
    future: asyncio.Future[Any]
    variables: Context


class Execution:
    """A function that is under way, with the steps that it waits for."""

    def __init__(
        self, name: str, main: Callable[[], Coroutine[Any, Any, Any]], start: Event, values: Values, registry: Registry
    ) -> None:
        self.name, self.values, self.registry = name, values, registry
        self.salt: str = start.get("keySalt") or start["nonce"]
        self.open: dict[str, Asked] = {}
        self.new: dict[str, None] = {}
        """The open steps that its driver has not yet taken."""
        self.over: list[str] = []
        """Steps that have ended or were cancelled, and may have left units open. Its driver empties this."""
        self.abandoned: set[str] = set()
        """The steps that were cancelled only because the function had failed."""
        self.new_patches: list[str] = []
        self.fed = 0
        """How many of the node's settled units it has been given."""
        self.units_of: dict[str, dict[str, None]] = {}
        """The keys of each step's units that it has not been given."""
        self.waits: set[str] = set()
        """Those of these units that are no calls, and so may be settled by another process."""
        self.unawaited: dict[object, str] = {}
        """The calls of tools that the function has made and not yet awaited, with their names."""
        self._keys = keys.StepKeys(self.salt)
        self._asked: set[str] = set()
        self._unasked: dict[str, Event] = {}
        """The recorded steps that the function has not asked for, each with its first event."""
        self._inherited: dict[str, tuple[int, Unit]] = {}
        """The inherited steps that the function has not asked for, each with its place in their order."""
        self._inherited_due: list[tuple[int, Unit]] = []
        self._units_seen = 0
        self._patches: dict[str, bool] = {}
        self._began: float | None = None
        self._has_failed = self._is_closed = False
        self._loop = FlowLoop(self, lambda seconds: self.perform(timer_step(seconds)))  # type: ignore[abstract]
        self._main = self._loop.create_task(self._run(main), context=Context())
        _unclosed.add(self)

    # For the function

    def perform(self, step: Step[T]) -> asyncio.Future[T]:
        future = self._loop.create_future()
        if not self._is_closed:
            self._require_none_forgotten()
            key = self._keys.next(step.name, self.values.masked(step.identity))
            self._asked.add(key)
            self._unasked.pop(key, None)
            self.open[key], self.new[key] = Asked(step, future, copy_context()), None
            if key in self._inherited:
                heapq.heappush(self._inherited_due, self._inherited.pop(key))
            future.add_done_callback(partial(self._forget, key))
        return future

    def _forget(self, key: str, _: object) -> None:
        del self.open[key]
        self.new.pop(key, None)
        self.over.append(key)
        if self._has_failed:
            self.abandoned.add(key)

    def call_tool(self, tool: Tool, arguments: tuple[Any, ...], named: Mapping[str, Any]) -> Awaitable[Any]:
        call = _ToolCall(self, tool_step(tool, arguments, named, self.values, self.registry))
        self.unawaited[call] = tool.name
        return call

    def patched(self, name: str) -> bool:
        if name not in self._patches:
            # A recorded step that is still to be asked for shows that the run has been here with the earlier code.
            self._patches[name] = not (self._unasked or self._inherited)
            if self._patches[name]:
                self.new_patches.append(name)
        return self._patches[name]

    async def _run(self, main: Callable[[], Coroutine[Any, Any, Any]]) -> Any:
        """As under `asyncio.run`, the tasks that the function leaves behind are cancelled, and may clean up."""
        try:
            result = await as_main(main())
            self._require_awaited()
            return result
        except Exception:
            self._has_failed = True
            raise
        finally:
            while left := [task for task in self._loop.tasks if task is not self._main and not task.done()]:
                for task in left:
                    task.cancel()
                await asyncio.gather(*left, return_exceptions=True)
            for asked in list(self.open.values()):
                asked.future.cancel()

    def _require_none_forgotten(self) -> None:
        for cause in self._loop.forgotten:
            raise NodeError(cause, permanent=True)

    def _require_awaited(self) -> None:
        self._require_none_forgotten()
        for name in self.unawaited.values():
            raise _not_awaited(name)

    # For its driver

    def notice(self, activation: Activation) -> None:
        """Take note of the units that have been opened since the last call."""
        units = activation.units
        if self._began is None:
            self._began = epoch_of((activation.started or {})["timestamp"])
        for key in reversed([*islice(reversed(units), len(units) - self._units_seen)]):
            step = keys.step_of(key)
            if step and units[key].inherited:
                if key == step:
                    self._inherited[key] = (len(self._inherited), units[key])
            elif step:
                self.units_of.setdefault(step, {})[key] = None
                if units[key].opened["type"] != "call_start":
                    self.waits.add(key)
                if step not in self._asked:
                    self._unasked.setdefault(step, units[key].opened)
            elif name := keys.patch_in(key):
                self._patches.setdefault(name, True)
        self._units_seen = len(units)

    def run(self) -> bool:
        """Let the function go on. Returns whether it can now only wait, and else is to be called again."""
        if not self._loop.is_idle:
            self._loop.run_ready()
        elif self._inherited_due:
            self._hand_over(heapq.heappop(self._inherited_due)[1])
        return self._loop.is_idle and not self._inherited_due

    def feed(self, unit: Unit) -> None:
        """Hand over the node's next settled unit. Raises Drift."""
        self.fed += 1
        self.waits.discard(unit.key)
        if unit.inherited or (step := keys.step_of(unit.key)) is None:
            return
        if step in self._unasked:
            raise self._drift(step)
        if (units := self.units_of.get(step)) is not None:
            units.pop(unit.key, None)
            if not units:
                del self.units_of[step]
        self._hand_over(unit)

    def _hand_over(self, unit: Unit) -> None:
        if asked := self.open.get(unit.key):
            if not unit.inherited:
                moment = epoch_of((unit.result or {})["timestamp"]) - (self._began or 0)
                self._loop.clock = max(self._loop.clock, moment)
            settle(asked.future, asked.step, unit, self.values)

    def require_all_asked(self) -> None:
        for step in self._unasked:
            raise self._drift(step)

    def _drift(self, step: str) -> Drift:
        name, instead = keys.name_of(step), [key for key in self.open if key not in self.units_of]
        names = list(dict.fromkeys(map(keys.name_of, instead or self.open)))
        if self._main.done():
            error = self._main.exception() if not self._main.cancelled() else None
            now = f"fails with {type(error).__name__}" if error else "returns"
        elif name in names:
            now = f"asks for '{name}' with other arguments"
        else:
            now = "asks for " + (", ".join(f"'{other}'" for other in names[:_NAMED_IN_DRIFT]) or "nothing")
        where = f"the step '{name}' at event {self._unasked[step]['seq']}"
        return Drift(f"the flow '{self.name}' has drifted: the run has {where}, and there the function now {now}")

    @property
    def is_done(self) -> bool:
        return self._main.done()

    def result(self, settled: Sequence[Unit] = ()) -> Any:
        """What the function has returned. Raises what it has raised, naming those of these units that led to it."""
        try:
            return self._main.result()
        except asyncio.CancelledError:
            raise NodeError("its function was cancelled by its own code", permanent=True) from None
        except Exception as error:
            failure = uncaught(error, settled)
            if not isinstance(failure, SealflowError) and (where := _raised_at(failure)):
                raise NodeError(f"{describe(failure)} (at {where})") from failure
            raise failure from failure.__cause__

    def close(self) -> None:
        """Unwind the function. No step that it asks for from now on begins."""
        self._is_closed = True
        self.values.attach(None)
        if self._loop.unwind():
            _unclosed.discard(self)
            if not self._main.cancelled():
                self._main.exception()


def settle(future: asyncio.Future[T], step: Step[T], unit: Unit, values: Values) -> None:
    try:
        future.set_result(step.outcome(unit, values))
    except Exception as error:
        note_unit(error, unit)
        future.set_exception(RuntimeError(error) if isinstance(error, StopIteration) else error)


class _ToolCall(Coroutine[Any, Any, T]):
    """The call of a tool in a function. A tool that is not async gives one too, and nothing may take it for a value."""

    def __init__(self, execution: Execution, step: Step[T]) -> None:
        self._execution, self._step = execution, step
        self._awaiting: Generator[Any, None, T] | None = None

    def __await__(self) -> Generator[Any, None, T]:
        if self._awaiting is None:
            self._execution.unawaited.pop(self, None)
            self._awaiting = self._execution.perform(self._step).__await__()
        return self._awaiting

    def send(self, value: None) -> Any:
        return next(self.__await__())

    def throw(self, error: Any, *_: Any) -> Any:
        self._execution.unawaited.pop(self, None)
        raise error

    def close(self) -> None:
        self._execution.unawaited.pop(self, None)

    def __bool__(self) -> bool:
        raise _not_awaited(self._step.name)


def _raised_at(error: BaseException) -> str | None:
    """The last line of the user's own code that an exception has passed. A run's error has no traceback."""
    lines = [
        place(frame.f_code.co_filename, line)
        for frame, line in walk_tb(error.__traceback__)
        if frame.f_globals.get("__name__", "").partition(".")[0] not in _LIBRARIES
        and "site-packages" not in frame.f_code.co_filename
    ]
    return lines[-1] if lines else None


def _not_awaited(name: str) -> NodeError:
    return NodeError(f"the call of '{name}' is not awaited: in a flow, write `await {name}(...)`", permanent=True)


_unclosed: set[Execution] = set()
"""Keeps each function from the garbage collector until it is unwound."""


@atexit.register
def _close_all() -> None:
    for execution in list(_unclosed):
        execution.close()
