"""What administrators set up in the browser takes effect."""

import json
import sqlite3
from contextlib import closing

from playwright.async_api import expect

from tests.support.flows import chain, node
from tests.support.people import anonymous, headers_of, sign_in
from tests.support.servers.mail import PASSWORD, USER, mail_server
from tests.support.stand_ins.knowledge import embedding_server
from tests.support.stand_ins.mcp_server import new_server, served
from tests.support.stand_ins.models import MODEL, Turn, model_server
from tests.support.triggers import outsider, says

BIG = 9007199254740993


async def test_a_secret_keeps_its_line_breaks_and_is_limited_to_a_host(tab):
    flow_id = await tab.api.save(chain(), "Payroll")
    await tab.visit("/settings/secrets")
    await tab.press("Add secret")
    await tab.fill({"Name": "KEY", "Value": "a key\non two lines"})
    await expect(tab.field("Value")).to_have_value("a key\non two lines")
    await tab.save()
    await tab.press("Change this secret", "Add to Allowed hosts")
    await tab.field("Allowed hosts 1").fill("api.example.com")
    await expect(tab.field("Flow")).to_be_hidden()
    await tab.field("For").select_option(label="One flow")
    await tab.field("Flow").select_option(label="Payroll")
    await tab.press("More settings")
    await tab.field("Expires at").fill("2099-06-15T12:00")
    await tab.audit("secret")
    await tab.save()
    [secret] = (await tab.api.ok("GET", "/api/admin/workflow-secrets"))["secrets"]
    assert (secret["workflow_id"], secret["expires_at"][:7]) == (flow_id, "2099-06")
    await tab.press("Change this secret")
    await tab.field("For").select_option(label="Every flow")
    await tab.save()
    await expect(tab.row("KEY")).to_contain_text("Every flow")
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
    await expect(tab.row("crm")).to_contain_text("Not tested")
    await tab.press("Test")
    await tab.shows("It works")
    assert len(service.requests) == 1
    await tab.press("Close", "Delete this connection")
    await expect(tab.row("crm")).to_be_hidden()
    assert (await tab.api.ok("GET", "/api/connections"))["connections"] == []


async def test_a_database_is_tested_with_advice_and_changed_without_its_password(tab, postgres):
    await tab.visit("/settings/connections")
    await tab.press("Add connection")
    await tab.field("Kind").select_option(label="PostgreSQL")
    await tab.press("More settings")
    await tab.fill({"Name": "shop", "Host": "not a host", "Port": str(postgres.port), "Password": "a-wrong-one"})
    await tab.fill({"Database": "postgres", "User": "postgres"})
    await tab.field("Encryption").select_option("disable")
    await tab.press("Save")
    await expect(tab.page.get_by_role("alert")).to_have_text(
        "“Host” has a character or a form that is not allowed there."
    )
    await tab.field("Host").fill("127.0.0.1")
    await tab.save()
    await tab.press("Test")
    await tab.shows("It did not accept the credentials")
    await tab.audit("advice")
    await tab.press("Close")
    await expect(tab.row("shop")).to_contain_text("Failed")
    for change in ({"Password": postgres.connection["password"]}, {"Description": "Orders"}):
        await tab.press("Change this connection")
        await tab.fill(change)
        await tab.save()
    await tab.press("Test")
    await tab.shows("signed in to postgres")
    await tab.press("Close", "Change this connection")
    await tab.field("User").fill("another")
    await tab.press("Save")
    await tab.shows("A stored credential is not kept")
    await tab.audit("database")


async def test_a_mail_server_and_an_uploaded_database_are_tested(tab, settings, tmp_path):
    with closing(sqlite3.connect(tmp_path / "shop.db")) as database:
        database.execute("CREATE TABLE orders (id)")
    async with mail_server(tmp_path) as box:
        await settings(SSL_CERT_FILE=str(box.certificate.file))
        await tab.visit("/settings/connections")
        await tab.press("Add connection")
        await tab.field("Kind").select_option("smtp")
        await tab.fill({"Name": "mail", "Host": "127.0.0.1", "Port": str(box.port), "From": USER})
        await tab.fill({"User": USER, "Password": PASSWORD})
        await tab.save()
        await tab.press("Test")
        await tab.shows("It works")
    await tab.press("Close", "Add connection")
    await tab.field("Name").fill("shop")
    await tab.field("Kind").select_option("sqlite")
    await tab.choose_file((tmp_path / "shop.db").read_bytes(), "shop.db")
    await expect(tab.page.get_by_role("dialog").get_by_role("status")).to_have_text("shop.db")
    await tab.save()
    await tab.row("shop").get_by_role("button", name="Test").click()
    await tab.shows("it has 1 tables")
    await tab.press("Close")
    await tab.audit("connections")


async def test_an_openapi_file_makes_an_operator_whose_connection_is_then_in_use(tab, service):
    await tab.api.ok("PUT", "/api/connections/crm", {"kind": "http", "baseUrl": service.url})
    await tab.api.save(chain(node("ping", "operator", operator="people", method="get_ping")), "Pinger")
    await tab.visit("/settings/connections")
    await tab.press("Import OpenAPI")
    await tab.choose_file(b"openapi: 3.1.0\npaths:\n  /ping:\n    get: {responses: {200: {}}}\n", "api.yaml")
    await tab.field("Name").fill("people")
    await tab.field("Choose Connection").select_option("crm")
    await tab.audit("openapi")
    await tab.press("Import")
    await tab.shows("Imported 1 method")
    questions = tab.answering(False)
    await tab.press("Close", "Delete this connection")
    assert "the operator “people”" in await questions.get()
    await tab.press("Delete this operator")
    assert "the flow “Pinger”" in await questions.get()
    assert [one["methods"] for one in (await tab.api.ok("GET", "/api/operators"))["operators"]] == [["get_ping"]]


async def test_a_model_keeps_its_key_until_its_provider_changes(tab):
    async with model_server("Hello.") as server:
        await tab.api.ok(
            "PUT", "/api/admin/models/fast", {"model": "openai:a", "url": server.url, "apiKey": "the-first-key"}
        )
        await tab.visit("/settings/models")
        await tab.press("Change this model")
        await tab.field("Model").fill(MODEL)
        await tab.save()
        await tab.press("Test")
        await tab.shows("It works")
    assert server.requests[0].headers["Authorization"] == "Bearer the-first-key"
    await tab.press("Close", "Change this model")
    await tab.field("Model").fill("anthropic:claude-sonnet-4-6")
    await expect(tab.field("Provider")).to_have_value("anthropic")
    await tab.press("Save")
    await tab.shows("Give “API key” again")
    await tab.audit("model")
    await tab.field("API key").fill("the-second-key")
    await tab.save()
    await expect(tab.row("fast")).to_contain_text("Anthropicclaude-sonnet-4-6StoredNot tested")


async def test_an_mcp_servers_tool_is_in_the_palette_with_a_field_for_each_argument(tab):
    async with served(new_server()) as url:
        await tab.visit("/settings/mcp-servers")
        await tab.press("Add MCP server")
        await tab.fill({"Name": "inventory", "URL": url})
        await tab.page.get_by_text("More settings").first.click()
        await tab.field("Trust annotations").check()
        await tab.save()
        await tab.press("Change this MCP server")
        await expect(tab.field("URL")).to_have_value(url)
        await expect(tab.field("Command")).to_be_hidden()
        await tab.press("Close", "Test")
        await tab.shows("It works")
        await tab.press("Close")
        await tab.audit("mcp")
        await tab.visit("/flows/new")
        await tab.node("start").click()
        await tab.field("Search nodes").fill("stock")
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
        await expect(tab.row("default")).to_contain_text("Stored")
        await tab.audit("models")

        await tab.press("Budgets", "Add to Monthly budget")
        await tab.fill(
            {
                "Max cost": "2",
            }
        )
        await tab.field("Choose a name for Rates").select_option("default")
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


async def test_no_change_to_a_user_does_more_than_it_says(tab):
    await tab.api.ok("POST", "/api/admin/users", {"userId": "grace", "roles": ["editor"], "email": "g@example.com"})
    link = await tab.api.ok("POST", "/api/admin/sign-in-links", {"userId": "grace"})
    session = headers_of(await sign_in(tab.api, link["url"].partition("#token=")[2]))

    async def act(verb, user):
        await tab.row(user).get_by_role("button", name=f"{verb} this user").click()

    await tab.visit("/settings/people")
    await tab.press("Add user")
    await tab.field("User ID").fill("grace")
    await tab.press("Save")
    await tab.shows("There is already a user 'grace'")
    await tab.audit("user")
    await tab.press("Close")

    await act("Change", "ada")
    await expect(tab.field("User ID")).to_be_hidden()
    await tab.field("admin").uncheck()
    await tab.press("Save")
    await tab.shows("is the only administrator")
    await tab.press("Close")

    assert (await anonymous(tab.api).send("GET", "/api/me", None, session)).status == 200
    for disabled in (True, False):
        await act("Change", "grace")
        await tab.field("E-mail address").fill("")
        await tab.field("Disabled").set_checked(disabled)
        await tab.save()
    await expect(tab.row("grace")).to_contain_text("graceeditorActive")
    assert (await anonymous(tab.api).send("GET", "/api/me", None, session)).status == 401
    await act("Delete", "grace")
    await expect(tab.row("grace")).to_be_hidden()


async def test_a_policy_is_mended_tried_and_saved_and_does_not_replace_a_newer_one_unasked(tab):
    await tab.visit("/settings/policy")
    await tab.field("Rules").fill("rules: [{name: Nothing}]")
    await tab.press("Save")
    await tab.shows("In the rule 'Nothing'")
    await tab.press("Discard", "Begin with an example")
    await tab.fill({"Tool": "refund", "Arguments": '{"amount": 1500}'})
    await tab.press("Try")
    await tab.shows("asks for 2 approvals from the group finance")
    await tab.api.ok("PUT", "/api/admin/policy", {"text": "rules: []"})
    await tab.press("Save")
    await tab.shows("saved version 1 while you were editing")
    await tab.audit("policy")
    await tab.page.reload()
    await tab.press("Keep mine", "Save")
    await tab.shows("Version 2 is in force")
    verdict = await tab.api.ok("POST", "/api/admin/policy/test", {"host": "a.paste.example"})
    assert verdict["verdict"] == "refused"
    await tab.press("Open version 1")
    await expect(tab.field("Rules")).to_have_value("rules: []")


async def test_a_document_is_added_to_a_knowledge_base_found_replaced_on_request_and_removed(tab, settings):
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

        questions = tab.answering(False)
        await tab.choose_file(b"Nothing is refunded.", "returns.md")
        assert "already another document named “returns.md”" in await questions.get()
        await expect(tab.button("Add a file")).to_be_enabled()
        await tab.press("Search")
        await expect(tab.page.get_by_role("article")).to_contain_text("refunded in full")
        tab.answering(True)
        await tab.choose_file(b"Broken goods are mended.", "returns.md")
        await tab.shows("Added returns.md")
        await tab.press("Search")
        await expect(tab.page.get_by_role("article")).to_contain_text("are mended")
        await tab.choose_file(b"We open at nine.", "hours.md")
        await expect(tab.button("Remove hours.md")).to_be_visible()
        await tab.press("Search")
        await tab.shows("are mended")
        await tab.press("Remove returns.md")
        await expect(tab.page.get_by_text("are mended")).to_be_hidden()
        await expect(tab.button("Remove returns.md")).to_be_hidden()
    assert (await tab.api.ok("GET", "/api/knowledge-bases/handbook/documents"))["total"] == 1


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


async def test_a_dataset_is_made_from_a_file_edited_and_given_a_file_that_needs_options(tab):
    await tab.visit("/settings/knowledge")
    await tab.press("From a file")
    await tab.choose_file(b"order;total;paid\nA-1;2.5;true\nA-2;3;false\n", "my orders.csv")
    await expect(tab.page.get_by_role("dialog").get_by_role("status")).to_have_text("my orders.csv")
    await tab.press("Read the file")
    await expect(tab.field("Total")).to_have_value("number")
    await tab.audit("dataset")
    await tab.press("Make the dataset", "Records", "Change the record A-1")
    await tab.field("Total").fill("7.25")
    await tab.audit("record")
    await tab.press("Save", "Delete the record A-2", "Add a record")
    await tab.field("Order").fill("A-1")
    await tab.press("Save")
    await tab.shows("There is already a record A-1")
    await tab.field("Order").fill("A-3")
    await tab.press("Save")
    await expect(tab.row("A-3")).to_be_visible()

    await tab.press("Close", "Import")
    await tab.choose_file(b"order;total\nA-4;1.200,5\n", "more.csv")
    await expect(tab.page.get_by_role("alert")).to_contain_text("set “Decimal mark”")
    await tab.field("Decimal mark").select_option(",")
    await tab.audit("import")
    await tab.press("Try again")
    await tab.shows("Added more.csv")
    records = (await tab.api.ok("POST", "/api/datasets/my-orders/query", {}))["results"]
    assert sorted(tuple(record.values()) for record in records) == [
        ("A-1", 7.25, True),
        ("A-3", None, None),
        ("A-4", 1200.5, None),
    ]


async def test_a_webhook_starts_the_flow_until_triggers_are_off_and_a_schedule_is_changed(tab):
    flow_id = await tab.api.save(says("hello"))
    await tab.visit(f"/flows/{flow_id}")
    await tab.press("Triggers", "Add webhook")
    await tab.field("Response mode").select_option("async")
    await tab.save()
    hook = (await tab.page.locator("td code").inner_text()).removeprefix(tab.api.url)
    assert (await outsider(tab.api).send("POST", hook, {})).status == 202

    await tab.press("Add schedule")
    await tab.field("Repeat").select_option("By a cron line")
    await tab.field("Cron line").fill("0 6 1 1 *")
    await tab.field("Time zone").select_option("Europe/Oslo")
    await tab.save()
    await tab.shows("0 6 1 1 *, Europe/Oslo")
    await tab.press("Change this schedule")
    await tab.field("Repeat").select_option("At an interval")
    await tab.field("Every").fill("1d")
    await tab.save()
    await tab.shows("Every 24 h")
    await tab.audit("triggers-filled")

    await tab.field("Triggers are on").click()
    await expect(tab.field("Triggers are on")).not_to_be_checked()
    assert (await outsider(tab.api).send("POST", hook, {})).status == 410
