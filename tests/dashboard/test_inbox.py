"""No tap decides a request that it was not meant for."""

import asyncio

import pytest
from playwright.async_api import expect

from tests.support.browser import DESKTOP, PHONE, signed_in_tab
from tests.support.flows import chain, node
from tests.support.network import click_twice, spot_of
from tests.support.people import new_tenant, signed_in

REFUND = chain(node("gate", "human_approval", message="Refund {{trigger.order}}?", approvers=["ada", "bob"]))


async def ask(api, flow_id, order):
    """The id of the request."""
    asked = await api.ok("POST", f"/api/workflows/{flow_id}/execute", {"input": {"order": order}})
    return asked["execution"]["waiting_for"][0]["id"]


async def pending(api):
    return [one["message"] for one in (await api.ok("GET", "/api/workflows/approvals?order=oldest"))["approvals"]]


def card(tab, text):
    return tab.page.get_by_role("article").filter(has_text=text)


async def place_of(one):
    """Its box in the list, not on the screen: Playwright scrolls as it waits for a button to be enabled."""
    return await one.evaluate("one => [one.offsetLeft, one.offsetTop, one.offsetWidth, one.offsetHeight]")


@pytest.mark.parametrize("viewport", [DESKTOP, PHONE], ids=["desktop", "phone"])
async def test_a_decided_card_stays_in_place_and_says_what_was_decided(browser, api, viewport):
    api = new_tenant(api).acting(user="ada")
    async with signed_in_tab(browser, api, viewport=viewport) as tab:
        flow_id, bob = await api.save(REFUND), await signed_in(api, "bob", "approver")
        _, second, _ = [await ask(api, flow_id, order) for order in "ABC"]
        await tab.visit("/inbox")
        last = await place_of(card(tab, "Refund C?"))
        await click_twice(tab, tab.button("Approve").first)
        await expect(card(tab, "Refund A?")).to_contain_text("Approved by you")

        await card(tab, "Refund B?").get_by_label("Comment").fill("I was about to")
        spot = await spot_of(tab.button("Approve").first)
        await bob.ok("POST", f"/api/workflows/approvals/{second}/reject", {})
        await expect(card(tab, "Refund B?")).to_contain_text("Rejected by bob")
        await tab.page.mouse.click(*spot)
        await expect(card(tab, "Refund B?").get_by_label("Comment")).to_have_value("I was about to")
        await tab.audit("inbox-decided")
        assert await place_of(card(tab, "Refund C?")) == last
        assert await pending(api) == ["Refund C?"]


async def test_a_question_that_is_withdrawn_and_a_vote_that_is_not_enough_keep_their_cards(tab):
    question = chain(node("ask", "human_input", title="Which?", fields=[{"name": "carrier"}]))
    run = (await tab.api.ok("POST", f"/api/workflows/{await tab.api.save(question)}/execute", {}))["execution"]
    await ask(tab.api, await tab.api.save(chain(node("gate", "human_approval", message="Both?", requiredCount=2))), "")
    await tab.visit("/inbox")
    await tab.field("Carrier").fill("DHL")
    below = await card(tab, "Both?").bounding_box()
    await tab.api.ok("POST", f"/api/workflows/executions/{run['id']}/cancel")
    await expect(card(tab, "Which?")).to_contain_text("Withdrawn")
    await tab.press("Approve")
    await expect(card(tab, "Both?")).to_contain_text("You approved. It waits for others")
    await tab.audit("inbox-withdrawn")
    assert await card(tab, "Both?").bounding_box() == below


async def test_a_second_click_does_not_approve_a_runs_next_gate(tab):
    gates = chain(*(node(name, "human_approval", message=f"The {name}?") for name in ("first", "second")))
    await tab.visit(f"/runs/{await tab.api.start(await tab.api.save(gates))}")
    await click_twice(tab, tab.button("Approve"))
    await expect(card(tab, "The first?")).to_contain_text("Approved by you")
    await expect(card(tab, "The second?").get_by_role("button", name="Approve")).to_be_enabled()
    assert await pending(tab.api) == ["The second?"]


async def test_past_a_hundred_the_oldest_are_shown_and_an_arrival_removes_none(tab):
    flow_id = await tab.api.save(REFUND)
    await ask(tab.api, flow_id, "oldest")
    await asyncio.gather(*(ask(tab.api, flow_id, order) for order in range(100)))
    await tab.visit("/inbox")
    comment = card(tab, "Refund oldest?").get_by_label("Comment")
    await comment.fill("half a thou")
    await ask(tab.api, flow_id, "newest")
    await tab.shows("2 more appear")
    await tab.page.keyboard.type("ght")
    await expect(comment).to_have_value("half a thought")
    await tab.press("Show more")
    await expect(tab.page.get_by_role("article").last).to_contain_text("Refund newest?")
    await expect(tab.page.get_by_role("article").first).to_contain_text("Refund oldest?")


@pytest.mark.parametrize(
    ("settings_of_gate", "says", "buttons"),
    [
        ({"approvers": ["bob"]}, "To be decided by bob", 0),
        ({"approvers": ["ada", "bob"], "allowSelfApproval": False}, "Not by you, as you started it", 0),
        ({"approverGroups": ["finance"], "allowSelfApproval": True}, "To be decided by finance", 1),
    ],
    ids=["another's", "starter", "group"],
)
async def test_a_run_offers_approve_only_to_those_whose_vote_would_count(browser, api, settings_of_gate, says, buttons):
    api = new_tenant(api).acting(user="ada")
    await api.ok("POST", "/api/admin/users", {"userId": "ada", "roles": ["admin"], "groups": ["finance"]})
    run_id = await api.start(await api.save(chain(node("gate", "human_approval", **settings_of_gate))))
    async with signed_in_tab(browser, api) as tab:
        await tab.visit(f"/runs/{run_id}")
        await tab.shows(says)
        await expect(tab.button("Approve")).to_have_count(buttons)
