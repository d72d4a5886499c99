"""Appends to one run's journal.

An event is applied to the state at once and committed soon after, so quick nodes share commits. Whatever
must not happen before it is on disk waits for `committed`. If another process appended first, the commit
is refused: the state is rebuilt from the journal, the results of nodes that this worker still holds are
applied again, and everything else is dropped, to be decided anew.
"""

import asyncio
import logging
import threading
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from sealflow.activities.engine.folding import Folded
from sealflow.activities.errors import NodeError
from sealflow.activities.masking.incoming import INCOMING, masked_incoming
from sealflow.activities.node_api.context import NodeContext
from sealflow.activities.services import Services
from sealflow.flows.errors import SealflowError, Unavailable
from sealflow.flows.scheduler.event_fields import Parts, split
from sealflow.flows.scheduler.events import Addressed, AnyEvent
from sealflow.flows.scheduler.run_state import InvalidTransition, RunState
from sealflow.flows.scheduler.state import Event, Phase
from sealflow.flows.values import encode
from sealflow.store.db.database import Write
from sealflow.store.journal.compiled_flows import IntegrityError
from sealflow.store.journal.feed import Chunk
from sealflow.store.journal.log import StatusUpdate, WriteConflict, is_last
from sealflow.store.projections import PROJECTIONS
from sealflow.store.runs.records import RunRecord
from sealflow.tracing.collector import new_salt
from sealflow.tracing.lines import timestamp

_log = logging.getLogger(__name__)
_LINGER_SECONDS = 0.002
"""How long events that nobody waits for may stay uncommitted."""
_BUSY_LINGER_SECONDS = 0.01
"""The same, for those that were appended while the last commit was under way."""
_BACKLOG_BYTES = 1024 * 1024


class _Draft(NamedTuple):
    kind: str
    public: dict[str, Any]
    private: dict[str, Any] | None
    body: bytes
    writes: Sequence[Write]
    author: NodeContext | None
    event: Event
    line: bytes


class RunWriter:
    def __init__(self, services: Services, record: RunRecord, folded: Folded) -> None:
        self.services = services
        self.limits = services.limits
        self.resources = services.resources
        self.registry = services.registry
        self.record = record
        self.rebuilds = 0
        self.failure: Exception | None = None
        """Why nothing more can be appended here."""
        self._folded = folded
        self.secrets = folded.secrets
        self.state: RunState = folded.state
        self.durable = self.state.count
        """How many events are known to be committed."""
        self._drafts: list[_Draft] = []
        self._backlog = 0
        self._row: StatusUpdate | None = None
        """What the run's row says, where that is known."""
        self._waiters: list[asyncio.Future[None]] = []
        self._in_flight: list[asyncio.Future[None]] | None = None
        self._flushing: asyncio.Task[None] | None = None
        self._giving_way = False
        self._lingering = False
        self._loop = asyncio.get_running_loop()
        self._thread = threading.get_ident()

    @property
    def size(self) -> int:
        return self._folded.size

    @property
    def backlogged(self) -> bool:
        return self._backlog > _BACKLOG_BYTES

    @property
    def settled(self) -> bool:
        """The state holds nothing that is not committed."""
        return not self._drafts and self._flushing is None

    def append(self, event: AnyEvent, about: Addressed | None = None, *, writes: Sequence[Write] = ()) -> Event:
        return self.append_parts(split(event, about), writes=writes)

    def append_parts(
        self,
        parts: Parts,
        *,
        body: bytes | None = None,
        writes: Sequence[Write] = (),
        author: NodeContext | None = None,
    ) -> Event:
        kind, public, private = parts
        if self.failure:
            raise self.failure
        if threading.get_ident() != self._thread:
            raise SealflowError("a run's journal is written only from its event loop")
        if author and not (author.activation.claim == author.claim and author.activation.phase is Phase.RUNNING):
            raise InvalidTransition("this attempt is over")
        if private and kind in INCOMING:
            private = masked_incoming(self.secrets, self.state, public, private)
        collector = self._folded.collector
        event = collector.heading(kind, public)
        heading, body = encode(event), body or (encode(private) if private else b"{}")
        salt = event["salt"] = new_salt()
        if private:
            event.update(private)
        self.state.apply(event)
        line = collector.add(heading, salt, body)
        self._folded.size += len(line)
        self._backlog += len(line)
        self._drafts.append(_Draft(kind, public, private, body, writes, author, event, line))
        if self._flushing is None:
            self._flush_within(_LINGER_SECONDS)
        return event

    def wording(self, error: NodeError) -> str:
        return str(error)

    async def begin(self, writes: Sequence[Write]) -> None:
        """Commit the first event, which accepts the run. Unlike later commits, it is tried only once."""
        drafts, self._drafts, self._backlog = self._drafts, [], 0
        chunk = self._chunk(drafts)
        if self.state.inheritance:
            await self.secrets.inherit(drafts[1].event["parentId"], drafts[0].line, chunk.lines)
        named = self.secrets.unsaved_in(chunk.lines)
        await self.services.journal.begin(
            self.record, chunk, [*self._writes(drafts), *writes, *self.secrets.saving(named)]
        )
        self.secrets.note_saved(named)
        self.durable = len(drafts)
        self._tell_observers(drafts)

    def _tell_observers(self, drafts: list[_Draft]) -> None:
        for observe in self.services.observers:
            try:
                observe(self.record, [draft.event for draft in drafts])
            except Exception:
                _log.exception("telemetry failed on run %s, which goes on", self.record.id)

    async def committed(self) -> None:
        """Wait until all that was appended so far is on disk, or was dropped in a rebuild."""
        if self.failure:
            raise self.failure
        waiters = self._waiters if self._drafts else self._in_flight
        if waiters is not None:
            waiter = self._loop.create_future()
            waiters.append(waiter)
            self._start_flush()
            await waiter

    def _flush_within(self, seconds: float) -> None:
        # The timer is never cancelled: one for each commit would cost more than ringing in vain does.
        if not self._lingering:
            self._lingering = True
            self._loop.call_later(seconds, self._stop_lingering)

    def _stop_lingering(self) -> None:
        self._lingering = False
        if self._drafts and not self.failure:
            self._start_flush()

    def _start_flush(self) -> None:
        if self._flushing is None:
            self._flushing = self._loop.create_task(self._flush())

    async def _flush(self) -> None:
        try:
            while self._drafts:
                if self._giving_way:
                    await self._give_way()
                drafts, self._in_flight = self._drafts, self._waiters
                self._drafts, self._waiters, self._backlog = [], [], 0
                try:
                    await self._commit(drafts)
                except WriteConflict:
                    await self._rebuild(drafts)
                    self._waiters += self._in_flight
                else:
                    _release(self._in_flight)
                self._in_flight = None
                self.on_commit()
                if self._drafts and not (self._waiters or self.state.ending or self.backlogged):
                    # A stretch of pure nodes that await, as scripts do, would otherwise commit without pause.
                    self._flush_within(_BUSY_LINGER_SECONDS)
                    return
            _release(self._waiters)
            self._waiters = []
        except Exception as error:
            await self.abandon(error)
        finally:
            self._flushing = None

    def heed_knock(self) -> None:
        """Before the next commit, look whether another process is asking to append."""
        self._giving_way = True

    async def _give_way(self) -> None:
        self._giving_way = False
        journal = self.services.journal
        with suppress(Unavailable):
            while await journal.is_knocked(self.record) and not await journal.read(self.record, self.durable):
                await asyncio.sleep(0.02)

    def _chunk(self, drafts: list[_Draft]) -> Chunk:
        mac = self._folded.collector.mac(self.services.keys)
        return Chunk(self.durable, self.durable + len(drafts), mac, b"\n".join([draft.line for draft in drafts]))

    def _writes(self, drafts: list[_Draft]) -> list[Write]:
        writes: list[Write] = []
        for draft in drafts:
            if draft.kind in PROJECTIONS:
                writes += (partial(project, self.record, draft.event) for project in PROJECTIONS[draft.kind])
            writes += draft.writes
        return writes

    async def _commit(self, drafts: list[_Draft]) -> None:
        chunk, standing, writes = self._chunk(drafts), self._standing(), self._writes(drafts)
        if named := self.secrets.unsaved_in(chunk.lines):
            writes += self.secrets.saving(named)
        if standing and standing.seal:
            sealed = {"type": "seal", "line": standing.seal, "ending": self.state.ending}
            writes += (partial(project, self.record, sealed) for project in PROJECTIONS.get("seal", ()))
        pause = 0.05
        while True:
            try:
                await self.services.journal.append(self.record, chunk, standing, writes)
            except Unavailable as error:
                # These events may hold finished work, so they are kept until the database takes them.
                _log.warning("run %s is waiting to commit: %s", self.record.id, error)
                await asyncio.sleep(pause)
                pause = min(pause * 2, 5)
            else:
                self.durable, self._row = chunk.end_seq, standing or self._row
                self.secrets.note_saved(named)
                self._tell_observers(drafts)
                return

    def _standing(self) -> StatusUpdate | None:
        """The run's row as the state now has it, or None if the row already says so."""
        state, record = self.state, self.record
        status = state.status
        if state.ending:
            seal = self._folded.collector.seal(self.services.keys, final=True).line()
            return StatusUpdate(status, None, state.ending, seal)
        standing = StatusUpdate(status, record.started_at if state.busy else state.wake_at)
        return None if standing == self._row else standing

    async def catch_up(self) -> None:
        """Fold in what other processes have committed. With drafts in hand, their commit finds that out."""
        while self.settled and not self.state.ending:
            seq, folded = self.durable, self._folded
            page = await self.services.journal.read(self.record, seq)
            if not page:
                return
            events = await folded.parse(page)
            if self.settled and self.durable == seq:
                self._row = None
                folded.fold(page, events)
                self.durable = self.state.count
                self.on_change()
                if is_last(page):
                    return

    async def recheck(self) -> None:
        """Raise Untrusted if what was committed has since been edited or rolled back."""
        await self._folded.recheck(self.durable)

    async def _rebuild(self, refused: list[_Draft]) -> None:
        while True:
            try:
                folded = await Folded.load(self.services, self.record, self.secrets)
                break
            except Unavailable:
                await asyncio.sleep(0.5)
        if folded.state.count <= self.durable:
            raise IntegrityError("integrity error: the journal was rolled back")
        drafts, self._drafts, self._backlog = refused + self._drafts, [], 0
        was_durable, self.durable = self.durable, folded.state.count
        folded.state.flows.update(self.state.flows)
        self._folded, self.state = folded, folded.state
        self.rebuilds += 1
        self._row = None
        kept = self.on_rebuild({draft.author for draft in drafts if draft.author}, was_durable)
        for draft in drafts:
            if draft.author in kept:
                try:
                    self.append_parts(
                        Parts(draft.kind, draft.public, draft.private or {}),
                        body=draft.body,
                        writes=draft.writes,
                        author=draft.author,
                    )
                except InvalidTransition:
                    kept.remove(draft.author)
                    self.on_refused(draft.author)
        self.on_change()

    async def abandon(self, error: Exception) -> None:
        """Give up on this copy of the run. If its journal is not to be trusted, that ends the run."""
        self.failure = error
        if isinstance(error, IntegrityError):
            await self.services.journal.mark_corrupt(self.record, str(error), timestamp())
        else:
            _log.error("run %s will be reloaded after an error", self.record.id, exc_info=error)
        self.on_change()
        _release(self._waiters + (self._in_flight or []), error)

    def close(self) -> None:
        self.failure = Unavailable("sealflow is shutting down")
        if self._flushing:
            self._flushing.cancel()
        self.on_change()
        _release(self._waiters + (self._in_flight or []), self.failure)

    # For the subclass that runs the nodes

    def on_commit(self) -> None:
        """Events have become durable."""

    def on_change(self) -> None:
        """The state has changed, and not through `append`."""

    def on_rebuild(self, authors: set[NodeContext], was_durable: int) -> set[NodeContext]:
        """The state is a new object. Returns those of `authors` whose attempts still stand."""
        return set()

    def on_refused(self, author: NodeContext) -> None:
        """An attempt's event is no longer allowed."""


def _release(waiters: list[asyncio.Future[None]], error: Exception | None = None) -> None:
    for waiter in waiters:
        if waiter.done():
            continue
        if error:
            waiter.set_exception(error)
        else:
            waiter.set_result(None)
