"""The work on a function's steps. Each has a task on the real event loop while it acts, and none while it waits."""

import asyncio
import concurrent.futures
from collections.abc import Awaitable, Coroutine, Mapping
from contextlib import suppress
from contextvars import Context, copy_context
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NoReturn, TypeVar, cast

from sealflow.activities.errors import NodeError
from sealflow.activities.functions import keys
from sealflow.activities.functions.execution import Execution, settle
from sealflow.activities.functions.steps import Step
from sealflow.activities.functions.tool_steps import tool_step
from sealflow.activities.node_api.attempt import attempt_of
from sealflow.activities.node_api.context import NodeContext
from sealflow.activities.node_api.python_tools import NESTED_STEPS
from sealflow.activities.node_api.units import Parked, ask, withdraw
from sealflow.activities.registry.tools import Tool
from sealflow.flows.scheduler.events.people import Request
from sealflow.flows.scheduler.run_state import InvalidTransition
from sealflow.flows.scheduler.state import Unit
from sealflow.flows.scheduler.waits import REQUESTS

T = TypeVar("T")


@dataclass(slots=True, eq=False)
class Work:
    """One open step."""

    key: str
    step: Step[Any]
    variables: Context
    answer: asyncio.Future[Any] | None = None
    """For a nested step, what its caller awaits."""
    task: asyncio.Task[tuple[str, ...] | None] | None = None
    awaits: tuple[str, ...] = ()
    """The units that it is parked on."""
    inner: dict[str, "Work"] = field(default_factory=dict)
    is_suspending: bool = False

    @property
    def is_blocked(self) -> bool:
        return self.task is None or (bool(self.inner) and all(work.is_blocked for work in self.inner.values()))


@dataclass
class Backlog:
    """The open steps of a function. It outlives an attempt, so that a wake costs nothing for those that still wait."""

    open: dict[str, Work] = field(default_factory=dict)
    unstarted: dict[Work, None] = field(default_factory=dict)
    parked_on: dict[str, Work] = field(default_factory=dict)


class Works:
    """Starts, parks and stops the work on steps, within one attempt."""

    def __init__(self, context: NodeContext, execution: Execution, backlog: Backlog) -> None:
        self._context, self._attempt = context, attempt_of(context)
        self.execution, self._backlog = execution, backlog
        self.running: dict[Work, asyncio.Task[Any]] = {}
        self._ended: list[Work] = []
        self._dropped: list[Work] = []
        self._node_variables = copy_context()
        self.loop = asyncio.get_running_loop()
        self._change: asyncio.Future[None] | None = None
        self._is_stopped = False

    # What its driver asks

    @property
    def may_start(self) -> bool:
        host = self._attempt.host
        return not (host.state.held or host.is_full or self._attempt.is_draining)

    @property
    def has_unstarted(self) -> bool:
        return bool(self._backlog.unstarted)

    @property
    def waits_for_others(self) -> bool:
        """Whether anything but the end of a task can bring news."""
        return bool(self._backlog.parked_on or self._backlog.unstarted)

    def has_news(self) -> bool:
        return bool(self._ended or self._dropped or (self._backlog.unstarted and self.may_start))

    def are_all_blocked(self) -> bool:
        return all(work.is_blocked and not work.is_suspending for work in self.running)

    def changed(self) -> asyncio.Future[None]:
        self._change = self.loop.create_future()
        return self._change

    def _notify(self) -> None:
        if self._change and not self._change.done():
            self._change.set_result(None)

    # What its driver tells

    async def note_settled(self, unit: Unit) -> None:
        if work := self._backlog.parked_on.get(unit.key):
            self._unpark(work)
            self._backlog.unstarted[work] = None
        if keys.is_step(unit.key):
            await self._note_resumed(unit)
            if (work := self._backlog.open.get(unit.key)) and work.answer and not work.answer.done():
                settle(work.answer, work.step, unit, self.execution.values)
                self._drop(work)

    async def _note_resumed(self, unit: Unit) -> None:
        if unit.opened["type"] in REQUESTS and not unit.resumed:
            await ask(self._attempt, unit.key, cast(Request, unit.opened))

    def follow_function(self) -> None:
        """Stop what the function no longer needs, and start what it has asked for. It has been fed every result."""
        execution, backlog = self.execution, self._backlog
        while self._ended:
            self._take_outcome(self._ended.pop())
        execution.notice(self._attempt.activation)
        while execution.over:
            work = backlog.open.get(key := execution.over.pop())
            if work is None:
                self._withdraw(key)
            elif not (work.task and key in execution.abandoned):
                self._drop(work)
        while self._dropped:
            self._withdraw(self._dropped.pop().key)
        for key in execution.new:
            step, _, variables = execution.open[key]
            self._add(Work(key, step, variables))
        execution.new.clear()
        if backlog.unstarted and self.may_start:
            starting, backlog.unstarted = backlog.unstarted, {}
            for work in starting:
                self._start(work)

    def suspend(self) -> None:
        """Stop the steps whose nested steps all wait. Each is then parked on the units that those wait for."""
        for work, task in list(self.running.items()):
            if work.answer is None:
                work.is_suspending = True
                task.cancel()
                self._park(work, self._suspend_inner(work))

    def _suspend_inner(self, outer: Work) -> tuple[str, ...]:
        awaits: list[str] = []
        inner, outer.inner = outer.inner, {}
        for work in inner.values():
            awaits += (*work.awaits, *self._suspend_inner(work))
            self._remove(work)
            work.is_suspending = True
            if work.answer:
                work.answer.cancel()  # A thread may be waiting for it, which cancelling the outer task does not reach.
            if work.task:
                work.task.cancel()
        return tuple(awaits)

    async def stop(self) -> None:
        self._is_stopped = True
        if tasks := list(self.running.values()):
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    # The life of a work

    def _add(self, work: Work) -> None:
        self._backlog.open[work.key], self._backlog.unstarted[work] = work, None

    def _start(self, work: Work) -> None:
        if work.task:  # It is still being suspended, and starts once it has ended.
            return
        work.task = self.running[work] = self.loop.create_task(self._do(work), context=work.variables.copy())
        work.task.add_done_callback(partial(self._note_end, work))

    async def _do(self, work: Work) -> tuple[str, ...] | None:
        """Returns the units that the work is parked on, or None if its step is settled."""
        for variable, value in self._node_variables.items():
            variable.set(value)
        NESTED_STEPS.set(_NestedSteps(self, work) if work.step.branch else None)
        try:
            try:
                await work.step.begin(self._context, work.key)
            except InvalidTransition:
                raise
            except Exception as error:
                await self._record_refusal(work, error)
        except Parked as parked:
            return parked.units
        return None

    async def _record_refusal(self, work: Work, error: Exception) -> None:
        """The function may see only what the journal has, so even a failure before the step's unit is recorded."""

        async def fail() -> NoReturn:
            raise error

        if not self._result_of(work.key):
            with suppress(NodeError):
                await self._context.call(work.key, fail, name=f"{work.step.name} (not begun)", final=True)

    def _note_end(self, work: Work, _: object) -> None:
        self._ended.append(work)
        self._notify()

    def _take_outcome(self, work: Work) -> None:
        task, work.task = self.running.pop(work), None
        was_suspending, work.is_suspending = work.is_suspending, False
        if self._backlog.open.get(work.key) is not work or work.key in self.execution.abandoned:
            if not task.cancelled():
                task.exception()  # Nobody needs the step any more.
            if work.answer is None or not was_suspending:
                self._drop(work)
        elif was_suspending:
            if not work.awaits:
                self._backlog.unstarted[work] = None
        elif (awaits := task.result()) is not None:
            self._park(work, awaits + self._suspend_inner(work))

    def _park(self, work: Work, awaits: tuple[str, ...]) -> None:
        if awaits and not any(map(self._result_of, awaits)):
            work.awaits = awaits
            self._backlog.parked_on.update(dict.fromkeys(awaits, work))
        elif not self._result_of(work.key):
            self._backlog.unstarted[work] = None

    def _unpark(self, work: Work) -> None:
        for key in work.awaits:
            self._backlog.parked_on.pop(key, None)
        work.awaits = ()

    def _remove(self, work: Work) -> None:
        if self._backlog.open.get(work.key) is work:
            del self._backlog.open[work.key]
        self._backlog.unstarted.pop(work, None)
        self._unpark(work)

    def _drop(self, work: Work) -> None:
        """Its open units are withdrawn once its task has ended, so a call that still returns is recorded."""
        self._remove(work)
        for inner in list(work.inner.values()):
            self._drop(inner)
        if work.task is None:
            self._dropped.append(work)
        elif not (self._result_of(work.key) or work.task.cancelling()):
            work.task.cancel()

    def _withdraw(self, step_key: str) -> None:
        for key in self.execution.units_of.get(keys.step_of(step_key) or "", ()):
            if keys.is_part_of(key, step_key):
                withdraw(self._attempt, key)

    def _result_of(self, key: str) -> object:
        unit = self._attempt.activation.units.get(key)
        return unit and unit.result

    # Nested steps

    async def perform_within(self, outer: Work, key: str, step: Step[T]) -> T:
        if self._is_stopped or outer.is_suspending or self._backlog.open.get(outer.key) is not outer:
            raise asyncio.CancelledError
        answer: asyncio.Future[T] = self.loop.create_future()
        if (unit := self._attempt.activation.units.get(key)) and unit.result:
            # If it was withdrawn, its caller cancelled it the first time, and is to do so again.
            if unit.result["type"] != "unit_withdrawn":
                settle(answer, step, unit, self.execution.values)
            return await answer
        work = outer.inner[key] = Work(key, step, copy_context(), answer)
        self._add(work)
        self._notify()
        try:
            return await answer
        finally:
            if outer.inner.get(key) is work:
                del outer.inner[key]
                if not self._is_stopped and self._backlog.open.get(key) is work:
                    self._drop(work)
                self._notify()


class _NestedSteps:
    """Takes the steps that the work of one `durable_step` asks for, in one of its runs from the top."""

    def __init__(self, works: Works, outer: Work) -> None:
        self._works, self._outer = works, outer
        self._keys = keys.StepKeys(works.execution.salt)
        self.values, self.registry = works.execution.values, works.execution.registry

    def perform(self, step: Step[T]) -> Awaitable[T]:
        branch = self._outer.step.branch and self._outer.step.branch()
        key = self._keys.next(step.name, [branch, self.values.masked(step.identity)])
        return self._works.perform_within(self._outer, keys.nested(self._outer.key, key), step)

    def call_tool(self, tool: Tool, arguments: tuple[Any, ...], named: Mapping[str, Any]) -> Any:
        async def call() -> Any:
            return await self.perform(tool_step(tool, arguments, named, self.values, self.registry))

        return call_on(self._works.loop, call())


def call_on(loop: asyncio.AbstractEventLoop, call: Coroutine[Any, Any, Any]) -> Any:
    """Async code gets something to await. Code on a thread, such as a node that is not async, waits for the result."""
    if asyncio._get_running_loop() is loop:
        return call
    called = asyncio.run_coroutine_threadsafe(call, loop)
    try:
        return asyncio.wrap_future(called) if asyncio._get_running_loop() else called.result()
    except concurrent.futures.CancelledError:
        raise asyncio.CancelledError from None  # An `except Exception` must not take this for the step's failure.
