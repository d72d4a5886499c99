"""Who may decide on an approval, and when it is decided.

It needs nothing but the request's own events. The service applies it to each decision, and the scheduler applies
it again as it folds them, so offline replay holds a trace to the same rules.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import msgspec

from sealflow.flows.errors import Conflict, Forbidden
from sealflow.flows.scheduler.state import Event, Unit

Person = dict[str, Any]
"""A person as events record one: `userId`, `email` and perhaps `groups`."""


def digest_of(subject: Any) -> str:
    """Identifies what an approver is shown, whatever the order of its keys."""
    return hashlib.sha256(msgspec.json.encode(subject, order="sorted")).hexdigest()


def starters_of(start: Event) -> list[str]:
    """From `execution_start`: who started the run, the runs that it continues, or the event that set it off."""
    names = (*start.get("earlierStarters", ()), start.get("startedBy", {}).get("userId"))
    return list(dict.fromkeys(filter(None, names)))


@dataclass(frozen=True)
class Ballot:
    """One approval request with its votes, and the rules for who may vote next."""

    request: Event
    events: Sequence[Event]
    """The request's votes and escalations so far."""

    @classmethod
    def of(cls, unit: Unit) -> "Ballot":
        return cls(unit.opened, [*unit.notes, unit.result] if unit.result else unit.notes)

    @property
    def required(self) -> int:
        count: int = self.request.get("requiredCount", 1)
        return count

    @property
    def votes(self) -> list[Event]:
        return [event for event in self.events if event["type"] == "approval_received"]

    @property
    def approvals(self) -> list[Event]:
        return [vote for vote in self.votes if vote["approved"]]

    @property
    def rejection(self) -> Event | None:
        return next((vote for vote in self.votes if not vote["approved"]), None)

    @property
    def approved(self) -> bool:
        return len(self.approvals) >= self.required

    @property
    def escalations(self) -> list[Event]:
        return [event for event in self.events if event["type"] == "approval_escalated"]

    @property
    def approvers(self) -> list[str]:
        added = (name for event in self.escalations for name in event.get("escalateTo", ()))
        return list(dict.fromkeys((*self.request.get("approvers", ()), *added)))

    @property
    def open_to_all(self) -> bool:
        return not (self.request.get("approvers") or self.request.get("approverGroups"))

    def check_named(self, person: Person) -> None:
        """Raise Forbidden unless this person may decide on the request."""
        user_id, groups = person.get("userId"), self.request.get("approverGroups", ())
        if user_id is None:
            if self.open_to_all and self.required == 1 and "notBy" not in self.request:
                return
            raise Forbidden("this decision needs a name: use a user's token, X-User-Id or SEALFLOW_USER")
        if user_id in self.request.get("notBy", ()):
            raise Forbidden(f"'{user_id}' started this run or what led to it, and so may not decide on it")
        if not (self.open_to_all or user_id in self.approvers or set(groups) & set(person.get("groups", ()))):
            named = ", ".join((*self.approvers, *(f"the group {group}" for group in groups)))
            raise Forbidden(f"'{user_id}' is not an approver of this request, which is for: {named}")

    def check_voter(self, person: Person) -> None:
        self.check_named(person)
        if any(vote.get("by", {}).get("userId") == person.get("userId") for vote in self.votes):
            raise Conflict(f"'{person['userId']}' has already approved: it waits for others")

    def stays_open_after(self, *, approved: bool) -> bool:
        """Whether the request is still undecided after one more vote. A single rejection decides it."""
        return approved and len(self.approvals) + 1 < self.required

    def check(self, event: Event) -> None:
        """Raises Forbidden or Conflict unless this vote or escalation may come next."""
        voting = event["type"] == "approval_received"
        if event.get("approvalId") != self.request["approvalId"]:
            raise Conflict("it is about another request")
        if voting and bool(event.get("partial")) != self.stays_open_after(approved=event["approved"]):
            raise Conflict(f"the request needs {self.required} approvals, and had {len(self.approvals)}")
        if any("redacted" in one for one in (self.request, *self.events, event)):
            return
        if voting:
            self.check_voter(event["by"])
            if event.get("digest") != self.request.get("digest"):
                raise Conflict("the request shows something other than what the decision is for: read it again")
        elif "by" in event:
            self.check_named(event["by"])
        elif event["escalateTo"] != self.request.get("escalateTo") or event["timestamp"] < self.request["expiresAt"]:
            raise Conflict("the request does not escalate now, or not to them")
