"""One copy of a run in this process's memory. `states.py` says how its parts work together."""

import asyncio
import contextvars
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TypeVar

from sealflow.activities.engine import due_events
from sealflow.activities.engine.folding import Folded
from sealflow.activities.engine.frontier import Frontier, StepRequest
from sealflow.activities.engine.runner import NodeRunner
from sealflow.activities.engine.stalls import Stalled, note_stall
from sealflow.activities.engine.workflow_view import WorkflowView, has_work
from sealflow.activities.engine.write_requests import WriteRequests
from sealflow.activities.engine.writer import Draft, RunWriter
from sealflow.activities.services import Services
from sealflow.flows.errors import Unavailable
from sealflow.flows.scheduler.events import AnyEvent
from sealflow.flows.values import epoch_of
from sealflow.store.db.database import Write
from sealflow.store.errors import IntegrityError
from sealflow.store.leases import Lease
from sealflow.store.runs.records import RunRecord
from sealflow.supervision.tasks import spawn
from sealflow.tracing.lines import timestamp

T = TypeVar("T")

_POLL_SECONDS = 0.5
"""How often an activity looks for other processes' events and for dead workers, and sends a heartbeat."""
_RECHECK_BYTES_PER_SECOND = 2 * 1024 * 1024
"""A run that waited in memory is compared with the store again, if that costs little beside the time that it waited."""


class LiveRun:
    """One run in memory. It serves activities and decisions with its writer, its runner and its workflow view."""

    def __init__(
        self,
        services: Services,
        record: RunRecord,
        folded: Folded,
        lease: Lease,
        wake: Callable[[RunRecord], None],
        on_fault: Callable[["LiveRun"], None],
    ) -> None:
        self.record = record
        self._write_requests = WriteRequests(services.journal, record)
        self.writer = RunWriter(services, record, folded, self._write_requests, self)
        self._runner = NodeRunner(self.writer, lease.worker, self._advance)
        self._workflow = WorkflowView(services.config)
        self._lease = lease
        self._wake = wake
        self._on_fault = on_fault
        self._loop = asyncio.get_running_loop()
        self._used_at = self._loop.time()
        self._users = 0
        """Decisions and reads of the journal that are under way."""
        self._unread = False
        """Another process may have appended since this copy last read the journal."""
        self._is_following = False
        self._watchers: dict[asyncio.Future[None], Callable[[], bool]] = {}
        self._alarm: tuple[str, asyncio.TimerHandle] | None = None

    @property
    def has_activity(self) -> bool:
        return bool(self._workflow.activities)

    @property
    def idle(self) -> bool:
        """Whether dropping this copy would lose nothing and interrupt nobody."""
        return not self._users and self._is_at_rest

    @property
    def _is_at_rest(self) -> bool:
        return self.writer.settled and self._runner.idle and not self.has_activity

    @property
    def unused_seconds(self) -> float:
        return self._loop.time() - self._used_at

    # The three ways into a run

    async def begin(self, events: Sequence[AnyEvent], writes: Sequence[Write]) -> Frontier:
        """Accept the run. Returns the frontier that its workflow is to be started with."""
        writer, record = self.writer, self.record
        for event in events:
            writer.append(event)
        if writer.state.unset_labels:
            due_events.append_labels(writer)
        record.started_at = writer.state.start["timestamp"]
        record.due_at = writer.state.deadline if writer.state.queued else record.started_at
        await writer.begin(writes)
        self._workflow.note_reported(frontier := self._workflow.frontier(writer.state))
        return frontier

    async def work(self, request: StepRequest, heartbeat: Callable[[], None]) -> Frontier:
        """The body of an activity: do a step until it has nothing left, and say what is next."""
        writer, step = self.writer, request.step
        # A copy that was just in use, and has exactly the events that the workflow knows of, is taken as it is.
        if step is None or request.seq != writer.durable or self._unread or self.unused_seconds > _POLL_SECONDS:
            await self.catch_up(request.seq)
        self._used_at = self._loop.time()
        self._workflow.open_activity(step)
        try:
            if step is not None:
                due_events.append_code_changes(writer)
                if request.local_seconds is None:
                    await self._serve(step, heartbeat)
                else:
                    await self._serve_locally(step, request.local_seconds)
            return await self._report()
        finally:
            self._workflow.close_activity(step)
            if writer.settled:
                self.on_commit()

    async def decide(self, decision: Callable[[RunWriter], T], at_least: int) -> T:
        """Append what `decision` does, and return once that is committed. See `Engine.decide`."""
        writer = self.writer
        self._users += 1
        try:
            while True:
                await self.catch_up(at_least)
                await writer.committed()
                self._used_at, rebuilds = self._loop.time(), writer.rebuilds
                if not self.has_activity:
                    self._workflow.forget()
                result = decision(writer)
                self._advance()
                await writer.committed()
                if writer.rebuilds == rebuilds:
                    await self._write_requests.withdraw()
                    return result
                if writer.state.progress.running and not self._runner.steps:
                    await self._write_requests.request()
        finally:
            self._users -= 1

    async def release_lost_claims(self) -> None:
        await self.decide(lambda _: self._runner.release_lost_claims(), 0)

    # Serving an activity

    async def _serve(self, step: str, heartbeat: Callable[[], None]) -> None:
        writer = self.writer
        while True:
            await self._take_step(step)
            if await self._until(lambda: not has_work(writer.state, step), _POLL_SECONDS):
                return
            if not writer.state.held and (missing := self._runner.missing_code(step)):
                self._runner.keep_steps(lambda other: other != step)
                note_stall(writer, missing)
                await writer.committed()
                raise Stalled(f"this worker lacks {missing}")
            heartbeat()
            await self.catch_up()

    async def _serve_locally(self, step: str, seconds: float) -> None:
        """A local activity holds up its workflow, so it also returns when the workflow has something to start."""

        def may_return() -> bool:
            state, runner = self.writer.state, self._runner
            return not has_work(state, step) or self._workflow.is_behind(state, runner.steps) or runner.is_draining

        await self._take_step(step)
        await self._until(may_return, seconds)

    async def _take_step(self, step: str) -> None:
        runner = self._runner
        if orphans := set(runner.orphans(step)):
            others = (await self._lease.alive()).keys() - {self._lease.worker}
            for activation in runner.orphans(step):
                if activation in orphans and activation.worker not in others:
                    runner.take_over(activation)
        runner.serve(step)
        self._advance()

    async def _report(self) -> Frontier:
        writer = self.writer
        while True:
            self._advance()
            frontier, rebuilds = self._workflow.frontier(writer.state), writer.rebuilds
            await writer.committed()
            if writer.rebuilds == rebuilds:
                self._workflow.note_reported(frontier)
                return frontier

    async def until(self, holds: Callable[[], bool]) -> None:
        """For a node that waits while it runs. The scopes and timers that it has opened are started first."""
        self._advance()
        while not await self._until(holds, None):
            continue

    async def _until(self, holds: Callable[[], bool], seconds: float | None) -> bool:
        """Wait for a condition on the state, for at most this long."""
        if not (self.writer.failure or holds()):
            waiter = self._loop.create_future()
            self._watchers[waiter] = holds
            limit = None if seconds is None else self._loop.call_later(seconds, _settle, waiter)
            try:
                await waiter
            finally:
                if limit:
                    limit.cancel()
                del self._watchers[waiter]
        if self.writer.failure:
            raise self.writer.failure
        return holds()

    # Moving the run on

    def _advance(self) -> None:
        """Append whatever the state now calls for, and start the nodes that may start here."""
        writer = self.writer
        state = writer.state
        if not (writer.failure or state.ending):
            due_events.append_time_outs(writer)
            due_events.stop_past_limits(writer)
            self._runner.stop_halted()
            if state.unset_labels:
                due_events.append_labels(writer)
            if state.progress.past_an_end:
                due_events.append_withdrawals(writer)
            if state.progress.skips:
                due_events.append_skips(writer)
            if state.progress.undos.by_id and (undoing := state.due_undoing()):
                writer.append(undoing)
            if not state.held and (state.stopping or not writer.is_full):
                self._runner.start_ready()
            if not state.progress.root.active:
                due_events.append_ending(writer)
        self._notify()

    def _notify(self) -> None:
        state, runner = self.writer.state, self._runner
        for step in runner.steps:
            if not has_work(state, step):
                runner.keep_steps(lambda step: has_work(state, step))
                break
        if (wake_at := state.wake_at if runner.steps else None) or self._alarm:
            self._set_alarm(wake_at)
        for waiter, holds in self._watchers.items():
            if self.writer.failure or holds():
                _settle(waiter)

    def _set_alarm(self, wake_at: str | None) -> None:
        """While a step is served here, deadlines fire here too, sooner than Temporal's timer would."""
        if self._alarm and self._alarm[0] != wake_at:
            self._alarm[1].cancel()
            self._alarm = None
        if wake_at and not self._alarm:
            delay = epoch_of(wake_at) - epoch_of(timestamp()) + 0.001
            self._alarm = wake_at, self._loop.call_later(delay, self._on_alarm, context=contextvars.Context())

    def _on_alarm(self) -> None:
        self._alarm = None
        self._advance()

    # What the writer tells

    def on_commit(self) -> None:
        state = self.writer.state
        if self._workflow.needs_wake(state, self._runner.steps):
            self._workflow.note_reported(self._workflow.frontier(state))
            self._wake(self.record)

    def on_change(self) -> None:
        if self.writer.failure:
            self._runner.interrupt()
        else:
            self._workflow.forget()
            self._runner.drop_overtaken()
        self._advance()

    def on_fault(self) -> None:
        self._on_fault(self)

    def on_rebuild(self, dropped: list[Draft], was_durable: int) -> None:
        # Two workers on one step would keep refusing each other's commits. The one without an activity gives it up.
        self._runner.keep_steps(self._workflow.activities.__contains__)
        self._runner.restore(dropped, was_durable)
        self.on_change()

    # Other processes

    async def catch_up(self, at_least: int = 0) -> None:
        """Read other processes' commits. A journal with fewer events than `at_least` was rolled back."""
        writer, self._unread = self.writer, False
        self._users += 1
        try:
            await writer.catch_up()
            is_cheap = writer.size <= self.unused_seconds * _RECHECK_BYTES_PER_SECOND
            if is_cheap and self._is_at_rest and not writer.state.progress.running:
                await writer.recheck()
            if writer.durable < at_least:
                await writer.committed()
                await writer.catch_up()
            if writer.state.count < at_least:
                cause = f"the journal was rolled back from {at_least} events to {writer.durable}"
                raise IntegrityError(f"integrity error: {cause}")
        except IntegrityError as error:
            await writer.abandon(error)
            raise
        finally:
            self._users -= 1

    def notice_others(self) -> None:
        """Another process has appended to the run, or wants to."""
        self._unread = True
        if self._runner.steps:
            self._write_requests.notice()
        if not (self._is_at_rest or self._is_following or self.writer.failure):
            self._is_following = True
            spawn(f"following run {self.record.id}", self._follow())

    async def _follow(self) -> None:
        try:
            while self._unread:
                with suppress(Unavailable, IntegrityError):
                    await self.catch_up()
        finally:
            self._is_following = False

    # Stopping

    def drain(self) -> list[asyncio.Task[None]]:
        """Start no more nodes here. Returns the tasks of those that are running."""
        return self._runner.drain()

    def interrupt(self) -> list[asyncio.Task[None]]:
        """Also cancel the running nodes. Results that are in hand are still committed."""
        return self._runner.interrupt()

    def close(self, cause: str) -> None:
        is_idle = self.idle
        self.writer.close(Unavailable(cause))
        if is_idle:
            self.writer.state.release()


def _settle(waiter: asyncio.Future[None]) -> None:
    if not waiter.done():
        waiter.set_result(None)
