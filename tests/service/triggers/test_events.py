import asyncio

import pytest

from tests.support.flows import chain, node
from tests.support.people import new_tenant
from tests.support.runs import eventually
from tests.support.triggers import ended_runs, reaches, replayed, runs_of, says, triggered


@pytest.fixture
def api(api):
    return new_tenant(api)


def publish(api, name, data=None, **fields):
    return api.ok("POST", "/api/events", {"name": name, "data": data, **fields})


def waits(node_id="gate", **data):
    return node(node_id, "wait_for_event", event="paid", correlationKey="{{trigger.order}}", **data)


async def refusals_of(api, flow):
    async def listed():
        return [one["error"] for one in (await api.ok("GET", f"/api/workflows/{flow}/refusals"))["refusals"]]

    return await eventually(listed)


async def test_an_event_starts_the_flows_whose_name_and_filter_it_matches_once(api):
    gold = await api.save(triggered("event", event="order.paid", filter={"customer.tier": ["gold"], "rush": True}))
    every = await api.save(triggered("event", event="order.*"))
    elsewhere = new_tenant(api)
    foreign = await elsewhere.save(triggered("event", event="order.*"))
    data = {"customer": {"tier": "gold"}, "rush": True}
    replies = await asyncio.gather(*(publish(api, "order.paid", data, id="1") for _ in range(3)))
    assert sorted(reply["duplicate"] for reply in replies) == [False, True, True]
    assert replies[0]["executions"] == replies[1]["executions"] == replies[2]["executions"]
    await publish(api, "order.paid", data | {"rush": 1})
    await publish(api, "refund.paid", data)
    (run,) = await ended_runs(api, gold, 1)
    assert (run["output"], run["trigger_type"], run["trigger_data"]["id"]) == (data, "event", "1")
    assert [len(await runs_of(*one)) for one in ((api, gold), (api, every), (elsewhere, foreign))] == [1, 2, 0]


async def test_cloudevents_are_taken_in_every_mode_and_told_apart_by_source_and_id(api):
    flow = await api.save(triggered("event", event="com.shop.paid"))
    event = {"specversion": "1.0", "type": "com.shop.paid", "source": "/a", "id": "1"}
    await api.ok(
        "POST", "/api/events", event | {"data": {"n": 1}}, headers={"Content-Type": "application/cloudevents+json"}
    )
    batch = [event | {"data": {"n": "repeat"}}, event | {"source": "/b", "data_base64": "eyJuIjogMn0="}]
    await api.ok("POST", "/api/events", batch, headers={"Content-Type": "application/cloudevents-batch+json"})
    headers = {f"ce-{name}": value for name, value in (event | {"id": "2"}).items()}
    await api.ok("POST", "/api/events", {"n": 3}, headers=headers)
    assert [run["input"] for run in await ended_runs(api, flow, 3)] == [{"n": 1}, {"n": 2}, {"n": 3}]
    assert (await api.send("POST", "/api/events", {"data": {}})).status == 400


async def test_an_event_that_its_flow_refuses_is_reported_to_the_publisher_and_the_owner(api):
    definition = triggered("event", event="x")
    definition["nodes"][0]["data"]["inputs"] = [{"name": "id", "required": True}]
    flow = await api.save(definition)
    (refusal,) = (await publish(api, "x"))["refusals"]
    assert "'id' is required" in refusal["error"]
    assert await refusals_of(api, flow) == [refusal["error"]]


async def test_each_run_gets_its_own_event_whether_that_comes_before_with_or_after_the_wait(app, api):
    flow = await api.save(chain(waits()))

    async def order(number):
        event = publish(api, "paid", {"n": number}, correlationKey=number)
        if number % 3 == 0:
            await event
        run = await api.start(flow, {"order": number})
        if number % 3 == 1:
            await reaches(api, run, "waiting")
        if number % 3:
            await event
        return await api.finished(run)

    runs = await asyncio.gather(*map(order, range(18)))
    assert [run["output"]["data"] for run in runs] == [{"n": number} for number in range(18)]
    assert "event_received" in [event["type"] for event in await replayed(app, api, runs[1]["id"])]


async def test_waits_in_a_row_take_one_event_each_in_order(api):
    reply = node("end", "end", reply="{{steps.first.output}} {{steps.second.output}}")
    flow = await api.save(chain(waits("first"), waits("second"), reply))
    for word in ("one", "two", "three"):
        await publish(api, "paid", word, correlationKey="7")
    assert (await api.finished(await api.start(flow, {"order": 7})))["output"] == {"reply": "one two"}


async def test_a_wait_times_out_despite_old_and_foreign_events(app, api):
    flow = await api.save(chain(waits(timeoutSeconds=0.6, lookBackSeconds=0)))
    await publish(api, "paid", correlationKey="7")
    await publish(api, "unrelated")
    run = await api.start(flow, {"order": 7})
    await publish(new_tenant(api), "paid", correlationKey="7")
    assert "no event 'paid' came for '7'" in (await api.finished(run))["error"]
    await replayed(app, api, run)


async def test_a_finished_run_starts_the_flows_that_wait_for_its_outcome(api):
    source = await api.save(chain(node("read", "parse_json", input="{{text}}")), "Source")
    followers = {
        status: await api.save(triggered("workflow_finished", sourceWorkflowSlug="source", matchStatus=status))
        for status in ("completed", "failed", "any")
    }
    good, bad = [await api.finished(await api.start(source, {"text": text})) for text in ("[1]", "[")]
    await ended_runs(api, followers["any"], 2)
    (after_good,), (after_bad,) = [await ended_runs(api, followers[status], 1) for status in ("completed", "failed")]
    assert after_good["input"] == {
        "sourceExecutionId": good["id"],
        "sourceWorkflowId": source,
        "sourceWorkflowSlug": "source",
        "sourceStatus": "completed",
        "sourceOutput": good["output"],
    }
    assert (after_bad["input"]["sourceExecutionId"], after_bad["input"]["sourceError"]) == (bad["id"], bad["error"])


async def test_flows_that_follow_each_other_in_a_ring_go_round_once(api):
    ring = {
        name: await api.save(triggered("workflow_finished", says(name), sourceWorkflowSlug=before), name)
        for name, before in ("ac", "ba", "cb")
    }
    await api.start(ring["a"])
    (refusal,) = await refusals_of(api, ring["a"])
    assert "never end" in refusal
    assert [len(await runs_of(api, flow)) for flow in ring.values()] == [1, 1, 1]


async def test_only_a_star_is_special_in_an_events_name(api):
    await api.save(triggered("event", event="row[0].*?"))
    for name, started in (("row[0].saved?", 1), ("row0.saved!", 0)):
        assert len((await api.ok("POST", "/api/events", {"name": name}))["executions"]) == started
