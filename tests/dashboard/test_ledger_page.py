from playwright.async_api import expect

from sealflow import tool
from tests.support.browser import signed_in_tab
from tests.support.exports import check
from tests.support.flows import call, chain
from tests.support.people import new_tenant, signed_in


@tool
def ledger_page_pay(amount: int, to: str):
    return "paid"


async def test_an_auditor_asks_for_large_payments_and_takes_the_proof_away(browser, api):
    key = new_tenant(api)
    await signed_in(key, "ida", "auditor")
    flow = await key.save(chain(call("pay", "ledger_page_pay", {"amount": "{{amount}}", "to": "<b>Ada"})))
    runs = [(await key.finished(await key.start(flow, {"amount": amount})))["id"] for amount in (5, 20_000, 30_000)]
    await key.ok("POST", f"/api/workflows/executions/{runs[2]}/erase")
    async with signed_in_tab(browser, key, "ida") as tab:
        await tab.page.get_by_role("link", name="Ledger").click()
        await tab.fill({"Tool": "ledger_page_pay", "Condition": "amount > 10000"})
        await tab.press("Find effects")
        await tab.shows("as in `arguments.amount`")
        await tab.fill({"Condition": "arguments.amount > 10000"})
        await tab.press("Find effects")
        await expect(tab.row("20000")).to_contain_text("<b>Ada", timeout=60_000)
        await tab.shows("1 effect found in 3 runs, and 1 more that cannot be read")
        await tab.shows("Unreadable: it is erased.")
        await tab.shows("The server checked its own records: for proof, export the period and run sealflow ledger")
        await tab.audit("ledger")
        assert check(await tab.downloaded("Export"), allow_redacted=True).traces == 3
