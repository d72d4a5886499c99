import asyncio
import random
from collections import Counter, defaultdict

import pytest
from aiohttp import web

from sealflow import context, load_flow, tool
from sealflow.flows.errors import Conflict
from tests.support.flows import call, chain, node
from tests.support.http import stand_in
from tests.support.people import new_tenant
from tests.support.processes import Server
from tests.support.runs import audited, events_in, eventually

gates = defaultdict(asyncio.Event)
entered = defaultdict(list)


@tool
async def control_hold(name: str):
    entered[name].append(context().run_id)
    await gates[name, context().run_id].wait()


def holding(name, *after, **top):
    return chain(call("hold", "control_hold", {"name": name}), *after, **top)


async def ended(app, run_id):
    async for _ in app.events(run_id):
        pass
    return await audited(app, await app.get(run_id))


async def test_a_paused_run_finishes_what_runs_and_starts_nothing_until_resumed(api):
    run_id = await api.start(await api.save(holding("pause", node("after", "wait"))))
    path = f"/api/workflows/executions/{run_id}"
    await eventually(lambda: entered["pause"])
    assert (await api.send("POST", f"{path}/resume")).status == 409
    assert (await api.acting(user="ada").ok("POST", f"{path}/pause"))["status"] == "paused"
    gates["pause", run_id].set()

    async def held():
        return "hold" in (await api.execution(run_id))["node_outputs"]

    await eventually(held)
    assert (await api.execution(run_id))["status"] == "paused"
    await api.acting(user="bo").ok("POST", f"{path}/resume")
    assert (await api.finished(run_id))["status"] == "completed"
    story = [
        (event["type"], event.get("nodeId") or event.get("by", {}).get("userId"))
        for event in events_in(await api.trace(run_id))
        if event["type"] != "effect_requested"
    ]
    assert story[4:8] == [
        ("execution_paused", "ada"),
        ("node_complete", "hold"),
        ("execution_resumed", "bo"),
        ("node_start", "after"),
    ]


@pytest.mark.parametrize("stuck", [call("hold", "control_hold", {"name": "late"}), node("gate", "human_approval")])
async def test_a_run_fails_at_its_deadline_whatever_it_waits_for(app, stuck):
    run = await ended(app, await app.start(load_flow(chain(stuck, settings={"deadlineSeconds": 1.2}))))
    assert run.status == "failed" and "passed its deadline" in run.error
    assert run.events[-1]["reason"] == "timeout"


async def test_cancel_closes_a_request_that_is_in_flight_inside_a_sub_flow(api):
    arrived, closed = asyncio.Event(), asyncio.Event()

    async def never(request):
        arrived.set()
        try:
            await asyncio.Event().wait()
        finally:
            closed.set()
        return web.Response()

    async with stand_in(never) as url:
        child = await api.save(chain(node("get", "http_request", url=url, timeout=300_000)))
        run_id = await api.start(await api.save(chain(node("child", "sub_workflow", workflowId=child))))
        await eventually(arrived.is_set)
        await api.acting(user="ada").ok("POST", f"/api/workflows/executions/{run_id}/cancel")
        await eventually(closed.is_set)
    assert (await api.finished(run_id))["status"] == "cancelled"
    assert [event["by"]["userId"] for event in events_in(await api.trace(run_id)) if "by" in event] == ["ada"]


async def test_a_cancel_that_meets_a_time_out_leaves_exactly_one_ending(app):
    racing, chance = load_flow(chain(call("hold", "control_hold", {"name": "race"}, timeoutMs=30))), random.Random(19)

    async def once():
        run_id = await app.start(racing)
        await eventually(lambda: run_id in entered["race"])
        await asyncio.sleep(chance.random() * 0.04)
        (refusal,) = await asyncio.gather(app.cancel(run_id), return_exceptions=True)
        run = await ended(app, run_id)
        assert run.status == ("failed" if isinstance(refusal, Conflict) else "cancelled")
        assert len(run.of("execution_error") + run.of("execution_cancelled")) == len(run.of("node_error")) == 1

    for _ in range(5):
        await asyncio.gather(*(once() for _ in range(20)))


async def statuses(api):
    return Counter(run["status"] for run in (await api.ok("GET", "/api/workflows/executions?limit=100"))["executions"])


async def test_runs_past_a_flows_limit_wait_in_order_and_none_is_lost(api):
    tenant = new_tenant(api)
    flow_id = await tenant.save(holding("lane", settings={"maxConcurrentRuns": 2}))
    runs = [await tenant.start(flow_id) for _ in range(6)]
    await tenant.ok("POST", f"/api/workflows/executions/{runs.pop(3)}/cancel")
    for done, run_id in enumerate(runs):
        await eventually(lambda done=done: len(entered["lane"]) >= min(done + 2, 5))
        assert set(entered["lane"]) == set(runs[: done + 2])
        gates["lane", run_id].set()
        await tenant.finished(run_id)
    assert await statuses(tenant) == {"completed": 5, "cancelled": 1}


async def test_one_tenants_flood_waits_while_another_tenants_run_goes_through(api):
    flooding, other = new_tenant(api), new_tenant(api)
    await flooding.ok("PUT", "/api/admin/settings", {"maxConcurrentRuns": 3})
    flow_id = await flooding.save(holding("flood"))
    runs = await asyncio.gather(*(flooding.start(flow_id) for _ in range(30)))
    await eventually(lambda: len(entered["flood"]) == 3)
    assert (await other.finished(await other.start(await other.save(chain()))))["status"] == "completed"
    assert await statuses(flooding) == {"running": 3, "pending": 27}
    for run_id in runs:
        gates["flood", run_id].set()
    assert {(await flooding.finished(run_id))["status"] for run_id in runs} == {"completed"}


async def test_without_any_setting_a_tenant_is_held_to_the_servers_limit(api, settings):
    await settings(SEALFLOW_MAX_TENANT_RUNS="2")
    tenant = new_tenant(api)
    flow_id = await tenant.save(holding("default"))
    runs = [await tenant.start(flow_id) for _ in range(4)]
    await eventually(lambda: len(entered["default"]) == 2)
    assert await statuses(tenant) == {"running": 2, "pending": 2}
    for run_id in runs:
        gates["default", run_id].set()
    assert {(await tenant.finished(run_id))["status"] for run_id in runs} == {"completed"}


async def test_the_queue_survives_a_kill(tmp_path):
    async with Server(tmp_path / "data") as server:
        api = server.api
        flow_id = await api.save(chain(node("gate", "human_approval"), settings={"maxConcurrentRuns": 1}))
        runs = [await api.start(flow_id) for _ in range(2)]
        await server.restart()
        for waiting, run_id in zip((1, 0), runs, strict=True):
            await api.send("GET", f"/api/workflows/executions/{run_id}/stream?until=waiting")
            assert (await statuses(api))["pending"] == waiting
            (request,) = (await api.execution(run_id))["waiting_for"]
            await api.ok("POST", f"/api/workflows/approvals/{request['id']}/approve")
            assert (await api.finished(run_id))["status"] == "completed"


async def test_a_full_queue_refuses_only_its_tenants_new_runs_and_loses_no_event(api, settings):
    await settings(SEALFLOW_MAX_QUEUED_RUNS="3")
    tenant, other = new_tenant(api), new_tenant(api)
    limited = {"settings": {"maxConcurrentRuns": 1}}
    flow_id = await tenant.save(holding("full", **limited))
    await tenant.save(
        {
            "nodes": [node("on", "trigger", triggerType="event", triggerConfig={"event": "ping"})],
            "edges": [],
            **limited,
        },
        "listener",
    )
    first = await tenant.start(flow_id)
    await eventually(lambda: entered["full"])
    path = f"/api/workflows/{flow_id}/execute?async=true"
    replies = await asyncio.gather(*(tenant.send("POST", path, {}) for _ in range(12)))
    for _ in range(4):  # Starts that arrive together may count each other twice, and leave a place free.
        replies.append(reply := await tenant.send("POST", path, {}))
    queued = [one.json["executionId"] for one in replies if one.status != 429]
    assert (len(queued), reply.headers["Retry-After"]) == (3, "1")
    assert "SEALFLOW_MAX_QUEUED_RUNS" in reply.json["error"]
    assert (await tenant.ok("POST", path, {"executionId": first}))["executionId"] == first

    (started,) = (await tenant.ok("POST", "/api/events", {"name": "ping"}))["executions"]
    assert await statuses(tenant) == {"running": 1, "pending": 3}
    assert (await other.finished(await other.start(await other.save(chain(**limited)))))["status"] == "completed"

    await tenant.ok("POST", f"/api/workflows/executions/{queued[0]}/cancel")

    async def has_started():
        return (await tenant.send("GET", f"/api/workflows/executions/{started['executionId']}")).status == 200

    await eventually(has_started)
    for run_id in (first, *queued):
        gates["full", run_id].set()
