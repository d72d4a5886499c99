import asyncio
import uuid
from datetime import datetime

import pytest

from sealflow import context, tool
from sealflow.store.node_state.rate_windows import RateWindows
from tests.support.documents.scripts import boom, js, ran
from tests.support.flows import call, chain, node


@tool
async def pass_on_attempt_three():
    seen = attempts.setdefault(context().run_id, [])
    seen.append(context().idempotency_key)
    if len(seen) < 3:
        raise ConnectionError("not yet")
    return "through"


@tool
async def never_answer():
    await asyncio.Event().wait()


attempts = {}


async def test_retry_with_backoff_runs_its_whole_branch_again(run_flow):
    again = node("again", "retry_with_backoff", initialDelay=10, backoffMultiplier=3, maxDelay=25, jitter=False)
    run = await run_flow(chain(again, js("first", "return 1"), call("flaky", "pass_on_attempt_three", {})))
    assert run.output_of("again") == {"ok": True, "attempts": 3, "retries": 2, "totalDelayMs": 35, "result": 1}
    assert (ran(run).count("first"), run.output) == (3, "through")


async def test_retry_with_backoff_gives_up_with_the_last_error(run_flow):
    run = await run_flow(chain(node("again", "retry_with_backoff", maxRetries=2, baseDelayMs=4), boom("b")))
    assert run.error.startswith("all 3 attempts failed; in the last, node 'b' failed: Error: jammed")


async def test_retry_with_backoff_does_not_repeat_an_unknown_outcome(run_flow):
    once = call("pay", "never_answer", {}, atMostOnce=True, timeoutMs=10)
    run = await run_flow(chain(node("again", "retry_with_backoff", baseDelayMs=0), once))
    assert "outcome unknown" in run.error
    assert len(run.of("node_start", "pay")) == 1


@pytest.mark.slow
async def test_wait_for_sees_the_clock_move_and_gives_up_in_time(run_flow):
    later = node("w", "wait_for", condition="Date.now() > input + 900", pollIntervalSeconds=1)
    never = {"condition": "{{answer}}", "timeoutSeconds": 1}
    moved, gave_up, failed = await asyncio.gather(
        run_flow(chain(js("now", "return Date.now() + 0"), later)),
        run_flow(chain(node("w", "wait_for", **never)), {"answer": "no"}),
        run_flow(chain(node("w", "wait_for", failOnTimeout=True, **never)), {"answer": 0}),
    )
    assert moved.output["satisfied"]
    assert gave_up.output | {"durationMs": 0} == {
        "satisfied": False, "polls": 2, "durationMs": 0, "lastValue": "no", "timedOut": True
    }  # fmt: skip
    assert gave_up.output["durationMs"] >= 1000
    assert "did not hold within 1 s" in failed.error


async def test_a_rate_limit_counts_across_runs_and_apart_by_key(run_flow):
    def limited(action):
        return chain(node("gate", "rate_limiter", key="{{key}}", maxCalls=3, windowSeconds=3600, onLimit=action))

    given = {"key": str(uuid.uuid4())}
    runs = await asyncio.gather(*(run_flow(limited("drop"), given) for _ in range(8)))
    assert sorted(run.output["allowed"] for run in runs) == [False] * 5 + [True] * 3
    assert "rate limit of 3 calls" in (await run_flow(limited("error"), given)).error
    assert (await run_flow(limited("error"), {"key": str(uuid.uuid4())})).output["calls"] == 1


@pytest.mark.slow
async def test_a_blocked_call_goes_on_in_a_later_window(run_flow):
    gate = node("gate", "rate_limiter", key=str(uuid.uuid4()), maxCalls=1, windowSeconds=1)
    run = await run_flow(chain(node("each", "loop", count=2, concurrency=2), gate))
    began, passed = run.of("node_start", "gate")[0], run.of("node_complete", "gate")[1]
    assert all(result["allowed"] for result in run.output_of("each")["iterations"])
    apart = datetime.fromisoformat(passed["timestamp"]) - datetime.fromisoformat(began["timestamp"])
    assert apart.total_seconds() >= 0.99


async def test_a_call_that_is_repeated_in_its_window_counts_once(app):
    windows, key = RateWindows(app.runtime.services.database), str(uuid.uuid4())
    counts = [await windows.count("default", key, 3600, f"{key} {call}") for call in "abac"]
    assert [calls for calls, _ in counts] == [1, 2, 1, 3]


async def test_only_a_long_wait_is_told_as_a_pause(run_flow, monkeypatch):
    monkeypatch.setattr("sealflow.activities.nodes.control.wait._LONG_MS", 20)
    run = await run_flow(chain(node("short", "wait", duration=19, unit="ms"), node("long", "wait", duration=0.02)))
    (paused,), (resumed,) = run.of("execution_paused"), run.of("execution_resumed")
    assert (paused["nodeId"], paused["reason"], resumed["nodeId"]) == ("long", "wait_node", "long")
    assert paused["resumeAt"] == run.of("wait_start", "long")[0]["wakeAt"] <= resumed["timestamp"]
