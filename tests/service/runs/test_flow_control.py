import asyncio
from datetime import timedelta

import pytest

from sealflow import Client, Sealflow, load_flow
from sealflow.flows.errors import Invalid, InvalidFlow, QueueFull
from tests.support.flows import chain, node
from tests.support.runs import events_in, eventually, sealed_run

BY_CUSTOMER = {"key": "{{trigger.customer}}", "limit": 1}


def gated(**settings):
    return load_flow(chain(node("gate", "human_approval"), settings=settings))


async def at_the_gate(app, expected):
    """Waits until these runs ask for their approval, and demands that no other does."""

    async def asking():
        runs = {run["id"] for run in await app.list_runs(status="awaiting_approval")}
        return runs >= set(expected) and runs

    assert await eventually(asking) == set(expected)


async def finish(app, run_id):
    await app.approve(run_id)
    assert (await sealed_run(app, run_id)).status == "completed"


async def test_a_keys_runs_take_turns_across_processes_and_hold_up_no_other_key(app):
    claims = gated(concurrency=BY_CUSTOMER)
    async with Sealflow(app.data_dir, settings=app.settings) as other:
        first, second, cancelled, last = [await side.start(claims, {"customer": 7}) for side in (app, other, app, app)]
        free = await other.start(claims, {"customer": 8})
        await at_the_gate(app, [first, free])
        await app.cancel(cancelled)
        await finish(app, first)
        await at_the_gate(app, [second, free])
        await app.cancel(second)
        await at_the_gate(app, [last, free])


async def test_priority_orders_the_queue_within_a_key_and_among_keys_also_after_a_restart(app):
    claims = gated(concurrency=BY_CUSTOMER, maxConcurrentRuns=1)
    holder = await app.start(claims, {"customer": "a"})
    await at_the_gate(app, [holder])
    asked = [("b", 0), ("a", -1), ("c", 3), ("b", 5)]
    plain, lowest, high, highest = [await app.start(claims, {"customer": key}, priority=rank) for key, rank in asked]
    await app.restart()
    for run_id in (holder, highest, high, plain, lowest):
        await at_the_gate(app, [run_id])
        await finish(app, run_id)


async def test_a_full_backlog_refuses_only_its_own_key(app, settings):
    await settings(SEALFLOW_MAX_QUEUED_RUNS="2")
    claims, admitted = gated(concurrency=BY_CUSTOMER | {"limit": 2}), []
    for _ in range(2):
        admitted.append(await app.start(claims, {"customer": "busy"}))
        await at_the_gate(app, admitted)
    for _ in range(2):
        await app.start(claims, {"customer": "busy"})
    await at_the_gate(app, [*admitted, await app.start(claims, {"customer": "calm"})])
    with pytest.raises(QueueFull, match="with this key"):
        await app.start(claims, {"customer": "busy"})


async def test_a_delayed_run_starts_no_sooner_and_holds_no_place_meanwhile(api, app):
    flow_id = await api.save(chain(settings={"concurrency": BY_CUSTOMER}))
    async with Client(api.url, api.token, tenant="default") as client:
        next_week = await client.start(flow_id, {"customer": 1}, delay=timedelta(days=7))
        soon, overdue = await asyncio.gather(
            client.run(flow_id, {"customer": 1}, delay="300ms"),
            client.run(flow_id, {"customer": 1}, start_at="2020-01-01T00:00+02:00"),
        )
    events = {event["type"]: event for event in (await sealed_run(app, soon["id"])).events}
    assert events["execution_admitted"]["timestamp"] >= events["execution_start"].get("startAt", "")
    assert "startAt" in events_in(await api.trace(next_week))[0]
    assert "startAt" not in events_in(await api.trace(overdue["id"]))[0]
    assert (await app.get(next_week)).status == "pending"
    await app.cancel(next_week)
    assert (await sealed_run(app, next_week)).status == "cancelled"


async def test_a_fork_waits_for_its_key_like_any_run(app, api):
    claims = gated(concurrency=BY_CUSTOMER)
    parent = (await app.run(claims, {"customer": 1})).id
    await finish(app, parent)
    holder = (await app.run(claims, {"customer": 1})).id
    fork = (await api.ok("POST", f"/api/workflows/executions/{parent}/fork", {"nodeId": "gate"}))["executionId"]
    await at_the_gate(app, [holder, (await app.run(claims, {"customer": 2})).id])
    await finish(app, holder)
    assert (await app.wait(fork)).status == "awaiting_approval"


async def test_a_key_without_a_value_and_a_bad_start_are_refused(app):
    claims = gated(concurrency=BY_CUSTOMER)
    for run_input in ({}, {"customer": None}, {"customer": ""}, {"customer": {"id": 1}}):
        with pytest.raises(Invalid, match=r"concurrency key reads 'trigger\.customer'"):
            await app.start(claims, run_input)
    for options, cause in (
        ({"delay": "soon"}, "no duration"),
        ({"delay": 1, "start_at": "2030-01-01"}, "either"),
        ({"start_at": "9999-12-31T23:59-05:00"}, "outside the years"),
        ({"priority": 1001}, "priority"),
    ):
        with pytest.raises(Invalid, match=cause):
            await app.start(claims, {"customer": 1}, **options)
    with pytest.raises(InvalidFlow, match="read only `trigger`"):
        gated(concurrency={"key": "{{steps.gate.output}}"})
    assert await app.list_runs() == []
