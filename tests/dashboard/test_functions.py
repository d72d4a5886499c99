"""The run of a `@flow` function in the browser."""

import asyncio

from playwright.async_api import expect

from sealflow import approval, flow, tool


@tool
async def drawn_check(what: str) -> str:
    return f"{what} is fine"


@tool
async def drawn_pay(amount: int) -> str:
    return f"paid {amount}"


@flow
async def drawn_payout(amount: int) -> str:
    return await drawn_pay(amount)


@flow
async def drawn_claim() -> str:
    await asyncio.gather(drawn_check("fraud"), drawn_check("sanctions"))
    await approval("Pay it?")
    return await drawn_payout(12)


async def test_a_functions_steps_are_drawn_as_it_takes_them(tab):
    started = await tab.api.ok("POST", "/api/v1/ai/agent/graph/run", {"flow_type": "drawn_claim"})
    await tab.visit(f"/runs/{started['run_id']}")
    cards = tab.page.locator(".card-node")
    await expect(cards.locator("strong")).to_have_text(["drawn_check", "approval"])
    await expect(cards.nth(1)).to_have_attribute("data-status", "awaiting_approval")
    await tab.press("Approve")
    await expect(tab.page.locator('.card-node[data-status="completed"]')).to_have_count(3)
    await expect(tab.page.locator(".react-flow__edge.taken")).to_have_count(2)
    await cards.first.click()
    await tab.shows("Call 2 of 2")
    await expect(tab.figure("Arguments")).to_contain_text("sanctions")
    await cards.last.click()
    await tab.shows("paid 12")
    await tab.press("Show drawn_payout")
    await expect(cards.locator("strong")).to_have_text(["drawn_payout"])
