"""Each action is clicked twice while its reply is late, loses that reply, and is clicked again. It is done once."""

import json
from typing import NamedTuple

import pytest
from playwright.async_api import expect

from sealflow import NodeError, tool
from tests.support.browser import signed_in_tab
from tests.support.flows import call, chain, node
from tests.support.network import click_twice, holding_reply
from tests.support.processes import Server
from tests.support.runs import events_in, eventually
from tests.support.shared import ROOT
from tests.support.stand_ins.knowledge import embedding_server
from tests.support.stand_ins.models import default_model

PLAIN = chain(node("say", "text_formatter", template="hi"))
COUNTING = chain(
    node("count", "variable_assignment", assignments=[{"variable": "turns", "operation": "add", "value": 1}]),
    chatVariables=[{"name": "turns", "type": "integer"}],
)


@tool
async def clicked_pay(fails: bool = False) -> str:
    if fails:
        raise NodeError("the bank refuses", permanent=True)
    return "done"


class Action(NamedTuple):
    at: str
    steps: list
    """A text is a button to press, a dict is fields to fill, and a pair is a choice. The last is the action."""
    path: str
    flow: dict = PLAIN
    given: tuple = ()
    """Requests that prepare it."""
    shows_itself: bool | str = False
    """The page learns of it without the reply, so there is nothing to click again: its button goes, or a text shows."""


GATE = chain(node("gate", "human_approval"))
QUESTION = chain(node("ask", "human_input", fields=[{"name": "count", "type": "integer"}]))
LOCKED = chain(node("get", "http_request", url="http://127.0.0.1/?key={{secret:KEY}}"))
PAYING = call("pay", "clicked_pay", {}, compensate={"tool": "clicked_pay"})
HELD = chain(PAYING, call("book", "clicked_pay", {"fails": True}), settings={"onFailure": "hold"})
ADAS_GATE = chain(node("gate", "human_approval", approvers=["ada"]))
BO = ("POST", "/api/admin/tokens", {"userId": "bo", "roles": ["approver"]})
RUN = "/api/workflows/executions/{run}"
EDITOR, RENAME = "/flows/{flow}", {"Name of the flow": "Renamed"}
DRAFT = ("POST", "/api/workflows/{flow}/versions", {})
SECRET = ("POST", "/api/admin/workflow-secrets", {"name": "KEY", "value": "the-first-value"})
BASE = ("PUT", "/api/knowledge-bases/handbook", {})
DOCUMENT = ("POST", "/api/knowledge-bases/handbook/documents", {"content": "Some words.", "source": "a.md"})
DATASET = ("PUT", "/api/datasets/orders", {"fields": [{"name": "order"}], "idField": "order"})
ANSWERS = ("_received", "_delegated")
TURN = [{"Message": "hello"}, "Send"]
ACTIONS = {
    "duplicate a flow": Action("/", ["Duplicate a flow"], "/duplicate"),
    "delete a flow": Action("/", ["Delete a flow"], "/workflows/"),
    "run a form": Action("/use/{flow}/form", ["Run"], "/execute"),
    "send a message": Action("/use/{flow}/chat", TURN, "/chat"),
    "clear a chat": Action(
        "/use/{flow}/chat", [*TURN, "Clear the context or the variables", "Clear"], "/clear", COUNTING
    ),
    "stop a chat": Action("/use/{flow}/chat", [*TURN, "Stop"], "/cancel", GATE, shows_itself=True),
    "delete a conversation": Action("/use/{flow}/chat", [*TURN, "Delete this conversation"], "/conversations/"),
    "save a new flow": Action("/flows/new", ["Save draft"], "/workflows$"),
    "save a draft": Action(EDITOR, [RENAME, "Save draft"], "/workflows/[^p]"),
    "publish an edit": Action(EDITOR, [RENAME, "Publish"], "/workflows/[^p]"),
    "publish a draft": Action(EDITOR, ["Publish"], "/activate", given=[DRAFT]),
    "roll back": Action(EDITOR, ["Versions", "Roll back"], "/restore", given=[DRAFT]),
    "try a flow": Action(EDITOR, ["Run", "Start trial run"], "/trial"),
    "try a new flow": Action("/flows/new", ["Run", "Start trial run"], "/test"),
    "try a node": Action(EDITOR, ["node say", "Try this node alone", "Try"], "/trial"),
    "build": Action(EDITOR, ["AI", {"Describe a flow, or a change to this one": "louder"}, "Build"], "/build"),
    "fill in a secret": Action(EDITOR, ["Fill in", {"Value of KEY": "a-long-value"}, "Save secret"], "secrets", LOCKED),
    "switch triggers": Action(EDITOR, ["Triggers", "Triggers are on"], "/workflows/[^p]"),
    "add a webhook": Action(EDITOR, ["Triggers", "Add webhook", "Save"], "/webhooks"),
    "add a schedule": Action(
        EDITOR, ["Triggers", "Add schedule", ("Repeat", "At an interval"), {"Every": "1d"}, "Save"], "/schedules"
    ),
    "fork": Action("/runs/{run}", ["node say", "Fork from here"], "/fork"),
    "pause": Action("/runs/{run}", ["Pause"], "/pause", GATE, shows_itself=True),
    "resume": Action("/runs/{run}", ["Resume"], "/resume", GATE, [("POST", RUN + "/pause", None)], shows_itself=True),
    "cancel": Action("/runs/{run}", ["Cancel"], "/cancel", GATE, shows_itself=True),
    "approve": Action("/inbox", ["Approve"], "/approve", GATE, shows_itself=True),
    "reject": Action("/inbox", ["Reject"], "/reject", GATE, shows_itself=True),
    "answer": Action("/inbox", [{"Count": "3"}, "Send"], "/data-requests/", QUESTION, shows_itself=True),
    "hand a request on": Action(
        "/inbox",
        ["Details and history", "Hand it to someone else", ("To", "bo"), "Hand over"],
        "/delegate",
        ADAS_GATE,
        [BO],
        shows_itself=True,
    ),
    "retry": Action("/runs/{run}", ["Retry", "Start the retry"], "/retry", HELD),
    "undo": Action("/runs/{run}", ["Undo", "Start the undo"], "/undo", HELD),
    "act on many": Action("/runs", ["Select all on this page", "Retry", "Retry 1 run"], "/bulk-jobs$", HELD),
    "add a row": Action("/settings/secrets", ["Add secret", {"Name": "A", "Value": "a-long-value"}, "Save"], "secrets"),
    "change a row": Action(
        "/settings/secrets", ["Change this secret", {"Value": "another-value"}, "Save"], "secrets", given=[SECRET]
    ),
    "delete a row": Action("/settings/secrets", ["Delete this secret"], "secrets", given=[SECRET]),
    "add a named row": Action("/settings/knowledge", ["Add knowledge base", {"Name": "new"}, "Save"], "/knowledge"),
    "remove a document": Action(
        "/settings/knowledge", ["Documents", "Remove a.md"], "/documents", given=[BASE, DOCUMENT]
    ),
    "add a record": Action(
        "/settings/knowledge", ["Records", "Add a record", {"Order": "A-1"}, "Save"], "/import", given=[DATASET]
    ),
    "save a policy": Action(
        "/settings/policy", ["Begin with an example", "Save"], "/policy$", shows_itself="Version 1"
    ),
    "make a token": Action("/settings/people", ["Add token", {"User ID": "ada"}, "Save"], "/tokens"),
    "make a link": Action("/settings/people", ["Sign-in link"], "/sign-in-links"),
    "save the limits": Action("/settings/budgets", ["Save"], "/settings"),
}


async def state_of(api, flow_id):
    """All that the actions change."""

    async def listed(path, member, *names):
        rows = (await api.send("GET", path)).json.get(member, [])
        return [[row[name] for name in names or ["id"]] for row in rows]

    runs = await listed("/api/workflows/executions", "executions", "id", "status")
    jobs = await listed("/api/bulk-jobs", "jobs", "id", "status")
    events = [event for run_id, _ in runs for event in events_in(await api.trace(run_id))]
    chats = await listed(f"/api/workflows/{flow_id}/conversations", "conversations", "conversation_id")
    chats = [await api.ok("GET", f"/api/workflows/{flow_id}/conversations/{chat}") for (chat,) in chats]
    return {
        "runs": [run_id for run_id, _ in runs],
        "jobs": [job_id for job_id, _ in jobs],
        "working": any(status in ("pending", "running") for _, status in runs + jobs),
        # What the engine adds after a decision comes at its own pace, so only people's events count.
        "decisions": [event["type"] for event in events if "by" in event or event["type"].endswith(ANSWERS)],
        "variables": [chat["conversation"]["variables"] for chat in chats],
        "flows": await listed("/api/workflows", "workflows", "id", "updated_at", "latest_version"),
        "webhooks": await listed(f"/api/workflows/{flow_id}/webhooks", "webhooks"),
        "schedules": await listed(f"/api/workflows/{flow_id}/schedules", "schedules"),
        "audit": await listed("/api/admin/audit-log", "entries"),
    }


async def state_at_rest(api, flow_id, *, other_than=None):
    """A reading takes many requests, so it counts only if no run is at work and the next reading agrees."""

    async def reading():
        state = await state_of(api, flow_id)
        return not state.pop("working") and state

    async def settled():
        return (state := await reading()) and state != other_than and state == await reading() and state

    return await eventually(settled)


def control(tab, name):
    if name.startswith("node "):
        return tab.node(name.removeprefix("node "))
    return tab.button(name).or_(tab.page.get_by_role("checkbox", name=name, exact=True))


async def take(tab, step):
    if isinstance(step, dict):
        await tab.fill(step)
    elif isinstance(step, tuple):
        await tab.field(step[0]).select_option(label=step[1])
    else:
        await control(tab, step).click()


async def check_done_once(tab, flow_id, button, path, *, shows_itself=False):
    keys = []
    tab.page.on("request", lambda sent: keys.extend(filter(None, [sent.headers.get("idempotency-key")])))
    await button.click(trial=True)
    before = await state_at_rest(tab.api, flow_id)
    async with holding_reply(tab, path) as held:
        await click_twice(tab, button)
        reply = await held
        done = await state_at_rest(tab.api, flow_id, other_than=before)
        await reply.cut()
    assert len(keys) == 1
    if isinstance(shows_itself, str):
        await tab.shows(shows_itself)
    elif shows_itself:
        await expect(button).to_be_hidden()
    else:
        await tab.shows("No reply came")
        if await tab.page.get_by_role("dialog").filter(has_not=button).count():
            await tab.press("Close")
        async with tab.page.expect_response(lambda reply: "idempotency-key" in reply.request.headers) as again:
            await click_twice(tab, button)
        assert (await again.value).ok
        await expect(tab.page.get_by_text("No reply came")).to_be_hidden()
        assert keys == [keys[0]] * 2
    assert await state_at_rest(tab.api, flow_id) == done


@pytest.mark.parametrize("name", ACTIONS)
async def test_an_action_is_done_once(tab, settings, name):
    action, api = ACTIONS[name], tab.api
    ids = {"flow": await api.save(action.flow)}
    if action.at in ("/inbox", "/runs", "/runs/{run}"):
        ids["run"] = (await api.ok("POST", f"/api/workflows/{ids['flow']}/execute", {}))["execution"]["id"]
    patch = json.dumps({"nodes": [{"id": "say", "data": {"template": "HI"}}]})
    async with embedding_server() as embeddings, default_model(settings, patch):
        await settings(**embeddings.settings)
        for method, path, body in action.given:
            await api.ok(method, path.format(**ids), body)
        await tab.visit(action.at.format(**ids))
        await tab.page.reload()
        for step in action.steps[:-1]:
            await take(tab, step)
        button = control(tab, action.steps[-1])
        await check_done_once(tab, ids["flow"], button, action.path, shows_itself=action.shows_itself)


async def test_so_is_the_start_of_a_python_flow(browser, tmp_path):
    app = ROOT / "examples" / "expense-claim" / "flow.py"
    async with Server(tmp_path / "data", app) as server, signed_in_tab(browser, server.api) as tab:
        await tab.visit("/python/expense_claim")
        await check_done_once(tab, "none", tab.button("Run"), "/graph/run")


async def test_so_is_the_import_of_a_file_that_is_chosen_again(tab, tmp_path):
    await tab.api.ok("PUT", "/api/datasets/orders", {"fields": [{"name": "id"}]})
    (file := tmp_path / "orders.csv").write_text("id\nA-17\n")
    await tab.visit("/settings/knowledge")
    await tab.press("Import")
    async with holding_reply(tab, "/import") as held:
        await tab.page.locator("[type=file]").set_input_files(file)
        await (await held).cut()
    await tab.shows("No reply came")
    await tab.page.locator("[type=file]").set_input_files(file)
    await tab.shows("Added orders.csv")
    assert (await tab.api.ok("GET", "/api/workflows/executions"))["total"] == 1
