"""Who may decide on a request, when it is decided, and when it is to be chased.

It needs nothing but the request's own events. The service applies it to each decision, and the scheduler applies
it again as it folds them, so offline replay holds a trace to the same rules.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, cast

import msgspec

from sealflow.flows.errors import Conflict, Forbidden
from sealflow.flows.scheduler.events.people import Chase, RequestDelegated
from sealflow.flows.scheduler.state import Event, Unit
from sealflow.flows.values import instant

ESCALATIONS = ("approval_escalated", "input_escalated")
CHASES = (*ESCALATIONS, "request_reminded", "request_delegated")
"""The events that concern an open request, and are no answer to it."""
_NEEDS_A_NAME = "this decision needs a name: use a user's token, X-User-Id or SEALFLOW_USER"

Person = dict[str, Any]
"""A person as events record one: `userId`, `email` and perhaps `groups`."""


def digest_of(subject: Any) -> str:
    """Identifies what an approver is shown, whatever the order of its keys."""
    return hashlib.sha256(msgspec.json.encode(subject, order="sorted")).hexdigest()


def starters_of(start: Event) -> list[str]:
    """From `execution_start`: who started the run, the runs that it continues, or the event that set it off."""
    names = (*start.get("earlierStarters", ()), start.get("startedBy", {}).get("userId"))
    return list(dict.fromkeys(filter(None, names)))


def _after(event: Event, seconds: float) -> str:
    return instant(datetime.fromisoformat(event["timestamp"]) + timedelta(seconds=seconds))


@dataclass(frozen=True)
class Ballot:
    """One approval or request for input with its events, and the rules for which may come next."""

    request: Event
    events: Sequence[Event]
    """The request's votes, reminders, escalations and delegations so far."""

    @classmethod
    def of(cls, unit: Unit) -> "Ballot":
        return cls(unit.opened, [*unit.notes, unit.result] if unit.result else unit.notes)

    def _of(self, *kinds: str) -> list[Event]:
        return [event for event in self.events if event["type"] in kinds]

    @property
    def required(self) -> int:
        count: int = self.request.get("requiredCount", 1)
        return count

    @property
    def votes(self) -> list[Event]:
        return self._of("approval_received")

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
        return self._of(*ESCALATIONS)

    @property
    def reminders(self) -> list[Event]:
        return self._of("request_reminded")

    @property
    def _is_approval(self) -> bool:
        return "approvalId" in self.request

    @property
    def _subject(self) -> dict[str, str]:
        """The fields by which an event refers to this request."""
        return {name: self.request[name] for name in ("unit", "approvalId" if self._is_approval else "requestId")}

    # Who may decide

    @property
    def delegates(self) -> dict[str, str]:
        """Each user who has handed their part on, and to whom."""
        handed = {event["by"]["userId"]: event["to"] for event in self._of("request_delegated") if "to" in event}
        return {giver: delegate for giver, delegate in handed.items() if giver != delegate}

    @property
    def _first_named(self) -> Sequence[str]:
        names: Sequence[str] = self.request.get("approvers" if self._is_approval else "assignTo", ())
        return names

    @property
    def approvers(self) -> list[str]:
        """The users who may decide by name, with those of them who have voted."""
        added, delegates = (name for event in self.escalations for name in event.get("escalateTo", ())), self.delegates
        named = dict.fromkeys((*self._first_named, *added, *delegates.values()))
        return [name for name in named if name not in delegates]

    @property
    def excluded(self) -> set[str | None]:
        """The users who have no vote to cast, even if they or their group are named."""
        voters = (vote.get("by", {}).get("userId") for vote in self.votes)
        return {*self.request.get("notBy", ()), *self.delegates, *voters}

    @property
    def awaited(self) -> list[str]:
        """The users whom the request waits for by name."""
        excluded = self.excluded
        return [name for name in self.approvers if name not in excluded]

    @property
    def groups(self) -> list[str]:
        added = (name for event in self.escalations for name in event.get("groups", ()))
        return list(dict.fromkeys((*self.request.get("approverGroups", ()), *added)))

    @property
    def open_to_all(self) -> bool:
        return not (self._first_named or self.request.get("approverGroups"))

    def names(self, person: Person) -> bool:
        """Whether the request is put to this person, by name or by group."""
        in_group = not set(self.groups).isdisjoint(person.get("groups", ()))
        return person.get("userId") in self.approvers or (in_group and person.get("userId") not in self.delegates)

    def _has_voted(self, user_id: str | None) -> bool:
        return any(vote.get("by", {}).get("userId") == user_id for vote in self.votes)

    def _check_not_starter(self, user_id: str) -> None:
        if user_id in self.request.get("notBy", ()):
            raise Forbidden(f"'{user_id}' started this run or what led to it, and so may not decide on it")

    def _check_not_handed_on(self, user_id: str) -> None:
        if delegate := self.delegates.get(user_id):
            raise Forbidden(f"'{user_id}' has handed this request to '{delegate}'")

    def check_named(self, person: Person) -> None:
        """Raise Forbidden unless this person may decide on the request."""
        user_id = person.get("userId")
        if user_id is None:
            if self.open_to_all and self.required == 1 and "notBy" not in self.request:
                return
            raise Forbidden(_NEEDS_A_NAME)
        self._check_not_starter(user_id)
        self._check_not_handed_on(user_id)
        if not (self.open_to_all or self.names(person)):
            named = ", ".join((*self.approvers, *(f"the group {group}" for group in self.groups)))
            part = "an approver" if self._is_approval else "an assignee"
            raise Forbidden(f"'{user_id}' is not {part} of this request, which is for: {named}")

    def check_voter(self, person: Person) -> None:
        self.check_named(person)
        if self._has_voted(person.get("userId")):
            raise Conflict(f"'{person['userId']}' has already approved: it waits for others")

    def check_signed(self, *, approved: bool, is_signed: bool) -> None:
        """A rejection allows nothing, so it needs no signature: someone without their key can still stop a payment."""
        if approved and self.request.get("signed") and not is_signed:
            way = "use a passkey in the dashboard, or `sealflow runs approve --sign KEY`"
            raise Forbidden(f"this approval must be signed: {way}")

    def check_may_add_people(self, person: Person) -> None:
        if not self.request.get("allowDelegation", True):
            raise Forbidden("the flow does not allow this request to be passed to anyone else")
        self.check_named(person)

    def delegation(self, by: Person, to: str, comment: str | None) -> RequestDelegated:
        """The event by which `by` hands their part to `to`. Raises Forbidden or Conflict if they may not.

        A part moves and is never copied, so delegation cannot make more voters than there were.
        """
        if (giver := by.get("userId")) is None:
            raise Forbidden(_NEEDS_A_NAME)
        if earlier := self.delegates.get(giver):
            if self._has_voted(earlier) or earlier in self.delegates:
                raise Conflict(f"'{giver}' has handed this request to '{earlier}', who has acted on it")
            if to == earlier:
                raise Conflict(f"'{giver}' has already handed this request to '{to}'")
        else:
            self.check_may_add_people(by)
            self.check_voter(by)
            if to == giver:
                raise Conflict(f"'{giver}' has this request already")
        if to != giver:
            self._check_not_starter(to)
            self._check_not_handed_on(to)
            if self._has_voted(to) or (self.required > 1 and to in self.approvers):
                raise Conflict(f"'{to}' has a vote of their own on this request, and nobody has two")
        event: Event = {"type": "request_delegated", **self._subject, "by": by, "to": to, "comment": comment}
        is_still_named = earlier in Ballot(self.request, [*self.events, event]).approvers
        return cast(RequestDelegated, event | {"withdrawnFrom": None if is_still_named else earlier})

    def stays_open_after(self, *, approved: bool) -> bool:
        """Whether the request is still undecided after one more vote. A single rejection decides it."""
        return approved and len(self.approvals) + 1 < self.required

    # When it is chased. These times follow from public fields alone, so a redacted trace is held to them too.

    @property
    def level(self) -> int:
        """How far up its ladder the request is."""
        return sum("level" in event for event in self.escalations)

    @property
    def due_at(self) -> str | None:
        """When the request becomes overdue."""
        request = self.request
        seconds = request.get("dueAfter") or request.get("escalatesAfter", [0])[0] or request.get("remindEvery")
        return _after(request, seconds) if seconds else request.get("expiresAt")

    @property
    def escalates_at(self) -> str | None:
        remaining = self.request.get("escalatesAfter", ())[self.level :]
        return _after(self.request, remaining[0]) if remaining else None

    @property
    def _last_chase(self) -> Event:
        """The latest reminder or step up the ladder, or else the request."""
        timed = [*self.reminders[-1:], *(event for event in self.escalations if "level" in event)]
        return max(timed, key=lambda event: event["seq"], default=self.request)

    @property
    def reminds_at(self) -> str | None:
        """Counted from the last reminder, so that an outage is followed by one reminder and not by all it missed."""
        if self._last_chase.get("number", 0) >= self.request.get("maxReminders", 0):
            return None
        return _after(self._last_chase, self.request["remindEvery"])

    @property
    def chase_at(self) -> str | None:
        """The time of the next reminder or escalation."""
        return min(filter(None, (self.escalates_at, self.reminds_at)), default=None)

    def _next_escalation(self) -> Event:
        added = self.request["ladder"][self.level]
        kind = "approval_escalated" if self._is_approval else "input_escalated"
        return {"type": kind, "level": self.level + 1, "escalateTo": added["to"], "groups": added["groups"]}

    def _next_reminder(self) -> Event:
        return {"type": "request_reminded", "number": self._last_chase.get("number", 0) + 1}

    def due_chase(self, now: str) -> Chase | None:
        """The event that is due once `chase_at` has come, or None if the request is to expire instead."""
        if self.escalates_at and self.escalates_at <= now:
            return cast(Chase, self._next_escalation() | self._subject)
        if "wakeAt" in self.request and self.request["wakeAt"] <= now:
            return None
        return cast(Chase, self._next_reminder() | self._subject)

    # What may come next

    def check(self, event: Event) -> None:
        """Raises Forbidden or Conflict unless this vote, reminder, escalation or delegation may come next."""
        kind = event["type"]
        if any(event.get(name) != self.request.get(name) for name in ("approvalId", "requestId")):
            raise Conflict("it is about another request")
        naming = self._of("approval_received", "request_delegated", *ESCALATIONS)
        is_hidden = any("redacted" in one for one in (self.request, *naming, event))
        if kind == "approval_received":
            self._check_vote(event, is_hidden)
        elif kind == "request_reminded":
            _check_due(event, self.reminds_at, self._next_reminder(), "no such reminder is due")
        elif kind == "request_delegated":
            if not self.request.get("allowDelegation", True):
                raise Forbidden("the flow does not allow this request to be delegated")
            if not is_hidden:
                expected = self.delegation(event["by"], event["to"], None)
                if event["withdrawnFrom"] != expected["withdrawnFrom"]:
                    raise Conflict("it withdraws the request from someone else than the earlier delegate")
        else:
            self._check_escalation(event, is_hidden)

    def _check_vote(self, event: Event, is_hidden: bool) -> None:
        if bool(event.get("partial")) != self.stays_open_after(approved=event["approved"]):
            raise Conflict(f"the request needs {self.required} approvals, and had {len(self.approvals)}")
        if not is_hidden:
            self.check_voter(event["by"])
            if event.get("digest") != self.request.get("digest"):
                raise Conflict("the request shows something other than what the decision is for: read it again")
            self.check_signed(approved=event["approved"], is_signed=bool(event.get("signature")))

    def _check_escalation(self, event: Event, is_hidden: bool) -> None:
        refusal = "the request does not escalate now, or not to them"
        if "level" in event or not self._is_approval:
            is_readable = self.escalates_at and not ("redacted" in self.request or "redacted" in event)
            expected = self._next_escalation() if is_readable else {"level": self.level + 1}
            _check_due(event, self.escalates_at, expected, refusal)
        elif is_hidden:
            return
        elif "groups" in event:
            raise Conflict(refusal)
        elif "by" in event:
            self.check_may_add_people(event["by"])
        else:
            # Before version 3, `human_approval` wrote its one escalation itself.
            expected = {"escalateTo": self.request.get("escalateTo")}
            _check_due(
                event, self.request.get("expiresAt") if "escalateTo" in self.request else None, expected, refusal
            )


def _check_due(event: Event, due_at: str | None, expected: Event, refusal: str) -> None:
    if due_at is None or event["timestamp"] < due_at or any(event.get(name) != expected[name] for name in expected):
        raise Conflict(refusal)
