"""Finding runs, seeing how they stand, and mending them."""

import asyncio
import re

from playwright.async_api import expect

from sealflow import NodeError, tool
from sealflow import flow as function_flow
from tests.support.browser import PHONE
from tests.support.flows import call, chain, flow, node
from tests.support.network import click_twice
from tests.support.people import signed_in
from tests.support.stand_ins.models import Turn, calls, default_model

RUNS = "/api/workflows/executions"
BANK = {"is_down": True}
GATE = node("gate", "human_approval", message="Refund {{trigger.order}}?")


@tool
async def operated_pay(order: str) -> str:
    if BANK["is_down"] and order != "fine":
        raise NodeError(f"the bank has no account for '{order}'", permanent=True)
    return f"paid {order}"


@tool
async def operated_reverse() -> str:
    return "reversed"


@tool
async def operated_hang(order: str, note: str = "") -> str:
    await asyncio.Event().wait()


@tool(undo=operated_reverse)
async def operated_reserve(order: str) -> str:
    return f"reserved {order}"


@function_flow
async def operated_order() -> str:
    await operated_reserve("A-1")
    return await operated_pay("A-1")


async def execute(api, flow_id, run_input=None, **more):
    body = {"input": run_input, **more}
    return (await api.ok("POST", f"/api/workflows/{flow_id}/execute", body))["execution"]["id"]


async def at_both_widths(tab, view):
    desktop = tab.page.viewport_size
    await tab.audit(view)
    await tab.page.set_viewport_size(PHONE)
    await tab.audit(view)
    await tab.page.set_viewport_size(desktop)


def region(tab, name):
    return tab.page.get_by_role("region", name=name, exact=True)


def status(tab):
    return tab.page.locator(".bar .status")


async def test_a_failed_item_a_queued_run_and_a_gate_approved_in_a_pause_are_shown_as_such(tab):
    nodes = [
        node("each", "loop", iterateOver="{{trigger.orders}}"),
        call("pay", "operated_pay", {"order": "{{item}}"}, onError="continue"),
    ]
    looping = await tab.api.save(flow(nodes, "start>each each>pay@item"))
    await tab.visit(f"/runs/{await execute(tab.api, looping, {'orders': ['fine', 'A-1', 'fine']})}")
    await expect(tab.node("pay")).to_contain_text("Partly failed · 1 of 3")
    await expect(tab.node("each")).to_contain_text("Partly failed")
    await tab.node("pay").click()
    await expect(tab.page.get_by_role("alert")).to_contain_text("no account for 'A-1'")

    limited = await tab.api.save(chain(GATE, settings={"concurrency": {"key": "{{trigger.order}}"}}), "limited")
    first, second = await execute(tab.api, limited, {"order": 1}), await tab.api.start(limited, {"order": 1})
    await tab.visit(f"/runs/{second}")
    await tab.shows("It is queued")
    await expect(status(tab)).to_have_text("Pending")
    await tab.visit(f"/runs/{first}")
    await tab.press("Pause")
    await expect(status(tab)).to_have_text("Paused")
    await tab.press("Approve")
    await expect(tab.node("gate")).to_contain_text("Approved")


async def test_a_cost_is_the_same_in_the_list_on_the_page_and_in_the_report(tab, settings):
    async with default_model(settings, Turn("Hello", usage=(12_345, 678))):
        run_id = await execute(tab.api, await tab.api.save(chain(node("ask", "llm_completion", prompt="Hi"))))
    cost = f"${(await tab.api.execution(run_id))['cost']:.6f}"
    await tab.visit("/runs")
    await expect(tab.page.locator("[data-name=Cost]")).to_have_text(cost)
    await tab.visit(f"/runs/{run_id}")
    await expect(tab.page.locator(".figures dd").last).to_have_text(cost)
    assert f">{cost}<" in (await tab.downloaded("Report")).decode()


async def test_a_run_is_found_by_its_input_its_label_or_its_id_and_back_keeps_the_filters(tab):
    flow_id = await tab.api.save(chain(call("pay", "operated_pay", {"order": "{{trigger.order}}"})), "Payouts")
    wanted = await execute(tab.api, flow_id, {"order": "A-7812"}, labels={"share": "50% & up/down"})
    other = await execute(tab.api, flow_id, {"order": "fine"}, labels={"region": "north"})
    found = tab.page.locator("tbody code")
    await tab.visit("/runs")
    await expect(tab.row("A-7812").locator("[data-name=Error]")).to_contain_text("no account for 'A-7812'")
    await at_both_widths(tab, "runs-columns")
    for words, run_id in (("a-7812", wanted), ("north", other), (wanted[:8], wanted)):
        await tab.field("Search runs").fill(words)
        await expect(found).to_have_text([run_id[:8]])
    await tab.field("Status").select_option("failed")
    await tab.press("share: 50% & up/down")
    await tab.page.get_by_role("link", name="Payouts").click()
    await expect(status(tab)).to_have_text("Failed")
    await tab.page.go_back()
    await expect(tab.field("Search runs")).to_have_value(wanted[:8])
    await expect(tab.field("Status")).to_have_value("failed")
    await expect(tab.button("Remove the filter share: 50% & up/down")).to_be_visible()
    await expect(found).to_have_text([wanted[:8]])


async def test_the_home_page_groups_failures_and_retries_them_once(tab, monkeypatch):
    flow_id = await tab.api.save(chain(call("pay", "operated_pay", {"order": "{{trigger.order}}"})), "Payouts")
    failed = [await execute(tab.api, flow_id, {"order": order}) for order in ("A-1", "B-2", "C-3")]
    late = chain(node("gate", "human_approval", message="Pay the claim?", approvers=["ada"], dueAfter=0.001))
    await execute(tab.api, await tab.api.save(late, "Claims"))
    await tab.page.reload()
    await expect(region(tab, "Overdue requests")).to_contain_text("Pay the claim?Claimsada")
    await expect(region(tab, "Failures by cause").locator("tbody tr")).to_have_count(1)
    await tab.shows("This month")
    await at_both_widths(tab, "home")
    await tab.page.get_by_role("link", name="3 runs").click()
    await expect(tab.page.locator("tbody code")).to_have_count(3)
    await tab.page.go_back()

    monkeypatch.setitem(BANK, "is_down", False)
    await tab.press("Retry all")
    await click_twice(tab, tab.button("Retry 3 runs"))
    await tab.shows("3 of 3 done")
    await tab.press("Done")
    await expect(region(tab, "Failures by cause")).to_be_hidden()
    assert len((await tab.api.ok("GET", "/api/bulk-jobs"))["jobs"]) == 1

    forked = await execute(tab.api, flow_id, {"order": "D"})
    await tab.api.ok("POST", f"{RUNS}/{forked}/fork", {"nodeId": "pay"})
    await tab.visit(f"/runs/{forked}")
    await expect(region(tab, "Related runs")).to_contain_text("Fork")
    await tab.visit(f"/runs/{failed[0]}")
    await region(tab, "Related runs").get_by_role("link", name="Retry").click()
    await expect(status(tab)).to_have_text("Completed")
    await expect(region(tab, "Related runs")).to_contain_text(f"The run that this one retries{failed[0][:8]}")


async def test_only_the_selected_runs_are_cancelled_and_no_arrival_moves_a_row(tab):
    flow_id = await tab.api.save(chain(GATE))
    runs = [await execute(tab.api, flow_id, {"order": order}) for order in "ABC"]
    await tab.visit("/runs")
    await tab.field("Select all on this page").check()
    await tab.field(f"Select run {runs[1]}").uncheck()
    runs.append(await execute(tab.api, flow_id, {"order": "D"}))
    await at_both_widths(tab, "runs-selected")
    await expect(tab.page.locator("tbody tr")).to_have_count(3)
    await tab.press("Cancel", "Cancel 2 runs", "Done")
    await expect(tab.page.locator("tbody .status")).to_have_text(["Awaiting approval", "Cancelled"] * 2)


async def test_a_held_run_shows_its_effects_and_is_undone_from_its_page(tab):
    paying = call("pay", "operated_pay", {"order": "fine"}, label="Pay", compensate={"tool": "operated_reverse"})
    definition = chain(paying, call("book", "operated_pay", {"order": "A-1"}), settings={"onFailure": "hold"})
    await execute(tab.api, await tab.api.save(definition, "Claims"))
    await tab.visit("/home")
    await region(tab, "Left half done").get_by_role("link", name="Claims").click()
    await expect(region(tab, "Effects")).to_contain_text("Pay Standing")
    await at_both_widths(tab, "run-held")
    await tab.press("Undo", "Start the undo")
    await expect(region(tab, "Effects")).to_contain_text("Pay Undone")
    await region(tab, "Effects").get_by_role("button").click()
    await expect(tab.page.get_by_role("heading", name="Undo of Pay")).to_be_visible()
    await expect(tab.figure("Output")).to_contain_text("reversed")

    del definition["settings"]
    await tab.visit(f"/runs/{await execute(tab.api, await tab.api.save(definition, 'Unheld'))}")
    await expect(tab.node("pay")).to_contain_text("Undone")
    await tab.shows("Verified in this browser")
    await tab.audit("run-undone")
    await expect(tab.button("Retry")).to_be_hidden()


async def test_a_functions_step_that_was_undone_says_so(tab):
    started = await tab.api.ok("POST", "/api/v1/ai/agent/graph/run?async=true", {"flow_type": "operated_order"})
    await tab.visit(f"/runs/{started['executionId']}")
    await expect(tab.node("operated_reserve")).to_contain_text("Undone")
    await expect(tab.node("operated_pay")).to_contain_text("Failed")
    await expect(region(tab, "Effects")).to_contain_text("operated_reserve Undone")
    await at_both_widths(tab, "function-undone")


async def test_a_retry_asks_what_became_of_an_effect_that_was_cut_short(tab):
    arguments = {"order": "A-1", "note": "{{trigger.note}}"}
    definition = chain(call("pay", "operated_hang", arguments, atMostOnce=True))
    await tab.visit(f"/runs/{await tab.api.start(await tab.api.save(definition), {'note': 'Très urgent. ' * 100})}")
    await tab.node("pay").click()
    await expect(tab.figure("Arguments")).to_contain_text("orderA-1note")
    await expect(tab.figure("Arguments")).to_contain_text("Très urgent. " * 99)
    # The server takes minutes of silence for stuck, unless it is asked otherwise.
    await tab.page.route("**/overview?*", lambda route: route.continue_(url=f"{route.request.url}&silentFor=0"))
    await tab.visit("/home")
    await expect(region(tab, "Stuck runs")).to_contain_text("It has work, and nothing happens")
    await region(tab, "Stuck runs").get_by_role("link").click()
    await tab.press("Cancel", "Retry")
    await tab.page.get_by_label("It happened").check()
    await tab.field("Result of pay").fill('{"receipt": 17}')
    await at_both_widths(tab, "retry")
    await tab.press("Start the retry")
    await expect(status(tab)).to_have_text("Completed")
    await expect(tab.figure("Output")).to_contain_text("receipt17")


async def test_an_agents_calls_are_under_their_turns_with_their_arguments_while_in_flight(tab, settings):
    first = Turn("I will pay first.", calls=[("operated_pay", {"order": "fine"}), ("operated_pay", {"order": "B-2"})])
    agent = node("agent", "agent_single", task="Settle it. " * 200, tools=["operated_pay", "operated_hang"])
    async with default_model(settings, first, calls(operated_hang={"order": "A-7812"})):
        run_id = await tab.api.start(await tab.api.save(chain(agent)))
        await tab.visit(f"/runs/{run_id}")
        await tab.node("agent").click()
        turns = region(tab, "Turns and calls").locator("> ol > li")
        await expect(turns.nth(1).get_by_role("figure", name="Arguments")).to_contain_text("A-7812")
    await expect(turns.nth(1).get_by_role("listitem")).to_contain_text("Running")
    await expect(turns.first).to_contain_text("I will pay first.")
    await expect(turns.first.get_by_role("listitem")).to_contain_text(["operated_pay", "no account for 'B-2'"])
    await at_both_widths(tab, "agent")
    await tab.page.get_by_text("Turn 2").click()
    await expect(tab.figure("Prompt")).to_contain_text(re.compile("Settle it.*paid fine"))
    await expect(tab.page.get_by_text("Not shown in full")).to_be_hidden()
    await tab.api.ok("POST", f"{RUNS}/{run_id}/cancel")
    await expect(turns.nth(1).get_by_role("listitem")).to_contain_text("Cancelled")


async def test_a_file_that_a_flow_made_is_downloaded_from_its_form_and_its_run(tab):
    saving = node("save", "save_file", filename="notes.txt", content="Grüße")
    await tab.visit(f"/use/{await tab.api.save(chain(saving))}/form")
    await tab.press("Run")
    assert (await tab.downloaded("Download notes.txt")).decode() == "Grüße"
    await tab.page.get_by_role("link", name="Open this run").click()
    await tab.shows("Verified in this browser")
    assert (await tab.downloaded("Download notes.txt")).decode() == "Grüße"


REPLY = """**Paris**, of course.

| City | People |
|---|---|
| Paris | 2 m |

<img src=x onerror=alert(1)> ![map](https://example.com/map.png) [click](javascript:alert(1)) [out](/#/settings)"""


async def test_a_chat_shows_markdown_is_stopped_when_it_hangs_and_is_found_again_in_a_new_tab(tab, settings):
    flow_id = await tab.api.save(chain(node("ask", "llm_completion", prompt="{{trigger.message}}")), "Atlas")
    async with default_model(settings, REPLY, Turn("Let me think about that", pause=600)):
        await tab.visit(f"/use/{flow_id}/chat")
        await tab.field("Message").fill("The capital of France?")
        await tab.press("Send")
        await expect(tab.page.get_by_role("cell", name="2 m")).to_be_visible()
        await tab.shows("<img src=x onerror=alert(1)>")
        await expect(tab.page.locator(".bubble img")).to_have_count(0)
        await expect(tab.page.locator(".bubble a")).to_have_text(["map"])
        await tab.press("New conversation")
        await tab.field("Message").fill("And of Atlantis?")
        await tab.press("Send")
        await tab.shows("Let")
        await tab.press("Stop")
        await tab.shows("Stopped.")
    assert (await tab.api.ok("GET", f"{RUNS}?status=cancelled"))["total"] == 1

    await tab.page.evaluate("sessionStorage.clear()")
    await tab.page.reload()
    await tab.shows("Send a message to begin")
    await region(tab, "Conversations").get_by_role("button", name="The capital of France?").click()
    await expect(tab.page.locator(".bubble strong")).to_have_text("Paris")
    await at_both_widths(tab, "chat-markdown")
    await tab.press("Delete this conversation")
    await expect(region(tab, "Conversations").get_by_role("button")).to_have_text([re.compile("And of Atlantis")])


async def test_a_request_to_the_flow_builder_is_stopped_before_its_first_word(tab, settings):
    async with default_model(settings, Turn(["", "{}"], pause=600)):
        await tab.visit("/flows/new")
        await tab.press("AI")
        await tab.field("Describe a flow, or a change to this one").fill("Pay a refund")
        await tab.press("Build", "Stop")
        await expect(tab.button("Build")).to_be_enabled()
    await expect(tab.field("Describe a flow, or a change to this one")).to_have_value("Pay a refund")
    assert (await tab.api.ok("GET", f"{RUNS}?status=cancelled"))["total"] == 1


async def test_the_inbox_says_who_asked_and_why_hands_a_request_on_and_keeps_a_history(tab):
    bo, dee = await signed_in(tab.api, "bo", "approver"), await signed_in(tab.api, "dee", "runner")
    gate = node("gate", "human_approval", message="Refund {{trigger.order}}?", approvers=["ada"])
    await execute(dee, await tab.api.save(chain(gate), "Refunds"), {"order": "A-7812", "why": "It came broken"})
    await tab.visit("/inbox")
    card, dialog = tab.page.get_by_role("article"), tab.page.get_by_role("dialog")
    await expect(card).to_contain_text("Asked by dee")
    await tab.press("Details and history", "Hand it to someone else")
    await expect(tab.figure("The run's input")).to_contain_text("It came broken")
    await dialog.get_by_label("To", exact=True).select_option(label="bo")
    await dialog.get_by_label("Comment").fill("I am away")
    await tab.press("Hand over")
    await expect(card).to_contain_text("You handed it to bo")

    (request,) = (await bo.ok("GET", "/api/workflows/approvals"))["approvals"]
    await bo.ok("POST", f"/api/workflows/approvals/{request['id']}/approve", {"comment": "Seen the photo"})
    await tab.press("History")
    past = tab.page.get_by_role("button", name="Refund A-7812?")
    await expect(past).to_contain_text("Approved by bo")
    await at_both_widths(tab, "inbox-history")
    await past.click()
    await expect(dialog.get_by_role("listitem")).to_contain_text(["dee", "I am away", "Seen the photo"])
    await at_both_widths(tab, "request-details")


async def test_a_retry_warns_that_it_will_not_run_the_version_that_was_published_since(tab):
    flow_id = await tab.api.save(chain(GATE))
    await tab.visit(f"/runs/{await tab.api.start(flow_id, {'order': 'A-1'})}")
    await tab.api.ok("PUT", f"/api/workflows/{flow_id}", {"definition": chain(node("say", "text"))})
    await tab.press("Cancel", "Retry")
    await tab.shows("The retry runs version 1, as this run did, and not the published version 2.")
