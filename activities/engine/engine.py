"""The runs that this process has in memory, and the three ways into one: accept it, work on it, decide for it."""

import asyncio
import secrets
import time
from collections.abc import Awaitable, Callable, Collection, Sequence
from contextlib import suppress
from importlib.metadata import version
from typing import TypeVar
from weakref import WeakValueDictionary

from sealflow.activities.engine.folding import Folded
from sealflow.activities.engine.frontier import Frontier, StepRequest
from sealflow.activities.engine.live_run import LiveRun
from sealflow.activities.engine.stalls import Stalled, note_stall
from sealflow.activities.registry import Registry
from sealflow.activities.services import Services
from sealflow.flows.errors import Unavailable
from sealflow.flows.model import Flow
from sealflow.flows.scheduler.events import AnyEvent, ExecutionStart
from sealflow.flows.scheduler.run_state import SEMANTICS
from sealflow.store.db.database import Write
from sealflow.store.journal.compiled_flows import IntegrityError
from sealflow.store.leases import Lease
from sealflow.store.runs.records import RunRecord
from sealflow.tracing.lines import timestamp

T = TypeVar("T")
_RELEASE = version("sealflow")
_LOOK_AROUND_SECONDS = 0.5
"""How often a working activity looks for other processes' events and for dead workers, and sends a heartbeat."""
_KEEP_SECONDS = 30
"""How long a waiting run stays in memory. After that it is folded from its journal again."""
_RECHECK_BYTES_PER_SECOND = 2 * 1024 * 1024
"""A run that waited in memory is compared with the store again, if that costs little beside the time that it waited."""
_FLUSH_SECONDS = 5
_KNOCK_SECONDS = 2


class Engine:
    def __init__(self, services: Services, lease: Lease, wake: Callable[[RunRecord], None]) -> None:
        self.services = services
        self._lease = lease
        self._wake = wake
        self._runs: dict[tuple[str, str], LiveRun] = {}
        self._loading: dict[tuple[str, str], asyncio.Task[LiveRun]] = {}
        self._by_key: WeakValueDictionary[int, LiveRun] = WeakValueDictionary()
        self._behind: set[LiveRun] = set()
        self._catching_up: dict[LiveRun, asyncio.Task[None]] = {}
        self._draining = self._closed = False
        services.journal.on_foreign.append(self._heed_others)

    def _live(self, record: RunRecord, folded: Folded) -> LiveRun:
        return LiveRun(self.services, record, folded, self._lease.worker, lambda run: self._wake(run.record))

    @property
    def runs_in_memory(self) -> int:
        return len(self._runs)

    def peek(self, tenant: str, run_id: str) -> LiveRun | None:
        run = self._runs.get((tenant, run_id))
        return None if run is None or run.failure else run

    async def accept(
        self,
        record: RunRecord,
        flow: Flow,
        facts: ExecutionStart,
        writes: Sequence[Write],
        openings: Sequence[AnyEvent] = (),
    ) -> LiveRun:
        """Commit `execution_start`. Raises Duplicate if the run's id is taken."""
        run = self._live(record, Folded(self.services, record))
        run.state.flows[flow.digest] = flow
        start = run.append(
            {
                **facts,
                "semantics": SEMANTICS,
                "release": _RELEASE,
                "flowDigest": flow.digest,
                "nonce": secrets.token_hex(16),
                "code": _code_digests(flow, self.services.registry),
            }
        )
        record.started_at = record.due_at = start["timestamp"]
        for opening in openings:
            run.append(opening)
        if run.state.queued:
            record.due_at = run.state.deadline
        await run.begin(writes)
        run.told = run.frontier()
        return self._keep(run)

    def _keep(self, run: LiveRun) -> LiveRun:
        """One copy of a run serves the whole process: the first."""
        record = run.record
        run = self._runs[record.tenant, record.id] = self._by_key[record.key] = (
            self.peek(record.tenant, record.id) or run
        )
        return run

    async def open(self, tenant: str, run_id: str, *, fresh_for: int | None = None) -> LiveRun:
        """The run as the journal has it. Raises Untrusted, having ended the run, if that was tampered with.

        A copy that was just in use, and has the `fresh_for` events that the caller knows of, is taken as it is.
        """
        if self._closed:
            raise Unavailable("sealflow is shutting down")
        key = tenant, run_id
        run = self.peek(tenant, run_id)
        if run is None:
            if key not in self._loading:
                self._loading[key] = asyncio.create_task(self._load(tenant, run_id))
            run = await asyncio.shield(self._loading[key])
        elif fresh_for != run.durable or time.monotonic() - run.used_at > _LOOK_AROUND_SECONDS:
            await self._catch_up(run)
        run.used_at = time.monotonic()
        return run

    async def _load(self, tenant: str, run_id: str) -> LiveRun:
        try:
            record = await self.services.runs.get(tenant, run_id)
            if record.fault:
                raise IntegrityError(record.fault)
            try:
                folded = await Folded.load(self.services, record)
            except IntegrityError as error:
                await self.services.journal.mark_corrupt(record, str(error), timestamp())
                raise
            return self._keep(self._live(record, folded))
        finally:
            del self._loading[tenant, run_id]

    async def _catch_up(self, run: LiveRun, at_least: int = 0) -> None:
        try:
            await run.catch_up()
            rested = time.monotonic() - run.used_at
            if run.idle and not run.state.progress.running and run.size <= rested * _RECHECK_BYTES_PER_SECOND:
                await run.recheck()
            if run.durable < at_least:
                await run.committed()
                await run.catch_up()
            if run.state.count < at_least:
                raise IntegrityError(
                    f"integrity error: the journal was rolled back from {at_least} events to {run.durable}"
                )
        except IntegrityError as error:
            await run.abandon(error)
            raise

    async def work(self, order: StepRequest, heartbeat: Callable[[], None]) -> Frontier:
        """The body of every activity: do a step until it has nothing left, and say what is next."""
        try:
            run = await self.open(order.tenant, order.run_id, fresh_for=None if order.step is None else order.seq)
            run.attached[order.step] = run.attached.get(order.step, 0) + 1
            try:
                if run.durable < order.seq:
                    await self._catch_up(run, order.seq)
                if order.step is not None:
                    await self._serve(run, order.step, order.patience, heartbeat)
                return await self._report(run)
            finally:
                run.attached[order.step] -= 1
                if not run.attached[order.step]:
                    del run.attached[order.step]
                if run.state.ending and run.settled:
                    self._runs.pop((order.tenant, order.run_id), None)
                elif run.settled and not run.failure:
                    run.on_commit()
        except IntegrityError:
            return Frontier(order.seq, outcome="failed")

    async def _serve(self, run: LiveRun, step: str, patience: float | None, heartbeat: Callable[[], None]) -> None:
        def done() -> bool:
            # A local activity holds up its workflow, so it also returns when the workflow has something to start.
            return not run.has_work(step) or (patience is not None and (run.has_news() or self._draining))

        self._note_code_changes(run)
        while True:
            await self._adopt_orphans(run, step)
            if not self._draining:
                run.serving.add(step)
            run.advance()
            if await run.until(done, patience or _LOOK_AROUND_SECONDS) or patience:
                return
            if not run.state.held and (needs := run.needs(step)):
                run.serving.discard(step)
                note_stall(run, needs)
                await run.committed()
                raise Stalled(f"this worker lacks {needs}")
            heartbeat()
            await self._catch_up(run)

    def _heed_others(self, run_keys: Collection[int] | None) -> None:
        """Other processes have appended to these runs, or want to."""
        for run_key in list(self._by_key) if run_keys is None else run_keys:
            if (run := self._by_key.get(run_key)) and not run.failure:
                run.used_at = min(run.used_at, time.monotonic() - _LOOK_AROUND_SECONDS)
                if run.serving:
                    run.heed_knock()
                if not run.idle:
                    self._behind.add(run)
                    if run not in self._catching_up:
                        self._catching_up[run] = asyncio.create_task(self._keep_up(run))

    async def _keep_up(self, run: LiveRun) -> None:
        try:
            while run in self._behind:
                self._behind.remove(run)
                with suppress(Unavailable, IntegrityError):
                    await self._catch_up(run)
        finally:
            del self._catching_up[run]

    async def _adopt_orphans(self, run: LiveRun, step: str) -> None:
        if orphans := set(run.orphans(step)):
            others = (await self._lease.alive()).keys() - {run.worker}
            for activation in run.orphans(step):
                if activation in orphans and activation.worker not in others:
                    run.take_over(activation)

    def _note_code_changes(self, run: LiveRun) -> None:
        state = run.state
        changed = {
            name: digest
            for name, before in state.code.items()
            if (digest := run.registry.digest(name)) not in (None, before)
        }
        if changed and not state.ending:
            run.append({"type": "code_changed", "code": changed})

    async def _report(self, run: LiveRun) -> Frontier:
        while True:
            run.advance()
            frontier, rebuilds = run.frontier(), run.rebuilds
            await run.committed()
            if run.rebuilds == rebuilds:
                run.told = frontier
                return frontier

    async def decide(self, tenant: str, run_id: str, decision: Callable[[LiveRun], T], at_least: int = 0) -> T:
        """Append what a person or the clock has decided, and return once it is committed.

        `decision` looks at the run's state and appends, or raises. If another process got in first it is
        called again on the newer state, which is what settles every race. A journal with fewer events than
        `at_least` was rolled back.
        """
        knocked = False
        while True:
            run = await self.open(tenant, run_id)
            if run.durable < at_least:
                await self._catch_up(run, at_least)
            await run.committed()
            rebuilds = run.rebuilds
            if not run.attached:
                run.told = Frontier(0)  # Another worker may have taken the workflow past what it was told from here.
            result = decision(run)
            run.advance()
            await run.committed()
            if run.rebuilds == rebuilds:
                if knocked:
                    await self.services.journal.knock(run.record, 0)
                return result
            if run.state.progress.running and not run.serving:
                knocked = True
                await self.services.journal.knock(run.record, _KNOCK_SECONDS)
                await asyncio.sleep(_KNOCK_SECONDS / 20)

    def sweep(self) -> None:
        """Free the memory of runs that are waiting or have ended."""
        cutoff = time.monotonic() - _KEEP_SECONDS
        for key, run in list(self._runs.items()):
            if run.failure or (run.idle and (run.used_at < cutoff or run.state.ending)):
                del self._runs[key]

    def stop_starting(self) -> list[asyncio.Task[None]]:
        """Start no more nodes in this process. Returns the tasks of those that are running."""
        self._draining = True
        return [task for run in self._runs.values() for task in run.stop_serving()]

    async def drain(self, seconds: float) -> None:
        """Give the nodes that are running this long to finish, so that no other worker has to repeat them."""
        if running := self.stop_starting():
            await asyncio.wait(running, timeout=seconds)

    async def close(self) -> None:
        """Stop the work in progress, and commit the results that are in hand."""
        self._closed = True
        runs = list(self._runs.values())
        waits: list[Awaitable[None]] = [task for run in runs for task in run.interrupt()]
        waits += [run.committed() for run in runs]
        with suppress(TimeoutError):
            await asyncio.wait_for(asyncio.gather(*waits, return_exceptions=True), _FLUSH_SECONDS)
        for run in runs:
            run.close()


def _code_digests(flow: Flow, registry: Registry) -> dict[str, str]:
    optional = [name for name in registry.tools if name.upper() in flow.optional_tools] if flow.optional_tools else []
    return {name: digest for name in (*flow.tools, *optional) if (digest := registry.digest(name))}
