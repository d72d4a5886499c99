"""sealflow inside a Python program."""

import asyncio
import os
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from dataclasses import dataclass, field
from datetime import timedelta
from functools import partial
from typing import Any, Literal, Self

from sealflow.activities.classes.definitions import Definition, add_flow
from sealflow.activities.node_api.files import file_name, media_type
from sealflow.activities.registry import DEFAULT, INSTALLED, Registry
from sealflow.flows.durations import in_unit
from sealflow.flows.errors import Conflict, SealflowError
from sealflow.flows.limits import Limits
from sealflow.flows.model import Flow
from sealflow.flows.scheduler.codes import RunStatus
from sealflow.flows.scheduler.state import Event
from sealflow.flows.triggers.config import TRIAL
from sealflow.flows.values import decode, freeze
from sealflow.replay.retrying import Outcome
from sealflow.service.access.approver_keys import enrol
from sealflow.service.access.callers import Caller
from sealflow.service.audit.traces import (
    all_awaited,
    continued_by,
    has_just_stalled,
    request_info,
    summary_of,
    trace_of,
    waiting_for,
)
from sealflow.service.bulk.jobs import MAX_RUNS, BulkRequest, ItemQuery, Jobs
from sealflow.service.bulk.working import continue_jobs
from sealflow.service.chat.turns import Chat, Message
from sealflow.service.client.bodies import Happened, bulk_request, outcomes_of
from sealflow.service.client.ssh_signing import ssh_signature
from sealflow.service.loading.reading import Source, load_within, require_same_code
from sealflow.service.replies.bulk import (
    POLL_SECONDS,
    BulkAction,
    BulkItem,
    BulkJobInfo,
    BulkOutcome,
    BulkPreview,
)
from sealflow.service.replies.chat import ChatTurn
from sealflow.service.replies.requests import AnyRequest
from sealflow.service.replies.runs import ContinuedBy, ListedRun
from sealflow.service.replies.triggers import Awaited, EventAccepted
from sealflow.service.runs.choosing import choose_request
from sealflow.service.runs.decisions import Decisions
from sealflow.service.runs.finding import RunQuery, find_runs
from sealflow.service.runs.joining import facts_of, was_asked_otherwise
from sealflow.service.runs.retries import retry, undo
from sealflow.service.runs.runtime import Origin, Runtime
from sealflow.service.runs.start_options import StartOptions
from sealflow.service.saved_flows.editing import Edit, save
from sealflow.service.server_runtime import ServerRuntime
from sealflow.service.triggers.publishing import Publication, publish
from sealflow.service.triggers.waits import wake_waiting_runs
from sealflow.settings.config import DEFAULT_TENANT, Config
from sealflow.store.files.contents import Files
from sealflow.store.runs.records import RunRecord
from sealflow.store.saved_flows.versions import SavedFlows


@dataclass(frozen=True)
class Run:
    """A snapshot of a run's status and result."""

    id: str
    status: RunStatus
    output: Any = None
    error: str | None = None
    waiting_for: list[Awaited] = field(default_factory=list)
    """The run's open approvals and requests for input, and then the events that it awaits, as in the HTTP API."""
    retry_of: str | None = None
    """The run that this one retries or undoes."""
    continued_by: ContinuedBy | None = None
    effects: Literal["undone", "standing"] | None = None
    """What has become of the effects that have an undo, if the run ended without completing."""
    warning: str | None = None
    """Why the run is held, if no worker has code that fits it."""


def _own_registry(tools: Iterable[Any], nodes: Iterable[Any], flows: Iterable[Definition]) -> Registry:
    registry = Registry(INSTALLED)
    registry.add_functions(tools=tools, nodes=nodes)
    for definition in flows:
        add_flow(definition, registry, may_repeat=False)
    registry.check()
    return registry


class Sealflow:
    """An async context manager that holds the store, a worker and, unless one is configured, Temporal.

    An instance works on the runs that it starts or joins. With `resume_all` it continues every open run, as a server
    does. `settings` take the place of environment variables of the same names. With `tools`, `nodes` or `flows` the
    instance has only those, and none that the decorators have registered.
    """

    def __init__(
        self,
        data_dir: str | os.PathLike[str] | None = None,
        *,
        tenant: str = DEFAULT_TENANT,
        user_id: str | None = None,
        user_email: str | None = None,
        resume_all: bool = False,
        settings: Mapping[str, str] | None = None,
        tools: Iterable[Callable[..., Any]] | None = None,
        nodes: Iterable[Callable[..., Any]] | None = None,
        flows: Iterable[Definition] | None = None,
    ) -> None:
        config = Config.load(data_dir, {**os.environ, **(settings or {})})
        is_own = any(given is not None for given in (tools, nodes, flows))
        registry = _own_registry(tools or (), nodes or (), flows or ()) if is_own else DEFAULT
        self.runtime = ServerRuntime(config, registry) if resume_all else Runtime(config, registry)
        self.caller = Caller(tenant, user_id, user_email, authenticated_by="python")

    async def __aenter__(self) -> Self:
        await self.runtime.__aenter__()
        try:
            await self.runtime.worker()
        except BaseException:
            await self.runtime.__aexit__()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.runtime.__aexit__()

    def load_flow(self, source: Source | Definition, components: Source | None = None) -> Flow:
        """Load a flow as the function `load_flow` does, with this instance's limits, node types and flows."""
        return load_within(self.runtime.config.limits, self.runtime.registry, source, components)

    async def run(
        self, flow: Flow | Definition | str, input: Any = None, *, id: str | None = None, **options: Any
    ) -> Run:
        """Run a flow until it has ended or waits for a person. The same `id` again joins that run.

        `options` are `labels`, `priority`, and `delay` or `start_at`.
        """
        return await self._describe(await self.runtime.wait(await self._start(flow, input, id, options)))

    async def start(
        self, flow: Flow | Definition | str, input: Any = None, *, id: str | None = None, **options: Any
    ) -> str:
        """Start a run, and return its id once it is accepted durably."""
        return (await self._start(flow, input, id, options)).id

    async def _start(
        self, flow: Flow | Definition | str, run_input: Any, run_id: str | None, options: dict[str, Any]
    ) -> RunRecord:
        if not isinstance(flow, Flow):
            flow = self.load_flow(flow)
        elif (limits := self.runtime.config.limits).flow_nodes < Limits.flow_nodes:
            # The function `load_flow` knows only the environment's limit.
            limits.check("flow_nodes", sum(1 for _ in flow.graph.all_nodes()), "the number of nodes in the flow")
        require_same_code(flow, self.runtime.registry)
        services, is_compared = self.runtime.services, run_id is not None and run_input is not None
        facts = facts_of(freeze(run_input, services.limits, "the input")[0]) if is_compared else {}
        origin = Origin(run_id, facts=facts | (StartOptions.of(options).facts() if options else {}))
        run = await self.runtime.start(self.caller, flow, {} if run_input is None else run_input, origin)
        if run.flow_name != flow.name or await was_asked_otherwise(services, run, facts):
            raise Conflict(f"run '{run.id}' was started with another flow or other input: use another id")
        return run

    async def upload(self, path: str | os.PathLike[str]) -> dict[str, Any]:
        """Store a file. Returns its reference, to be put in a run's input."""
        services, name = self.runtime.services, file_name(os.fspath(path))
        services.limits.check("file_bytes", os.path.getsize(path), f"the size in bytes of {name}")
        files, about = Files(services.database, self.caller.tenant), {"createdBy": self.caller.user_id}
        with open(path, "rb") as source:
            return (await files.put(source, name, media_type(name), about)).reference

    async def wait(self, run_id: str) -> Run:
        """Wait until a run has ended or waits for a person. If no process is working on it, this one does."""
        run = await self._find(run_id)
        await self.runtime.adopt(run)
        return await self._describe(await self.runtime.wait(run))

    async def get(self, run_id: str) -> Run:
        return await self._describe(await self._find(run_id))

    async def list_runs(self, **filters: Any) -> list[ListedRun]:
        """Return a page of runs, newest first. `filters` are those of the HTTP API, and `label` may be a dict."""
        return (await find_runs(self.runtime.services, self.caller, RunQuery.of(filters)))["executions"]

    async def cancel(self, run_id: str) -> None:
        await self.runtime.cancel(self.caller, run_id)

    async def pause(self, run_id: str) -> None:
        """Pause a run. Its running nodes finish, and nothing more starts."""
        await self.runtime.set_paused(self.caller, run_id, paused=True)

    async def resume(self, run_id: str) -> None:
        await self.runtime.set_paused(self.caller, run_id, paused=False)

    async def retry(
        self, run_id: str, *, happened: Happened = (), not_happened: Iterable[str] = (), despite_forks: bool = False
    ) -> str:
        """Start a run that continues a failed or cancelled one, or join the one that does. Returns its id."""
        outcomes = {name: Outcome(**stated) for name, stated in outcomes_of(happened, not_happened).items()}
        run = await self._find(run_id)
        return (await retry(self.runtime, self.caller, run, outcomes=outcomes, despite_forks=despite_forks)).id

    async def undo(self, run_id: str, *, despite_forks: bool = False) -> str:
        """Start a run that undoes the effects which this one has left standing, or join it. Returns its id."""
        return (await undo(self.runtime, self.caller, await self._find(run_id), despite_forks=despite_forks)).id

    @property
    def _jobs(self) -> Jobs:
        return Jobs(self.runtime, self.caller)

    async def preview_job(self, action: BulkAction, **filters: Any) -> BulkPreview:
        """Say which runs `start_job` would act on."""
        return await self._jobs.preview(BulkRequest.of(bulk_request(action, filters)))

    async def start_job(self, action: BulkAction, **filters: Any) -> BulkJobInfo:
        """Begin to act on all runs that match. `filters` are those of `list_runs`, and a `rate` per second."""
        return await self._jobs.start(BulkRequest.of(bulk_request(action, filters)))

    async def get_job(self, job_id: str) -> BulkJobInfo:
        return await self._jobs.get(job_id)

    async def wait_for_job(self, job_id: str) -> BulkJobInfo:
        """Wait until a job has ended. If no process is working on it, this one does."""
        while (job := await self.get_job(job_id))["status"] == "running":
            await continue_jobs(self.runtime, job_id)
            await asyncio.sleep(POLL_SECONDS)
        return job

    async def stop_job(self, job_id: str) -> BulkJobInfo:
        return await self._jobs.stop(job_id)

    async def job_runs(self, job_id: str, outcome: BulkOutcome | None = None) -> list[BulkItem]:
        """Return what a job has done to each of its runs."""
        return (await self._jobs.items(job_id, ItemQuery(outcome=outcome).model_copy(update={"limit": MAX_RUNS})))[
            "runs"
        ]

    async def save(self, name: str, definition: dict[str, Any], *, slug: str | None = None) -> str:
        """Save and publish a flow, for `chat` or triggers, and return its id. A known `slug` gets a new version."""
        services = self.runtime.services
        old = await SavedFlows(services.database).find(self.caller.tenant, slug) if slug else None
        edit = Edit(name, slug, definition=freeze(definition, services.limits, "the definition")[0])
        return (await save(services, self.caller, old.id if old else None, edit))[0].id

    async def publish(self, name: str, data: Any = None, *, id: str | None = None, **fields: Any) -> EventAccepted:
        """Publish an event. `fields` may hold `correlation_key` and `source`.

        It wakes the runs that wait for it. Only a server, or an instance with `resume_all`, starts flows that listen.
        """
        data = freeze(data, self.runtime.config.limits, "the event's data")[0]
        sent = Publication.of({"name": name, "data": data, "id": id, **fields})
        receipt = await publish(self.runtime, self.caller, sent.event(self.caller.user_id), sent.correlation_key)
        if not self.runtime.serves_all:
            self.runtime.repeat("event_waits", partial(wake_waiting_runs, self.runtime), POLL_SECONDS)
        return {"accepted": True, **receipt}

    async def chat(self, flow: str, message: str, *, conversation_id: str | None = None, **fields: Any) -> ChatTurn:
        """Take a turn with a saved flow. The result has the `reply`, and the `conversation_id` to go on with."""
        said = Message.of({"message": message, "conversation_id": conversation_id, **fields})
        saved_flow = await SavedFlows(self.runtime.services.database).published(self.caller.tenant, flow)
        chat = Chat(self.runtime, self.caller, saved_flow, None, trial=False)
        turn, run = await chat.say(said.conversation(), said.user_turn())
        await self.runtime.wait(run)
        return await chat.describe(turn)

    async def approve(
        self,
        run_id: str,
        comment: str | None = None,
        *,
        request: str | None = None,
        user_id: str | None = None,
        sign: str | os.PathLike[str] | None = None,
    ) -> None:
        """Approve what a run waits for, as `user_id` if given. `request` is an id or a node, if several are open.

        `sign` is the file of an SSH key that the user has enrolled.
        """
        await self._vote(await self._request(run_id, "approval", request), comment, user_id, sign, approved=True)

    async def reject(
        self,
        run_id: str,
        reason: str | None = None,
        *,
        request: str | None = None,
        user_id: str | None = None,
        sign: str | os.PathLike[str] | None = None,
    ) -> None:
        await self._vote(await self._request(run_id, "approval", request), reason, user_id, sign, approved=False)

    async def _vote(
        self,
        approval_id: str,
        comment: str | None,
        user_id: str | None,
        sign: str | os.PathLike[str] | None,
        *,
        approved: bool,
    ) -> None:
        decisions, signature = self._deciding_as(user_id), None
        if sign is not None:
            signature = await ssh_signature(sign, await decisions.statement(approval_id, approved=approved))
        await decisions.vote(approval_id, approved=approved, comment=comment, signature=signature)

    async def enrol_key(self, public_key: str, *, user_id: str | None = None) -> None:
        """Enrol the text of an SSH key's `.pub` file, so that its user can sign votes."""
        await enrol(self.runtime.services, self._acting_as(user_id), public_key)

    async def answer(self, run_id: str, values: Any, *, request: str | None = None, user_id: str | None = None) -> None:
        """Answer a run's request for input. Raises InvalidInput for a wrong answer, and the run goes on waiting."""
        await self._deciding_as(user_id).answer(run_id, await self._request(run_id, "input", request), values)

    async def delegate(
        self,
        run_id: str,
        to: str,
        comment: str | None = None,
        *,
        request: str | None = None,
        user_id: str | None = None,
    ) -> AnyRequest:
        """Hand a part in a run's approval or request for input to another user. Returns the request."""
        request_id = await self._request(run_id, None, request)
        return request_info(await self._deciding_as(user_id).delegate(request_id, to, comment))

    async def overdue(
        self, *, older_than: float | str | timedelta | None = None, limit: int = 50, offset: int = 0
    ) -> list[AnyRequest]:
        """Return the tenant's overdue requests, longest overdue first."""
        try:
            seconds = in_unit("s", older_than)
        except ValueError as error:
            raise SealflowError(f"'older_than': {error}") from None
        return [*map(request_info, (await self._deciding_as(None).overdue(seconds, limit, offset))[0])]

    def _deciding_as(self, user_id: str | None) -> Decisions:
        return Decisions(self.runtime, self._acting_as(user_id))

    def _acting_as(self, user_id: str | None) -> Caller:
        return Caller(self.caller.tenant, user_id, authenticated_by="python") if user_id else self.caller

    async def _request(self, run_id: str, kind: Literal["approval", "input"] | None, wanted: str | None) -> str:
        return choose_request(await waiting_for(self.runtime.services, await self._find(run_id), wanted), kind, wanted)

    async def events(self, run_id: str) -> AsyncIterator[Event]:
        """Yield a run's events from its start, as they are committed. The seal is last."""
        async for _, lines in self.runtime.services.journal.follow(await self._find(run_id)):
            for line in lines:
                yield decode(line)

    async def trace(self, run_id: str) -> bytes:
        return b"".join([piece async for piece in trace_of(self.runtime.services, await self._find(run_id))])

    async def _find(self, run_id: str) -> RunRecord:
        return await self.runtime.services.runs.get(self.caller.tenant, run_id)

    async def _describe(self, run: RunRecord) -> Run:
        services = self.runtime.services
        # Only a run's first event names its parent, and the retry of a trial is a trial.
        needs_journal = run.trigger_type in ("retry", "undo", TRIAL) or (run.ended_at and not run.ending)
        needs_journal = needs_journal or await has_just_stalled(services, run)
        outcome: Mapping[str, Any] = await summary_of(services, run) if needs_journal else run.ending or {}
        return Run(
            run.id,
            RunStatus(run.status),
            outcome.get("output"),
            outcome.get("error"),
            await all_awaited(services, run),
            outcome.get("retry_of"),
            await continued_by(services, run),
            outcome.get("effects"),
            outcome.get("warning"),
        )
