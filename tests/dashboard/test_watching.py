"""Runs, traces and conversations in the browser."""

import re

from playwright.async_api import expect

from sealflow.tracing.redaction import Redaction
from tests.support.browser import signed_in_tab
from tests.support.flows import call, chain, flow, node
from tests.support.pages import Page
from tests.support.people import signed_in
from tests.support.processes import Server
from tests.support.runs import events_in
from tests.support.shared import ROOT
from tests.support.stand_ins.models import calls, model_server

MARKUP = "<img src=x onerror=alert(1)><b>bold</b>"


async def finished_run(tab, definition, run_input=None):
    run_id = await tab.api.start(await tab.api.save(definition), run_input)
    assert (await tab.api.finished(run_id))["status"] == "completed"
    return run_id


async def test_the_page_catches_up_with_a_python_flow_whose_server_was_killed_in_mid_run(browser, tmp_path):
    app = ROOT / "examples" / "expense-claim" / "flow.py"
    async with Server(tmp_path / "data", app) as server, signed_in_tab(browser, server.api) as tab:
        api = server.api.acting(user="ada")
        await tab.page.get_by_role("link", name="expense_claim").click()
        for name, value in (("category", "meals"), ("amount", "80")):
            await tab.field("New name in Input").fill(name)
            await tab.press("Add to Input")
            await tab.field(name).fill(value)
        await tab.audit("python")
        await tab.press("Run")
        await expect(tab.node("Review")).to_contain_text("Awaiting input")
        run_id = tab.page.url.rpartition("/")[2]
        server.kill()
        await tab.shows("Reconnecting")
        await server.start()
        (request,) = (await api.execution(run_id))["waiting_for"]
        path = f"/api/workflows/executions/{run_id}/data-requests/{request['id']}"
        await api.ok("POST", path, {"values": {"pay": True}})
        await expect(tab.page.locator(".react-flow__edge.taken")).to_have_count(2)
        # One event lost or repeated, and the hash would not match.
        await tab.shows("Verified in this browser")
        await tab.press("Events")
        await expect(tab.page.locator(".events summary")).to_have_count(len(events_in(await api.trace(run_id))))


async def test_a_run_says_which_code_it_waits_for(browser, tmp_path):
    app = ROOT / "examples" / "expense-claim" / "flow.py"
    definition = chain(node("gate", "human_approval"), call("limit", "expenses.limit", {"category": "meals"}))
    async with Server(tmp_path / "data", app) as server, signed_in_tab(browser, server.api) as tab:
        await tab.visit(f"/runs/{await server.api.start(await server.api.save(definition))}")
        await expect(tab.button("Approve")).to_be_visible()
        server.apps = ()
        await server.restart()
        await tab.press("Approve")
        await tab.shows("No process has expenses.limit")
        await expect(tab.page.locator(".bar .status")).to_have_text("Waiting")


async def test_a_dropped_trace_is_shown_only_if_it_is_what_was_signed_and_is_never_uploaded(tab):
    trace = await tab.api.trace(
        await finished_run(tab, chain(node("say", "text_formatter", template="pay 10")), {"to": "Zoë"})
    )
    lines = trace.splitlines(keepends=True)
    redaction = Redaction(["say"])
    for line in trace.splitlines():
        redaction.survey(line)
    redacted = b"\n".join(redaction.apply(line) if b"\t" in line else line for line in trace.splitlines())
    await tab.visit("/verify")
    await tab.shows("Drop a trace file here")
    sent = []
    tab.page.on("request", lambda request: request.method != "GET" and sent.append(request.url))

    async def drop(content):
        script = "bytes => { const data = new DataTransfer(); "
        script += "data.items.add(new File([new Uint8Array(bytes)], 'run.jsonl')); return data; }"
        data = await tab.page.evaluate_handle(script, list(content))
        await tab.page.locator(".drop").dispatch_event("drop", {"dataTransfer": data})

    for altered, cause in (
        (trace.replace("Zoë".encode(), b"Eve"), "one of them was altered"),
        (b"".join([lines[0].replace(b"pay 10", b"pay 99"), *lines[1:]]), "attached flow"),
        (b"".join(lines[:2] + lines[3:]), "Event 1 is missing"),
        (b"".join(lines[:-1]), "not a seal"),
        (trace.replace(b'"tenantId":"', b'"tenantId":"x'), "signature does not match"),
        (trace.decode().encode("latin-1"), "not UTF-8"),
    ):
        await drop(altered)
        await expect(tab.page.get_by_role("alert")).to_contain_text(cause)
        await expect(tab.node("say")).to_be_hidden()
    for intact, verdict in ((redacted, "Verified in part"), (b"\xef\xbb\xbf" + trace.replace(b"\n", b"\r\n"), "Zoë")):
        await drop(intact)
        await tab.shows(verdict)
        await tab.press("Check another")
    await tab.field("Public key").fill("ab" * 32)
    await drop(trace)
    await tab.shows("not one that you trust")
    assert sent == []


_READ_SLOWLY = """() => {
    const read = File.prototype.arrayBuffer, released = new Promise(resolve => { window.release = resolve; });
    File.prototype.arrayBuffer = function () {
        const bytes = read.call(this);
        return this.name === "slow.jsonl" ? Promise.all([bytes, released]).then(() => bytes) : bytes;
    };
}"""


async def test_the_verdict_is_on_the_last_file_that_was_chosen(tab):
    trace = await tab.api.trace(await finished_run(tab, chain()))
    await tab.visit("/verify")
    await tab.page.evaluate(_READ_SLOWLY)
    await tab.choose_file(trace, "slow.jsonl")
    await tab.choose_file(trace.replace(b'"tenantId":"', b'"tenantId":"x'), "altered.jsonl")
    await tab.shows("Not valid")
    await tab.page.evaluate("() => { release(); return new Promise(resolve => setTimeout(resolve, 500)); }")
    await expect(tab.page.get_by_role("heading", level=2)).to_have_text("altered.jsonl")


async def test_markup_stays_text_and_each_iteration_and_moment_can_be_seen(tab):
    nodes = [
        node("each", "loop", iterateOver="{{trigger.rows}}"),
        node("say", "text_formatter", template="{{item}}", label=MARKUP),
    ]
    run_id = await finished_run(tab, flow(nodes, "start>each each>say"), {"rows": ["plain", MARKUP]})
    await tab.visit(f"/runs/{run_id}")
    await tab.node("say").click()
    await expect(tab.figure("Output")).to_contain_text(MARKUP)
    await expect(tab.page.locator("main img, main b")).to_have_count(0)
    await tab.press("Previous iteration")
    await expect(tab.figure("Input")).to_contain_text("plain")
    await tab.field("Event").fill("3")
    await tab.shows("This node has not started")
    await tab.node("each").click()
    await tab.field("Event").press("End")
    await tab.press("Fork from here")
    await expect(tab.page).not_to_have_url(re.compile(run_id))
    await tab.shows("Verified in this browser")


async def test_a_called_flow_is_drawn_with_its_own_steps_also_from_a_trace_file(tab):
    inner = await tab.api.save(chain(node("say", "text_formatter", template="from within", label="Inner")), "Greeting")
    run_id = await finished_run(tab, chain(node("say", "sub_workflow", workflowId=inner)))
    trace = await tab.api.trace(run_id)

    async def look_inside():
        await tab.shows("Verified in this browser")
        await expect(tab.node("say")).to_contain_text(re.compile(r"sayCompleted · [\d.]+ m?s"))
        await tab.node("say").click()
        await tab.press("Show Greeting")
        await tab.node("say").filter(has_text="Inner").click()
        await expect(tab.page.get_by_role("heading", name="Inner")).to_be_visible()
        await expect(tab.figure("Output")).to_contain_text("from within")
        await expect(tab.button("Fork from here")).to_be_hidden()
        await tab.press("a flow")
        await expect(tab.button("Show Greeting")).to_be_visible()

    await tab.visit(f"/runs/{run_id}")
    await look_inside()
    await tab.visit("/verify")
    await tab.choose_file(trace, "run.jsonl")
    await look_inside()


async def test_a_run_is_paused_resumed_answered_and_cancelled(tab):
    fields = [{"name": "count", "type": "integer", "required": True}]
    definition = chain(node("ask", "human_input", fields=fields), node("gate", "human_approval"))
    run_id = await tab.api.start(await tab.api.save(definition))
    await tab.visit(f"/runs/{run_id}")
    await tab.press("Pause", "Resume")
    await tab.field("Count").fill("many")
    await tab.press("Send")
    await expect(tab.page.get_by_role("alert")).to_contain_text("count", ignore_case=True)
    await tab.field("Count").fill("3")
    await tab.press("Send")
    await expect(tab.node("gate")).to_contain_text("Awaiting approval")
    await tab.press("Cancel")
    await expect(tab.node("gate")).to_contain_text("Cancelled")
    assert (await tab.api.execution(run_id))["node_outputs"]["ask"]["output"]["values"] == {"count": 3}


async def test_a_watcher_whose_token_is_revoked_is_asked_to_sign_in(tab):
    run_id = await tab.api.start(await tab.api.save(chain(node("gate", "human_approval"))))
    grace = await signed_in(tab.api, "grace", "viewer")
    await tab.page.get_by_role("button", name="Sign out").click()
    await tab.field("Token").fill(grace.token)
    await tab.press("Sign in")
    await tab.page.get_by_role("link", name="Flows").click()
    await tab.page.get_by_role("link", name="1 run").click()
    await tab.page.get_by_role("link", name=f"a flow {run_id[:8]}").click()
    await expect(tab.node("gate")).to_contain_text("Awaiting approval")
    assert tab.page.url.endswith(run_id)
    (token,) = (await tab.api.ok("GET", "/api/admin/tokens"))["tokens"]
    await tab.api.ok("DELETE", f"/api/admin/tokens/{token['id']}")
    await tab.shows("Sign in to sealflow")


async def test_an_example_becomes_a_chat_that_outlasts_a_reload(tab, settings):
    await tab.page.get_by_role("button", name="Assistant").click()
    await tab.press("Publish", "Triggers")
    await tab.page.get_by_role("link", name="chat").click()
    async with model_server("Paris, of course.") as model:
        await settings(**model.settings)
        await tab.field("Message").fill("The capital of France?")
        await tab.press("Send")
        await tab.shows("Paris, of course.")
    await tab.page.reload()
    await expect(tab.page.locator(".bubble")).to_have_text(["The capital of France?", "Paris, of course."])


async def test_a_trial_chat_shows_its_variables_and_clears_them(tab):
    count = node("count", "variable_assignment", assignments=[{"variable": "turns", "operation": "add", "value": 1}])
    turns = [{"name": "turns", "type": "integer"}]
    await tab.visit(f"/flows/{await tab.api.save(chain(count, node('end', 'end', reply='ok'), chatVariables=turns))}")
    await tab.press("Run", "Chat")
    await tab.field("Message").fill("hello")
    await tab.press("Send")
    await expect(tab.figure("Chat variables")).to_contain_text("turns1")
    await tab.press("Clear the context or the variables", "Clear")
    await expect(tab.figure("Chat variables")).to_contain_text("turns0")


async def test_a_tool_call_shows_its_values_beside_its_plugins_card(tab, settings, service, tmp_path):
    cards = Page("docs/reference/dashboard.md", tmp_path).save("cards.js", "export default")
    service.answers({"left": 3})
    method = {"name": "stock", "description": "Counts.", "request": {"method": "GET", "path": "/stock"}}
    await tab.api.ok("PUT", "/api/connections/shop", {"kind": "http", "baseUrl": service.url})
    await tab.api.ok("PUT", "/api/operators/shop", {"connection": "shop", "methods": [method]})
    async with model_server(calls(stock={}), "There are three.") as model:
        await settings(**model.settings, SEALFLOW_DASHBOARD_CARDS=str(cards))
        run_id = await finished_run(tab, chain(node("agent", "agent_single", task="Count", tools=["operator:shop"])))
    await tab.visit(f"/runs/{run_id}")
    await tab.node("agent").click()
    await expect(tab.page.get_by_role("progressbar")).to_have_attribute("value", "3")
    turns = tab.page.get_by_role("region", name="Turns and calls")
    await turns.get_by_text("stock", exact=True).click()
    await expect(tab.figure("Result")).to_contain_text("left3")
    await expect(turns).to_contain_text("There are three.")
    await expect(tab.page.get_by_role("complementary")).to_contain_text("Tokens in14Tokens out6")
