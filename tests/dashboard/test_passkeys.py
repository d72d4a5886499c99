"""An approver signs with a passkey, which Chromium's virtual authenticator holds."""

import pytest
from playwright.async_api import expect

from sealflow.tracing.approvers.checking import SignatureCheck
from sealflow.tracing.approvers.key_list import ApproverKeys
from tests.support.browser import PHONE, signed_in_tab
from tests.support.flows import chain, node
from tests.support.people import new_tenant, signed_in
from tests.support.runs import events_in

REFUND = chain(node("gate", "human_approval", message="Refund Zoë?", approvers=["bo"], signed=True))
AUTHENTICATOR = {"protocol": "ctap2", "transport": "internal", "hasResidentKey": True, "hasUserVerification": True}


@pytest.fixture
async def asked(api):
    """A tenant with the approver `bo`, and a run that waits for his signature."""
    api = new_tenant(api)
    await signed_in(api, "bo", "approver")
    return api, (await api.ok("POST", f"/api/workflows/{await api.save(REFUND)}/execute", {}))["execution"]["id"]


async def test_a_passkey_signs_an_approval_that_an_auditor_can_check(browser, asked):
    api, run_id = asked
    by_name = api.acting(url=api.url.replace("127.0.0.1", "localhost"))
    async with signed_in_tab(browser, by_name, "bo", viewport=PHONE) as tab:
        devtools = await tab.page.context.new_cdp_session(tab.page)
        await devtools.send("WebAuthn.enable")
        options = AUTHENTICATOR | {"isUserVerified": True}
        device = await devtools.send("WebAuthn.addVirtualAuthenticator", {"options": options})
        await tab.press("Approve")
        await tab.shows("You have no passkey for localhost")

        await tab.page.get_by_role("link", name="Add a passkey").click()
        await tab.fill({"Name of the device": "Phone"})
        await tab.press("Add passkey")
        await expect(tab.row("Phone")).to_contain_text("Passkey for localhost")
        await tab.press("Add passkey")
        await tab.shows("has a passkey of yours already")
        await tab.audit("signing-keys")
        handed_over = await tab.downloaded("Save for an auditor")

        await tab.visit("/inbox")
        await devtools.send("WebAuthn.setResponseOverrideBits", device | {"isBadUV": True})
        await tab.press("Approve")
        await tab.shows("not unlocked")
        await devtools.send("WebAuthn.setResponseOverrideBits", device)
        await tab.press("Approve")
        await tab.shows("Approved by you")

        await tab.page.get_by_role("link", name="Signing keys").click()
        await tab.press("Remove this key")
        await tab.shows("You have no key yet")
    assert (await api.finished(run_id))["status"] == "completed"
    events, check = events_in(await api.trace(run_id)), SignatureCheck(ApproverKeys(handed_over.decode()))
    assert (list(check.faults(api.tenant, events)), check.proven) == ([], 1)
    assert [event["by"]["authenticatedBy"] for event in events if "signature" in event] == ["session"]


async def test_at_an_ip_address_the_page_says_why_it_cannot_sign_and_can_still_reject(browser, asked):
    async with signed_in_tab(browser, asked[0], "bo") as tab:
        await tab.press("Approve")
        await tab.shows("Open the dashboard at a name over HTTPS, or at localhost")
        await tab.press("Reject")
        await tab.shows("Rejected by you")
