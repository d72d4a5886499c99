"""A published form and a chat, on a bad connection and with an impatient user."""

import asyncio

import pytest
from playwright.async_api import expect

from tests.support.flows import chain, node
from tests.support.network import click_twice, holding_reply, press_and_lose_reply
from tests.support.stand_ins.models import Turn, default_model
from tests.support.triggers import says

INPUTS = [{"name": "invoice", "type": "file"}, {"name": "note", "type": "text", "default": "none"}]
FORM = {"nodes": [node("start", "start", inputs=INPUTS)]}


async def runs_of(tab):
    listed = (await tab.api.ok("GET", "/api/workflows/executions"))["executions"]
    return [await tab.api.finished(run["id"]) for run in reversed(listed)]


def result(tab):
    return tab.page.get_by_role("region", name="Result")


async def attach(tab, name):
    await tab.choose_file(b"12 EUR", name)
    await expect(tab.page.get_by_role("status")).to_have_text(name)


async def test_a_second_click_or_a_lost_reply_starts_no_second_run_and_a_later_click_does(tab):
    await tab.visit(f"/use/{await tab.api.save(FORM)}/form")
    await tab.field("Note").fill("clicked twice")
    await click_twice(tab, tab.button("Run"))
    await expect(result(tab)).to_contain_text("clicked twice")

    await tab.field("Note").fill("lost")
    await attach(tab, "a.txt")
    await press_and_lose_reply(tab, "Run", "/execute")
    await tab.page.reload()
    await attach(tab, "a.txt")
    await tab.field("Note").fill("lost")
    await tab.press("Run")
    await expect(result(tab)).to_contain_text("lost")
    assert [run["input"]["note"] for run in await runs_of(tab)] == ["clicked twice", "lost"]

    async with tab.page.expect_response("**/execute?*"):
        await tab.press("Run")
    assert len(await runs_of(tab)) == 3


async def test_a_second_click_neither_copies_another_flow_nor_undoes_a_pause(tab):
    run_id = await tab.api.start(await tab.api.save(chain(node("gate", "human_approval"))))
    await tab.visit("/flows")
    await tab.page.reload()
    await click_twice(tab, tab.button("Duplicate a flow"))
    await expect(tab.button("Duplicate a flow (copy)")).to_be_enabled()
    assert (await tab.api.ok("GET", "/api/workflows"))["total"] == 2

    await tab.visit(f"/runs/{run_id}")
    await click_twice(tab, tab.button("Pause"))
    await expect(tab.button("Resume")).to_be_enabled()
    # The key of a resume whose reply was lost does not swallow the next resume.
    await press_and_lose_reply(tab, "Resume", "/resume")
    await tab.press("Pause", "Resume")
    await expect(tab.button("Pause")).to_be_enabled()
    assert (await tab.api.trace(run_id)).count(b'"reason":"requested"') == 4


async def test_what_is_typed_during_an_upload_stays_and_the_run_gets_the_last_file_or_none(tab):
    await tab.visit(f"/use/{await tab.api.save(FORM)}/form")
    await tab.shows("Invoice")
    async with holding_reply(tab, "/files") as held:
        await tab.choose_file(b"12 EUR", "slow.txt")
        await tab.field("Note").fill("typed meanwhile")
        await tab.press("Run")
        await tab.shows("slow.txt is still being uploaded")
        await tab.audit("uploading")
        await (await held).deliver()
    await expect(tab.page.get_by_role("status")).to_have_text("slow.txt")
    await tab.press("Run")
    await expect(result(tab)).to_contain_text("slow.txt")

    async with holding_reply(tab, "/files") as held:
        await tab.choose_file(b"13 EUR", "slower.txt")
        slower = await held
        await tab.choose_file(b"14 EUR", "quick.txt")
        await expect(tab.page.get_by_role("status")).to_have_text("quick.txt")
        await slower.deliver()
    await tab.press("Run")
    await expect(result(tab)).to_contain_text("quick.txt")

    await tab.page.route("**/api/files?*", lambda sent: sent.fulfill(status=413, json={"error": "too large"}))
    await tab.choose_file(b"15 EUR", "refused.txt")
    await tab.shows("Too large")
    await tab.press("Run")
    await tab.shows("refused.txt was not uploaded")
    await tab.audit("upload-refused")
    await tab.press("Remove refused.txt", "Run")
    await expect(result(tab)).not_to_contain_text("quick.txt")
    given = [(run["input"]["note"], (run["input"].get("invoice") or {}).get("name")) for run in await runs_of(tab)]
    assert given == [("typed meanwhile", name) for name in ("slow.txt", "quick.txt", None)]


_WATCH = """() => new MutationObserver(() => { window.everShown = (window.everShown ?? "") + document.body.innerText; })
    .observe(document.body, {subtree: true, childList: true, characterData: true})"""


@pytest.mark.parametrize("way", ["chat", "form"])
@pytest.mark.parametrize("checked", [True, False], ids=["checked", "unchecked"])
async def test_a_models_text_shows_as_it_is_written_only_if_no_check_follows(tab, settings, way, checked):
    begun, go_on = asyncio.Event(), asyncio.Event()

    class Unfinished(Turn):
        async def pieces(self):
            yield "Write to ann@example.com "
            begun.set()
            await go_on.wait()
            yield "about it."

    checks = [node("guard", "guardrails", checks=["pii"])] * checked
    nodes = [node("model", "llm_completion", prompt="Help"), *checks, node("end", "end", reply="{{model.content}}")]
    await tab.visit(f"/use/{await tab.api.save(chain(*nodes))}/{way}")
    await tab.page.evaluate(_WATCH)
    async with default_model(settings, Unfinished()):
        if way == "chat":
            await tab.field("Message").fill("hello")
        async with tab.page.expect_response("**/reply"):
            await tab.press("Send" if way == "chat" else "Run")
        await begun.wait()
        await (asyncio.sleep(0.5) if checked else tab.shows("ann@example.com"))
        go_on.set()
        await tab.shows("guardrails blocked" if checked else "about it.")
    assert ("ann@example.com" in await tab.page.evaluate("everShown")) is not checked


async def test_what_is_typed_while_a_message_is_on_its_way_stays(tab):
    await tab.visit(f"/use/{await tab.api.save(says('Got {{message}}'))}/chat")
    await tab.field("Message").fill("first")
    async with holding_reply(tab, "/chat") as held:
        await tab.page.keyboard.press("Enter")
        reply = await held
        await tab.page.keyboard.type("second")
        await reply.deliver()
    await tab.shows("Got first")
    await expect(tab.field("Message")).to_have_value("second")


async def test_words_whose_reply_was_lost_can_be_said_again_later_in_the_conversation(tab):
    await tab.visit(f"/use/{await tab.api.save(says('Got {{message}}'))}/chat")
    await tab.field("Message").fill("yes")
    await press_and_lose_reply(tab, "Send", "/chat")
    await runs_of(tab)
    for message in ("and then?", "yes"):
        await tab.field("Message").fill(message)
        await tab.press("Send")
        await expect(tab.field("Message")).to_be_empty()
    await expect(tab.page.get_by_text("Got ")).to_have_text(["Got yes", "Got and then?", "Got yes"])
