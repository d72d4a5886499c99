"""Quick runs of one flow share a workflow, and any other run gets its own."""

import asyncio

import pytest
from temporalio.service import RPCError

from sealflow import load_flow, tool
from sealflow.service.temporal import sharing
from tests.support.flows import call, chain, node
from tests.support.processes import Server
from tests.support.runs import audited, eventually, sealed_run

gates = {}


@tool
async def shared_step(hold: str = "") -> str:
    if hold:
        await gates.setdefault(hold, asyncio.Event()).wait()
    return "done"


STEP = call("step", "shared_step")


@pytest.fixture
def patient(monkeypatch):
    """However slow this machine is, a host stays open, and its guests are not handed over for their time."""
    for name in ("_OPEN_SECONDS", "_SUCCESSOR_SECONDS", "_IDLE_SECONDS", "LOCAL_SECONDS"):
        monkeypatch.setattr(sharing, name, 60)


async def has_workflow(app, run_id):
    try:
        await (await app.runtime.worker()).client.get_workflow_handle(f"default/{run_id}").describe()
    except RPCError:
        return False
    return True


async def with_a_host(app, document):
    """A run that was held up for a second has left its local activity, and is no host."""
    flow = load_flow(document)

    async def next_run_is_a_guest():
        return not await has_workflow(app, (await app.run(flow)).id)

    await eventually(next_run_is_a_guest)
    return flow


async def test_quick_runs_have_no_workflow_and_whole_traces(app, patient):
    flow = await with_a_host(app, chain(STEP))
    for run in await asyncio.gather(*(app.run(flow) for _ in range(8))):
        assert (await audited(app, run)).output == "done" and not await has_workflow(app, run.id)
    other = await app.run(load_flow(chain(STEP, name="another flow")))
    assert await has_workflow(app, other.id)


@pytest.mark.parametrize("how", ["setting", "fuse"])
async def test_sharing_can_be_turned_off(app, settings, patient, how):
    if how == "setting":
        await settings(SEALFLOW_SHARE_WORKFLOWS="false")
    flow = load_flow(chain(STEP, settings={"fuse": how != "fuse"}))
    for _ in range(3):
        assert await has_workflow(app, (await app.run(flow)).id)


async def test_a_guest_that_waits_gets_its_own_workflow(app, patient):
    flow = await with_a_host(app, chain(node("nap", "wait", duration="{{seconds || 0}}", unit="seconds")))
    run_id = await app.start(flow, {"seconds": 1000})
    await eventually(lambda: has_workflow(app, run_id))
    await app.cancel(run_id)
    assert await (await app.runtime.worker()).client.get_workflow_handle(f"default/{run_id}").result() == "cancelled"


async def test_a_slow_guest_is_handed_over_without_a_second_attempt(app, patient, monkeypatch):
    flow = await with_a_host(app, chain(STEP))
    monkeypatch.setattr(sharing, "LOCAL_SECONDS", 0.05)
    run_id = await app.start(flow, {"hold": (name := str(id(app)))})
    await eventually(lambda: has_workflow(app, run_id))
    (await eventually(lambda: gates.get(name))).set()
    run = await sealed_run(app, run_id)
    assert run.output == "done" and not run.of("node_resume")


async def test_a_guest_can_be_cancelled(app, patient):
    run_id = await app.start(await with_a_host(app, chain(STEP)), {"hold": (name := f"{id(app)} cancelled")})
    await eventually(lambda: name in gates)
    await app.cancel(run_id)
    assert (await sealed_run(app, run_id)).status == "cancelled"


async def test_a_host_closes_and_its_workflow_ends_with_its_own_runs_outcome(app):
    run = await app.run(load_flow(chain(STEP)))
    assert await (await app.runtime.worker()).client.get_workflow_handle(f"default/{run.id}").result() == "completed"


async def test_guests_outlive_a_kill(tmp_path, bank):
    document = chain(bank.request("pay", "{{name}}"))
    async with Server(tmp_path / "data") as server:
        flow_id = await server.api.save(document)
        await server.api.finished(await server.api.start(flow_id, {"name": "first"}))
        bank.behave = lambda name, tries: "ok" if tries else "hang"
        names = [f"guest-{number}" for number in range(5)]
        runs = await asyncio.gather(*(server.api.start(flow_id, {"name": name}) for name in names))
        await eventually(lambda: all(bank.keys[name] for name in names))
        await server.restart()
        assert [(await server.api.finished(run_id))["status"] for run_id in runs] == ["completed"] * 5
    assert all(len(bank.keys[name]) == 2 and len(set(bank.keys[name])) == 1 for name in names)
