"""Reminders, ladders and delegation in real runs, and what replay makes of forged ones."""

import pytest
from msgspec.structs import replace

from sealflow import load_flow, tool
from sealflow.flows.errors import Forbidden
from sealflow.graph import FlowDefinition, HumanInputNode, NodeResult, register_flow
from sealflow.replay.replaying import Diverged, replay
from sealflow.service.access.callers import Caller
from sealflow.service.runs.decisions import Decisions
from sealflow.store.access.users import User
from sealflow.tracing import verify
from tests.support.flows import call, chain, node
from tests.support.runs import audited, eventually, sealed_run
from tests.support.stress.forgery import KEYS, Forgery

pytestmark = pytest.mark.slow
FIELDS = [{"name": "n", "type": "integer"}]


@tool(mutating=True)
def chasing_pay():
    return "paid"


def acting(app, user, role="approver"):
    return Decisions(app.runtime, Caller(user_id=user, roles=(role,)))


async def add_user(app, name, role):
    await app.runtime.services.database.write(User("default", name, roles=(role,)).save)


async def request_with(app, run_id, **wanted):
    async def found():
        waiting = (await app.get(run_id)).waiting_for
        return next((one for one in waiting if wanted.items() <= one.items()), None)

    return await eventually(found)


@pytest.fixture(scope="module")
async def chased(new_app):
    """A sign-off that was escalated twice, reminded of, delegated and approved, with a restart on the way."""
    ladder = [{"to": ["lead"], "timeout": "100ms"}, {"to": ["cfo"], "groups": ["board"]}]
    policy = {"approvers": ["ada"], "timeout": "100ms", "escalations": ladder, "remindEvery": 1, "maxReminders": 1}
    async with new_app() as app:
        run = await app.run(load_flow(chain(call("pay", "chasing_pay"), settings={"signOff": policy})))
        await app.restart()
        await app.wait(run.id)
        request = await request_with(app, run.id, escalationLevel=2, reminders=1)
        await add_user(app, "deputy", "approver")
        await acting(app, "cfo").delegate(request["id"], "deputy", "I am away")
        await app.approve(run.id, user_id="deputy")
        return await sealed_run(app, run.id)


async def test_a_sign_off_is_chased_without_running_its_node(chased):
    assert chased.output == "paid"
    assert [event["escalateTo"] for event in chased.of("approval_escalated")] == [["lead"], ["cfo"]]
    assert len(chased.of("request_reminded")) == len(chased.of("node_resume")) == 1


async def replayed(app, trace):
    await replay(trace, verify(trace, KEYS, allow_redacted=True), app.runtime.services.resources)


async def test_replay_refuses_forged_chasing(app, chased):
    forgeries = [
        ("approval_escalated", {"escalateTo": ["deputy"]}, "does not escalate now"),
        ("approval_escalated", {"groups": ["everyone"]}, "does not escalate now"),
        ("approval_escalated", {"level": 2}, "does not escalate now"),
        ("approval_escalated", {"timestamp": chased.of("approval_required")[0]["timestamp"]}, "does not escalate now"),
        ("request_reminded", {"number": 2}, "no such reminder"),
        ("request_reminded", {"timestamp": chased.of("approval_escalated")[1]["timestamp"]}, "no such reminder"),
        ("request_delegated", {"by": {"userId": "stranger"}}, "not an approver"),
        ("request_delegated", {"to": "other"}, "'deputy' is not an approver"),
        ("approval_received", {"by": {"userId": "cfo"}}, "has handed this request"),
        ("approval_required", {"allowDelegation": False}, "does not allow"),
        ("approval_required", {"escalatesAfter": [0.001, 0.002]}, "other people than the flow allows"),
    ]
    for kind, change, cause in forgeries:
        forgery = Forgery(chased.trace)
        forgery.find(kind).update(change)
        with pytest.raises(Diverged, match=cause):
            await replayed(app, forgery.signed())


async def test_a_trace_replays_with_its_chasing_redacted(app, chased):
    for kind in ("approval_required", "approval_escalated", "request_reminded", "request_delegated"):
        await replayed(app, Forgery(chased.trace).signed(lambda event, kind=kind: event["type"] == kind))


async def test_the_timeout_action_follows_the_last_level_in_each_item_of_a_loop(app):
    ladder = [{"to": ["lead of {{item}}"], "timeout": "50ms"}]
    gate = node("gate", "human_approval", timeout="1s", timeoutAction="approve", escalations=ladder)
    each = node("each", "loop", iterateOver="{{teams}}", concurrency=2)
    run = await sealed_run(app, (await app.run(load_flow(chain(each, gate)), {"teams": ["a", "b"]})).id)
    assert sorted(event["escalateTo"] for event in run.of("approval_escalated")) == [["lead of a"], ["lead of b"]]
    assert [event["output"]["timedOut"] for event in run.of("node_complete", "gate")] == [True, True]


async def test_a_request_for_input_escalates_and_is_delegated(app):
    ask = node("ask", "human_input", fields=FIELDS, assignTo=["ada"], timeout="50ms", escalations=[{"to": ["lead"]}])
    run = await app.run(load_flow(chain(ask)))
    request = await request_with(app, run.id, waitingForUsers=["ada", "lead"])
    await add_user(app, "bo", "runner")
    described = (await acting(app, "lead", "viewer").delegate(request["id"], "bo")).describe()
    assert (described["waitingForUsers"], described["providedBy"]) == (["ada", "bo"], None)
    with pytest.raises(Forbidden):
        await acting(app, "lead", "viewer").answer(run.id, request["id"], {"n": 1})
    await acting(app, "bo", "runner").answer(run.id, request["id"], {"n": 2})
    assert (await sealed_run(app, run.id)).output["providedBy"] == "bo"


class Ask(HumanInputNode):
    def get_input_schema(self, ctx):
        return {"type": "object"}

    def get_assignees(self, ctx):
        return [ctx.input_data["handler"]]

    def process_input(self, ctx, human_input):
        return NodeResult(human_input)


async def test_a_human_input_node_names_who_answers_and_how_they_are_chased(app):
    async def started(name, **chasing):
        ask = Ask()
        ask.chasing = chasing
        register_flow(FlowDefinition(name=name, entry_node="ask", nodes={"ask": ask}))
        return await app.run(name, {"handler": "ada"})

    run = await started("chasing_asks")
    request = await request_with(app, run.id, assignTo=["ada"])
    with pytest.raises(Forbidden):
        await acting(app, "bo", "editor").answer(run.id, request["id"], {})
    await acting(app, "ada").answer(run.id, request["id"], {"n": 1})
    assert (await sealed_run(app, run.id)).output == {"ask": {"n": 1}}

    run = await started("chasing_lapses", timeout="50ms", escalations=[{"to": ["lead"], "timeout": "50ms"}])
    run = await sealed_run(app, run.id)
    assert (run.error, len(run.of("input_escalated"))) == ("nobody answered within 0.1 s", 1)
    assert "remind_evry" in (await started("chasing_misspelt", remind_evry="1h")).error


async def test_a_run_of_the_single_escalation_goes_on_and_replays(app):
    gate = node("gate", "human_approval", approvers=["ada"], timeout=1, timeoutAction="escalate", escalateTo=["boss"])
    document = load_flow(chain(gate))
    nodes = tuple(replace(one, version=2) if one.id == "gate" else one for one in document.graph.nodes)
    run = await app.run(replace(document, graph=replace(document.graph, nodes=nodes)))
    await request_with(app, run.id, escalatedTo=["boss"])
    assert (await audited(app, await app.get(run.id))).of("wait_start")
    await app.approve(run.id, user_id="boss")
    assert (await sealed_run(app, run.id)).output["approvedBy"] == "boss"
