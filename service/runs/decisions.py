"""What people decide about a run: approvals, answers, pausing and resuming.

Each is checked against the run's journal and appended to it in one step, so of two that race exactly one counts.
"""

from collections.abc import Callable
from typing import Any

from sealflow.activities.engine.due_events import append_time_outs
from sealflow.activities.engine.writer import RunWriter
from sealflow.flows.checks.answers import accept_answer
from sealflow.flows.errors import Conflict, Forbidden, NotFound
from sealflow.flows.scheduler.approvals import Ballot, Person
from sealflow.flows.scheduler.codes import Reason
from sealflow.flows.scheduler.events.people import ApprovalReceived
from sealflow.flows.scheduler.state import Unit
from sealflow.flows.values import freeze
from sealflow.service.access.callers import Caller
from sealflow.service.runs.runtime import Runtime
from sealflow.store.access.users import Users
from sealflow.store.runs.requests import Reader, Request, Requests

APPROVAL, INPUT = "approval_required", "needs_input"
_NOUNS = {APPROVAL: "approval", INPUT: "request for input"}


class Closed(Conflict):
    """A request is no longer open. The message says what became of it."""

    def __init__(self, request: Request) -> None:
        self.request = request.describe()
        by = self.request.get("rejectedBy") or self.request.get("providedBy")
        by = by or ", ".join(filter(None, self.request.get("approvedBy", ())))
        fate = {
            "expired": "has expired",
            "cancelled": "was withdrawn, as its node or its run was stopped",
            "pending": "is being withdrawn, as its node or its run is stopping",
        }.get(request.status, f"is already decided: {request.status}" + (f" by {by}" if by else ""))
        super().__init__(f"the {_NOUNS[request.kind]} '{request.id}' {fate}")


class Decisions:
    """Records one caller's votes, answers and pauses in the journals of runs."""

    def __init__(self, runtime: Runtime, caller: Caller) -> None:
        self._runtime = runtime
        self._caller = caller
        self._requests = Requests(runtime.services.database)

    async def find(self, kind: str, request_id: str) -> Request:
        request = await self._requests.seen_by(await self.reader(), request_id)
        if request is None or request.kind != kind:
            raise NotFound(f"there is no {_NOUNS[kind]} '{request_id}'")
        return request

    async def _find_to_decide(self, kind: str, request_id: str) -> Request:
        """Find a request. A user who is not named gets Forbidden, or NotFound if its flow is hidden from them."""
        try:
            return await self.find(kind, request_id)
        except NotFound:
            reader = await self.reader()
            request = await self._requests.seen_by(
                reader._replace(visibility=reader.visibility.as_viewer()), request_id
            )
            if request and request.kind == kind:
                raise Forbidden(f"the {_NOUNS[kind]} '{request_id}' is not put to you") from None
            raise

    async def reader(self) -> Reader:
        caller, groups = self._caller, (await self.person()).get("groups", ())
        decides = [APPROVAL] * caller.has("approver") + [INPUT] * caller.has("runner")
        return Reader(caller.visibility(self._runtime.services.database), groups, decides)

    async def person(self) -> Person:
        """Return the caller as a decision records them.

        Their groups are included, so that replay can check the decision.
        """
        caller = self._caller
        groups = await Users(self._runtime.services.database).groups_of(caller.tenant, caller.user_id, caller.groups)
        return caller.for_trace() | ({"groups": groups} if groups else {})

    async def _reply(self, request: Request, reply: Callable[[RunWriter, Unit], object]) -> Request:
        def decide(run: RunWriter) -> bool:
            append_time_outs(run)  # A deadline that has passed comes first, even if no worker has seen to it yet.
            unit = run.state.waits.requests.get(request.id)
            if unit is None or unit.activation.scope.halted:
                return False
            reply(run, unit)
            return True

        counted = request.status == "pending" and await self._runtime.decide(self._caller, request.run_id, decide)
        request = await self.find(request.kind, request.id)
        if not counted:
            raise Closed(request)
        return request

    async def vote(
        self, approval_id: str, *, approved: bool, comment: str | None, digest: str | None = None
    ) -> Request:
        """Approve or reject. With `digest`, the vote counts only if the request has that digest."""
        request, by = await self._find_to_decide(APPROVAL, approval_id), await self.person()

        def cast(run: RunWriter, unit: Unit) -> None:
            ballot = Ballot.of(unit)
            ballot.check_voter(by)
            vote: ApprovalReceived = {
                "type": "approval_received",
                "unit": unit.key,
                "approvalId": approval_id,
                "approved": approved,
                "by": by,
                "comment": comment,
                "digest": digest or unit.opened.get("digest"),
            }
            if ballot.stays_open_after(approved=approved):
                vote["partial"] = True
            run.append(vote, unit.activation.address)

        return await self._reply(request, cast)

    async def escalate(self, approval_id: str, to: list[str], reason: str | None) -> Request:
        request, by = await self._find_to_decide(APPROVAL, approval_id), await self.person()

        def add_approvers(run: RunWriter, unit: Unit) -> None:
            Ballot.of(unit).check_named(by)
            run.append(
                {
                    "type": "approval_escalated",
                    "unit": unit.key,
                    "approvalId": approval_id,
                    "by": by,
                    "escalateTo": to,
                    "comment": reason,
                },
                unit.activation.address,
            )

        return await self._reply(request, add_approvers)

    async def answer(self, run_id: str, request_id: str, answer: Any) -> Request:
        request, caller = await self._find_to_decide(INPUT, request_id), self._caller
        if request.run_id != run_id:
            raise NotFound(f"there is no {_NOUNS[INPUT]} '{request_id}'")
        answer, _ = freeze(answer, self._runtime.services.limits, "the answer")

        def provide(run: RunWriter, unit: Unit) -> None:
            named = [name for name in (*unit.opened.get("assignTo", ()), run.record.started_by) if name]
            if not (caller.user_id in named or caller.has("admin" if named else "runner")):
                raise Forbidden("only an assignee, whoever started the run, or an administrator may answer")
            values = accept_answer(unit.opened, answer)
            run.append(
                {
                    "type": "input_received",
                    "unit": unit.key,
                    "requestId": request_id,
                    "values": values,
                    "by": caller.for_trace(),
                },
                unit.activation.address,
            )

        return await self._reply(request, provide)

    async def set_paused(self, run_id: str, *, paused: bool) -> str:
        """Pause or resume a run, and return its status. In a paused run, running nodes finish and nothing starts."""

        def switch(run: RunWriter) -> str:
            if run.state.ending:
                raise Conflict(f"run '{run_id}' has already ended as {run.state.status}")
            by = self._caller.for_trace()
            if paused:
                run.append({"type": "execution_paused", "reason": Reason.REQUESTED, "by": by})
            else:
                run.append({"type": "execution_resumed", "reason": Reason.REQUESTED, "by": by})
            return run.state.status

        return await self._runtime.decide(self._caller, run_id, switch)
