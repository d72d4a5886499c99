"""Who may not decide on a run, because they started it or something that it continues."""

import pytest
from msgspec.structs import replace

from sealflow import load_flow, tool
from sealflow.flows.model import Flow
from sealflow.replay.replaying import Diverged, replay
from sealflow.service.access.callers import Caller
from sealflow.service.runs.runtime import Origin
from sealflow.tracing import verify
from tests.support.flows import call, chain, node
from tests.support.people import new_tenant, signed_in
from tests.support.runs import eventually
from tests.support.stand_ins.models import model_server
from tests.support.stress.forgery import Forgery
from tests.support.triggers import replayed, runs_of, triggered

FINANCE = {"approverGroups": ["finance"]}
ASKS = [node(name, "llm_completion", prompt="Hello") for name in ("first", "second")]
SPENT = {"maxTokens": 1, "onExceeded": "ask"}


@tool(mutating=True)
def wire_money():
    return "paid"


def gated(**who):
    return chain(node("gate", "human_approval", **who))


def signed_off(**who):
    return chain(call("gate", "wire_money"), settings={"signOff": who})


def budgeted(**who):
    return chain(*ASKS, settings={"budget": SPENT | who})


@pytest.fixture
async def finance(api, settings):
    """Four users who may each start runs and approve them."""
    tenant = new_tenant(api)
    async with model_server("Hi") as model:
        await settings(**model.settings)
        yield [await signed_in(tenant, name, "admin", groups=["finance"]) for name in ("ada", "bo", "cy", "di")]


async def approval_by(client, run_id):
    """The status of the reply."""

    async def waiting():
        return (await client.execution(run_id))["waiting_for"]

    (request,) = await eventually(waiting)
    return (await client.send("POST", f"/api/workflows/approvals/{request['id']}/approve", {})).status


async def only_the_last_decides(app, people, run_id):
    assert [await approval_by(person, run_id) for person in people] == [403] * (len(people) - 1) + [200]
    assert (await people[0].finished(run_id))["status"] == "completed"
    await replayed(app, people[0], run_id)


@pytest.mark.parametrize("asking", [gated, signed_off, budgeted])
async def test_a_group_excludes_the_starter_unless_the_flow_allows_them(app, finance, asking):
    ada, bo = finance[:2]
    await only_the_last_decides(app, [ada, bo], await ada.start(await ada.save(asking(**FINANCE))))
    for who in (FINANCE | {"allowSelfApproval": True}, {"approvers": ["ada"]}):
        await only_the_last_decides(app, [ada], await ada.start(await ada.save(asking(**who))))


@pytest.mark.parametrize(("stated", "deciders"), [({}, 2), ({"allowSelfApproval": True}, 1)])
async def test_so_does_that_of_a_tenants_budget(app, finance, stated, deciders):
    ada = finance[0]
    await ada.ok("PUT", "/api/admin/settings", {"runBudget": SPENT | FINANCE | stated})
    await only_the_last_decides(app, finance[:deciders], await ada.start(await ada.save(chain(*ASKS))))


async def test_the_publisher_of_an_event_is_a_starter_all_down_a_chain_of_finished_runs(app, finance):
    ada, bo, cy, _ = finance
    await bo.save(triggered("event", event="claimed"), "intake")
    last = await cy.save(triggered("workflow_finished", gated(**FINANCE), sourceWorkflowSlug="intake"))
    await ada.ok("POST", "/api/events", {"name": "claimed"})
    (run,) = await eventually(lambda: runs_of(cy, last))
    await only_the_last_decides(app, finance, run["id"])


@pytest.mark.parametrize("asking", [gated, signed_off])
async def test_the_starters_of_a_forks_ancestors_cannot_decide_on_it(app, finance, asking):
    run_id = await finance[0].start(await finance[0].save(asking(**FINANCE)))
    for starter in finance[1:3]:
        path = f"/api/workflows/executions/{run_id}"
        assert await approval_by(finance[0], run_id) == 403
        await starter.ok("POST", f"{path}/cancel")
        await starter.finished(run_id)
        run_id = (await starter.ok("POST", f"{path}/fork", {"nodeId": "gate"}))["executionId"]
    await only_the_last_decides(app, finance, run_id)


async def start_directly(app, client, flow, **facts):
    tenant = (await client.ok("GET", "/api/me"))["tenant"]
    return (await app.runtime.start(Caller(tenant, "ada"), flow, {}, Origin(facts=facts))).id


async def test_a_flow_that_was_compiled_under_the_earlier_default_keeps_it(app, finance):
    stored = replace(load_flow(signed_off()), rules={"signOff": FINANCE})
    await only_the_last_decides(
        app, finance[:1], await start_directly(app, finance[0], Flow.from_attachment(stored.attachment))
    )


@pytest.mark.parametrize("asking", [gated, signed_off])
async def test_replay_refuses_a_vote_of_an_earlier_starter_whom_the_request_left_out(app, finance, asking):
    run_id = await start_directly(app, finance[0], load_flow(asking(**FINANCE)), earlierStarters=["bo"])
    await only_the_last_decides(app, finance[:3], run_id)
    forgery, services = Forgery(await finance[0].trace(run_id)), app.runtime.services
    forgery.find("execution_start")["earlierStarters"] = ["cy"]
    with pytest.raises(Diverged):
        await replay(forgery.signed(), verify(forgery.signed(), services.keys), services.resources)
