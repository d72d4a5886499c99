"""Runs the nodes of one run that this process has claimed.

Each attempt has a task of its own, which outlives the activity that asked for it. So an activity that Temporal
retries finds the work in progress, and repeats nothing.
"""

import asyncio
import contextvars
import logging
from collections.abc import Callable

from sealflow.activities.engine.executor import claim_of, record_loss, record_stop, run_attempt
from sealflow.activities.engine.stalls import lacking
from sealflow.activities.engine.writer import Draft, RunWriter
from sealflow.activities.node_api.attempt import Attempt
from sealflow.flows.scheduler.run_state import InvalidTransition
from sealflow.flows.scheduler.state import Activation, Phase
from sealflow.store.db.database import RETRY_ON_OUTAGE

_log = logging.getLogger(__name__)

_NODE_CONTEXT = contextvars.Context()
_NODE_CONTEXT.run(RETRY_ON_OUTAGE.set, True)


class NodeRunner:
    """Starts, stops and takes over the attempts of one run in this process."""

    def __init__(self, writer: RunWriter, worker: str, on_end: Callable[[], None]) -> None:
        self._writer = writer
        self._worker = worker
        self._loop = asyncio.get_running_loop()
        self._on_end: Callable[[], None] | None = on_end
        self._tasks: dict[Attempt, asyncio.Task[None]] = {}
        self.steps: frozenset[str] = frozenset()
        """The steps whose nodes start here as they become ready, until each has nothing left to do."""
        self._halts: int | None = None
        """The value of `Progress.halts` at the last check."""
        self.is_draining = False

    @property
    def idle(self) -> bool:
        return not (self._tasks or self.steps)

    def serve(self, step: str) -> None:
        if not self.is_draining:
            self.steps |= {step}

    def keep_steps(self, keeps: Callable[[str], bool]) -> None:
        self.steps = frozenset(filter(keeps, self.steps))

    def missing_code(self, step: str) -> str:
        """What this process lacks to start the step's next node, if anything."""
        writer = self._writer
        ready = writer.state.progress.ready.get(step)
        if not ready or (activation := next(iter(ready))).scope.halted:
            return ""
        if activation.held_for and (needs := activation.held_for.get(self._worker)):
            return needs
        node, registry = activation.node, writer.registry
        if node.type in registry.node_types and not node.optional_tools and all(map(registry.digest, node.tools)):
            return ""
        return lacking(writer.state, (node,), registry)

    # Attempts

    def start_ready(self) -> None:
        ready = self._writer.state.progress.ready
        for step in self.steps:
            while step in ready and not self.missing_code(step):
                self._start(next(iter(ready[step])))

    def _start(self, activation: Activation) -> None:
        writer = self._writer
        writer.append(claim_of(writer.state, activation, self._worker, writer.registry), activation.address)
        attempt = Attempt(writer, activation)
        # A fresh context, or the node would take itself to be inside the activity or request that led here.
        self._tasks[attempt] = self._loop.create_task(self._attempt(attempt), context=_NODE_CONTEXT.copy())

    async def _attempt(self, attempt: Attempt) -> None:
        try:
            if self._writer.backlogged:
                await self._writer.committed()
            await run_attempt(attempt)
        except InvalidTransition:
            pass  # The attempt was overtaken. `_end` deals with what is left of it.
        except Exception as error:
            await self._writer.abandon(error)
        finally:
            self._end(attempt)

    def _end(self, attempt: Attempt) -> None:
        if self._tasks.pop(attempt, None) and self._on_end:
            self._record_no_result(attempt)
            self._on_end()

    def _record_no_result(self, attempt: Attempt) -> None:
        if _holds_claim(attempt) and not self._writer.failure:
            if attempt.activation.scope.halted:
                record_stop(attempt, in_flight=True)
            else:
                record_loss(attempt)

    def _cancel(self, attempt: Attempt) -> None:
        task = self._tasks[attempt]
        task.cancel()
        # A task that is cancelled before it has begun never reaches its `finally`.
        task.add_done_callback(lambda _: self._end(attempt))

    def stop_halted(self) -> None:
        if (halts := self._writer.state.progress.halts) != self._halts:
            self._halts = halts
            for attempt in self._tasks:
                if attempt.activation.scope.halted:
                    self._cancel(attempt)

    # After another process has appended, or has died

    def drop_overtaken(self) -> None:
        for attempt in [attempt for attempt in self._tasks if not _holds_claim(attempt)]:
            self._tasks.pop(attempt).cancel()

    def restore(self, dropped: list[Draft], was_durable: int) -> None:
        """After a rebuild, move the attempts whose claims stand to the new state, and append their events again."""
        writer, self._halts = self._writer, None
        standing = set()
        for attempt in {draft.author for draft in dropped if draft.author} | self._tasks.keys():
            scope = writer.state.progress.scopes.get(attempt.activation.scope.path)
            new = scope.active.get(attempt.activation.node.id) if scope else None
            if new and attempt.claim == new.claim < was_durable and new.phase is Phase.RUNNING:
                attempt.activation = new
                standing.add(attempt)
            else:
                attempt.claim = -1
        for draft in dropped:
            if (author := draft.author) and author in standing:
                try:
                    writer.append_parts(draft.parts, body=draft.body, writes=draft.writes, author=author)
                except InvalidTransition:
                    standing.remove(author)
                    if author in self._tasks:
                        self._cancel(author)
                    else:
                        self._record_no_result(author)

    def orphans(self, step: str) -> list[Activation]:
        """Nodes of a step that are running, but not here."""
        running = self._writer.state.progress.running.get(step)
        if not running:
            return []
        here = {attempt.activation for attempt in self._tasks}
        return [activation for activation in running if activation not in here]

    def take_over(self, activation: Activation) -> None:
        if activation.worker != self._worker:
            run, message = self._writer.record, "node '%s' of run %s (tenant '%s') was running on a worker that is gone"
            _log.warning(message, activation.node.id, run.id, run.tenant)
        record_loss(Attempt(self._writer, activation))

    def release_lost_claims(self) -> None:
        """Release the claims that this worker made in a copy of the run that has since been closed."""
        for step in list(self._writer.state.progress.running):
            for activation in self.orphans(step):
                if activation.worker == self._worker:
                    self.take_over(activation)

    # Stopping

    def drain(self) -> list[asyncio.Task[None]]:
        """Start no more nodes here. Returns the tasks of those that are running."""
        self.is_draining = True
        for attempt in self._tasks:
            attempt.is_draining = True
        self.steps = frozenset()
        return list(self._tasks.values())

    def interrupt(self) -> list[asyncio.Task[None]]:
        """Drop the work in progress, and record nothing. Whoever continues the run finds it lost."""
        tasks, self._tasks, self._on_end = self.drain(), {}, None
        for task in tasks:
            task.cancel()
        return tasks


def _holds_claim(attempt: Attempt) -> bool:
    return attempt.activation.claim == attempt.claim and attempt.activation.phase is Phase.RUNNING
