"""Ensures that every run with work to do has a Temporal workflow that knows of that work."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import timedelta
from functools import partial
from weakref import WeakValueDictionary

from temporalio.client import Client, WorkflowExecutionStatus, WorkflowHistoryEventFilterType
from temporalio.common import Priority, WorkflowIDConflictPolicy
from temporalio.exceptions import WorkflowAlreadyStartedError
from temporalio.service import RPCError, RPCStatusCode

from sealflow.activities.engine.engine import Engine
from sealflow.activities.engine.frontier import Frontier, StepRequest, temporal_name
from sealflow.activities.engine.stalls import lacking, note_stall
from sealflow.activities.engine.writer import RunWriter
from sealflow.flows.backoff import Backoff
from sealflow.flows.errors import Unavailable
from sealflow.flows.scheduler.codes import Reason
from sealflow.service.temporal.busy_workflows import BusyWorkflows
from sealflow.service.temporal.sharing import SharedActivities
from sealflow.store.errors import IntegrityError
from sealflow.store.leases import Lease
from sealflow.store.runs.overdue import PAGE_RUNS, PAGE_TENANTS, OverdueRuns
from sealflow.store.runs.records import RunRecord
from sealflow.supervision.supervisor import Supervisor
from sealflow.supervision.tasks import spawn
from sealflow.tracing.lines import timestamp
from sealflow.workflows.run_workflow import SEQ_MEMO, TASK_TIMEOUT, WAKE_SIGNAL, Start

_log = logging.getLogger(__name__)
_SWEEP_SECONDS = 1
_OVERDUE_SECONDS = 3
_RESEND_SECONDS = 10
_MAX_CONCURRENT_CALLS = 64
_FIRST_SWEEP_ROUNDS = 16
_BACKOFF = Backoff(0.05, 2)
_LIST_SECONDS = 5
_VISIBILITY_LAG_SECONDS = 60
_ENDED_EARLY = (WorkflowExecutionStatus.TERMINATED, WorkflowExecutionStatus.CANCELED)


def workflow_id(run: RunRecord) -> str:
    return f"{run.tenant}/{run.id}"


class Dispatcher:
    """Starts and wakes runs' Temporal workflows.

    Calls are sent in the background, and retried until they arrive. The journal already holds what they are about, so
    the reconciler can send again any that a crash drops.
    """

    def __init__(self, client: Client, engine: Engine, lease: Lease, *, serves_all: bool) -> None:
        self._client = client
        self._engine = engine
        self._lease = lease
        self._serves_all = serves_all
        self._sending: dict[asyncio.Task[None], int] = {}
        self._sent_at: dict[int, float] = {}
        self._overdue = OverdueRuns(engine.services.database)
        self._busy = BusyWorkflows(client, lease)
        self.shared = SharedActivities(engine, self._start_own)
        self._has_swept = False
        self._listed_at = "2000-01-01T00:00:00Z"
        self._seen_ended: set[str] = set()
        self._calls: WeakValueDictionary[str, asyncio.Semaphore] = WeakValueDictionary()
        """A limit on concurrent calls for each tenant, so that no tenant waits behind another's backlog."""

    def start(self, run: RunRecord, frontier: Frontier) -> None:
        if not self.shared.admit(run, frontier):
            self._start_own(run, frontier)

    async def work(self, request: StepRequest, heartbeat: Callable[[], None]) -> Frontier:
        """The body of every activity that Temporal gives this process."""
        with self._busy.working_for(f"{request.tenant}/{request.run_id}"):
            return await self.shared.work(request, heartbeat)

    def _start_own(self, run: RunRecord, frontier: Frontier) -> None:
        self._send(run, lambda: self._begin(run, Start(run.tenant, run.id, frontier), replace=False))

    def wake(self, run: RunRecord, *, replace: bool = False) -> None:
        """Make the run's workflow re-read the journal. With `replace`, a new workflow takes its place at once."""
        self._send(run, lambda: self._wake(run, replace))

    async def last_seen(self, run: RunRecord) -> int:
        """Return the run's event count when its workflow last went idle, or 0 if Temporal does not answer."""
        with suppress(RPCError, TimeoutError):
            async with asyncio.timeout(_OVERDUE_SECONDS):
                described = await self._client.get_workflow_handle(workflow_id(run)).describe()
            return int(await described.memo_value(SEQ_MEMO, 0))
        return 0

    def _send(self, run: RunRecord, call: Callable[[], Awaitable[None]]) -> None:
        async def until_sent() -> None:
            calls = self._calls.setdefault(run.tenant, asyncio.Semaphore(_MAX_CONCURRENT_CALLS))
            for pause in _BACKOFF.delays():
                try:
                    async with calls:
                        await call()
                    break
                except (RPCError, Unavailable) as error:
                    _log.log(logging.WARNING if pause > 1 else logging.DEBUG, "run %s: %s", run.id, error)
                    await asyncio.sleep(pause)
            self._sent_at[run.key] = time.monotonic()

        task = spawn(f"dispatching run {run.id}", until_sent())
        self._sending[task] = run.key
        task.add_done_callback(self._sending.pop)

    async def _begin(self, run: RunRecord, start: Start, *, replace: bool) -> None:
        try:
            await self._client.start_workflow(
                temporal_name(run.flow_name),
                start,
                id=workflow_id(run),
                task_queue=run.queue,
                task_timeout=TASK_TIMEOUT,
                id_conflict_policy=WorkflowIDConflictPolicy.TERMINATE_EXISTING
                if replace
                else WorkflowIDConflictPolicy.FAIL,
                memo={SEQ_MEMO: start.frontier.seq} if start.ask else None,
                request_eager_start=True,
                # Temporal takes tenants' queued tasks in turn. It allows a key 64 bytes.
                priority=Priority(fairness_key=run.tenant.encode()[:64].decode(errors="ignore")),
            )
        except WorkflowAlreadyStartedError:
            await self._signal(run)

    async def _signal(self, run: RunRecord) -> bool:
        try:
            await self._client.get_workflow_handle(workflow_id(run)).signal(WAKE_SIGNAL)
        except RPCError as error:
            if error.status != RPCStatusCode.NOT_FOUND:
                raise
            return False
        return True

    async def missing_code_for(self, run: RunRecord) -> str | None:
        """Return the code that this process lacks to continue a dead process's run, or None if it lacks none."""
        if run.ended_at or run.queue == self._lease.queue or run.queue in (await self._lease.alive()).values():
            return None
        try:
            state = await self._engine.state_of(run.tenant, run.id)
        except IntegrityError:
            return None
        if (state.is_stopping and not state.progress.undos.by_id) or state.ending:
            return None
        nodes = (node for flow in state.flows.values() for node in flow.graph.all_nodes() if not node.policy.queue)
        return lacking(state, nodes, self._engine.services.registry) or None

    async def _wake(self, run: RunRecord, replace: bool) -> None:
        runs = self._engine.services.runs
        if run.queue != self._lease.queue:
            await runs.refresh(run)
            replace |= run.queue not in (await self._lease.alive()).values()
        if (not replace and await self._signal(run)) or run.ended_at:
            return
        if needs := await self.missing_code_for(run):
            with suppress(IntegrityError):
                await self._engine.decide(run.tenant, run.id, lambda live: note_stall(live, needs))
            return
        seq = 0
        try:
            last = await self._client.get_workflow_handle(workflow_id(run)).describe()
        except RPCError as error:
            if error.status != RPCStatusCode.NOT_FOUND:
                raise
        else:
            seq = await last.memo_value(SEQ_MEMO, 0)
            if last.status in _ENDED_EARLY and not await self._hit_a_limit(run, last.run_id):
                with suppress(IntegrityError):
                    await self._engine.decide(run.tenant, run.id, _stop_as_terminated)
        if replace and run.queue != self._lease.queue:
            await runs.move_to_queue(run, self._lease.queue)
        await self._begin(run, Start(run.tenant, run.id, Frontier(seq), ask=True), replace=replace)

    async def _wake_if_needed(self, run: RunRecord, *, is_first: bool) -> None:
        if run.queue != self._lease.queue or await self._busy.needs_wake(workflow_id(run)) or is_first:
            await self._wake(run, replace=False)

    async def _hit_a_limit(self, run: RunRecord, temporal_run_id: str) -> bool:
        """Whether Temporal itself terminated the workflow, for the size of its history. Such a run must go on."""
        handle = self._client.get_workflow_handle(workflow_id(run), run_id=temporal_run_id)
        history = await handle.fetch_history(event_filter_type=WorkflowHistoryEventFilterType.CLOSE_EVENT)
        return history.events[-1].workflow_execution_terminated_event_attributes.identity == "history-service"

    def start_loops(self, supervisor: Supervisor) -> list[asyncio.Task[None]]:
        loops = [supervisor.repeat("reconciler", self.reconcile, _SWEEP_SECONDS, essential=True)]
        if self._serves_all:
            loops.append(supervisor.repeat("terminations", self._notice_terminations, _LIST_SECONDS))
        return loops

    async def reconcile(self) -> None:
        """Send again each start or wake that a crash dropped, and restart workflows that are gone."""
        try:
            if self._has_swept:
                await self._sweep(_OVERDUE_SECONDS, replace=False)
            else:
                # With no other worker on the queue, whatever is in flight on it belongs to a dead process.
                alone = list((await self._lease.alive()).values()).count(self._lease.queue) == 1
                await self._sweep(0, replace=alone)
                self._has_swept = True
        finally:
            self._engine.sweep()

    async def _sweep(self, grace: float, *, replace: bool) -> None:
        if len(self._sending) > _MAX_CONCURRENT_CALLS:
            return  # Temporal is behind, which explains the overdue runs, and more wakes would add to its backlog.
        has_lost_a_worker = self._busy.note_alive(alive := await self._lease.alive())
        cutoff = time.monotonic() - (0 if has_lost_a_worker else _RESEND_SECONDS)
        self._sent_at = {key: at for key, at in self._sent_at.items() if at > cutoff}
        others = set(alive.values()) - {self._lease.queue}
        before, in_flight = timestamp(-grace), {*self._sent_at, *self._sending.values()}

        def is_neglected(run: RunRecord) -> bool:
            mine = run.queue == self._lease.queue or (self._serves_all and run.queue not in others)
            live = self._engine.peek(run.tenant, run.id)
            return mine and run.key not in in_flight and not (live and live.has_activity)

        # What a crash has left is resumed at once. Otherwise, most overdue runs are only waiting for a slot.
        is_routine = grace and not has_lost_a_worker
        rounds, most = (1, _MAX_CONCURRENT_CALLS) if is_routine else (_FIRST_SWEEP_ROUNDS, PAGE_RUNS * PAGE_TENANTS)
        for _ in range(rounds):
            for run in await self._overdue.take(before, most, is_neglected):
                in_flight.add(run.key)
                wake = partial(self._wake_if_needed, run, is_first=not grace)
                self._send(run, partial(self._wake, run, replace) if replace else wake)
            if self._overdue.is_at_start:
                return

    async def _notice_terminations(self) -> None:
        """Wake runs whose workflows were terminated by hand. A waiting run is never overdue, so no sweep finds it."""
        listed_at = timestamp(-_VISIBILITY_LAG_SECONDS)
        query = f"ExecutionStatus IN ('Terminated', 'Canceled') AND CloseTime > '{self._listed_at}'"
        try:
            listing = self._client.list_workflows(query, rpc_timeout=timedelta(seconds=_OVERDUE_SECONDS))
            ended = {workflow.run_id: workflow.id async for workflow in listing}
        except RPCError as error:
            raise Unavailable(f"Temporal did not list the workflows that were ended: {error}") from None
        for temporal_run_id in ended.keys() - self._seen_ended:
            tenant, _, run_id = ended[temporal_run_id].partition("/")
            if (run := await self._engine.services.runs.find(tenant, run_id)) and not run.ended_at:
                self.wake(run)
        self._listed_at, self._seen_ended = listed_at, set(ended)

    async def close(self) -> None:
        """Wait briefly for unsent calls. The reconciler of a later process sends the rest."""
        await self.shared.close()
        if self._sending:
            _, unsent = await asyncio.wait(self._sending, timeout=2)
            for task in unsent:
                task.cancel()


def _stop_as_terminated(run: RunWriter) -> None:
    if not (run.state.stopping or run.state.ending):
        run.append(
            {"type": "execution_stopping", "reason": Reason.CANCELLED, "error": "its workflow was ended in Temporal"}
        )
