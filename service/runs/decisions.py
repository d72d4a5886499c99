"""What people decide about a run: votes, answers, escalations and delegations.

Each is checked against the run's journal and appended to it in one step, so of two that race exactly one counts.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from sealflow.activities.engine.due_events import append_time_outs
from sealflow.activities.engine.writer import RunWriter
from sealflow.flows.checks.answers import accept_answer
from sealflow.flows.errors import Conflict, Forbidden, Invalid, NotFound, Problem
from sealflow.flows.scheduler.approvals import Ballot, Person
from sealflow.flows.scheduler.events.people import ApprovalReceived
from sealflow.flows.scheduler.state import Unit
from sealflow.flows.values import freeze
from sealflow.service.access.approver_keys import accepted_signature, signer_name
from sealflow.service.access.callers import Caller, Role
from sealflow.service.access.claimed_names import refuse_claimed_name
from sealflow.service.runs.runtime import Runtime
from sealflow.store.access.users import Users
from sealflow.store.runs.requests import Reader, Request, Requests
from sealflow.tracing.approvers.statements import statement

APPROVAL, INPUT = "approval_required", "needs_input"
_NOUNS = {None: "request", APPROVAL: "approval", INPUT: "request for input"}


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
    """Records one caller's decisions in the journals of runs."""

    def __init__(self, runtime: Runtime, caller: Caller) -> None:
        self._runtime = runtime
        self._caller = caller
        self._requests = Requests(runtime.services.database)

    async def find(self, kind: str | None, request_id: str) -> Request:
        request = await self._requests.seen_by(await self.reader(), request_id)
        if request is None or kind not in (None, request.kind):
            raise NotFound(f"there is no {_NOUNS[kind]} '{request_id}'")
        return request

    async def _find_to_decide(self, kind: str | None, request_id: str) -> Request:
        """Find a request. A user who is not named gets Forbidden, or NotFound if its flow is hidden from them."""
        await refuse_claimed_name(self._runtime.services, self._caller)
        try:
            return await self.find(kind, request_id)
        except NotFound:
            reader = await self.reader()
            request = await self._requests.seen_by(
                reader._replace(visibility=reader.visibility.as_viewer()), request_id
            )
            if request and kind in (None, request.kind):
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
        return caller.as_author() | ({"groups": groups} if groups else {})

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

    async def statement(self, approval_id: str, *, approved: bool) -> bytes:
        """Return what the caller signs to cast this vote."""
        return self._statement(await self._find_to_decide(APPROVAL, approval_id), approved=approved)

    def _statement(self, request: Request, *, approved: bool) -> bytes:
        caller = self._caller
        return statement(caller.tenant, request.run_id, request.events[0], signer_name(caller), approved=approved)

    async def vote(
        self,
        approval_id: str,
        *,
        approved: bool,
        comment: str | None,
        digest: str | None = None,
        signature: Mapping[str, Any] | None = None,
    ) -> Request:
        """Approve or reject. With `digest`, the vote counts only if the request has that digest."""
        request, by = await self._find_to_decide(APPROVAL, approval_id), await self.person()
        accepted = None
        if signature and request.status == "pending":
            signed = self._statement(request, approved=approved)
            accepted = await accepted_signature(self._runtime.services, self._caller, signed, signature)

        def cast(run: RunWriter, unit: Unit) -> None:
            ballot = Ballot.of(unit)
            ballot.check_voter(by)
            ballot.check_signed(approved=approved, is_signed=accepted is not None)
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
            if accepted:
                vote["signature"] = accepted
            run.append(vote, unit.activation.address)

        return await self._reply(request, cast)

    async def escalate(self, approval_id: str, to: list[str], reason: str | None) -> Request:
        request, by = await self._find_to_decide(APPROVAL, approval_id), await self.person()

        def add_approvers(run: RunWriter, unit: Unit) -> None:
            Ballot.of(unit).check_may_add_people(by)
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

    async def delegate(self, request_id: str, to: str, comment: str | None = None) -> Request:
        """Hand the caller's part in an approval or a request for input to another user, or back to the caller."""
        request, by, caller = await self._find_to_decide(None, request_id), await self.person(), self._caller
        if request.kind == APPROVAL:
            caller.require("approver")
        if not to.strip():
            raise Invalid(Problem("INVALID_ID", "the delegate's name is blank", "give a user id"))
        await self._check_delegate(to, request)

        def hand_over(run: RunWriter, unit: Unit) -> None:
            ballot = Ballot.of(unit)
            if request.kind == INPUT and ballot.open_to_all and caller.user_id not in ballot.delegates:
                self._check_may_answer(run, ballot, by)
            run.append(ballot.delegation(by, to, comment), unit.activation.address)

        return await self._reply(request, hand_over)

    async def _check_delegate(self, name: str, request: Request) -> None:
        """Whoever delegates can no longer decide, so a request that is handed to nobody would just expire."""
        caller = self._caller
        user = await Users(self._runtime.services.database).find(caller.tenant, name)
        if user and user.disabled:
            raise Conflict(f"the user '{name}' is disabled")
        # An administrator and an identity provider vouch for users and roles that the store does not have.
        if caller.has("admin") or self._runtime.config.oidc_issuer:
            return
        if user is None:
            raise Conflict(f"there is no user '{name}'")
        if request.kind == APPROVAL and not replace(caller, roles=tuple(user.roles)).has("approver"):
            raise Conflict(f"the user '{name}' cannot decide this without the role 'approver'")

    async def overdue(self, older_than: float | None, limit: int, offset: int) -> tuple[list[Request], int]:
        """Return a page of the tenant's overdue requests, longest overdue first, and the total."""
        self._caller.require("auditor")
        return await self._requests.overdue(await self.reader(), older_than, limit, offset)

    def _check_may_answer(self, run: RunWriter, ballot: Ballot, person: Person) -> None:
        caller, starter = self._caller, run.record.started_by
        role: Role = "runner" if ballot.open_to_all and not starter else "admin"
        if not (ballot.names(person) or (starter and caller.user_id == starter) or caller.has(role)):
            raise Forbidden("only an assignee, whoever started the run, or an administrator may answer")

    async def answer(self, run_id: str, request_id: str, answer: Any) -> Request:
        request, caller = await self._find_to_decide(INPUT, request_id), self._caller
        if request.run_id != run_id:
            raise NotFound(f"there is no {_NOUNS[INPUT]} '{request_id}'")
        answer, _ = freeze(answer, self._runtime.services.limits, "the answer")
        person = await self.person()

        def provide(run: RunWriter, unit: Unit) -> None:
            self._check_may_answer(run, Ballot.of(unit), person)
            values = accept_answer(unit.opened, answer)
            run.append(
                {
                    "type": "input_received",
                    "unit": unit.key,
                    "requestId": request_id,
                    "values": values,
                    "by": caller.as_author(),
                },
                unit.activation.address,
            )

        return await self._reply(request, provide)
