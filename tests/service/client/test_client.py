import pytest

from sealflow import Client
from sealflow.flows.errors import Conflict, NotFound, Unavailable
from tests.support.flows import chain, node
from tests.support.people import new_tenant
from tests.support.processes import free_port
from tests.support.triggers import says


@pytest.fixture
async def client(api):
    async with Client(api.url, api.token, tenant=new_tenant(api).tenant) as client:
        yield client


async def test_the_client_saves_runs_resumes_a_stream_and_converses(client):
    await client.save("Echo", says("{{message}}"))
    run = await client.run("echo", {"message": "hi"}, key="once")
    assert (run["output"], await client.start("echo", {"message": "hi"}, key="once")) == ({"reply": "hi"}, run["id"])
    with pytest.raises(Conflict):
        await client.start("echo", {"message": "ho"}, key="once")
    events = [event async for event in client.events(run["id"])]
    assert [event async for event in client.events(run["id"], after=2)] == events[3:]
    assert [event async for event in client.events(run["id"], after=len(events))] == []
    first = await client.chat("echo", "one")
    second = await client.chat("echo", "two", conversation_id=first["conversation_id"])
    assert (second["turn"], second["reply"]) == (2, "two")


async def test_the_client_wakes_one_run_with_an_event_and_cancels_another(client):
    await client.save("gate", chain(node("gate", "wait_for_event", event="go", correlationKey="{{key}}")))
    woken, cancelled = [await client.start("gate", {"key": key}) for key in "ab"]
    await client.publish("go", {"n": 1}, correlation_key="a")
    await client.cancel(cancelled)
    assert (await client.wait(woken))["output"]["data"] == {"n": 1}
    assert (await client.wait(cancelled))["status"] == "cancelled"


async def test_refusals_and_an_outage_are_raised_by_kind(client):
    with pytest.raises(NotFound, match="no flow 'absent'"):
        await client.start("absent")
    await client.save("f", says("x"))
    with pytest.raises(Conflict, match="at version 1"):
        await client.save("f", says("y"), flow="f", base_version=7)
    async with Client(f"http://127.0.0.1:{free_port()}", "token", patience=0.1) as cut_off:
        with pytest.raises(Unavailable):
            await anext(cut_off.events("a-run"))
