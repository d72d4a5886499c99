"""What people get wrong in a function is refused before it does harm, and is named."""

import asyncio
import gc
import re
from datetime import date, datetime
from decimal import Decimal

import pytest
from pydantic import BaseModel

from sealflow import Forbidden, approval, flow, secret, set_labels, tool, wait_for_event
from sealflow.cli.progress import progress_line
from sealflow.testing import InMemorySealflow
from tests.support.flows import chain, node

calls = []


@pytest.fixture(autouse=True)
def no_calls():
    calls.clear()


@tool
async def mistake_do(what: str) -> bool:
    calls.append(what)
    if what == "fail":
        raise ValueError(what)
    return False


@flow
async def mistake_child():
    await mistake_do("child")


async def _ask_first():
    await approval("Pay?")


async def _keeps_it():
    _approved = approval("Pay?")


async def _an_approval():
    approval("Pay?")
    await mistake_do("pay")


async def _a_condition():
    if mistake_do("screen"):
        await mistake_do("pay")


async def _a_helper():
    _ask_first()
    await mistake_do("pay")


async def _in_a_helper():
    await _keeps_it()
    await mistake_do("pay")


async def _a_child():
    mistake_child()


async def _and_catches_all():
    approval("Pay?")
    try:
        await mistake_do("pay")
    except Exception:
        await mistake_do("pay otherwise")


@pytest.mark.parametrize(
    "function", [_an_approval, _a_condition, _a_helper, _in_a_helper, _keeps_it, _a_child, _and_catches_all]
)
async def test_no_step_begins_after_a_forgotten_await(run_flow, function):
    run = await run_flow(flow(function))
    assert re.search(r"at test_mistakes.py:\d+ is not awaited", run.error)
    assert not calls


@pytest.mark.filterwarnings("ignore:coroutine .* was never awaited")
async def test_a_call_that_a_failure_or_a_cancel_leaves_behind_is_not_forgotten(run_flow):
    async def in_turn(first):
        for call in [first, mistake_do("never")]:
            await call

    @flow
    async def mistake_leaves():
        with pytest.raises(ValueError, match="fail"):
            await in_turn(mistake_do("fail"))
        slow = asyncio.create_task(in_turn(approval("Pay?")))
        await mistake_do("quick")
        slow.cancel()
        await asyncio.wait([slow])
        del slow
        gc.collect(0)
        return await mistake_do("last")

    assert ((await run_flow(mistake_leaves)).output, calls) == (False, ["fail", "quick", "last"])


async def test_an_error_of_the_function_names_its_line(run_flow):
    @flow
    async def mistake_bug():
        return {}["price"]

    line = mistake_bug.function.__code__.co_firstlineno + 2
    assert (await run_flow(mistake_bug)).error == f"KeyError: 'price' (at test_mistakes.py:{line})"


async def test_a_wrong_label_is_named(run_flow):
    @flow
    async def mistake_label():
        await set_labels(months=[1])

    assert "set_labels() are wrong: months: " in (await run_flow(mistake_label)).error


async def test_a_document_may_not_drop_the_settings_of_its_function(run_flow):
    @flow(sign_off={"approvers": ["ada"]})
    async def mistake_guarded():
        await mistake_do("pay")

    document = chain(node("run", "function", function="mistake_guarded"))
    assert "add `signOff` to its `settings`" in (await run_flow(document)).error
    assert not calls
    assert (await run_flow(document | {"settings": {"signOff": {"approvers": ["bob"]}}})).status == "completed"


async def test_a_child_is_signed_off_by_those_whom_its_caller_names():
    @tool(mutating=True)
    async def mistake_wire() -> str:
        return "sent"

    @flow
    async def mistake_inner():
        return await mistake_wire()

    @flow(sign_off={"approvers": ["ada"], "waive": ["mistake_wire"]})
    async def mistake_outer():
        return await mistake_inner()

    async with InMemorySealflow() as app:
        run = await app.run(mistake_outer)
        await app.restart()
        with pytest.raises(Forbidden):
            await app.approve(run, user_id="bob")
        assert (await app.verify(await app.approve(run, user_id="ada"))).output == "sent"


async def test_a_tool_gets_a_secret_that_the_trace_does_not():
    @tool
    async def mistake_sign_in(fails: bool) -> str:
        calls.append(key := await secret("BANK_KEY"))
        if fails:
            raise ValueError(f"{key} is refused")
        return f"signed in with {key}"

    @flow
    async def mistake_bank():
        with pytest.raises(Exception, match="only inside a tool"):
            await secret("BANK_KEY")
        with pytest.raises(ValueError, match="is refused"):
            await mistake_sign_in(True)
        return await mistake_sign_in(False)

    async with InMemorySealflow(secrets={"BANK_KEY": "a-key-of-the-bank"}) as app:
        run = await app.verify(await app.run(mistake_bank))
    assert (run.output, calls) == ("signed in with [redacted:BANK_KEY]", ["a-key-of-the-bank"] * 2)
    assert b"a-key-of-the-bank" not in run.trace


async def test_a_run_that_has_drifted_says_so():
    @flow
    async def mistake_clock():
        await mistake_do(str(datetime.now()))
        await approval("Go on?")

    async with InMemorySealflow() as app:
        run = await app.run(mistake_clock)
        await app.restart()
        run = await app.approve(run)
        shown = [progress_line(event) for event in await app.events(run)]
    assert (run.status, len(calls)) == ("waiting", 1)
    assert "asks for 'mistake_do' with other arguments" in run.warning
    assert "has drifted" in shown[-1]


async def test_a_retry_takes_no_event_twice_and_misses_none():
    @flow
    async def mistake_monthly():
        paid = []
        for _ in range(2):
            paid.append(await wait_for_event("paid", key="7"))
            await mistake_do("ship")
        return paid

    async with InMemorySealflow() as app:
        app.mock_tool(mistake_do, ValueError("closed"), ValueError("closed"), True)
        run = await app.run(mistake_monthly)
        await app.publish("paid", "January", correlation_key="7")
        await app.publish("paid", "February", correlation_key="7")
        for _ in range(2):
            await app.advance(days=1)
            run = await app.get(await app.retry(run))
        assert run.output == ["January", "February"]


class Receipt(BaseModel):
    number: int


async def test_a_retry_waits_anew_for_an_event_that_did_not_fit():
    @flow
    async def mistake_receipt():
        await mistake_do("pay")
        return (await wait_for_event("paid", Receipt, key="7")).number

    async with InMemorySealflow() as app:
        run = await app.run(mistake_receipt)
        await app.publish("paid", {"wrong": 1}, correlation_key="7")
        assert "number: Field required" in (await app.get(run)).error
        again = await app.retry(run)
        await app.publish("paid", {"number": 5}, correlation_key="7")
        assert ((await app.get(again)).output, calls) == (5, ["pay"])


async def test_an_exception_keeps_its_amounts_and_dates(run_flow):
    class Overdrawn(Exception):
        def __init__(self, amount, day):
            self.amount, self.day = amount, day

    @tool
    async def mistake_debit() -> None:
        raise Overdrawn(Decimal("19.90"), date(2027, 1, 4))

    @flow
    async def mistake_dunning():
        with pytest.raises(Overdrawn) as raised:
            await mistake_debit()
        return repr((raised.value.amount, raised.value.args[1]))

    assert (await run_flow(mistake_dunning)).output == "(Decimal('19.90'), datetime.date(2027, 1, 4))"
