"""A run that this process is working on: it starts the ready nodes of the steps that it was given.

A worker claims a node by appending `node_start` or `node_resume` with its id. The journal refuses a writer
that is behind, so that claim needs no lock, and a worker that was given up for dead cannot record a result.
Nodes run in tasks of their own and outlive the activity that asked for them: an activity that Temporal
retries attaches to the work in progress, and repeats nothing.
"""

import asyncio
import contextvars
import time
from collections.abc import Callable
from datetime import datetime
from itertools import islice

from sealflow.activities.engine.executor import attempt, claim_of, record_loss, record_stop
from sealflow.activities.engine.folding import Folded
from sealflow.activities.engine.frontier import Frontier, named_queue, temporal_name
from sealflow.activities.engine.stalls import lacking
from sealflow.activities.engine.writer import RunWriter
from sealflow.activities.node_api.context import NodeContext
from sealflow.activities.services import Services
from sealflow.flows.errors import TooLarge
from sealflow.flows.model import FUSED
from sealflow.flows.scheduler.codes import Reason
from sealflow.flows.scheduler.event_fields import split
from sealflow.flows.scheduler.run_state import InvalidTransition
from sealflow.flows.scheduler.state import Activation, Phase, address_of
from sealflow.flows.values import encode
from sealflow.store.db.database import RETRY_ON_OUTAGE
from sealflow.store.runs.records import RunRecord
from sealflow.tracing.lines import MAX_LINE_BYTES, timestamp

_SHORT_WAIT_SECONDS = 1.0
"""A deadline nearer than this is slept through in the activity, as a Temporal timer would cost more."""
_MOST_STEPS = 500
"""Temporal allows a workflow 2,000 pending activities. Steps beyond these get their turn later."""
_NODE_CONTEXT = contextvars.Context()
_NODE_CONTEXT.run(RETRY_ON_OUTAGE.set, True)


class LiveRun(RunWriter):
    def __init__(
        self, services: Services, record: RunRecord, folded: Folded, worker: str, wake: Callable[["LiveRun"], None]
    ) -> None:
        super().__init__(services, record, folded)
        self.worker = worker
        self.used_at = time.monotonic()
        self.serving: set[str] = set()
        """Steps whose nodes start here as they become ready, until each has nothing left to do."""
        self.attached: dict[str | None, int] = {}
        """How many activities are open here, by step."""
        self.told = Frontier(0)
        """The last frontier that Temporal is known to have, or to be about to ask for."""
        self._wake = wake
        self._tasks: dict[NodeContext, asyncio.Task[None]] = {}
        self._halts = 0
        self._watchers: list[tuple[Callable[[], bool], asyncio.Future[None]]] = []
        self._alarm: asyncio.TimerHandle | None = None
        self._alarm_for: str | None = None

    @property
    def idle(self) -> bool:
        return self.settled and not (self._tasks or self.attached or self._watchers or self.serving)

    # Doing the work

    def advance(self) -> None:
        """Append whatever the state now calls for, and start the nodes that may start here."""
        state = self.state
        progress = state.progress
        if self.failure:
            self.interrupt()
        elif not state.ending:
            self._ring_timers()
            self._enforce_limits()
            if progress.halts != self._halts:
                self._halts = progress.halts
                for context, task in self._tasks.items():
                    if context.activation.scope.halted:
                        task.cancel()
            if progress.skips:
                for (path, _), node in list(progress.skips.items()):
                    self.append({"type": "node_skipped"}, address_of(path, node))
            if not state.held:
                for step in self.serving:
                    while step in progress.ready and not self.needs(step):
                        self._start(next(iter(progress.ready[step])))
            if not progress.root.active:
                self._end()
        self._notify()

    def needs(self, step: str) -> str:
        """The code that this process lacks to start the step's next node, if any."""
        ready = self.state.progress.ready.get(step)
        if not ready or (activation := next(iter(ready))).scope.halted:
            return ""
        return lacking(self.state, (activation.node,), self.registry)

    def _ring_timers(self) -> None:
        if self.state.deadline and self.state.deadline <= timestamp() and self.state.progress.root.active:
            error = f"the run passed its deadline, {self.state.deadline}"
            self.append({"type": "execution_stopping", "reason": Reason.TIMEOUT, "error": error})
        while (unit := self.state.waits.next_timer()) and unit.opened["wakeAt"] <= timestamp():
            self.append({"type": "wait_end", "unit": unit.key}, unit.activation.address)
        wake_at = self.state.wake_at if (unit or self.state.deadline) and self.serving else None
        if wake_at != self._alarm_for:
            if self._alarm:
                self._alarm.cancel()
            self._alarm_for = wake_at
            self._alarm = self._loop.call_later(_epoch(wake_at) - time.time() + 0.001, self._ring) if wake_at else None

    def _ring(self) -> None:
        self._alarm_for = None
        self.advance()

    def _enforce_limits(self) -> None:
        state, limits = self.state, self.limits
        if state.stopping or not state.progress.ready:
            return
        if state.executions >= limits.node_executions or self.size > limits.journal_bytes:
            try:
                limits.check("journal_bytes", self.size, "the size in bytes of the run's journal")
                limits.check("node_executions", state.executions + 1, "the number of node executions in the run")
            except TooLarge as error:
                self.append({"type": "execution_stopping", "reason": Reason.LIMIT, "error": str(error)})

    def _start(self, activation: Activation) -> None:
        self.append(claim_of(self.state, activation, self.worker, self.registry), activation.address)
        context = NodeContext(self, activation)
        # A fresh context, or the node would take itself to be inside the activity or request that led here.
        task = self._tasks[context] = self._loop.create_task(self._attempt(context), context=_NODE_CONTEXT.copy())
        # For a task that is cancelled, which may happen before it has begun.
        task.add_done_callback(lambda _: self._after(context), context=_NODE_CONTEXT)

    async def _attempt(self, context: NodeContext) -> None:
        try:
            if self.backlogged:
                await self.committed()
            await attempt(context)
        except InvalidTransition:
            pass  # The attempt was overtaken. `_after` deals with what is left of it.
        except Exception as error:
            if not self.failure:
                await self.abandon(error)
        self._after(context)

    def _after(self, context: NodeContext) -> None:
        if self._tasks.pop(context, None) is None:
            return
        activation = context.activation
        if activation.phase is Phase.RUNNING and activation.claim == context.claim and not self.failure:
            if activation.scope.halted:
                record_stop(context, in_flight=True)
            else:
                record_loss(context)
        self.advance()

    def _end(self) -> None:
        if due := self.state.due_ending():
            parts = split(due)
            body = encode(parts.private)
            if len(body) > MAX_LINE_BYTES - 1024 * 1024:
                error = f"the run's output is {len(body):,} bytes, and a line of a trace holds 128 MiB"
                self.append({"type": "execution_error", "reason": Reason.LIMIT, "error": error})
            else:
                self.append_parts(parts, body=body)
            self._start_flush()

    def orphans(self, step: str) -> list[Activation]:
        """Nodes of a step that are running, but not here."""
        running = self.state.progress.running.get(step)
        if not running:
            return []
        here = {context.activation for context in self._tasks}
        return [activation for activation in running if activation not in here]

    def take_over(self, activation: Activation) -> None:
        record_loss(NodeContext(self, activation))

    def stop_serving(self) -> list[asyncio.Task[None]]:
        """Start no more nodes here. Returns the tasks of those that are running."""
        self.serving.clear()
        return list(self._tasks.values())

    def interrupt(self) -> list[asyncio.Task[None]]:
        """Drop the work in progress without a word. Whoever continues the run finds it lost."""
        if self._alarm:
            self._alarm.cancel()
        tasks, self._tasks = self.stop_serving(), {}
        for task in tasks:
            task.cancel()
        return tasks

    # After another process has appended

    def on_change(self) -> None:
        # Temporal has heard from that process since, and may take a step that it was told of here to be done.
        self.told = Frontier(0)
        for context in list(self._tasks):
            if context.activation.claim != context.claim or context.activation.phase is not Phase.RUNNING:
                self._tasks.pop(context).cancel()
        self.advance()

    def on_rebuild(self, authors: set[NodeContext], was_durable: int) -> set[NodeContext]:
        self._halts = -1
        # Two workers on one step would keep refusing each other's commits. The one without an activity gives it up.
        self.serving &= self.attached.keys()
        kept = set()
        for context in authors | self._tasks.keys():
            old = context.activation
            scope = self.state.progress.scopes.get(old.scope.path)
            new = scope.active.get(old.node.id) if scope else None
            if new and context.claim == new.claim < was_durable and new.phase is Phase.RUNNING:
                context.activation = new
                kept.add(context)
            else:
                context.claim = -1
        return kept

    def on_refused(self, author: NodeContext) -> None:
        if task := self._tasks.get(author):
            task.cancel()

    # Telling Temporal

    def has_work(self, step: str) -> bool:
        progress = self.state.progress
        if self.state.ending or self.failure:
            return False
        if step in progress.running or (step in progress.ready and not self.state.held):
            return True
        timer = self.state.waits.next_timer()
        soon = timer is not None and timer.opened["wakeAt"] < timestamp(_SHORT_WAIT_SECONDS)
        return soon and timer is not None and timer.activation.node.step == step

    def frontier(self) -> Frontier:
        state = self.state
        if state.ending:
            return Frontier(state.count, outcome=state.status)
        nodes = {step: activation.node for step, activation in islice(state.steps().items(), _MOST_STEPS)}
        steps = {step: temporal_name(node.id) for step, node in nodes.items()}
        env = self.services.config.env
        queues = {step: named_queue(env, node.policy.queue) for step, node in nodes.items() if node.policy.queue}
        if state.busy and not steps:
            steps[FUSED] = "end"
        return Frontier(state.count, steps, _epoch(due) if (due := state.wake_at) else None, queues=queues)

    def has_news(self) -> bool:
        """Whether there is a step or a deadline that Temporal has not been told of."""
        state, told = self.state, self.told
        if state.ending:
            return told.outcome is None
        for step in state.progress.ready:
            if step not in told.steps and step not in self.attached:
                return not state.held and len(told.steps) < _MOST_STEPS
        timer = state.waits.next_timer()
        due = state.wake_at if timer and timer.activation.node.step not in self.serving else state.deadline
        return due is not None and (told.wake_at is None or _epoch(due) < told.wake_at)

    def on_commit(self) -> None:
        self._notify()
        # An activity that is about to return carries the news itself.
        if self.has_news() and all(step is not None and self.has_work(step) for step in self.attached):
            self.told = self.frontier()
            self._wake(self)

    def _notify(self) -> None:
        for step in [step for step in self.serving if not self.has_work(step)]:
            self.serving.remove(step)
        for holds, waiter in self._watchers:
            if not waiter.done() and (self.failure or holds()):
                waiter.set_result(None)

    async def until(self, holds: Callable[[], bool], seconds: float) -> bool:
        """Wait for a condition on the state, for at most this long."""
        if not holds():
            watcher = holds, self._loop.create_future()
            self._watchers.append(watcher)
            try:
                await asyncio.wait([watcher[1]], timeout=seconds)
            finally:
                self._watchers.remove(watcher)
        if self.failure:
            raise self.failure
        return holds()


def _epoch(instant: str) -> float:
    return datetime.fromisoformat(instant).timestamp()
