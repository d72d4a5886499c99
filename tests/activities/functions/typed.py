"""mypy checks this file. An error that is ignored here must occur, or else the comment is reported as unused."""

from typing import assert_type

from pydantic import BaseModel

from sealflow import ask, ask_model, flow, step, tool, wait_for_event


class Payment(BaseModel):
    amount: int


@tool(retries=1)
async def pay(number: str, amount: int) -> Payment:
    return Payment(amount=amount)


@flow
async def claim(number: str, amount: int) -> Payment:
    return await pay(number, amount)


@tool
def count(text: str) -> int:
    return len(text)


@flow(name="typed")
async def typed() -> None:
    assert_type(await pay("1", 2), Payment)
    assert_type(await claim("1", 2), Payment)
    assert_type(await step(pay, retries=1)("1", 2), Payment)
    assert_type(await step(count)("a"), int)
    assert_type(await ask("How many?", int), int)
    assert_type(await ask_model("Well?"), str)
    assert_type(await wait_for_event("paid", Payment, key=1), Payment)
    await pay("1", "two")  # type: ignore[arg-type]
    await claim("1")  # type: ignore[call-arg]
    await step(count)(1)  # type: ignore[arg-type]
