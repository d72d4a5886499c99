"""What an operator reads: failures by cause, stuck runs, a run's children, and past requests."""

import asyncio

from sealflow import NodeError, tool
from tests.support.flows import call, chain, node
from tests.support.people import signed_in
from tests.support.runs import eventually

RUNS, OVERVIEW = "/api/workflows/executions", "/api/workflows/overview"


@tool
async def overview_refuse(said: str):
    raise NodeError(said, permanent=True)


@tool
async def overview_hang():
    await asyncio.Event().wait()


async def execute(api, flow_id, **run_input):
    return (await api.ok("POST", f"/api/workflows/{flow_id}/execute", {"input": run_input}))["execution"]


async def test_failures_are_grouped_by_cause_until_they_are_retried(api):
    flow_id = await api.save(chain(call("pay", "overview_refuse", {"said": "{{trigger.said}}"})))
    errors = ("no account 'ada' for A-1", "no account 'bo' for B-22", "the bank answered 503", "the bank answered 401")
    runs = [(await execute(api, flow_id, said=said))["id"] for said in errors]
    await api.ok("POST", f"/api/workflows/{flow_id}/trial", {"input": {"said": "only a trial"}})

    overview = await api.ok("GET", OVERVIEW)
    assert [(one["count"], one["newest"]["id"]) for one in overview["failures"]] == [
        (2, runs[1]),
        (1, runs[3]),
        (1, runs[2]),
    ]
    listed = await api.ok("GET", f"{RUNS}?cause={overview['failures'][0]['cause']}")
    assert [run["id"] for run in listed["executions"]] == [runs[1], runs[0]]
    assert (await (await signed_in(api, "cy", "runner")).ok("GET", OVERVIEW))["failures"] == []

    retry = (await api.ok("POST", f"{RUNS}/{runs[0]}/retry"))["executionId"]
    await api.finished(retry)
    assert (await api.ok("GET", OVERVIEW))["failures"][0]["count"] == 2
    fork = (await api.ok("POST", f"{RUNS}/{runs[1]}/fork", {"nodeId": "pay"}))["executionId"]
    for parent, child in ((runs[0], (retry, "retry")), (runs[1], (fork, "fork"))):
        children = (await api.ok("GET", f"{RUNS}/{parent}/children"))["children"]
        assert [(one["id"], one["kind"]) for one in children] == [child]


async def test_a_silent_run_is_stuck_and_its_retry_asks_what_became_of_its_effect(api):
    await execute(api, await api.save(chain(node("gate", "human_approval")), "waits"))
    run_id = await api.start(await api.save(chain(call("pay", "overview_hang", atMostOnce=True))))

    async def has_begun():
        return b'"nodeId":"pay"' in await api.trace(run_id)

    await eventually(has_begun)
    assert (await api.ok("GET", OVERVIEW))["stuck"] == []
    stuck = (await api.ok("GET", f"{OVERVIEW}?silentFor=0"))["stuck"]
    assert [(one["id"], one["reason"]) for one in stuck] == [(run_id, "silent")]
    await api.ok("POST", f"{RUNS}/{run_id}/cancel")
    await api.finished(run_id)
    assert [one["name"] for one in (await api.ok("GET", f"{RUNS}/{run_id}/retry"))["unknown"]] == ["pay"]


async def test_a_request_is_in_the_history_of_those_who_were_asked_once_it_no_longer_waits_for_them(api):
    ada, bo, cy = [await signed_in(api, name, "approver") for name in ("ada", "bo", "cy")]
    starter = await signed_in(api, "dee", "runner")
    run = await execute(starter, await api.save(chain(node("gate", "human_approval", approvers=["ada"]))))
    request = run["waiting_for"][0]["id"]

    async def history(user):
        return (await user.ok("GET", "/api/workflows/requests/history"))["requests"]

    assert await history(ada) == []
    assert (await ada.ok("GET", f"/api/workflows/requests/{request}/delegates"))["users"] == ["bo", "cy"]
    await ada.ok("POST", f"/api/workflows/requests/{request}/delegate", {"to": "bo", "comment": "away"})
    assert (len(await history(ada)), await history(bo)) == (1, [])
    await bo.ok("POST", f"/api/workflows/approvals/{request}/approve", {})
    (past,) = await history(bo)
    assert past["startedBy"] == "dee"
    assert [(one["action"], one["userId"], one["to"], one["comment"]) for one in past["history"]] == [
        ("delegated", "ada", ["bo"], "away"),
        ("approved", "bo", [], None),
    ]
    assert await history(cy) == []
