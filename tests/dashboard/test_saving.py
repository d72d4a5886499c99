"""Saving loses nothing: not to another tab, a lost reply, another view or a slow server."""

import re

from playwright.async_api import expect

from tests.support.browser import PHONE, Dashboard
from tests.support.flows import chain, node
from tests.support.network import holding_reply, press_and_lose_reply


def saying(text):
    return chain(node("say", "text_formatter", template=text))


async def edit(tab, text):
    await tab.node("say").click()
    await tab.field("Template").fill(text)


async def flow_of(tab, flow_id):
    return (await tab.api.ok("GET", f"/api/workflows/{flow_id}"))["workflow"]


async def live(tab, flow_id):
    flow = await flow_of(tab, flow_id)
    return flow["active_version"], flow["nodes"][1]["data"]["template"]


async def stands(tab, standing):
    await expect(tab.page.locator(".bar .status")).to_have_text(standing)


async def test_of_two_tabs_the_later_compares_and_keeps_its_own_or_takes_the_other(tab):
    flow_id = await tab.api.save(saying("old"))
    other = Dashboard(await tab.page.context.new_page(), tab.api)
    for one, text in ((tab, "mine"), (other, "theirs")):
        await one.visit(f"/flows/{flow_id}")
        await edit(one, text)
    await other.press("Publish")
    await stands(other, "Published")
    await tab.press("Publish")
    await tab.shows("ada saved version 2")
    await tab.page.reload()
    await tab.shows("ada saved version 2")
    await tab.audit("conflict")
    await tab.press("Compare")
    await expect(tab.page.locator("del, ins")).to_have_text(["theirs", "mine"])
    await tab.audit("conflict-compared")
    assert await live(tab, flow_id) == (2, "theirs")
    await tab.press("Keep mine", "Publish")
    await stands(tab, "Published")
    assert await live(tab, flow_id) == (3, "mine")

    await other.page.set_viewport_size(PHONE)
    await other.field("Template").fill("too late")
    await other.press("Save draft")
    await other.shows("ada saved version 3")
    await other.audit("conflict")
    await other.press("Take theirs")
    await expect(other.field("Template")).to_have_value("mine")
    await stands(other, "Published")
    await other.press("Undo")
    await expect(other.field("Template")).to_have_value("too late")
    assert other.faults == []


async def test_an_idle_tab_cannot_publish_its_old_draft(tab):
    flow_id = await tab.api.save(saying("first"))
    await tab.api.ok("PUT", f"/api/workflows/{flow_id}", {"definition": saying("old draft"), "draft": True})
    await tab.visit(f"/flows/{flow_id}")
    await stands(tab, "Draft")
    await tab.api.ok("PUT", f"/api/workflows/{flow_id}", {"definition": saying("new")})
    await tab.press("Publish")
    await stands(tab, "Out of date")
    assert await live(tab, flow_id) == (3, "new")
    await tab.press("Take theirs")
    await stands(tab, "Published")


async def test_after_a_lost_reply_saving_goes_on_and_makes_no_second_flow(tab):
    await tab.choose_file(saying("one"))
    await press_and_lose_reply(tab, "Save draft", "/workflows$")
    await edit(tab, "two")
    await tab.press("Publish")
    await stands(tab, "Published")
    (flow,) = (await tab.api.ok("GET", "/api/workflows"))["workflows"]

    await edit(tab, "three")
    await press_and_lose_reply(tab, "Publish", flow["id"])
    await tab.page.reload()
    await stands(tab, "Published")
    await edit(tab, "four")
    await press_and_lose_reply(tab, "Save draft", flow["id"])
    await edit(tab, "five")
    await tab.press("Publish", "Keep mine", "Publish")
    await stands(tab, "Published")
    assert await live(tab, flow["id"]) == (5, "five")


async def test_an_edit_and_a_reload_after_a_lost_first_reply_make_no_second_flow(tab):
    await tab.choose_file(saying("one"))
    await press_and_lose_reply(tab, "Save draft", "/workflows$")
    await edit(tab, "two")
    await tab.page.reload()
    await tab.press("Publish")
    await stands(tab, "Published")
    (flow,) = (await tab.api.ok("GET", "/api/workflows"))["workflows"]
    assert await live(tab, flow["id"]) == (2, "two")


async def test_who_may_see_a_flow_outlasts_a_visit_to_another_view(tab):
    flow_id = await tab.api.save(saying("secret plans"))
    for path in (f"/flows/{flow_id}", "/flows/new"):
        await tab.visit(path)
        await expect(tab.field("Visible to")).to_have_value("public")
        await tab.field("Visible to").select_option("Only its creator")
        await tab.page.get_by_role("link", name="Runs").click()
        await tab.shows("No runs yet")
        await tab.page.go_back()
        await tab.press("Publish")
        await stands(tab, "Published")
    assert [one["visibility"] for one in (await tab.api.ok("GET", "/api/workflows"))["workflows"]] == ["private"] * 2


async def test_typing_goes_on_through_a_first_save(tab):
    await tab.choose_file(saying("one"))
    async with holding_reply(tab, "/workflows$") as held:
        await edit(tab, "before")
        await tab.page.keyboard.press("Control+s")
        reply = await held
        await tab.page.keyboard.type(" during")
        await reply.deliver()
    await expect(tab.page).not_to_have_url(re.compile("/new$"))
    await tab.page.keyboard.type(" after")
    await expect(tab.field("Template")).to_have_value("before during after")
    await tab.page.reload()
    await tab.press("Publish")
    await stands(tab, "Published")
    assert await live(tab, tab.page.url.rpartition("/")[2]) == (2, "before during after")
    await tab.visit("/flows/new")
    await expect(tab.node("start")).to_be_visible()
    await expect(tab.node("say")).to_be_hidden()


async def test_a_roll_back_says_that_it_drops_unsaved_edits_and_can_be_declined(tab):
    flow_id = await tab.api.save(saying("first"))
    await tab.api.ok("PUT", f"/api/workflows/{flow_id}", {"definition": saying("second")})
    await tab.visit(f"/flows/{flow_id}")
    await edit(tab, "unsaved")
    await tab.page.evaluate("() => { window.asked = []; window.confirm = text => !asked.push(text); }")
    await tab.press("Versions", "Open", "Roll back", "Edit")
    assert ["unsaved edits" in asked for asked in await tab.page.evaluate("asked")] == [True, True]
    await expect(tab.field("Template")).to_have_value("unsaved")
    assert await live(tab, flow_id) == (2, "second")


async def test_the_limits_that_were_typed_outlast_a_break_of_the_connection(tab):
    await tab.visit("/settings/budgets")
    await tab.press("Add to Monthly budget")
    await tab.field("Max cost").fill("12")
    async with tab.page.expect_response("**/api/admin/settings"):
        await tab.page.context.set_offline(True)
        await tab.page.context.set_offline(False)
    await expect(tab.field("Max cost")).to_have_value("12")
