"""One sealflow process, behind the Python class, the HTTP API and the command line alike."""

import asyncio
import uuid
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AsyncExitStack, nullcontext, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any, Self, TypeVar, cast

from sealflow.activities.engine.stalls import require_tools
from sealflow.activities.engine.writer import RunWriter
from sealflow.activities.node_api.secrets import SecretUse
from sealflow.activities.registry import DEFAULT, Registry
from sealflow.activities.services import Services
from sealflow.flows.errors import Conflict, InvalidFlow, Problem, QueueFull, SealflowError, Unavailable
from sealflow.flows.model import Flow
from sealflow.flows.placeholders import refuse_coincidences
from sealflow.flows.rules import rules_of
from sealflow.flows.scheduler.codes import WAITS_FOR_A_PERSON, Reason
from sealflow.flows.scheduler.events import AnyEvent
from sealflow.flows.scheduler.events.runs import ExecutionStart
from sealflow.flows.triggers.config import TRIAL
from sealflow.flows.values import encode, freeze, is_large
from sealflow.service.access.callers import Caller, check_identifier
from sealflow.service.loading.dataset_fields import check_queries
from sealflow.service.loading.subflows import called_by, load_unpinned_subflow, pin_subflows
from sealflow.service.replies.common import MissingCodeWarning
from sealflow.service.runs.file_inputs import accept_with_files, files_given
from sealflow.service.runs.trials import check_effects
from sealflow.service.telemetry.watching import watch_runs
from sealflow.service.worker.assembly import Worker, run_worker
from sealflow.settings.config import Config
from sealflow.store.access.visibility import use_uploads
from sealflow.store.db.database import Duplicate, Write
from sealflow.store.journal.log import POLL_SECONDS
from sealflow.store.runs.queue import Place, enqueue
from sealflow.store.runs.records import RunRecord
from sealflow.supervision.large_values import aside_if
from sealflow.supervision.supervisor import Healthy
from sealflow.tracing.lines import timestamp

if TYPE_CHECKING:
    from sealflow.service.telemetry.metrics import Metrics
    from sealflow.service.temporal.driver import Driver

T = TypeVar("T")
_NAMES_OF_ROUTES = ("mine", "feed")
"""These routes under `/api/workflows/executions/` would hide a run of the same id."""
_MAX_IDS_LENGTH = 254
"""The tenant, a slash and the run's id make a Temporal workflow id, which is limited to 255 bytes."""


@dataclass(frozen=True)
class Origin:
    """Where a run comes from."""

    run_id: str | None = None
    """Starting the same id again joins that run."""
    flow_id: str | None = None
    version_id: str | None = None
    trigger_type: str = "manual"
    facts: dict[str, Any] = field(default_factory=dict)
    """Further private fields of `execution_start`."""
    writes: Sequence[Write] = ()
    """Further writes to commit with the run's acceptance."""
    openings: Sequence[AnyEvent] = ()
    """Events that directly follow `execution_start`, in the same commit."""
    is_unsaved: bool = False
    """Whether the flow was sent in the request itself."""

    def is_trial(self, caller: Caller, flow: Flow) -> bool:
        """Whether the run is a trial. An unsaved flow is one, except for the operator, who runs files for real."""
        # A flow in Python is never saved. One of classes is the only kind that jumps.
        is_python = flow.graph.jumps or [node.type for node in flow.graph.nodes] == ["function"]
        forks_unsaved = self.trigger_type == "fork" and self.flow_id is None and not is_python
        return self.trigger_type == TRIAL or ((self.is_unsaved or forks_unsaved) and not caller.is_operator)


def _with_flow_control(flow: Flow, run_input: Any, given: dict[str, Any]) -> dict[str, Any]:
    """Return the facts with this run's own concurrency key, and without a start time that has passed."""
    facts = {name: fact for name, fact in given.items() if name != "concurrencyKey"}
    if "startAt" in facts and facts["startAt"] <= timestamp():
        del facts["startAt"]
    # A trial of one node need not have the flow's input.
    if (concurrency := rules_of(flow).concurrency) and "given" not in facts:
        facts["concurrencyKey"] = concurrency.key_for(run_input)
    return facts


class Runtime:
    """Starts runs, waits for them and records decisions about them, on one process's services and worker.

    A `Runtime` executes only the runs that it starts or adopts. `ServerRuntime` continues every open run.
    """

    serves_all = False

    def __init__(self, config: Config, registry: Registry = DEFAULT) -> None:
        self.config = config
        self.registry = registry
        self.metrics: Metrics | None = None
        self.open_services: Callable[[Config, Registry], Services] = Services
        self.driver: Driver | None = None
        """A test sets this, to do without Temporal."""
        self._exits = AsyncExitStack()
        self._background: dict[str, asyncio.Task[None]] = {}
        self._worker: asyncio.Task[Worker] | None = None

    async def __aenter__(self) -> Self:
        self.services = self.open_services(self.config, self.registry)
        self.services.saved_flow = partial(load_unpinned_subflow, self.services)
        self._exits.push_async_callback(self.services.close)
        keep_running, journal = self.services.supervisor.keep_running, self.services.journal
        self._exits.callback(keep_running("journal_relay", journal.relay, essential=True).cancel)
        await watch_runs(self.services, self._exits)
        return self

    async def __aexit__(self, *_: object) -> None:
        if self._worker:
            await asyncio.gather(self._worker, return_exceptions=True)
        while self._background:
            for task in self._background.values():
                task.cancel()
            await asyncio.wait(self._background.values())
        await self._exits.aclose()

    def isolate_suspect_tools(self) -> None:
        """Resume calls that a dead worker had in processes of their own. Only for code that `--app` has loaded."""
        self.services.resources.suspect_tools = set()

    def worker(self) -> "asyncio.Future[Worker]":
        """Return the worker.

        The first call starts it and Temporal, so that a process which only reads needs neither.
        """
        if self._worker is None:
            self._worker = asyncio.create_task(self._start_worker())
        return self._worker if self._worker.done() else asyncio.shield(self._worker)

    async def _start_worker(self) -> Worker:
        return await self._exits.enter_async_context(run_worker(self.services, self.driver, serves_all=self.serves_all))

    def keep_running(self, name: str, key: str, work: Callable[[Healthy], Awaitable[None]]) -> None:
        """Do supervised work until it returns or this runtime closes, unless that of this `key` is under way."""
        if key not in self._background:
            self._hold(key, self.services.supervisor.keep_running(name, work))

    def repeat(self, name: str, step: Callable[[], Awaitable[object]], seconds: float) -> None:
        """Repeat a step until this runtime closes, unless it does so already. See `Supervisor.repeat`."""
        if name not in self._background:
            self._hold(name, self.services.supervisor.repeat(name, step, seconds))

    def _hold(self, key: str, task: asyncio.Task[None]) -> None:
        self._background[key] = task
        task.add_done_callback(lambda _: self._background.pop(key))

    async def warm_up(self) -> None:
        """Launch Temporal without waiting for it, so that it starts while the caller gets ready."""
        self.worker().add_done_callback(lambda started: started.cancelled() or started.exception())
        await asyncio.sleep(0)

    async def start(self, caller: Caller, flow: Flow, run_input: Any, origin: Origin | None = None) -> RunRecord:
        """Accept a run durably, or join the one that has this id. A bad flow or input starts nothing."""
        origin = origin or Origin()
        if origin.run_id is not None and (joined := await self._join(caller, origin)):
            return joined
        if not flow.graph.nodes:
            raise InvalidFlow(Problem("NOTHING_TO_RUN", "the document holds nothing to run", "run a flow that uses it"))
        require_tools(flow, self.registry)
        if origin.is_trial(caller, flow):
            await check_effects(self.services, caller.tenant, flow)
        run_input, encoded = await aside_if(is_large(run_input), freeze, run_input, self.services.limits, "the input")
        refuse_coincidences(encoded + encode(origin.facts), "the input", "give the value itself")
        visibility = caller.visibility(self.services.database)
        run_input = await accept_with_files(visibility, flow, run_input)
        facts = _with_flow_control(flow, run_input, origin.facts)
        await check_queries(self.services, caller.tenant, flow)
        missing = await self.missing_requirements(caller, flow, origin.flow_id)
        if not all(problem.warning for problem in missing):
            raise InvalidFlow(*missing)
        worker = await self.worker()
        flow = await self.services.flows.put(caller.tenant, flow)
        run = RunRecord(
            key=0,
            tenant=caller.tenant,
            id=origin.run_id or str(uuid.uuid4()),
            flow_name=flow.name,
            flow_digest=flow.digest,
            workflow_id=origin.flow_id,
            version_id=origin.version_id,
            trigger_type=origin.trigger_type,
            started_by=facts["startedBy"].get("userId") if "startedBy" in facts else caller.user_id,
            started_at="",
            queue=worker.lease.queue,
        )
        start: ExecutionStart = {
            "type": "execution_start",
            "input": run_input,
            "startedBy": caller.for_trace(),
            "trigger": origin.trigger_type,
        }
        # A retry stays its starter's run, with their sight.
        start |= cast(ExecutionStart, visibility.for_trace() | facts)
        tools = self.registry.tools
        if mutating := [name for name in flow.tools if name in tools and tools[name].mutating]:
            start["mutatingTools"] = mutating
        if missing:
            start["warnings"] = [str(problem) for problem in missing]
        writes, openings, rules = origin.writes, origin.openings, rules_of(flow)
        if called_by(flow, self.registry) and "subflows" not in start:
            start["subflows"], holding = await pin_subflows(self.services, visibility, run, flow)
            writes = (*writes, holding)
        if given := files_given(flow, run_input):
            writes = (*writes, partial(use_uploads, run.tenant, run.id, given))
        has_limit = rules.max_concurrent_runs or "concurrencyKey" in facts or "startAt" in facts
        place = None
        if has_limit or await worker.admission.must_queue(caller.tenant):
            key_limit = rules.concurrency.limit if rules.concurrency else None
            place = Place.of(run, facts, rules.max_concurrent_runs, key_limit)
            writes = (*writes, partial(enqueue, run, place))
            openings = (*openings, {"type": "execution_queued"})
        # A schedule cannot ask again, and the clock limits its runs.
        counted = place if origin.trigger_type != "schedule" else None
        try:
            async with worker.admission.place_in_queue(caller.tenant, counted) if counted else nullcontext():
                frontier = await worker.engine.accept(run, flow, start, writes, openings)
        except (Duplicate, QueueFull):
            if origin.run_id is not None and (joined := await self._join(caller, origin)):
                return joined
            raise
        if place:
            worker.admission.notice_arrival()
        else:
            worker.dispatcher.start(run, frontier)
        return run

    async def missing_requirements(self, caller: Caller, flow: Flow, flow_id: str | None) -> list[Problem]:
        """Return a problem for each secret, connection or the like that the flow names and the tenant does not have."""
        # These load node types, which reading runs can do without.
        from sealflow.service.loading.missing_extras import missing_extras
        from sealflow.service.loading.requirements import unmet_needs

        secrets = await self.missing_secrets(caller, flow, flow_id) if flow.secrets else []
        extras = missing_extras(flow, self.services.registry, self.services.config)
        return secrets + extras + await unmet_needs(self.services, caller.tenant, flow)

    async def missing_secrets(self, caller: Caller, flow: Flow, flow_id: str | None) -> list[Problem]:
        return await SecretUse(self.services, caller.tenant, flow_id, caller.for_trace()).missing(flow)

    async def _join(self, caller: Caller, origin: Origin) -> RunRecord | None:
        run = await self.services.runs.find(caller.tenant, check_identifier(origin.run_id or "", "a run's id"))
        if run is None:
            if origin.run_id in _NAMES_OF_ROUTES:
                raise SealflowError(f"'{origin.run_id}' cannot be a run's id, as a route has that name: use another")
            if len(caller.tenant) + len(origin.run_id or "") > _MAX_IDS_LENGTH:
                raise SealflowError(f"a tenant's and a run's id may have {_MAX_IDS_LENGTH} characters between them")
            if await self.services.runs.archived_as(caller.tenant, origin.run_id or ""):
                raise Conflict(f"run '{origin.run_id}' has ended and was archived: use another id or idempotency key")
            return None
        is_seen = await caller.visibility(self.services.database).sees_run(run.id)
        if not is_seen or origin.flow_id not in (None, run.workflow_id):
            raise Conflict(f"run '{run.id}' is another flow's or another person's: use another id or idempotency key")
        await self.adopt(run)
        return run

    async def adopt(self, run: RunRecord) -> None:
        """Continue an open run in this process, unless a live process has it."""
        if run.ended_at:
            return
        worker = await self.worker()
        if run.queue != worker.lease.queue and run.queue not in (await worker.lease.alive()).values():
            if missing_code := await worker.dispatcher.missing_code_for(run):
                cause = f"run '{run.id}' needs {missing_code}, which this process lacks"
                raise InvalidFlow(Problem("MISSING_TOOL", cause, "pass the file that registers it with --app"))
            worker.dispatcher.wake(run)

    async def missing_code_warning(self, tenant: str, run_id: str) -> MissingCodeWarning:
        """Return a `warning` for the reply to a decision, if no live process has the code to continue the run."""
        run = await self.services.runs.get(tenant, run_id)
        if not (missing_code := await (await self.worker()).dispatcher.missing_code_for(run)):
            return {}
        fix = f"`sealflow run FLOW --id {run.id} --app PY`, or `sealflow serve --app PY`"
        return {"warning": f"it is recorded, but the run needs {missing_code} to go on: {fix}"}

    async def wait(self, run: RunRecord) -> RunRecord:
        """Wait until the run has ended or waits for a person."""
        with self.services.journal.pauses.listen(run.key) as channel:
            while True:
                changes = channel.changes
                if not run.ended_at:
                    with suppress(Unavailable):
                        await self.services.runs.refresh(run)
                if run.ended_at or run.status in WAITS_FOR_A_PERSON:
                    return run
                await channel.wait(changes, POLL_SECONDS)

    async def decide(self, caller: Caller, run_id: str, decision: Callable[[RunWriter], T]) -> T:
        """Append a decision to a run of the caller's tenant. See `Engine.decide`."""
        run, worker = await self.services.runs.get(caller.tenant, run_id), await self.worker()
        # With no copy in memory, only Temporal can show that the journal was rolled back to an earlier request.
        seen = 0 if run.ended_at or worker.engine.peek(run.tenant, run.id) else await worker.dispatcher.last_seen(run)
        return await worker.engine.decide(caller.tenant, run_id, decision, at_least=seen)

    async def cancel(self, caller: Caller, run_id: str, writes: Sequence[Write] = ()) -> None:
        """Cancel a run. `writes` are committed with that, unless the run is already stopping."""

        def stop(run: RunWriter) -> None:
            _require_open(run)
            if not run.state.stopping:
                run.append(
                    {"type": "execution_stopping", "reason": Reason.CANCELLED, "by": caller.as_author()}, writes=writes
                )

        await self.decide(caller, run_id, stop)

    async def set_paused(self, caller: Caller, run_id: str, writes: Sequence[Write] = (), *, paused: bool) -> str:
        """Pause or resume a run, and return its status. In a paused run, running nodes finish and nothing starts."""

        def switch(run: RunWriter) -> str:
            _require_open(run)
            by = caller.as_author()
            if paused:
                run.append({"type": "execution_paused", "reason": Reason.REQUESTED, "by": by}, writes=writes)
            else:
                run.append({"type": "execution_resumed", "reason": Reason.REQUESTED, "by": by}, writes=writes)
            return run.state.status

        return await self.decide(caller, run_id, switch)


def _require_open(run: RunWriter) -> None:
    if run.state.ending:
        raise Conflict(f"run '{run.record.id}' has already ended as {run.state.status}")
