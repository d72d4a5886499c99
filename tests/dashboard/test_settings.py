"""What administrators set up in the browser takes effect."""

import json

from playwright.async_api import expect

from tests.support.flows import chain, node
from tests.support.stand_ins.knowledge import embedding_server
from tests.support.stand_ins.mcp_server import new_server, served
from tests.support.stand_ins.models import MODEL, Turn, model_server
from tests.support.triggers import outsider, says

BIG = 9007199254740993


async def test_a_secret_keeps_its_line_breaks_and_is_limited_to_a_host(tab):
    await tab.visit("/settings/secrets")
    await tab.press("Add secret")
    await tab.fill({"Name": "KEY", "Value": "a key\non two lines"})
    await expect(tab.field("Value")).to_have_value("a key\non two lines")
    await tab.save()
    await tab.press("Change this secret", "Add to Allowed hosts")
    await tab.field("Allowed hosts 1").fill("api.example.com")
    await tab.save()
    await expect(tab.row("KEY")).to_contain_text("api.example.com")
    await tab.audit("secrets")


async def test_a_connection_is_refused_mended_tested_and_deleted(tab, service):
    await tab.visit("/settings/connections")
    await tab.press("Add connection")
    await tab.field("Name").fill("crm")
    await tab.field("Kind").select_option("http")
    await tab.press("Save")
    await expect(tab.page.get_by_role("alert")).to_contain_text("“Base URL” is required.")
    await tab.field("Base URL").fill(service.url)
    await tab.audit("connection")
    await tab.save()
    await tab.press("Test")
    await expect(tab.page.get_by_role("dialog").get_by_role("status")).to_be_visible()
    assert len(service.requests) == 1
    await tab.press("Close", "Delete this connection")
    await expect(tab.row("crm")).to_be_hidden()
    assert (await tab.api.ok("GET", "/api/connections"))["connections"] == []


async def test_an_mcp_servers_tool_is_in_the_palette_with_a_field_for_each_argument(tab):
    async with served(new_server()) as url:
        await tab.visit("/settings/mcp-servers")
        await tab.press("Add MCP server")
        await tab.fill({"Name": "inventory", "URL": url})
        await tab.page.get_by_text("More settings").first.click()
        await tab.field("Trust annotations").check()
        await tab.save()
        await tab.audit("mcp")
        await tab.visit("/flows/new")
        await tab.node("start").click()
        await tab.press("inventory.stock")
        await tab.fill({"Sku": "A-17", "Shelves": "3"})
        await tab.audit("tool")
        await tab.press("Run", "Start trial run")
        await expect(tab.figure("Output")).to_contain_text("count21")


async def test_a_model_answers_at_the_rate_that_was_set_until_its_budget_is_spent(tab):
    async with model_server(Turn("Yes.", usage=(1_000_000, 0))) as model:
        await tab.visit("/settings/models")
        await tab.press("Add model")
        await tab.fill({"Name": "default", "Model": f"openai:{MODEL}", "URL": model.url, "API key": "the-tenants-key"})
        await tab.save()
        await expect(tab.row("default")).to_contain_text("Yes")
        await tab.audit("models")

        await tab.press("Budgets", "Add to Monthly budget")
        await tab.fill({"Max cost": "2", "New name in Rates": MODEL})
        await tab.press("Add to Rates")
        await tab.fill({"Input": "2.5", "Output": "10"})
        await tab.press("Save")
        await tab.shows("Saved.")

        flow_id = await tab.api.save(chain(node("ask", "llm_completion", prompt="Well?")), "Oracle")
        first, second = [await tab.api.finished(await tab.api.start(flow_id)) for _ in range(2)]
    assert (first["status"], second["status"]) == ("completed", "failed")
    assert [request.headers["Authorization"] for request in model.requests] == ["Bearer the-tenants-key"]
    await tab.page.reload()
    await tab.shows("of $2.00")
    await expect(tab.row("Oracle")).to_contain_text("$2.50")
    await expect(tab.page.get_by_role("img", name="Cost of model calls by day, at most $2.50")).to_be_visible()
    await tab.audit("spending")


async def test_a_user_is_given_roles_and_a_token_that_ends_when_it_is_deleted(tab):
    await tab.visit("/settings/people")
    await tab.press("Add user")
    await tab.field("User ID").fill("grace")
    await tab.field("approver").check()
    await tab.save()
    await tab.press("Add token")
    await tab.field("User ID").fill("grace")
    await tab.save()
    grace = tab.api.acting(token=await tab.page.locator("figure pre").inner_text(), tenant=None, user=None)
    assert "approver" in (await grace.ok("GET", "/api/me"))["roles"]
    await tab.press("Delete this token")
    await expect(tab.button("Delete this token")).to_be_hidden()
    assert (await grace.send("GET", "/api/me")).status == 401


async def test_a_document_is_added_to_a_knowledge_base_found_and_removed(tab, settings):
    async with embedding_server() as embeddings:
        await settings(**embeddings.settings)
        await tab.visit("/settings/knowledge")
        await tab.press("Add knowledge base")
        await tab.field("Name").fill("handbook")
        await tab.save()
        await tab.press("Documents")
        await tab.choose_file(b"Broken goods are refunded in full.", "returns.md")
        await tab.field("Try a question").fill("broken goods")
        await tab.press("Search")
        await expect(tab.page.get_by_role("article")).to_contain_text("refunded in full")
        await tab.audit("documents")
        await tab.press("Remove returns.md")
        await expect(tab.button("Remove returns.md")).to_be_hidden()
    assert (await tab.api.ok("GET", "/api/knowledge-bases/handbook/documents"))["total"] == 0


async def test_a_dataset_is_filled_from_a_file_and_its_records_keep_their_digits(tab):
    await tab.visit("/settings/knowledge")
    await tab.press("Add dataset")
    await tab.field("Name").fill("orders")
    await tab.press("Add to Fields")
    await tab.field("Name").last.fill("id")
    await tab.field("Type").select_option("integer")
    await tab.save()
    await tab.press("Import")
    await tab.choose_file(json.dumps([{"id": BIG + index} for index in range(51)]).encode(), "orders.json")
    await tab.shows("Added orders.json")
    await tab.press("Close", "Records")
    await expect(tab.page.get_by_role("cell", name=str(BIG), exact=True)).to_be_visible()
    await tab.press("Next")
    await expect(tab.page.get_by_role("cell", name=str(BIG + 50), exact=True)).to_be_visible()
    await tab.audit("records")


async def test_a_webhook_starts_the_flow_until_triggers_are_off_and_a_schedule_is_changed(tab):
    flow_id = await tab.api.save(says("hello"))
    await tab.visit(f"/flows/{flow_id}")
    await tab.press("Triggers", "Add webhook")
    await tab.field("Response mode").select_option("async")
    await tab.save()
    hook = (await tab.page.locator("td code").inner_text()).removeprefix(tab.api.url)
    assert (await outsider(tab.api).send("POST", hook, {})).status == 202

    await tab.press("Add schedule")
    await tab.field("Cron expression").fill("at dawn")
    await tab.press("Save")
    await expect(tab.page.get_by_role("alert")).to_contain_text("cron")
    await tab.fill({"Cron expression": "0 6 1 1 *", "Timezone": "Europe/Oslo"})
    await tab.save()
    await tab.shows("0 6 1 1 * in Europe/Oslo")
    await tab.press("Change this schedule")
    await tab.fill({"Cron expression": "", "Interval seconds": "1d"})
    await tab.save()
    await tab.shows("Every 24 h")
    await tab.audit("triggers-filled")

    await tab.field("Triggers are on").click()
    await expect(tab.field("Triggers are on")).not_to_be_checked()
    assert (await outsider(tab.api).send("POST", hook, {})).status == 410
