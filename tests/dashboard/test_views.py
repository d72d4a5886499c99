"""Every view, on a desktop in the light and on a phone in the dark. `SCREENSHOTS=FOLDER` keeps a picture of each."""

import pytest
from playwright.async_api import expect

from sealflow import tool
from tests.support.browser import DESKTOP, PHONE, signed_in_tab
from tests.support.flows import call, chain, node
from tests.support.people import new_tenant


@tool(mutating=True)
def send_transfer(account: int, amount: float) -> str:
    return "sent"


@pytest.mark.parametrize(("viewport", "theme"), [(DESKTOP, "light"), (PHONE, "dark")], ids=["desktop", "phone"])
async def test_every_view_is_accessible_and_fits_the_screen(browser, api, viewport, theme):
    api = new_tenant(api).acting(user="ada")
    async with signed_in_tab(browser, api, viewport=viewport, color_scheme=theme) as tab:

        async def check(view, sign):
            await tab.shows(sign)
            await tab.audit(view)

        await check("empty", "No flows yet")
        await tab.page.get_by_role("button", name="Refund with approval").click()
        await tab.press("Publish")
        await tab.shows("Published")
        flow_id = tab.page.url.rpartition("/")[2]
        await tab.node("review").click()
        await check("editor", "Approvers")
        await tab.press("Variables")
        await check("variables", "Chat variables")
        await tab.press("Versions")
        await check("versions", "Version 1")
        await tab.press("Triggers")
        await check("triggers", "None yet")
        await tab.node("review").press("Escape")
        await tab.press("Run", "Start trial run")
        await check("trial", "Refund 240 on order A-7812?")

        arguments = {"account": 9007199254740993, "amount": 120.5}
        await api.start(await api.save(chain(call("pay", "send_transfer", arguments)), "Pay a supplier"))
        fields = [
            {"name": "carrier", "type": "enum", "options": ["DHL", "UPS"]},
            {"name": "express", "type": "boolean"},
        ]
        await api.start(await api.save(chain(node("ask", "human_input", fields=fields)), "Ship an order"))
        await tab.visit("/inbox")
        await tab.shows("Carrier")
        await check("inbox", "9007199254740993")
        await tab.button("Approve").first.click()
        await expect(tab.button("Approve")).to_have_count(1)
        await tab.visit("/runs")
        await check("runs", "Ship an order")
        await tab.page.get_by_role("link", name="Refund with approval").click()
        await check("run", "Verified in this browser")
        await expect(tab.page.locator(".react-flow__edge.taken")).to_have_count(3)

        await tab.node("review").click()
        await check("step", "Whole run")

        for view, path, sign in (
            ("flows", "/", "Pay a supplier"),
            ("form", f"/use/{flow_id}/form", "Amount"),
            ("chat", f"/use/{flow_id}/chat", "Send a message"),
            ("verify", "/verify", "Drop a trace"),
            ("budgets", "/settings/budgets", "Monthly budget"),
            ("missing", "/runs/none", "There is no run"),
            ("people", "/settings/people", "Sign-in link"),
        ):
            await tab.visit(path)
            await check(view, sign)
        await tab.press("Add token")
        await check("dialog", "Expires in days")
        await tab.press("Close")
        await tab.page.get_by_role("button", name="Sign out").click()
        await tab.shows("Sign in to sealflow")
        await check("sign-in", "Sign in to sealflow")
