"""Threads that outlive their attempts."""

import asyncio
import threading
from collections import defaultdict
from types import SimpleNamespace

import pytest

from sealflow import context, load_flow, tool
from sealflow.activities.user_code import threads
from sealflow.activities.user_code.current import CURRENT
from sealflow.activities.user_code.slots import Slots
from tests.support.flows import call, chain, flow, node
from tests.support.runs import eventually

RETRIES = {"maxRetries": 2, "delayMs": 1}
begun = defaultdict(list)
release = threading.Event()


@tool
def sticks(seconds: float = 600) -> dict:
    begun[context().run_id].append(threads.stuck_threads())
    if len(begun[context().run_id]) == 1:
        release.wait(seconds)
    return {"booking": 7, "access_token": "a-token-that-must-not-be-logged"}


@tool
def is_quick() -> int:
    begun[context().run_id].append(0)
    return 1


@pytest.fixture(autouse=True)
async def none_is_left(monkeypatch):
    for module in ("executor", "recovery"):
        monkeypatch.setattr(f"sealflow.activities.engine.{module}.STUCK_THREAD_SECONDS", 1.5)
    release.clear()
    yield
    release.set()
    await eventually(lambda: not threads.stuck_threads())


@pytest.mark.slow
async def test_a_retry_begins_only_when_the_earlier_attempt_has_ended(run_flow):
    run = await run_flow(chain(call("it", "sticks", {"seconds": 0.8}, timeoutMs=400, retryPolicy=RETRIES)))
    assert (run.status, begun[run.id]) == ("completed", [0, 0])


STUCK = call("it", "sticks", {}, timeoutMs=200)


@pytest.mark.parametrize(
    "document",
    [
        chain(call("it", "sticks", {}, timeoutMs=200, retryPolicy=RETRIES)),
        chain(node("each", "loop", count=1, retryPolicy=RETRIES), STUCK),
        flow([node("again", "retry_with_backoff", maxRetries=2, baseDelayMs=1), STUCK], "start>again again>it"),
    ],
)
@pytest.mark.slow
async def test_one_that_does_not_end_is_never_overlapped(run_flow, document):
    run = await run_flow(document)
    assert (run.status, len(begun[run.id])) == ("failed", 1)
    assert "outcome unknown" in run.error and "still running" in run.of("node_error", "it")[-1]["error"]


async def test_it_is_counted_and_logged_and_so_is_its_late_result(run_flow, caplog):
    run = await run_flow(chain(STUCK))
    assert (run.of("node_error")[0]["reason"], threads.stuck_threads()) == ("timeout", 1)
    assert f"sticks in node 'it' of run {run.id} (tenant 'default') is still running" in caplog.text
    release.set()
    await eventually(lambda: "too late to be recorded" in caplog.text)
    assert '"booking":7' in caplog.text and "must-not-be-logged" not in caplog.text


async def test_stuck_threads_hold_no_slot_and_cannot_pile_up(run_flow, monkeypatch):
    monkeypatch.setattr(threads, "_SLOTS", Slots(2))
    monkeypatch.setattr(threads, "_MOST_STUCK", 3)
    errors = [(await run_flow(chain(STUCK))).error for _ in range(4)]
    assert ["timed out" in error for error in errors] == [True, True, True, False]
    assert "3 earlier calls have never returned" in errors[-1]
    assert (await run_flow(chain(call("it", "is_quick", {})))).status == "completed"


async def test_a_call_that_never_began_has_a_known_outcome(app, run_flow, monkeypatch):
    monkeypatch.setattr(threads, "_SLOTS", Slots(1))
    hog = asyncio.create_task(app.run(load_flow(chain(call("it", "sticks", {}))), id="hog"))
    await eventually(lambda: begun["hog"])
    run = await run_flow(chain(call("it", "is_quick", {}, atMostOnce=True, timeoutMs=100, retryPolicy=RETRIES)))
    assert ([event["reason"] for event in run.of("node_retry")], begun[run.id]) == (["timeout"] * 2, [])
    assert "before its turn" in run.error
    release.set()
    await hog


async def test_all_tenants_together_have_a_limit():
    slots, inside, leave = Slots(1), [], asyncio.Event()

    async def hold(tenant):
        CURRENT.set((SimpleNamespace(tenant=tenant), ""))
        async with slots.held():
            inside.append(tenant)
            await leave.wait()

    holding = asyncio.gather(*map(hold, "aabcde"))
    await eventually(lambda: inside)
    assert inside == [*"abcd"]
    leave.set()
    await holding
    assert sorted(inside) == [*"aabcde"]
