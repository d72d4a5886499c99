"""A function's calls of tools are durable steps, and asyncio works as in any program."""

import asyncio
from datetime import date, timedelta

import pytest
from pydantic import BaseModel

import sealflow
from sealflow import Expired, Rejected, approval, ask, flow, sleep, step, tool
from tests.support.runs import audited, eventually, sealed_run

calls = []


@pytest.fixture(autouse=True)
def no_calls():
    calls.clear()


class Payment(BaseModel):
    id: str
    on: date


class Declined(ValueError):
    def __init__(self, code):
        super().__init__(f"declined with {code}")
        self.code = code


@tool
async def fn_note(text: str) -> str:
    calls.append(text)
    return text


@tool
def fn_pay(number: str, amount: int) -> Payment:
    calls.append(f"pay {number}")
    if amount < 0:
        raise Declined(51)
    return Payment(id=f"p{number}", on=date(2027, 1, 4))


@flow
async def fn_claim(number: str, amount: int) -> Payment:
    await asyncio.gather(fn_note("fraud"), fn_note("sanctions"))
    await sleep(timedelta(milliseconds=1))
    if amount > 10_000:
        await approval(f"Pay {amount}?")
    payment = await fn_pay(number, amount)
    assert payment.on.year == 2027
    return payment


async def test_a_function_runs_its_tools_and_gives_its_result(run_flow):
    run = await run_flow(fn_claim, {"number": "1", "amount": 5})
    assert (run.error, run.output) == (None, {"id": "p1", "on": "2027-01-04"})
    assert [event["metadata"]["toolName"] for event in run.of("tool.execution")] == ["fn_note", "fn_note", "fn_pay"]


async def test_a_restart_repeats_no_step(app):
    run = await app.run("fn_claim", {"number": "1", "amount": 12_000})
    assert [request["message"] for request in run.waiting_for] == ["Pay 12000?"]
    await app.restart()
    await app.approve(run.id)
    run = await audited(app, await app.wait(run.id))
    assert (run.status, calls) == ("completed", ["fraud", "sanctions", "pay 1"])
    assert len(run.of("execution_paused")) == len(run.of("execution_resumed")) == 1


async def test_outside_a_flow_and_inside_a_tool_a_tool_is_a_plain_function(run_flow):
    @tool
    async def fn_both() -> list[str]:
        return [await fn_note("a"), fn_pay("1", 1).id]

    @flow
    async def fn_calls_both():
        return await fn_both()

    assert await fn_both() == ["a", "p1"]
    run = await run_flow(fn_calls_both)
    assert (run.output, len(run.of("call_start"))) == (["a", "p1"], 1)
    with pytest.raises(sealflow.SealflowError, match="runs only in a run"):
        await fn_calls_both()


async def test_an_exception_keeps_its_class_across_a_restart(app):
    @flow
    async def fn_catches():
        try:
            await fn_pay("1", -1)
        except Declined as error:
            await approval("Go on?")
            return [error.code, str(error), isinstance(error, sealflow.StepFailed)]
        finally:
            await fn_note("finally")

    run = await app.run(fn_catches)
    await app.restart()
    await app.approve(run.id)
    run = await audited(app, await app.wait(run.id))
    assert (run.output, calls) == ([51, "declined with 51", True], ["pay 1", "finally"])


async def test_an_uncaught_failure_names_its_step(run_flow):
    run = await run_flow(fn_claim, {"number": "1", "amount": -1})
    assert (run.status, run.error) == ("failed", "the step 'fn_pay' failed: Declined: declined with 51")


async def test_a_time_out_withdraws_the_approval(run_flow, app):
    @flow
    async def fn_impatient():
        try:
            async with asyncio.timeout(0.01):
                await approval("Quickly?")
        except TimeoutError:
            return await fn_note("too slow")

    run = await sealed_run(app, await app.start(fn_impatient))
    assert run.output == "too slow"
    assert [event["unit"].split(":")[0] for event in run.of("unit_withdrawn")] == ["approval"]


async def test_an_approval_is_decided_while_a_tool_is_in_flight(app):
    release = asyncio.Event()

    @tool
    async def fn_slow() -> None:
        await release.wait()

    @tool
    async def fn_release() -> None:
        release.set()

    @flow
    async def fn_side_by_side():
        async def decided():
            with pytest.raises(Rejected):
                await approval("Release it?")
            await fn_release()

        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(fn_slow())
            tasks.create_task(decided())
        return "both"

    run_id = await app.start(fn_side_by_side)

    async def asked():
        return (await app.get(run_id)).waiting_for

    await eventually(asked)
    await app.reject(run_id)
    assert (await sealed_run(app, run_id)).output == "both"


async def test_a_race_has_the_same_winner_after_a_restart(app):
    @flow
    async def fn_race():
        slow, quick = asyncio.create_task(sleep("1d")), asyncio.create_task(fn_note("quick"))
        done, _ = await asyncio.wait([slow, quick], return_when=asyncio.FIRST_COMPLETED)
        slow.cancel()
        return [done == {quick}, await ask("How many?", int)]

    run = await app.run(fn_race)
    await app.restart()
    await app.answer(run.id, 3)
    assert (await audited(app, await app.wait(run.id))).output == [True, 3]


async def test_a_task_group_takes_tools_that_are_not_async_and_cancels_the_rest_when_one_fails(run_flow):
    @flow
    async def fn_group():
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(sleep("1d"))
                tasks.create_task(fn_pay("1", -1))
        except* Declined:
            await fn_note("declined")

    run = await run_flow(fn_group)
    assert (run.status, calls, len(run.of("unit_withdrawn"))) == ("completed", ["pay 1", "declined"], 1)


async def test_a_step_is_retried_under_one_idempotency_key(run_flow, monkeypatch):
    monkeypatch.setattr("sealflow.activities.functions.tool_steps._BACKOFF", sealflow.flows.backoff.Backoff(0.001, 1))

    @tool(retries=1)
    async def fn_flaky() -> int:
        calls.append(sealflow.context().idempotency_key)
        if len(calls) < 4:
            raise ConnectionError
        return len(calls)

    @flow
    async def fn_retries():
        with pytest.raises(ConnectionError):
            await fn_flaky()
        return await step(fn_flaky, retries=5)()

    assert (await run_flow(fn_retries)).output == 4
    assert calls[0] == calls[1] != calls[2] == calls[3]


async def test_a_step_times_out(run_flow):
    @tool(timeout="10ms")
    async def fn_hangs() -> None:
        await asyncio.Event().wait()

    @flow
    async def fn_gives_up():
        with pytest.raises(Expired) as raised:
            await fn_hangs()
        return str(raised.value)

    assert (await run_flow(fn_gives_up)).output == "it timed out after 0.01 s"


async def _uses_a_thread():
    await asyncio.to_thread(print)


async def _connects():
    await asyncio.open_connection("127.0.0.1", 9)


async def _waits_for_nothing():
    await asyncio.Event().wait()


async def _forgets_await():
    fn_pay("1", 1)


async def _exits():
    raise SystemExit(3)


@pytest.mark.parametrize(
    ("function", "error"),
    [
        (_uses_a_thread, "cannot use a thread: do that in a @tool"),
        (_connects, "cannot use the network: do that in a @tool"),
        (_waits_for_nothing, "waits for something that is no step"),
        (_forgets_await, "write `await fn_pay(...)`"),
        (_exits, "SystemExit: 3"),
    ],
)
async def test_what_a_function_cannot_do_fails_its_run_with_the_cause(run_flow, function, error):
    assert error in (await run_flow(flow(function))).error
    assert not calls
