import asyncio
import random

import pytest

from sealflow import InvalidFlow, InvalidInput, Sealflow, load_flow, tool
from sealflow.flows.errors import Conflict, Forbidden
from sealflow.flows.placeholders import PLACEHOLDER
from tests.support.flows import call, chain, flow, node
from tests.support.runs import audited, eventually


@tool
def people_echo(value=None):
    return value


def gate(node_id="gate", **settings):
    return node(node_id, "human_approval", **settings)


def two_ways(**settings):
    nodes = [gate(**settings), call("yes", "people_echo", {"value": "yes"}), call("no", "people_echo", {"value": "no"})]
    return flow(nodes, "start>gate gate>yes@approved gate>no@rejected")


async def ended(app: Sealflow, run_id):
    async for _ in app.events(run_id):
        pass
    return await audited(app, await app.get(run_id))


async def test_an_approval_takes_one_branch_and_a_rejection_the_other(app, run_flow):
    document = two_ways(approvers=["ada"], message="Refund {{input.amount}}?")
    first, second = await run_flow(document, {"amount": 40}), await run_flow(document, {"amount": 41})
    assert first.status == "awaiting_approval"
    assert first.of("approval_required")[0]["message"] == "Refund 40?"
    await app.approve(first.id, "fine", user_id="ada")
    await app.reject(second.id, "too much", user_id="ada")
    first, second = await ended(app, first.id), await ended(app, second.id)
    assert (first.output, second.output) == ("yes", "no")
    assert {"approved": True, "approvedBy": "ada", "comment": "fine"}.items() <= first.output_of("gate").items()
    assert {"approved": False, "rejectedBy": "ada", "reason": "too much"}.items() <= second.output_of("gate").items()


async def test_a_rejection_with_nowhere_to_go_fails_the_run(app, run_flow):
    run = await run_flow(chain(gate(), call("after", "people_echo")))
    await app.reject(run.id, "no", user_id="bo")
    run = await ended(app, run.id)
    assert (run.status, run.error) == ("failed", "the request was rejected by bo: no")
    assert not run.of("node_start", "after")


async def test_a_quorum_needs_different_named_people(app, run_flow):
    run = await run_flow(two_ways(approvers=["ada", "bo", "cy"], requiredCount=2))
    await app.approve(run.id, user_id="ada")
    with pytest.raises(Conflict, match="already approved"):
        await app.approve(run.id, user_id="ada")
    for stranger in ("mallory", None):
        with pytest.raises(Forbidden):
            await app.approve(run.id, user_id=stranger)
    assert (await app.get(run.id)).waiting_for[0]["approvalProgress"] == "1/2"
    await app.approve(run.id, user_id="cy")
    approvals = (await ended(app, run.id)).output_of("gate")["approvals"]
    assert [one["userId"] for one in approvals] == ["ada", "cy"]


async def test_a_blank_approver_does_not_open_the_gate_to_everyone(run_flow):
    run = await run_flow(two_ways(approvers=["{{input.manager || ''}}"]))
    assert run.status == "failed" and "blank" in run.error


@pytest.mark.slow
async def test_each_deadline_action_happens_by_itself(app):
    documents = [two_ways(timeout=1, timeoutAction=action) for action in ("approve", "reject")]
    fields = [{"name": "n", "type": "integer", "default": "7", "required": True}]
    documents += [
        chain(node("ask", "human_input", fields=fields, timeout=1, timeoutAction=action))
        for action in ("use_default", "fail")
    ]
    runs = [await app.start(load_flow(document)) for document in documents]
    approved, rejected, defaulted, failed = [await ended(app, run_id) for run_id in runs]
    assert (approved.output, rejected.output, defaulted.output["values"]) == ("yes", "no", {"n": 7})
    assert failed.error == "nobody answered within 1 s"


@pytest.mark.slow
async def test_escalation_adds_approvers_and_keeps_the_request_and_its_votes(app, run_flow):
    settings = {"timeout": 1, "timeoutAction": "escalate", "escalateTo": ["boss"], "requiredCount": 2}
    run = await run_flow(two_ways(approvers=["ada", "bo"], **settings))
    await app.approve(run.id, user_id="ada")

    async def escalated():
        return (await app.get(run.id)).waiting_for[0]["escalatedTo"]

    assert await eventually(escalated) == ["boss"]
    await app.approve(run.id, request=run.of("approval_required")[0]["approvalId"], user_id="boss")
    assert (await ended(app, run.id)).output == "yes"


async def test_parallel_gates_each_get_their_own_answer_and_join_once(app):
    nodes = [gate("left"), gate("right"), node("join", "merge")]
    both = load_flow(flow(nodes, "start>left start>right left>join right>join"))

    async def once(number):
        run = await app.run(both)
        assert len({request["id"] for request in run.waiting_for}) == 2
        await asyncio.gather(*(app.approve(run.id, f"{side} {number}", request=side) for side in ("left", "right")))
        run = await ended(app, run.id)
        assert {side: run.output[side]["comment"] for side in run.output} == {
            side: f"{side} {number}" for side in ("left", "right")
        }
        assert len(run.of("node_start", "join")) == 1

    await asyncio.gather(*map(once, range(50)))


async def test_of_racing_decisions_exactly_one_counts(app):
    document, chance = load_flow(two_ways()), random.Random(5)

    async def decide(act, run):
        await asyncio.sleep(chance.random() / 200)
        await act(run.id, request=run.waiting_for[0]["id"])

    async def race():
        run = await app.run(document)
        outcomes = await asyncio.gather(decide(app.approve, run), decide(app.reject, run), return_exceptions=True)
        assert sorted(isinstance(outcome, Conflict) for outcome in outcomes) == [False, True]
        run = await ended(app, run.id)
        assert len(run.of("approval_received")) == 1
        assert run.output == ("yes" if outcomes[0] is None else "no")

    await asyncio.gather(*(race() for _ in range(20)))


FORM = [
    {"name": "amount", "type": "number", "required": True, "validation": {"min": 1}},
    {"name": "urgent", "type": "boolean", "default": False},
    {"name": "size", "type": "select", "options": ["S", {"value": "L", "label": "Large"}]},
    {"name": "note"},
    {"name": "pin", "type": "password"},
]


async def test_a_wrong_answer_is_refused_by_field_and_the_run_goes_on_waiting(app, run_flow):
    run = await run_flow(chain(node("ask", "request_data", fields=FORM)))
    for wrong, fields in (
        ({"amount": " "}, ["amount"]),
        ({"amount": "NaN", "urgent": "maybe", "size": "XL"}, ["amount", "size", "urgent"]),
        ({"amount": 0}, ["amount"]),
        ({"amount": 1, "urgnet": True}, ["urgnet"]),
    ):
        with pytest.raises(InvalidInput) as refusal:
            await app.answer(run.id, wrong)
        assert sorted(problem.field for problem in refusal.value.problems) == fields
    assert (await app.get(run.id)).status == "awaiting_input"
    await app.answer(run.id, {"amount": "9007199254740993", "size": "L", "note": 5, "pin": "open sesame"}, user_id="bo")
    run = await ended(app, run.id)
    values = {"amount": 9007199254740993, "urgent": False, "size": "L", "note": "5"}
    assert PLACEHOLDER.fullmatch(run.output["values"].pop("pin"))
    assert (run.output["values"], run.output["providedBy"]) == (values, "bo")
    assert b"sesame" not in run.trace


def test_a_default_answer_must_be_complete():
    with pytest.raises(InvalidFlow, match="'amount' needs a default"):
        load_flow(chain(node("ask", "human_input", fields=FORM, timeoutAction="use_default")))


async def test_of_decisions_that_race_in_two_processes_exactly_one_counts(app, temporal):
    async with Sealflow(app.data_dir, settings=app.settings) as other:
        for _ in range(5):
            run = await app.run(load_flow(two_ways()))
            request = run.waiting_for[0]["id"]
            racing = other.approve(run.id, request=request), app.reject(run.id, request=request)
            approval, rejection = await asyncio.gather(*racing, return_exceptions=True)
            assert isinstance(approval, Conflict) != isinstance(rejection, Conflict)
            assert (await ended(app, run.id)).output == ("yes" if approval is None else "no")
