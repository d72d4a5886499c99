import asyncio
from collections import Counter

import pytest

from sealflow import context, load_flow, tool
from tests.support.flows import chain, node
from tests.support.processes import Server
from tests.support.runs import audited, events_in, eventually
from tests.support.stand_ins.models import Fault, Turn, calls, default_model, model_server

made = Counter()
meeting = asyncio.Barrier(2)


@tool
async def loop_meet(who: str) -> dict:
    await meeting.wait()
    return {"met": who}


@tool
def loop_fail():
    made[context().run_id] += 1
    raise RuntimeError("out of stock")


@tool
def loop_read(size: int) -> str:
    made[context().run_id] += 1
    return "x" * size


def agent(*tools, **data):
    return chain(node("agent", "agent_single", task="Work", tools=list(tools), **data))


async def test_the_calls_of_one_turn_overlap_and_stay_structured(run_flow, settings):
    both = Turn(calls=[("loop_meet", {"who": "a"}), ("loop_meet", {"who": "b"})])
    async with default_model(settings, both, "Met") as server:
        run = await run_flow(agent("loop_meet"), {})
    assert server.requests[1].tool_results == ['{"met":"a"}', '{"met":"b"}']
    recorded = [event["metadata"] for event in run.of("tool.execution")]
    assert {"toolName": "loop_meet", "arguments": {"who": "a"}, "result": {"met": "a"}, "pluginId": None} in recorded
    assert (run.output["content"], run.output["metrics"]["usage"]["total_tokens"]) == ("Met", 20)


async def test_the_model_is_told_of_each_kind_of_bad_call(run_flow, settings):
    bad = Turn(calls=[("loop_fail", {}), ("nothing", {}), ("loop_read", '{"size": '), ("loop_read", {"size": "big"})])
    async with default_model(settings, bad, "Told") as server:
        run = await run_flow(agent("loop_fail", "loop_read"), {})
    assert run.status == "completed"
    for result, cause in zip(
        server.requests[1].tool_results, ["out of stock", "no tool", "not JSON", "size"], strict=True
    ):
        assert cause in result


async def test_a_retry_of_the_node_repeats_no_turn_and_no_tool_call(run_flow, settings):
    async with default_model(settings, calls(loop_fail={}), Fault(503), "Done") as server:
        run = await run_flow(agent("loop_fail", retryPolicy={"maxRetries": 1, "delayMs": 1}), {})
    assert (run.output["content"], made[run.id], len(server.requests)) == ("Done", 1, 3)


async def test_the_limits_on_turns_cost_and_time_each_have_a_reason(run_flow, settings):
    async with default_model(settings, Turn(calls=[("loop_read", {"size": 1})], usage=(10_000, 0))):
        turns = await run_flow(agent("loop_read", maxTurns=3), {})
        cost = await run_flow(agent("loop_read", costBudget=0.7), {})
    async with default_model(settings, Turn("Slow " * 100, pause=1)):
        time = await run_flow(agent(timeout=50), {})
    assert [run.of("node_error")[0]["reason"] for run in (turns, cost, time)] == [
        "agent_turn_limit",
        "agent_cost_limit",
        "timeout",
    ]
    assert (made[turns.id], len(turns.of("model_usage")), len(cost.of("model_usage"))) == (2, 3, 2)


async def test_a_long_conversation_arrives_whole_and_is_journalled_once(run_flow, settings):
    size, turns = 300_000, 10
    async with default_model(settings, *[calls(loop_read={"size": size})] * turns, "Read") as server:
        run = await run_flow(agent("loop_read", maxTurns=20), {})
    assert server.requests[-1].tool_results == ["x" * size] * turns
    assert len(run.trace) < 1.1 * size * turns


async def test_an_agent_waits_for_a_sign_off_and_goes_on_from_there(app, api, settings):
    guarded = {"name": "loop_read", "requiresConfirmation": True}
    async with default_model(settings, calls(loop_read={"size": 2}), lambda request: request.tool_results[0]) as server:
        run = await audited(app, await app.run(load_flow(agent(guarded)), {}))
        assert (run.status, made[run.id]) == ("awaiting_approval", 0)
        await api.ok("POST", f"/api/workflows/approvals/{run.of('approval_required')[0]['approvalId']}/approve", {})
        assert (await api.finished(run.id))["output"]["content"] == "xx"
    assert (made[run.id], len(server.requests)) == (1, 2)


STEPS_APP = """
import asyncio, os, pathlib
from sealflow import tool

@tool
async def step(n: int):
    log = pathlib.Path(os.environ["STEP_LOG"])
    with log.open("a") as file:
        file.write(str(n))
    if log.read_text() == "123":
        await asyncio.Event().wait()
    return n
"""


async def test_a_killed_agent_repeats_only_what_was_in_flight(tmp_path):
    (app := tmp_path / "steps.py").write_text(STEPS_APP)
    (log := tmp_path / "log").touch()
    steps = [*(calls(step={"n": n}) for n in (1, 2, 3)), Turn("Half " * 600, pause=0.1), "Done"]
    async with (
        model_server(*steps) as model,
        Server(tmp_path / "data", app, STEP_LOG=str(log), **model.settings) as server,
    ):
        run_id = await server.api.start(await server.api.save(agent("step")))
        await eventually(lambda: log.read_text() == "123")
        await server.restart()
        await eventually(lambda: len(model.requests) == 4)
        assert (log.read_text(), model.requests[3].tool_results) == ("1233", ["1", "2", "3"])
        await server.restart()
        assert (await server.api.finished(run_id))["output"]["content"] == "Done"
        events = events_in(await server.api.trace(run_id))
    assert (log.read_text(), len(model.requests)) == ("1233", 5)
    assert [bool(event["usage"]) for event in events if event["type"] == "model_usage"] == [True] * 3 + [False, True]
    assert [event["attempt"] for event in events if event["type"] == "node_stream"][-1] == 3


@pytest.mark.parametrize(("provider", "reason"), [("openai", "agent_cost_limit"), ("ollama", "agent_turn_limit")])
async def test_a_paid_model_without_a_known_price_still_counts_towards_the_budget(run_flow, provider, reason):
    async with model_server(Turn(calls=[("none", {})], usage=(100_000, 1000))) as server:
        model = {"model": f"{provider}:unheard-of", "url": server.url}
        run = await run_flow(chain(node("it", "agent_single", task="Go", model=model, maxTurns=2)), {})
    assert run.of("node_error")[0]["reason"] == reason
