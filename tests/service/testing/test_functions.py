"""`sealflow.testing` with flows that are functions, and the examples of its page."""

import asyncio
from datetime import timedelta

import pytest
from pydantic import BaseModel

import sealflow
from sealflow import approval, flow, sleep, tool, wait_for_event
from tests.support.pages import Page

pytest_plugins = ["sealflow.pytest_plugin"]


class Payment(BaseModel):
    id: str


@tool
async def claims_reverse(result: Payment) -> None: ...


@tool(retries=2, timeout=3600, undo=claims_reverse)
async def claims_pay(amount: int) -> Payment:
    return Payment(id=f"payment-{amount}")


@tool
def claims_screen(name: str) -> bool:
    return True


@flow
async def claims_claim(amount: int) -> float:
    began = await sealflow.now()
    await asyncio.gather(claims_screen("fraud"), claims_screen("sanctions"))
    if amount > 100:
        await approval(f"Pay {amount}?", groups=["finance"])
    payment = await claims_pay(amount)
    await wait_for_event("payment.confirmed", key=payment.id, timeout=timedelta(days=3))
    await sleep("1d")
    return (await sealflow.now() - began) / timedelta(days=1)


def test_a_function_goes_through_days_of_waiting(sealflow_app):
    sealflow_app.mock_tool(claims_pay, {"id": "mocked"})
    run = sealflow_app.approve(sealflow_app.run(claims_claim, {"amount": 500}), user_id="ada", groups=["finance"])
    sealflow_app.advance(days=2)
    sealflow_app.publish("payment.confirmed", correlation_key="mocked")
    assert sealflow_app.verify(sealflow_app.wait(run)).output == 3


def test_a_functions_step_times_out_and_is_retried(sealflow_app):
    sealflow_app.mock_tool(claims_pay, lambda amount: asyncio.sleep(10**6), ConnectionError, {"id": "late"})
    began, run = sealflow_app.now, sealflow_app.run(claims_claim, {"amount": 5})
    assert "no event 'payment.confirmed' came for 'late'" in sealflow_app.wait(run).error
    assert timedelta(days=3, minutes=59) < sealflow_app.now - began < timedelta(days=3, minutes=61)
    assert len(sealflow_app.calls_to(claims_pay)) == 3


def test_a_crash_repeats_none_of_a_functions_finished_steps(sealflow_app):
    sealflow_app.crash(after=claims_pay)
    sealflow_app.verify(sealflow_app.run(claims_claim, {"amount": 5}))
    assert [call.name for call in sealflow_app.calls] == ["claims_screen"] * 2 + ["claims_pay"] * 2


def test_a_cancelled_functions_undo_meets_its_stand_in(sealflow_app):
    sealflow_app.mock_tool(claims_reverse, None)
    run = sealflow_app.cancel(sealflow_app.run(claims_claim, {"amount": 5}))
    assert sealflow_app.verify(run).status == "cancelled"
    assert [call.arguments for call in sealflow_app.calls_to(claims_reverse)] == [{"result": Payment(id="payment-5")}]


@pytest.mark.slow
async def test_the_examples_of_the_page_pass(tmp_path):
    page = Page("docs/reference/testing.md", tmp_path)
    blocks = "\n".join(page.block(text) for text in ("def settle_claim", "def set_up", "def test_with_options"))
    (tmp_path / "test_claim.py").write_text(f"{blocks}\n\ndef test_set_up(sealflow_app):\n    set_up(sealflow_app)\n")
    assert "4 passed" in await page.run(
        "python -m pytest -q -p sealflow.pytest_plugin --asyncio-mode=auto test_claim.py"
    )
