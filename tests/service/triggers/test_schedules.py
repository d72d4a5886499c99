from datetime import datetime
from itertools import pairwise

import pytest
from temporalio.client import Schedule, ScheduleActionStartWorkflow, ScheduleSpec
from temporalio.service import RPCError, RPCStatusCode

from sealflow import Sealflow
from sealflow.service.api.listening import listen
from sealflow.service.api.server import serving
from sealflow.service.triggers import ticks
from sealflow.tracing.lines import timestamp
from tests.support.flows import chain, node
from tests.support.http import Client, new_session
from tests.support.people import new_tenant
from tests.support.processes import SETTINGS
from tests.support.runs import eventually
from tests.support.triggers import ended_runs, runs_of, says, triggered


@pytest.fixture
async def api(api):
    api = new_tenant(api)
    yield api
    for flow in (await api.ok("GET", "/api/workflows"))["workflows"]:
        await api.ok("DELETE", f"/api/workflows/{flow['id']}")


async def schedule_of(api, flow):
    (schedule,) = (await api.ok("GET", f"/api/workflows/{flow}/schedules"))["schedules"]
    return schedule


def ticks_of(runs):
    return [datetime.fromisoformat(run["trigger_data"]["scheduledFor"]).timestamp() for run in runs]


async def test_each_tick_gets_one_run_on_the_current_version_through_edits_a_pause_and_removal(app, api):
    def version(number):
        return triggered("schedule", says(f"{number}"), cron="* * * * * *", missed="all", input={"a": "private-input"})

    flow = await api.save(version(1))
    path, schedule = f"/api/workflows/{flow}", await schedule_of(api, flow)
    published = {}
    for number in range(2, 7):
        await api.ok("PUT", path, {"definition": version(number)})
        published[number] = timestamp()
        await ended_runs(api, flow, number // 2)
    await api.ok("PUT", path, {"is_active": False})
    before = len(await runs_of(api, flow))
    assert (await schedule_of(api, flow))["next_run_at"] is None
    await api.ok("PUT", path, {"is_active": True})
    await ended_runs(api, flow, before + 1)
    assert (await schedule_of(api, flow))["id"] == schedule["id"]
    await api.ok("PUT", path, {"definition": says("no schedule")})
    total = len(await runs_of(api, flow))
    assert not await app.runtime.services.database.read("SELECT 1 FROM schedules WHERE id = ?", (schedule["id"],))
    runs = await ended_runs(api, flow, total)
    assert len(await runs_of(api, flow)) == total
    for stretch in (runs[:before], runs[before:]):
        assert all(later - earlier == 1 for earlier, later in pairwise(ticks_of(stretch)))
    for run in runs:
        current = max((n for n, at in published.items() if at < run["trigger_data"]["scheduledFor"]), default=1)
        assert (int(run["output"]["reply"]) >= current, run["input"]) == (True, {"a": "private-input"})


async def test_the_schedules_that_an_earlier_release_gave_to_temporal_are_removed_there_and_go_on(tmp_path, database):
    settings = SETTINGS | database()
    async with Sealflow(tmp_path, resume_all=True, settings=settings) as app, new_session() as session:
        async with serving(app.runtime, listen("127.0.0.1", 0)) as endpoint:
            api = Client(session, endpoint.url)
            flows = [await api.save(triggered("schedule", cron="* * * * * *", missed="all")) for _ in range(3)]
            kept, removed, lost = [(await schedule_of(api, flow))["id"] for flow in flows]
        client, store = (await app.runtime.worker()).client, app.runtime.services.database
        action = ScheduleActionStartWorkflow("tick", id="tick", task_queue="sealflow.ticks")
        for name in (f"default/schedule/{kept}", f"default/schedule/{removed}", "somebody else's"):
            await client.create_schedule(name, Schedule(action, ScheduleSpec(cron_expressions=["@yearly"])))
        await store.execute("UPDATE schedules SET rearm_at = ?", (timestamp(30),))
        await store.execute("UPDATE schedules SET plan = NULL, next_run_at = NULL WHERE id = ?", (removed,))

    async with Sealflow(tmp_path, resume_all=True, settings=settings) as app, new_session() as session:
        client, store = (await app.runtime.worker()).client, app.runtime.services.database

        async def cleaned():
            return {*await store.read("SELECT id, rearm_at FROM schedules")} == {(kept, None), (lost, None)}

        await eventually(cleaned)
        for gone in (kept, removed):
            with pytest.raises(RPCError) as refusal:
                await client.get_schedule_handle(f"default/schedule/{gone}").describe()
            assert refusal.value.status == RPCStatusCode.NOT_FOUND
        await client.get_schedule_handle("somebody else's").describe()
        async with serving(app.runtime, listen("127.0.0.1", 0)) as endpoint:
            api = Client(session, endpoint.url)
            await ended_runs(api, flows[0], len(await runs_of(api, flows[0])) + 2)
            times = ticks_of([await api.execution(run["id"]) for run in await runs_of(api, flows[0])])
    assert all(later - earlier == 1 for earlier, later in pairwise(times))


async def test_the_loop_wakes_for_a_tick_without_waiting_for_its_next_look(api, monkeypatch):
    flow = await api.save(triggered("schedule", cron="* * * * * *", missed="all"))
    await ended_runs(api, flow, 1)
    monkeypatch.setattr(ticks, "_POLL_SECONDS", 3600)
    await ended_runs(api, flow, len(await runs_of(api, flow)) + 3)


async def test_with_overlap_skip_no_run_starts_while_the_last_is_open(api):
    flow = await api.save(chain(node("long", "wait", duration=1, unit="days")))
    await api.ok("POST", f"/api/workflows/{flow}/schedules", {"interval_seconds": 1, "overlap": "skip"})

    async def skipped():
        return (await schedule_of(api, flow))["last_error"]

    assert "was still open" in await eventually(skipped)
    assert len(await runs_of(api, flow)) == (await schedule_of(api, flow))["total_runs"] == 1


@pytest.mark.parametrize(("missed", "runs"), [("once", 1), ("all", 3), ("skip", 0)])
async def test_the_ticks_of_a_downtime_get_the_runs_that_the_schedule_asks_for(app, api, missed, runs):
    flow = await api.save(chain())
    made = await api.ok("POST", f"/api/workflows/{flow}/schedules", {"interval_seconds": 3600, "missed": missed})
    # As a server finds the row after three and a half hours away.
    anchor = int(datetime.fromisoformat(made["schedule"]["created_at"]).timestamp()) - 12_600
    earlier = [timestamp(at - datetime.now().timestamp())[:19] + ".000Z" for at in (anchor + 0.5, anchor + 3600.5)]
    sql = "UPDATE schedules SET created_at = ?, next_run_at = ? WHERE id = ?"
    await app.runtime.services.database.execute(sql, (*earlier, made["schedule"]["id"]))

    async def caught_up():
        return (await schedule_of(api, flow))["next_run_at"] > timestamp()

    await eventually(caught_up)
    assert len(await runs_of(api, flow)) == runs


async def test_the_preview_shows_one_firing_a_day_across_both_clock_changes(api):
    for cron, after, expected in (
        ("30 2 * * *", "2027-03-13T12:00Z", ["2027-03-14T03:00:00-04:00", "2027-03-15T02:30:00-04:00"]),
        ("30 1 * * *", "2027-11-06T12:00Z", ["2027-11-07T01:30:00-04:00", "2027-11-08T01:30:00-05:00"]),
    ):
        plan, span = {"cron_expression": cron, "timezone": "America/New_York"}, {"after": after, "count": 2}
        preview = await api.ok("POST", "/api/workflows/schedules/preview", plan, params=span)
        assert [time["local"] for time in preview["times"]] == expected


async def test_a_change_keeps_what_it_leaves_out_and_the_next_run_is_the_first_of_the_preview(api):
    flow = await api.save(chain())
    plan = {"interval_seconds": 86_400, "name": "nightly", "input_template": {"a": 1}}
    made = (await api.ok("POST", f"/api/workflows/{flow}/schedules", plan))["schedule"]
    path = f"/api/workflows/{flow}/schedules/{made['id']}"
    changed = (await api.ok("PATCH", path, {"cron_expression": "@yearly", "timezone": "Asia/Tokyo"}))["schedule"]
    assert (changed["name"], changed["input_template"], changed["interval_seconds"]) == ("nightly", {"a": 1}, None)
    assert changed["next_run_at"] == (await api.ok("GET", f"{path}/preview"))["times"][0]["at"]
    assert changed["next_run_at"].endswith("-12-31T15:00:00.000Z")
    assert (await api.ok("PATCH", path, {"is_active": False}))["schedule"]["next_run_at"] is None
    await api.ok("DELETE", path)
    assert (await api.send("PATCH", path, {"is_active": True})).status == 404


@pytest.mark.parametrize(
    ("plan", "error", "cause"),
    [
        ({"cron": "61 * * * *"}, "invalid_cron", "bad minute"),
        ({"cron": "every day"}, "invalid_cron", "minute, hour"),
        ({"cron": "0 0 30 2 *"}, "invalid_cron", "day-of-month"),
        ({"cron": "@daily", "timezone": "Europe/Londn"}, "invalid_timezone", "did you mean 'Europe/London'"),
    ],
)
async def test_a_bad_cron_line_or_time_zone_is_refused_with_its_cause(api, plan, error, cause):
    refused = await api.send("POST", f"/api/workflows/{await api.save(chain())}/schedules", plan)
    assert (refused.status, refused.json["error"], cause in refused.json["message"]) == (400, error, True)
    refused = await api.send("POST", "/api/workflows", {"name": "bad", "definition": triggered("schedule", **plan)})
    assert (refused.status, refused.json["errors"][0]["nodeId"], cause in refused.json["error"]) == (400, "start", True)
