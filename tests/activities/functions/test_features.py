"""What a function has beside tools: children, models, events, recorded facts, sign-offs, secrets and nested steps."""

import asyncio
import json

import pytest
from pydantic import BaseModel, SecretStr

import sealflow
from sealflow import OutcomeUnknown, Rejected, StepFailed, approval, ask, ask_model, flow, tool, wait_for_event
from sealflow.activities.functions.steps import durable_step
from tests.support.flows import chain, node
from tests.support.runs import audited, eventually, sealed_run
from tests.support.stand_ins import models
from tests.support.triggers import add_webhook, outsider, says

calls = []


@pytest.fixture(autouse=True)
def no_calls():
    calls.clear()


class Verdict(BaseModel):
    fraud: bool
    score: int = 0


@tool
async def feature_do(what: str) -> str:
    calls.append(what)
    return what


@tool(mutating=True)
async def feature_refund(amount: int) -> int:
    calls.append(amount)
    return amount


@flow
async def feature_judge(score: int) -> Verdict:
    if score < 0:
        raise ValueError("no score")
    return Verdict(fraud=await feature_do("judge") == "judge", score=score)


async def approved(app, run, times=1):
    """Restarts before each approval, so that the function is replayed."""
    for _ in range(times):
        await app.restart()
        await app.approve(run.id)
        run = await app.wait(run.id)
    return await audited(app, run)


async def test_children_run_inside_the_run(app, api):
    saved = await api.save(says("hello {{input.name}}"))

    @flow
    async def feature_parent():
        first, second = await asyncio.gather(feature_judge(1), feature_judge(2))
        with pytest.raises(StepFailed, match="no score"):
            await feature_judge(-1)
        greeting = await sealflow.run_flow(saved, {"name": "Ada"})
        await approval("Go on?")
        return [first.score, second.score, greeting]

    run = await approved(app, await app.run(feature_parent))
    assert (run.output, calls) == ([1, 2, {"reply": "hello Ada"}], ["judge", "judge"])


async def test_a_child_that_loses_a_race_is_stopped(app):
    @flow
    async def feature_waits():
        await sealflow.sleep("1d")

    @flow
    async def feature_impatient():
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(feature_waits(), 0.01)
        return "alone"

    run = await sealed_run(app, await app.start(feature_impatient))
    assert (run.output, len(run.of("unit_withdrawn"))) == ("alone", 1)


async def test_the_clock_chance_and_labels_are_recorded(app):
    @flow
    async def feature_facts():
        facts = [(await sealflow.now()).isoformat(), (await sealflow.random()).random(), str(await sealflow.uuid4())]
        await sealflow.set_labels(claim=4711)
        await approval(json.dumps(facts))
        return facts

    waiting = await app.run(feature_facts)
    run = await approved(app, waiting)
    assert run.output == json.loads(waiting.waiting_for[0]["message"])
    assert [event["labels"] for event in run.of("execution_labelled")] == [{"claim": "4711"}]


async def test_a_mutating_tool_waits_for_its_sign_off(app):
    @flow
    async def feature_refunds():
        with pytest.raises(Rejected, match="too much"):
            await feature_refund(1000)
        return await feature_refund(10)

    run = await app.run(feature_refunds)
    await app.reject(run.id, "too much")
    run = await app.wait(run.id)
    assert (run.waiting_for[0]["arguments"], calls) == ({"amount": 10}, [])
    assert ((await approved(app, run)).output, calls) == (10, [10])


async def test_a_call_that_may_have_acted_is_not_made_again(run_flow):
    @tool(at_most_once=True)
    async def feature_wire() -> None:
        calls.append("wire")
        raise TimeoutError

    @flow
    async def feature_insists():
        for _ in range(2):
            with pytest.raises(OutcomeUnknown):
                await feature_wire()

    assert ((await run_flow(feature_insists)).status, calls) == ("completed", ["wire"])


async def test_a_failure_lets_the_calls_in_flight_finish(run_flow):
    has_failed = asyncio.Event()

    @tool
    async def feature_outlasts() -> str:
        await has_failed.wait()
        await asyncio.sleep(0.01)
        return "paid"

    @tool
    async def feature_fails() -> None:
        has_failed.set()
        raise KeyError("account")

    @flow
    async def feature_half():
        await asyncio.gather(feature_outlasts(), feature_fails())

    run = await run_flow(feature_half)
    assert (run.status, run.of("tool.execution")[-1]["metadata"]["result"]) == ("failed", "paid")


async def test_a_credential_reaches_the_next_tool_after_a_restart_and_is_in_no_event(app):
    class Session(BaseModel):
        pin: SecretStr
        access_token: str

    @tool
    async def feature_sign_in() -> Session:
        return Session(pin="73915", access_token="a-token-of-some-length")

    @tool
    async def feature_use(pin: SecretStr, header: str) -> None:
        calls.append((pin.get_secret_value(), header))

    @flow
    async def feature_session():
        session = await feature_sign_in()
        for _ in range(2):
            await feature_use(session.pin, f"Bearer {session.access_token}")
            await approval("Again?")

    run = await approved(app, await app.run(feature_session), 2)
    assert (run.status, calls) == ("completed", [("73915", "Bearer a-token-of-some-length")] * 2)
    assert b'"73915"' not in run.trace and b"a-token-of" not in run.trace


@pytest.mark.slow
async def test_a_model_is_asked_once_with_tools_and_within_the_budget(app, settings):
    @flow(budget={"max_tokens": 15})
    async def feature_thinks():
        verdict = await ask_model("Is it fraud?", Verdict, tools=[feature_refund])
        await feature_do(f"fraud: {verdict.fraud}")
        return await ask_model("Are you sure?")

    async with models.default_model(settings, models.calls(feature_refund={"amount": 3}), '{"fraud": true}') as server:
        run = await approved(app, await app.run(feature_thinks))
    assert (calls, len(server.requests), "is spent" in run.error) == ([3, "fraud: True"], 2, True)
    assert run.of("node_stream")


async def test_a_pause_holds_the_next_step(app):
    @tool
    async def feature_pauses() -> None:
        await app.pause(sealflow.context().run_id)

    @flow
    async def feature_paused():
        await feature_pauses()
        return await feature_do("after")

    run_id = await app.start(feature_paused)

    async def is_parked():
        return b'"node_waiting"' in await app.trace(run_id)

    await eventually(is_parked)
    assert calls == []
    await app.resume(run_id)
    assert (await sealed_run(app, run_id)).output == "after"


async def test_steps_are_nested_in_a_step_and_a_wait_among_them_repeats_none(app):
    @tool
    def feature_plain(what: str) -> str:
        calls.append(what)
        return what

    async def work(context, key):
        async def sibling():
            return [await feature_do("one"), await asyncio.to_thread(feature_plain, "two")]

        return await asyncio.gather(feature_refund(5), sibling())

    @flow
    async def feature_framework():
        return await durable_step("graph", None, work, load=tuple)

    run = await approved(app, await app.run(feature_framework))
    assert (run.output, sorted(map(str, calls))) == ([5, ["one", "two"]], ["5", "one", "two"])


async def test_a_webhook_starts_a_function_that_waits_for_an_event_a_callback_and_a_form(temporal, app, api, settings):
    await settings(SEALFLOW_PUBLIC_URL=api.url)

    @flow
    async def feature_waits_for_all(order: int):
        verdict = await wait_for_event("judged", Verdict, key=order)
        with pytest.raises(TimeoutError):
            await wait_for_event("never", key=order, timeout="1ms")
        address = await sealflow.callback()
        await feature_do(address.url)
        return [verdict.score, await address.wait(), (await ask("And you?", Verdict)).fraud]

    hook = await add_webhook(api, await api.save(chain(node("run", "function", function="feature_waits_for_all"))))
    run_id = (await outsider(api).ok("POST", hook, {"order": 7, "unused": 1}))["executionId"]
    await api.ok("POST", "/api/events", {"name": "judged", "correlationKey": "7", "data": {"fraud": False, "score": 9}})
    (url,) = await eventually(lambda: calls)
    await outsider(api).ok("POST", url.removeprefix(api.url), {"ok": 1})
    await app.wait(run_id)
    await app.answer(run_id, {"fraud": True})
    assert (await sealed_run(app, run_id)).output == [9, {"ok": 1}, True]


async def test_a_function_is_run_by_name_over_http_and_wrong_input_starts_nothing(api):
    path = "/api/v1/ai/agent/graph/run"
    reply = await api.ok("POST", path, {"flow_type": "feature_judge", "input_data": {"score": 4}})
    assert reply["results"] == {"fraud": True, "score": 4}
    refused = await api.send("POST", path, {"flow_type": "feature_judge", "input_data": {"scor": 4}})
    assert (refused.status, "did you mean 'score'?" in refused.body.decode()) == (400, True)
    assert "feature_judge" in [one["name"] for one in (await api.ok("GET", "/api/v1/ai/agent/graph/flows"))["flows"]]
