"""The rules of reminders, escalation and delegation, on events alone."""

import random
from contextlib import suppress

import pytest
from pydantic import ValidationError

from sealflow.flows.chasing import Chasing
from sealflow.flows.errors import Conflict, Forbidden
from sealflow.flows.scheduler.approvals import Ballot

LADDER = [{"to": ["lead"], "timeout": "1d"}, {"groups": ["board"]}]


def day(number, hour=0):
    return f"2030-01-{number:02}T{hour:02}:00:00.000Z"


def opened(chasing=None, **fields):
    request = {"type": "approval_required", "seq": 0, "unit": "u", "approvalId": "a", "timestamp": day(1)}
    return Ballot(request | Chasing.model_validate(chasing or {}).as_request_fields() | fields, [])


def add(ballot, event, at=None):
    event = {**event, "seq": len(ballot.events) + 1, "timestamp": at or day(1)}
    ballot.check(event)
    ballot.events.append(event)
    return event


def hand(ballot, giver, to, groups=()):
    return add(ballot, ballot.delegation({"userId": giver, "groups": groups}, to, None))


def approve(ballot, user, groups=()):
    vote = {"type": "approval_received", "approvalId": "a", "approved": True, "by": {"userId": user, "groups": groups}}
    add(ballot, vote | {"partial": ballot.stays_open_after(approved=True)})


def test_a_request_for_signatures_takes_no_approval_without_one_but_any_rejection():
    vote = {"type": "approval_received", "approvalId": "a", "by": {"userId": "ada"}}
    with pytest.raises(Forbidden, match="must be signed"):
        approve(opened(signed=True), "ada")
    add(opened(signed=True), vote | {"approved": False})
    add(ballot := opened(signed=True), vote | {"approved": True, "signature": {"type": "ssh"}})
    assert ballot.approved


def test_each_level_has_its_own_deadline_and_reminders():
    ballot = opened(
        {"timeout": "2d", "escalations": LADDER, "remindEvery": "10h", "maxReminders": 2}, approvers=["ada"]
    )
    while due := ballot.chase_at:
        add(ballot, ballot.due_chase(due), due)
    assert [(event["timestamp"], event.get("number") or f"level {event['level']}") for event in ballot.events] == [
        *((day(1, 10), 1), (day(1, 20), 2), (day(3), "level 1")),
        *((day(3, 10), 1), (day(3, 20), 2), (day(4), "level 2")),
        *((day(4, 10), 1), (day(4, 20), 2)),
    ]
    assert (ballot.approvers, ballot.groups, ballot.due_at) == (["ada", "lead"], ["board"], day(3))


def test_an_outage_is_followed_by_one_reminder_and_by_none_past_the_deadline():
    ballot = opened({"remindEvery": "1h"}, wakeAt=day(9))
    add(ballot, ballot.due_chase(day(5)), day(5))
    assert (ballot.chase_at, ballot.due_chase(day(9))) == (day(5, 1), None)


@pytest.mark.parametrize(
    ("chasing", "cause"),
    [
        ({"escalations": LADDER}, "never reached"),
        ({"timeout": 5, "escalations": LADDER[::-1]}, "never reached"),
        ({"timeout": 5, "escalations": [{"timeout": 5}]}, "needs `to` or `groups`"),
        ({"timeout": 5, "escalations": [{"to": ["a"], "after": 5}]}, "after"),
        ({"remindEvery": "soon"}, "no duration"),
    ],
)
def test_settings_that_cannot_work_are_refused(chasing, cause):
    with pytest.raises(ValidationError, match=cause):
        Chasing.model_validate(chasing)


@pytest.mark.parametrize(
    ("to", "cause"),
    [("owner", "started this run"), ("bo", "vote of their own"), ("cy", "vote of their own"), ("ada", "already")],
)
def test_a_request_is_not_handed_to_someone_who_may_not_use_it(to, cause):
    ballot = opened(approvers=["ada", "bo", "cy"], requiredCount=3, notBy=["owner"])
    approve(ballot, "cy")
    with pytest.raises((Conflict, Forbidden), match=cause):
        hand(ballot, "ada", to)


def test_a_delegation_can_be_changed_or_taken_back_until_the_delegate_acts():
    ballot = opened(approvers=["ada", "bo"], requiredCount=2)
    hand(ballot, "ada", "typo")
    assert (hand(ballot, "ada", "ada")["withdrawnFrom"], ballot.awaited) == ("typo", ["ada", "bo"])
    hand(ballot, "ada", "cy")
    hand(ballot, "ada", "di")
    for user in ("ada", "typo", "cy"):
        with pytest.raises(Forbidden):
            approve(ballot, user)
    approve(ballot, "di")
    for to in ("ada", "cy"):
        with pytest.raises(Conflict, match="has acted on it"):
            hand(ballot, "ada", to)


def test_no_sequence_of_delegations_makes_more_votes_than_there_were_voters():
    chance, people, most = random.Random(1), ["ada", "bo", "owner", "x", "y", "z"], 0
    for _ in range(200):
        ballot = opened(approvers=["ada", "owner"], approverGroups=["finance"], requiredCount=3, notBy=["owner"])
        for _ in range(60):
            user = chance.choice(people)
            groups = ["finance"] if user == "bo" else []
            with suppress(Conflict, Forbidden):
                if chance.random() < 0.15:
                    approve(ballot, user, groups)
                else:
                    hand(ballot, user, chance.choice(people), groups)
        assert "owner" not in [vote["by"]["userId"] for vote in ballot.votes]
        most = max(most, len(ballot.votes))
    assert most == 2
