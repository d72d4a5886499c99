"""What the dashboard offers to each role."""

from playwright.async_api import expect

from tests.support.browser import signed_in_tab
from tests.support.flows import chain, node
from tests.support.people import new_tenant, signed_in


async def test_a_runner_follows_their_own_run_while_an_approver_decides(browser, api):
    key = new_tenant(api)
    ada, bob = [await signed_in(key, name, "runner") for name in ("ada", "bob")]
    await signed_in(key, "cfo", "approver")
    gate = node("gate", "human_approval", message="Refund {{trigger.amount}}?", approvers=["cfo"])
    flow = await key.save(chain(gate), "refunds")
    await bob.start(await key.save(chain(), "payroll"))
    run = await ada.start(flow, {"amount": 40})
    async with signed_in_tab(browser, key, "ada") as hers, signed_in_tab(browser, key, "cfo") as approvers:
        await hers.visit(f"/flows/{flow}")
        await expect(hers.node("gate")).to_be_visible()
        await expect(hers.button("Versions")).to_be_visible()
        await expect(hers.button("Triggers")).to_be_hidden()
        await hers.visit("/runs")
        await expect(hers.row("refunds")).to_be_visible()
        await expect(hers.row("payroll")).to_have_count(0)
        await hers.visit(f"/runs/{run}")
        await hers.shows("Refund 40?")
        await expect(approvers.page.get_by_role("article")).to_contain_text("Refund 40?refunds")
        await expect(approvers.page.get_by_role("link")).to_have_text(["Inbox1", "Verify", "Signing keys"])
        await approvers.press("Approve")
        await hers.shows("Completed")
        for tab in (hers, approvers):
            await expect(tab.page.get_by_role("alert")).to_have_count(0)


async def test_an_approver_who_may_view_gets_from_the_inbox_to_the_run(browser, api):
    key = new_tenant(api)
    await signed_in(key, "cfo", "approver", "viewer")
    await key.start(await key.save(chain(node("gate", "human_approval")), "refunds"))
    async with signed_in_tab(browser, key, "cfo") as tab:
        await tab.visit("/inbox")
        await tab.page.get_by_role("article").get_by_role("link", name="refunds").click()
        await expect(tab.node("gate")).to_be_visible()
