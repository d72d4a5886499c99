"""A function's run that fails is undone, or retried from where it was."""

import asyncio
from contextlib import suppress
from datetime import date

import pytest

from sealflow import RegistrationError, StepFailed, approval, context, flow, tool, uuid4
from sealflow.replay.retrying import Outcome, OutcomesUnknown
from sealflow.service.runs.retries import retry
from tests.support.flows import call, chain
from tests.support.runs import sealed_run

calls, broken = [], set()


@pytest.fixture(autouse=True)
def no_calls():
    calls.clear()
    broken.clear()


@tool
async def recovery_do(what: str, reference: str = "") -> str:
    calls.append((what, reference, context().idempotency_key))
    if what in broken:
        raise ConnectionRefusedError(what)
    return what


async def recovery_release(item: str, booking: str) -> None:
    calls.append((f"release {item} {booking}",))


@tool(undo=recovery_release)
async def recovery_reserve(item: str) -> str:
    return f"no. {len(item)}"


async def test_finished_calls_are_undone_in_reverse_when_the_function_fails(run_flow):
    @flow
    async def recovery_trip():
        await recovery_reserve("car")
        await recovery_reserve("hotel")
        raise ValueError("no flights")

    run = await run_flow(recovery_trip)
    assert (run.status, calls) == ("failed", [("release hotel no. 5",), ("release car no. 3",)])


async def test_a_retry_takes_only_the_step_that_failed_the_run_again(app):
    @flow
    async def recovery_child():
        return await recovery_do("child")

    @flow
    async def recovery_claim():
        try:
            await recovery_do("optional")
        except ConnectionError:
            await recovery_child()
        reference = str(await uuid4())
        await approval(f"Pay {reference}?")
        try:
            async with asyncio.timeout(3600):
                return await recovery_do("pay", reference)
        finally:
            await recovery_do("tidy")

    broken.update(("optional", "pay"))
    run = await app.run(recovery_claim)
    await app.approve(run.id)
    assert (await sealed_run(app, run.id)).status == "failed"
    broken.clear()
    again = await retry(app.runtime, app.caller, await app.runtime.services.runs.get("default", run.id))
    assert (await app.wait(again.id)).output == (await sealed_run(app, again.id)).output == "pay"
    assert [call[0] for call in calls] == ["optional", "child", "pay", "tidy", "pay"]
    assert calls[2] == calls[4]


@flow(on_failure="hold")
async def recovery_holding(what: str):
    return await recovery_do(what)


async def test_a_child_whose_failure_was_caught_does_not_hold_a_later_one(run_flow):
    @flow
    async def recovery_goes_on():
        await recovery_reserve("car")
        with suppress(StepFailed):
            await recovery_holding("optional")
        await recovery_do("pay")

    broken.update(("optional", "pay"))
    assert (await run_flow(recovery_goes_on)).events[-1]["effects"] == "undone"


async def test_a_retry_runs_the_child_that_failed_it_and_not_one_that_was_caught(app):
    @flow
    async def recovery_two_ways():
        await recovery_reserve("car")
        try:
            await recovery_holding("by card")
        except StepFailed:
            await recovery_do("by transfer")
        return await recovery_holding("receipt")

    broken.update(("by card", "receipt"))
    run = await app.run(recovery_two_ways)
    broken.clear()
    assert (run.effects, (await sealed_run(app, await app.retry(run.id))).output) == ("standing", "receipt")
    assert [call[0] for call in calls] == ["by card", "by transfer", "receipt", "receipt"]


async def test_a_retry_needs_a_persons_word_on_an_unknown_outcome(app):
    @tool(at_most_once=True)
    async def recovery_wire() -> str:
        calls.append("wire")
        raise TimeoutError

    @flow
    async def recovery_transfer():
        return await recovery_do(await recovery_wire())

    run = await app.runtime.services.runs.get("default", (await app.run(recovery_transfer)).id)
    with pytest.raises(OutcomesUnknown):
        await retry(app.runtime, app.caller, run)
    again = await retry(app.runtime, app.caller, run, outcomes={"recovery_transfer": Outcome(True, "sent")})
    assert ((await sealed_run(app, again.id)).output, calls.count("wire")) == ("sent", 1)


async def test_a_cancel_undoes_what_the_function_has_done(app):
    @flow
    async def recovery_booking():
        await recovery_reserve("car")
        await approval("Keep it?")

    run = await app.run(recovery_booking)
    await app.cancel(run.id)
    assert ((await sealed_run(app, run.id)).status, calls) == ("cancelled", [("release car no. 3",)])


def test_an_undo_that_could_not_be_called_is_refused():
    with pytest.raises(RegistrationError, match="`booking` of the undo"):
        tool(undo=recovery_release, register=False)(lambda name: name)


async def test_a_tools_undo_also_serves_a_node_and_gets_types_defaults_and_the_key(run_flow):
    async def recovery_unbook(nights: int, day: date | None, effect_key: str) -> None:
        calls.append((nights, day, effect_key))

    @tool(undo=recovery_unbook)
    async def recovery_book(nights: int = 2) -> date:
        calls.append(context().idempotency_key)
        return date(2027, 1, 4)

    broken.add("pay")
    await run_flow(chain(call("book", "recovery_book", {}), call("pay", "recovery_do", {"what": "pay"})))
    assert calls[-1] == (2, date(2027, 1, 4), calls[0])
