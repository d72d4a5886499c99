"""Each role walks every view. It is offered what the server allows it, and the page asks for nothing else."""

from typing import NamedTuple

import pytest
from playwright.async_api import expect

from tests.support.browser import signed_in_tab
from tests.support.flows import chain, node
from tests.support.people import new_tenant, signed_in

ADMINS = {"admin"}
EDITORS = ADMINS | {"editor"}
RUNNERS = EDITORS | {"runner"}
APPROVERS = ADMINS | {"approver"}
AUDITORS = ADMINS | {"auditor"}
READERS = RUNNERS | {"viewer", "auditor"}
EVERYONE = READERS | APPROVERS


class View(NamedTuple):
    path: str
    roles: set
    sign: str
    """A text that shows once it has loaded."""
    offers: tuple = ()
    """Pairs of roles and the names of the buttons that only they have."""
    opened_by: str = ""


VIEWS = [
    View("/flows", READERS, "refunds", [(EDITORS, ["New flow", "Duplicate refunds", "Delete refunds"])]),
    View("/flows/new", EDITORS, "Unsaved", [(EDITORS, ["Publish"])]),
    View(
        "/flows/{flow}",
        READERS,
        "Select a node",
        [(EDITORS, ["Publish", "Run", "AI", "Triggers", "Tidy the layout", "Condition"]), (READERS, ["Export"])],
    ),
    View("/flows/{flow}", READERS, "Chat variables", opened_by="Variables"),
    View("/flows/{flow}", READERS, "Version 1", [(EDITORS, ["Open", "Roll back"])], "Versions"),
    View("/flows/{flow}", EDITORS, "Webhooks", [(EDITORS, ["Add webhook", "Add schedule"])], "Triggers"),
    View("/use/{flow}/form", RUNNERS, "refunds", [(RUNNERS, ["Run"])]),
    View("/use/{flow}/chat", RUNNERS, "Send a message", [(RUNNERS, ["Send"])]),
    View("/home", READERS, "Stuck runs"),
    View("/runs", READERS, "refunds"),
    View("/runs/{run}", READERS, "Awaiting approval", [(RUNNERS, ["Pause", "Cancel"]), (APPROVERS, ["Approve"])]),
    View("/inbox", EVERYONE, "Inbox", [(APPROVERS, ["Approve", "Reject"])]),
    View("/inbox/keys", EVERYONE, "You have no key yet"),
    View("/ledger", AUDITORS, "Condition", [(AUDITORS, ["Checkpoint", "Find effects"])]),
    View("/verify", EVERYONE, "Drop a trace"),
    View("/settings/secrets", ADMINS, "None yet", [(ADMINS, ["Add secret"])]),
    View("/settings/connections", ADMINS, "Operators", [(ADMINS, ["Add connection", "Import OpenAPI"])]),
    View("/settings/mcp-servers", ADMINS, "None yet", [(ADMINS, ["Add MCP server"])]),
    View("/settings/models", ADMINS, "None yet", [(ADMINS, ["Add model"])]),
    View(
        "/settings/knowledge",
        READERS,
        "orders",
        [(RUNNERS, ["Records"]), (EDITORS, ["Add dataset", "From a file", "Import", "Delete this dataset"])],
    ),
    View("/settings/people", ADMINS, "Sign-in link", [(ADMINS, ["Add user", "Add token"])]),
    View("/settings/budgets", ADMINS, "Monthly budget", [(ADMINS, ["Save"])]),
    View("/settings/policy", ADMINS, "Rules", [(ADMINS, ["Try"])]),
]


async def check_view(tab, view, role):
    main = tab.page.get_by_role("main")
    if role not in view.roles:
        if not view.opened_by:
            await expect(main).to_contain_text("Your roles do not allow this")
        return
    if view.opened_by:
        await tab.press(view.opened_by)
    await expect(main).to_contain_text(view.sign)
    # Those that it has come first, so the view is complete when the others are found absent.
    for roles, names in sorted(view.offers, key=lambda offer: role not in offer[0]):
        for name in names:
            await expect(tab.button(name), f"{view.path}: {name}").to_have_count(int(role in roles))
    await expect(tab.page.get_by_role("alert"), view.path).to_have_count(0)


@pytest.mark.parametrize("role", sorted(EVERYONE))
async def test_a_role_is_offered_what_it_may_do_and_is_refused_nothing(browser, api, role):
    key = new_tenant(api)
    gate = node("gate", "human_approval", message="Pay it?", allowSelfApproval=True)
    flow = await key.save(chain(node("say", "text")), "refunds")
    await key.ok("PUT", f"/api/workflows/{flow}", {"definition": chain(gate)})
    await key.ok("PUT", "/api/datasets/orders", {"fields": [{"name": "id"}]})
    person = await signed_in(key, "kim", role)
    run = await (person if role in RUNNERS else key).start(flow)
    refused = []
    async with signed_in_tab(browser, key, "kim") as tab:
        tab.page.on("response", lambda reply: reply.status in (401, 403) and refused.append(reply.url))
        for view in VIEWS:
            await tab.visit(view.path.format(flow=flow, run=run))
            await check_view(tab, view, role)
    assert refused == []


async def test_a_viewer_reads_a_nodes_settings_and_cannot_change_the_drawing(browser, api):
    key = new_tenant(api)
    await signed_in(key, "kim", "viewer")
    flow = await key.save(chain(node("say", "text_formatter", template="Hello there")))
    async with signed_in_tab(browser, key, "kim") as tab:
        await tab.visit(f"/flows/{flow}")
        await tab.node("say").click()
        await tab.page.keyboard.press("Delete")
        await expect(tab.figure("Settings")).to_contain_text("Hello there")
        await tab.audit("read-only")
        await expect(tab.field("Name of the flow")).not_to_be_editable()
        await tab.shows("Published")
