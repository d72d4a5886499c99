"""The runs that this process has in memory, and the three ways into one: accept it, work on it, decide for it.

`states.py` explains the engine as a whole.
"""

import asyncio
import logging
import secrets
from collections.abc import Awaitable, Callable, Collection, Sequence
from contextlib import suppress
from importlib.metadata import version
from typing import TypeVar

from sealflow.activities.engine.folding import Folded
from sealflow.activities.engine.frontier import Frontier, StepRequest
from sealflow.activities.engine.live_run import LiveRun
from sealflow.activities.engine.writer import RunWriter
from sealflow.activities.registry import Registry
from sealflow.activities.services import Services
from sealflow.flows.backoff import Backoff
from sealflow.flows.errors import NotFound, Unavailable
from sealflow.flows.model import Flow
from sealflow.flows.scheduler.codes import RunStatus
from sealflow.flows.scheduler.events import AnyEvent
from sealflow.flows.scheduler.events.runs import ExecutionStart
from sealflow.flows.scheduler.run_state import SEMANTICS, RunState
from sealflow.store.db.database import Write
from sealflow.store.errors import IntegrityError
from sealflow.store.leases import Lease
from sealflow.store.runs.records import RunRecord
from sealflow.supervision.tasks import spawn
from sealflow.tracing.lines import timestamp

T = TypeVar("T")
_log = logging.getLogger(__name__)

_RELEASE = version("sealflow")
_KEEP_SECONDS = 30
"""How long a waiting run stays in memory. After that it is folded from its journal again."""
_FLUSH_SECONDS = 5
_RELEASE_BACKOFF = Backoff(0.2, 30)
_SHUTTING_DOWN = "sealflow is shutting down"


class Engine:
    """Holds this process's copies of runs, and routes starts, activities and decisions to them.

    `wake` makes a run's workflow ask for the frontier.
    """

    def __init__(self, services: Services, lease: Lease, wake: Callable[[RunRecord], None]) -> None:
        self.services = services
        self._lease = lease
        self._wake = wake
        self._runs: dict[tuple[str, str], LiveRun] = {}
        self._by_key: dict[int, LiveRun] = {}
        self._loading: dict[tuple[str, str], asyncio.Task[None]] = {}
        self._releasing: dict[tuple[str, str], asyncio.Task[None]] = {}
        self._is_draining = self._is_closed = False
        services.journal.on_remote_commit.append(self._notice_others)

    async def accept(
        self,
        record: RunRecord,
        flow: Flow,
        start: ExecutionStart,
        writes: Sequence[Write],
        openings: Sequence[AnyEvent] = (),
    ) -> Frontier:
        """Commit `start` and the `openings` after it. Raises Duplicate if the run's id is taken."""
        folded = Folded(self.services, record)
        folded.state.flows[flow.digest] = flow
        # A retry or an undo answers for the effects of the flows that its parent called.
        for digest in {str(event.get("flowDigest", flow.digest)) for event in openings} - {flow.digest}:
            folded.state.flows[digest] = await self.services.flows.get(record.tenant, digest)
        called = [await self.services.flows.get(record.tenant, one) for one in start.get("subflows", {}).values()]
        start = start | {
            "semantics": SEMANTICS,
            "release": _RELEASE,
            "flowDigest": flow.digest,
            "nonce": secrets.token_hex(16),
            "code": dict(
                item for one in (flow, *called) for item in _code_digests(one, self.services.registry).items()
            ),
        }
        run = LiveRun(self.services, record, folded, self._lease, self._wake, self._on_fault)
        try:
            frontier = await run.begin([start, *openings], writes)
        except BaseException:
            run.close("the run was not accepted")
            raise
        self._keep(run)
        return frontier

    async def work(self, request: StepRequest, heartbeat: Callable[[], None] = lambda: None) -> Frontier:
        """The body of every activity: do a step until it has nothing left, and say what is next."""
        try:
            run = await self._open(request.tenant, request.run_id)
            try:
                return await run.work(request, heartbeat)
            finally:
                if run.writer.state.ending and run.idle:
                    self._drop(run)
        except IntegrityError:
            return Frontier(request.seq, outcome=RunStatus.FAILED)

    async def decide(self, tenant: str, run_id: str, decision: Callable[[RunWriter], T], at_least: int = 0) -> T:
        """Append what a person or the clock has decided, and return once it is committed.

        `decision` looks at the run's state and appends, or raises. If another process got in first it is
        called again on the newer state, which is what settles every race. A journal with fewer events than
        `at_least` was rolled back.
        """
        return await (await self._open(tenant, run_id)).decide(decision, at_least)

    async def state_of(self, tenant: str, run_id: str) -> RunState:
        """Raises IntegrityError, having ended the run, if its journal was tampered with."""
        run = await self._open(tenant, run_id)
        await run.catch_up()
        return run.writer.state

    # The copies in memory

    @property
    def runs_in_memory(self) -> int:
        return len(self._runs)

    def peek(self, tenant: str, run_id: str) -> LiveRun | None:
        run = self._runs.get((tenant, run_id))
        return None if run is None or run.writer.failure else run

    async def _open(self, tenant: str, run_id: str) -> LiveRun:
        key = tenant, run_id
        while not self._is_closed:
            if run := self.peek(*key):
                return run
            if key not in self._loading:
                self._loading[key] = asyncio.create_task(self._load(*key))
            await asyncio.shield(self._loading[key])
        raise Unavailable(_SHUTTING_DOWN)

    async def _load(self, tenant: str, run_id: str) -> None:
        try:
            record = await self.services.runs.get(tenant, run_id)
            if record.fault:
                raise IntegrityError(record.fault)
            try:
                folded = await Folded.load(self.services, record)
            except IntegrityError as error:
                await self.services.journal.mark_corrupt(record, str(error), timestamp())
                raise
            self._keep(LiveRun(self.services, record, folded, self._lease, self._wake, self._on_fault))
        finally:
            del self._loading[tenant, run_id]

    def _keep(self, run: LiveRun) -> None:
        """One copy of a run serves the whole process: the first."""
        record = run.record
        if self.peek(record.tenant, record.id):
            run.close("another copy of the run is in use")
            return
        self._runs[record.tenant, record.id] = self._by_key[record.key] = run
        if self._is_draining:
            run.drain()

    def _drop(self, run: LiveRun) -> None:
        record = run.record
        if self._by_key.get(record.key) is run:
            del self._by_key[record.key]
        if self._runs.get((record.tenant, record.id)) is run:
            del self._runs[record.tenant, record.id]
        run.close("this copy of the run has been dropped")

    def sweep(self) -> None:
        """Free the memory of runs that are waiting or have ended."""
        for run in list(self._by_key.values()):
            if run.idle and (run.writer.state.ending or run.unused_seconds >= _KEEP_SECONDS):
                self._drop(run)

    def _on_fault(self, run: LiveRun) -> None:
        """A copy has failed. Other workers see this one alive, and would wait for ever for the nodes that it had."""
        self._drop(run)
        if not isinstance(run.writer.failure, IntegrityError):
            key = run.record.tenant, run.record.id
            if key not in self._releasing:
                self._releasing[key] = spawn(f"releasing the nodes of run {key[1]}", self._release_claims(*key))

    async def _release_claims(self, tenant: str, run_id: str) -> None:
        try:
            for pause in _RELEASE_BACKOFF.delays():
                await asyncio.sleep(pause)
                try:
                    await (await self._open(tenant, run_id)).release_lost_claims()
                    break
                except (IntegrityError, NotFound):
                    break
                except Exception as error:
                    _log.warning("the nodes of run %s are not yet released: %s", run_id, error)
        finally:
            del self._releasing[tenant, run_id]

    def _notice_others(self, run_keys: Collection[int] | None) -> None:
        for run_key in self._by_key if run_keys is None else run_keys:
            if run := self._by_key.get(run_key):
                run.notice_others()

    # Shutting down

    def stop_starting(self) -> list[asyncio.Task[None]]:
        """Start no more nodes in this process. Returns the tasks of those that are running."""
        self._is_draining = True
        return [task for run in self._runs.values() for task in run.drain()]

    async def drain(self, seconds: float) -> None:
        """Give the nodes that are running this long to finish, so that no other worker has to repeat them."""
        if running := self.stop_starting():
            await asyncio.wait(running, timeout=seconds)

    async def close(self) -> None:
        """Stop the work in progress, and commit the results that are in hand."""
        self._is_closed = True
        for task in self._releasing.values():
            task.cancel()
        runs = list(self._runs.values())
        waits: list[Awaitable[None]] = [task for run in runs for task in run.interrupt()]
        waits += [run.writer.committed() for run in runs]
        with suppress(TimeoutError):
            await asyncio.wait_for(asyncio.gather(*waits, return_exceptions=True), _FLUSH_SECONDS)
        for run in runs:
            run.close(_SHUTTING_DOWN)


def _code_digests(flow: Flow, registry: Registry) -> dict[str, str]:
    optional = [name for name in registry.tools if name.upper() in flow.optional_tools] if flow.optional_tools else []
    return {name: digest for name in (*flow.tools, *optional) if (digest := registry.digest(name))}
