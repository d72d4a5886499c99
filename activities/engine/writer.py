"""Appends to one run's journal. `states.py` has its states, and the rules that it keeps."""

import asyncio
import contextvars
import logging
import threading
from collections import deque
from collections.abc import Callable, Coroutine, Sequence
from functools import partial
from typing import Any, Protocol

from msgspec import Struct

from sealflow.activities.engine.folding import Folded
from sealflow.activities.engine.shared_timer import SharedTimer
from sealflow.activities.engine.states import (
    CLOSED,
    COMMITTING,
    NEW,
    PENDING,
    REBUILDING,
    SETTLED,
    WRITER_TRANSITIONS,
    WriterState,
)
from sealflow.activities.engine.write_requests import WriteRequests
from sealflow.activities.errors import NodeError
from sealflow.activities.masking.incoming import INCOMING, masked_incoming
from sealflow.activities.node_api.attempt import Attempt
from sealflow.activities.node_api.recent_values import RecentValues
from sealflow.activities.services import Services
from sealflow.flows.backoff import Backoff
from sealflow.flows.errors import SealflowError, Unavailable
from sealflow.flows.scheduler.event_fields import Parts, split
from sealflow.flows.scheduler.events import AnyEvent
from sealflow.flows.scheduler.events.base import Addressed
from sealflow.flows.scheduler.run_state import InvalidTransition, RunState
from sealflow.flows.scheduler.state import Event, Phase
from sealflow.flows.values import encode
from sealflow.store.db.database import Write
from sealflow.store.errors import IntegrityError
from sealflow.store.journal.feed import Chunk
from sealflow.store.journal.log import StatusUpdate, WriteConflict, is_last
from sealflow.store.projections import PROJECTIONS
from sealflow.store.runs.records import RunRecord
from sealflow.tracing.collector import new_salt
from sealflow.tracing.lines import ENDING_TYPES, timestamp
from sealflow.tracing.references import SMALL_BYTES

_log = logging.getLogger(__name__)

_LINGER = SharedTimer(0.002)
"""How long events that nobody waits for may stay uncommitted."""
_BUSY_LINGER = SharedTimer(0.01)
"""The same delay, for events that were appended while the last commit was under way."""
_BACKLOG_BYTES = 1024 * 1024
_COMMIT_BYTES = 8 * 1024 * 1024
"""A commit ends with the event that takes it past this size."""
_OUTAGE = Backoff(0.05, 5)


class Draft(Struct):
    """An event that is in the state, and not yet in the journal."""

    parts: Parts
    body: bytes
    writes: Sequence[Write]
    author: Attempt | None
    event: Event
    line: bytes


class _Commit(Struct):
    drafts: list[Draft]
    chunk: Chunk
    update: StatusUpdate | None
    writes: list[Write]
    secrets: set[str]
    """The placeholders whose values are stored with it."""


class Listener(Protocol):
    def on_commit(self) -> None:
        """Events have become durable."""

    def on_change(self) -> None:
        """The state has changed, and not through `append`; or the writer has closed."""

    async def until(self, holds: Callable[[], bool]) -> None:
        """Wait for a condition on the state."""

    def on_fault(self) -> None:
        """The writer has closed because of an error."""

    def on_rebuild(self, dropped: list[Draft], was_durable: int) -> None:
        """The state is a new object, which lacks these events."""


class RunWriter:
    """One run's state, with the events that are not yet committed. It is the `Host` of the nodes that run here."""

    def __init__(
        self, services: Services, record: RunRecord, folded: Folded, write_requests: WriteRequests, listener: Listener
    ) -> None:
        self.services = services
        self.limits = services.limits
        self.resources = services.resources
        self.registry = services.registry
        self.interceptor = services.resources.interceptor
        self.record = record
        self.secrets = folded.secrets
        self.state: RunState = folded.state
        self.durable = self.state.count
        """How many events are known to be committed."""
        self.recent = RecentValues()
        self.rebuilds = 0
        self.failure: Exception | None = None
        """Why the writer is closed."""
        self._phase = SETTLED if self.durable else NEW
        self._folded = folded
        self._write_requests = write_requests
        self._listener: Listener | None = listener
        self._drafts: list[Draft] = []
        self._backlog = 0
        self._full_commits: deque[_Commit] = deque()
        """Earlier drafts, already cut into commits."""
        self._row: StatusUpdate | None = None
        """What the run's row says once the commits that are cut have been made, where that is known."""
        self._waiters: deque[tuple[int, asyncio.Future[None]]] = deque()
        """The callers of `committed`, each with the number of events that must be durable."""
        self._has_timer = False
        self._slow_path: asyncio.Task[None] | None = None
        self._loop = asyncio.get_running_loop()
        self._thread = threading.get_ident()
        # Without an empty context, the writer's callbacks would run as part of whichever node or request appended last.
        self._context = contextvars.Context()

    @property
    def size(self) -> int:
        return self._folded.size

    @property
    def is_full(self) -> bool:
        return self._folded.size > self.limits.journal_bytes

    @property
    def backlogged(self) -> bool:
        return self._backlog > _BACKLOG_BYTES or bool(self._full_commits)

    @property
    def settled(self) -> bool:
        return self._phase is SETTLED

    def _enter(self, phase: WriterState) -> None:
        assert phase in WRITER_TRANSITIONS[self._phase], f"from {self._phase.name} to {phase.name}"
        self._phase = phase

    # Appending

    def append(self, event: AnyEvent, about: Addressed | None = None, *, writes: Sequence[Write] = ()) -> Event:
        """Raises InvalidTransition, and changes nothing, if the flow does not allow the event."""
        return self.append_parts(split(event, about), writes=writes)

    def append_parts(
        self,
        parts: Parts,
        *,
        body: bytes | None = None,
        writes: Sequence[Write] = (),
        author: Attempt | None = None,
    ) -> Event:
        """`body` is the private part as JSON, if the caller has that already."""
        if self.failure:
            raise self.failure
        if threading.get_ident() != self._thread:
            raise SealflowError("a run's journal is written only from its event loop")
        if author and not (author.activation.claim == author.claim and author.activation.phase is Phase.RUNNING):
            raise InvalidTransition("this attempt is over")
        kind, public, private = parts.kind, parts.public, parts.private
        if private and kind in INCOMING:
            private = masked_incoming(self.secrets, self.state, public, private)
        must_wait = kind in ENDING_TYPES and not self.services.keys.can_seal
        if must_wait and self._drafts and self._phase is not NEW:
            # Finished work is committed now, and only the ending waits for its seal.
            self._full_commits.append(self._take(self._status_update()))
        collector = self._folded.collector
        event = collector.heading(kind, public)
        heading, body = encode(event), body or (encode(private) if private else b"{}")
        salt = event["salt"] = new_salt()
        if private:
            event.update(private)
        self.state.apply(event)
        line = collector.add(heading, salt, body)
        if len(body) > SMALL_BYTES:
            self.recent.note(event, len(body))
        self._folded.size += len(line)
        self._backlog += len(line)
        self._drafts.append(Draft(parts, body, writes, author, event, line))
        if self._phase is SETTLED:
            self._linger(_LINGER)
        if self._backlog > _COMMIT_BYTES and self._phase is not NEW and not must_wait:
            self._full_commits.append(self._take(self._status_update()))
        return event

    async def until(self, holds: Callable[[], bool]) -> None:
        if self._listener:
            await self._listener.until(holds)
        if self.failure:
            raise self.failure

    def foresee(self, arguments: Any) -> None:
        """No-op: only replay compares an effect's arguments with a record."""

    def wording(self, error: NodeError) -> str:
        return str(error)

    # Committing. The usual way needs no task: `_commit` submits, and `_on_submitted` is called back.

    async def begin(self, writes: Sequence[Write]) -> None:
        """Commit the first events, which accept the run. Unlike later commits, it is tried only once."""
        if self.state.inheritance:
            start, forked = self._drafts[:2]
            await self.secrets.inherit(forked.event["parentId"], start.line, self._chunk().lines)
        commit = self._take(None)
        await self.services.journal.begin(self.record, commit.chunk, [*commit.writes, *writes])
        self._note_durable(commit)
        self._enter(SETTLED)

    async def committed(self) -> None:
        """Wait until all that was appended so far is on disk, or was dropped in a rebuild."""
        if self.failure:
            raise self.failure
        if self._phase is not SETTLED:
            waiter = self._loop.create_future()
            self._waiters.append((self.state.count, waiter))
            self.flush()
            await waiter

    def flush(self) -> None:
        if self._phase is PENDING:
            self._commit_soon()

    def _linger(self, timer: SharedTimer) -> None:
        self._enter(PENDING)
        # The timer is never cancelled: one for each commit would cost more than firing in vain does.
        if not self._has_timer:
            self._has_timer = True
            timer.add(self._loop, self._stop_lingering)

    def _stop_lingering(self) -> None:
        self._has_timer = False
        self.flush()

    def _commit_soon(self) -> None:
        """After the tasks that are ready to run, so that their events share the commit."""
        self._enter(COMMITTING)
        self._loop.call_soon(self._commit, context=self._context)

    def _commit(self) -> None:
        if self.failure:
            return
        if self._write_requests.may_be_wanted or self._lacks_key():
            self._start_slow_path(self._commit_when_possible())
            return
        try:
            commit = self._next_commit()
            submitted = self.services.journal.submit(self.record, commit.chunk, commit.update, commit.writes)
        except Exception as error:
            self._start_slow_path(self.abandon(error))
        else:
            submitted.add_done_callback(partial(self._on_submitted, commit), context=self._context)

    def _on_submitted(self, commit: _Commit, submitted: asyncio.Future[None]) -> None:
        if submitted.exception() is None:
            self.services.journal.publish(self.record, commit.chunk, commit.update)
            self._note_durable(commit)
            self._after_commit()
        elif not self.failure:
            self._start_slow_path(self._commit_again(commit))

    def _after_commit(self) -> None:
        if self._listener is None:
            return
        waiters = self._waiters
        while waiters and waiters[0][0] <= self.durable:
            if not (waiter := waiters.popleft()[1]).done():
                waiter.set_result(None)
        if not (self._drafts or self._full_commits):
            self._enter(SETTLED)
        elif waiters or self.state.ending or self.backlogged:
            self._commit_soon()
        else:
            # A stretch of pure nodes that await, as scripts do, would otherwise commit without pause.
            self._linger(_BUSY_LINGER)
        self._listener.on_commit()

    def _chunk(self) -> Chunk:
        mac, lines = self._folded.collector.mac(self.services.keys), [draft.line for draft in self._drafts]
        return Chunk(self.state.count - len(lines), self.state.count, mac, b"\n".join(lines))

    def _next_commit(self) -> _Commit:
        return self._full_commits.popleft() if self._full_commits else self._take(self._status_update())

    def _take(self, update: StatusUpdate | None) -> _Commit:
        """All the drafts, with what is written in the same transaction."""
        chunk, drafts = self._chunk(), self._drafts
        self._drafts, self._backlog, self._row = [], 0, update or self._row
        writes: list[Write] = []
        for draft in drafts:
            if projections := PROJECTIONS.get(draft.parts.kind):
                writes += (partial(project, self.record, draft.event) for project in projections)
            writes += draft.writes
        if secrets := self.secrets.unsaved_in(chunk.lines):
            writes += self.secrets.saving(secrets)
        if update and update.seal:
            sealed = {"type": "seal", "line": update.seal, "ending": self.state.ending, "queued": self.state.was_queued}
            writes += (partial(project, self.record, sealed) for project in PROJECTIONS.get("seal", ()))
        return _Commit(drafts, chunk, update, writes, secrets)

    def _status_update(self) -> StatusUpdate | None:
        """The run's row as the state now has it, or None if the row already says so."""
        state = self.state
        if state.ending:
            seal = self._folded.collector.seal(self.services.keys, final=True).line()
            return StatusUpdate(state.status, None, state.ending, seal)
        status, due_at, row = state.status, self.record.started_at if state.busy else state.wake_at, self._row
        return None if row and row.status is status and row.due_at == due_at else StatusUpdate(status, due_at)

    def _note_durable(self, commit: _Commit) -> None:
        self.durable = commit.chunk.end_seq
        self.secrets.note_saved(commit.secrets)
        for observe in self.services.observers:
            try:
                observe(self.record, [draft.event for draft in commit.drafts])
            except Exception:
                _log.exception("telemetry failed on run %s, which goes on", self.record.id)

    # When a commit cannot simply be made

    def _start_slow_path(self, work: Coroutine[Any, Any, None]) -> None:
        async def guarded() -> None:
            try:
                await work
            except Exception as error:
                await self.abandon(error)
            finally:
                self._slow_path = None

        self._slow_path = self._loop.create_task(guarded(), context=contextvars.Context())

    def _lacks_key(self) -> bool:
        """Whether the next commit needs a seal, while the root key is out of reach."""
        return bool(self.state.ending and not self._full_commits and not self.services.keys.can_seal)

    async def _commit_when_possible(self) -> None:
        if self._write_requests.may_be_wanted:
            await self._write_requests.wait_for_others(self.durable)
        if self._lacks_key():
            _log.warning("run %s is waiting for its seal, until the root key answers again", self.record.id)
            pauses = _OUTAGE.delays()
            while self._lacks_key():
                await asyncio.sleep(next(pauses))
        await self._commit_again(self._next_commit())

    async def _commit_again(self, commit: _Commit) -> None:
        for pause in _OUTAGE.delays():
            try:
                await self.services.journal.append(self.record, commit.chunk, commit.update, commit.writes)
            except WriteConflict:
                await self._rebuild(commit.drafts)
                break
            except Unavailable as error:
                # These events may hold finished work, so they are kept until the database takes them.
                _log.warning("run %s is waiting to commit: %s", self.record.id, error)
                await asyncio.sleep(pause)
            else:
                self._note_durable(commit)
                break
        self._after_commit()

    async def _rebuild(self, refused: list[Draft]) -> None:
        self._enter(REBUILDING)
        for pause in _OUTAGE.delays():
            try:
                folded = await Folded.load(self.services, self.record, self.secrets)
                break
            except Unavailable:
                await asyncio.sleep(pause)
        if folded.state.count <= self.durable:
            raise IntegrityError("integrity error: the journal was rolled back")
        dropped = [*refused, *(draft for commit in self._full_commits for draft in commit.drafts), *self._drafts]
        self._drafts, self._backlog = [], 0
        self._full_commits.clear()
        was_durable, self.durable = self.durable, folded.state.count
        folded.state.flows.update(self.state.flows)
        self._folded, self.state, self._row = folded, folded.state, None
        self.recent = RecentValues()
        self.rebuilds += 1
        if self._listener:
            self._listener.on_rebuild(dropped, was_durable)
        self._waiters = deque((self.state.count, waiter) for _, waiter in self._waiters)

    # What other processes have done

    async def catch_up(self) -> None:
        """Fold in other processes' commits.

        If there are uncommitted events, their commit finds the conflict instead.
        """
        while self.settled and not self.state.ending:
            seq, folded = self.durable, self._folded
            page = await self.services.journal.read(self.record, seq)
            if not page:
                return
            events = await folded.parse(page)
            if self.settled and self.durable == seq and self._listener:
                self._row = None
                folded.fold(page, events)
                self.durable = self.state.count
                self._listener.on_change()
                if is_last(page):
                    return

    async def recheck(self) -> None:
        """Raise IntegrityError if what was committed has since been edited or rolled back."""
        await self._folded.recheck(self.durable)

    # Closing

    async def abandon(self, error: Exception) -> None:
        """Give up on this copy of the run. If its journal is not to be trusted, that ends the run."""
        if self.failure or (listener := self._listener) is None:
            return
        self.failure = error
        try:
            if isinstance(error, IntegrityError):
                await self.services.journal.mark_corrupt(self.record, str(error), timestamp())
            else:
                _log.error("run %s will be reloaded after an error", self.record.id, exc_info=error)
        finally:
            self.close(error)
            listener.on_fault()

    def close(self, reason: Exception) -> None:
        """Drop what is not committed. Those who wait for a commit, or append later, get `reason`."""
        if (listener := self._listener) is None:
            return
        self._enter(CLOSED)
        self.failure, self._listener, self._drafts = self.failure or reason, None, []
        self._full_commits.clear()
        if self._slow_path and self._slow_path is not asyncio.current_task():
            self._slow_path.cancel()
        listener.on_change()
        while self._waiters:
            if not (waiter := self._waiters.popleft()[1]).done():
                waiter.set_exception(self.failure)
