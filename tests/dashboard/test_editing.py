"""Drawing, importing and changing flows in the browser."""

import json
import re

from playwright.async_api import expect

from tests.support.flows import chain, node
from tests.support.shared import ROOT
from tests.support.stand_ins.models import model_server

BIG = 9007199254740993


async def add(tab, name):
    await tab.field("Search nodes").fill(name)
    await tab.page.keyboard.press("Enter")


async def exported(tab):
    return json.loads(await tab.downloaded("Export"))


async def test_a_flow_is_drawn_given_its_secret_run_approved_and_verified(tab, service):
    page = tab.page
    await tab.press("New flow")
    await tab.node("start").click()
    await tab.press("Add to Inputs")
    await page.get_by_role("textbox", name="Name", exact=True).fill("amount")
    await tab.field("Type").fill("integer")
    await add(tab, "condition")
    await tab.press("Insert a variable in Condition")
    await tab.page.get_by_role("option", name="trigger.amount").click()
    await page.keyboard.type(" > 100")
    await expect(tab.node("condition")).to_contain_text("{{trigger.amount}} > 100")
    await add(tab, "human approval")
    await tab.field("Message").fill("Pay {{trigger.amount}}?")
    await add(tab, "http request")
    await expect(tab.node("http_request").locator(".flag")).to_be_visible()
    await tab.field("URL").fill(service.url + "/pay/{{trigger.amount}}?key={{secret:BANK}}")
    await expect(tab.node("http_request").locator(".flag")).to_be_hidden()
    await tab.button("Text formatter").drag_to(page.locator(".react-flow__pane"), target_position={"x": 640, "y": 520})
    await tab.field("Template").fill("too small")
    port = tab.node("condition").locator("[data-handleid=false]")
    await port.drag_to(tab.node("text_formatter").locator(".target"))
    await expect(page.locator(".react-flow__edge")).to_have_count(4)
    await tab.press("Publish")
    await tab.shows("Published")

    await tab.press("Run")
    await tab.field("Amount").fill(str(BIG))
    await tab.press("Start trial run")
    await tab.field("Value of BANK").fill("the-banks-own-key")
    await tab.audit("wizard")
    await tab.press("Save secret")
    await expect(tab.node("human_approval")).to_contain_text("Awaiting approval")
    await page.get_by_role("link", name="Inbox").click()
    await tab.shows(f"Pay {BIG}?")
    assert service.requests == []
    await tab.press("Approve")
    await tab.shows("Nothing waits for you")

    await page.get_by_role("link", name="Runs").click()
    await page.get_by_role("link", name="Untitled flow").click()
    await tab.shows("Verified in this browser")
    (key,) = (await tab.api.ok("GET", "/.well-known/sealflow-keys.json"))["keys"]
    await tab.shows(key["keyId"])
    await expect(tab.figure("Input").get_by_role("definition")).to_have_text(str(BIG))
    await tab.figure("Input").get_by_label("Show as JSON").click()
    await tab.shows(f'"amount": {BIG}')
    await expect(tab.node("http_request")).to_contain_text("Completed")
    await expect(tab.node("text_formatter")).to_contain_text("Skipped")
    assert [(sent.path, sent.query["key"]) for sent in service.requests] == [(f"/pay/{BIG}", "the-banks-own-key")]
    assert b"the-banks-own-key" not in await tab.downloaded("Trace")
    assert b"Untitled flow" in await tab.downloaded("Report")


async def test_an_imported_flow_is_exported_whole_also_after_an_edit_and_a_save(tab):
    flow = chain(
        node("say", "text_formatter", template="hi", x_vendor={"id": BIG, "none": None, "ratio": 1.0}),
        viewport={"zoom": 2},
        name="inner",
    )
    flow["edges"][0] |= {"animated": True}
    template = {"name": "outer", "x_origin": [BIG, 0.1], "variables": {"n": BIG}, "definition": flow}
    await tab.choose_file(template)
    assert await exported(tab) == template

    await tab.node("say").click()
    await tab.field("Template").fill("hello")
    await tab.press("Save draft")
    await expect(tab.page).not_to_have_url(re.compile("/new$"))
    await tab.page.reload()
    again = await exported(tab)
    assert all(drawn.pop("position") for drawn in again["definition"]["nodes"])
    flow["nodes"][1]["data"]["template"] = "hello"
    assert again == template
    assert repr(again["definition"]["nodes"][1]["data"]["x_vendor"]["ratio"]) == "1.0"


async def test_keys_copy_paste_delete_and_undo_and_a_reload_keeps_the_draft(tab):
    await tab.choose_file(
        chain(node("a", "text_formatter", template="x"), node("b", "text_formatter", template="{{steps.a.output}}"))
    )
    await tab.node("a").click()
    await tab.node("b").click(modifiers=["Control"])
    await tab.page.keyboard.press("Control+c")
    await tab.page.keyboard.press("Control+v")
    await expect(tab.node("b_2")).to_be_visible()
    await tab.page.keyboard.press("Delete")
    await expect(tab.node("b_2")).to_be_hidden()
    await tab.page.keyboard.press("Control+z")
    await expect(tab.node("b_2")).to_be_visible()
    await tab.page.reload()
    flow = await exported(tab)
    assert flow["nodes"][-1]["data"] == {"template": "{{steps.a_2.output}}"}
    assert (flow["edges"][-1]["source"], flow["edges"][-1]["target"]) == ("a_2", "b_2")


async def test_the_builders_proposal_is_repaired_previewed_accepted_compared_and_rolled_back(tab, settings):
    flow_id = await tab.api.save(chain(node("say", "text_formatter", template="hi")))
    nodes = [{"id": "say", "data": {"template": "HI"}}, {"id": "done", "type": "end"}]
    patch = {"summary": "Says it louder.", "nodes": nodes, "edges": [{"source": "say", "target": "done"}]}
    await tab.visit(f"/flows/{flow_id}")
    async with model_server(json.dumps({"nodes": [{"id": "odd", "type": "nonsense"}]}), json.dumps(patch)) as model:
        await settings(**model.settings)
        await tab.press("AI")
        await tab.field("Describe a flow, or a change to this one").fill("louder")
        await tab.press("Build")
        await expect(tab.node("done")).to_contain_text("Added")
        await expect(tab.node("say")).to_contain_text("Changed")
        assert "nonsense" in model.requests[1].texts[-1]
        await tab.audit("builder")
        await tab.press("Discard")
        await expect(tab.node("done")).to_be_hidden()
        await tab.press("Build", "Accept")
    await expect(tab.node("done")).to_be_in_viewport()
    await tab.press("Publish", "Versions", "Compare with newest")
    await expect(tab.page.locator("ins").first).to_have_text("HI")
    await tab.shows("say → done")
    await tab.press("Close", "Roll back")
    await tab.shows("restored from version 1")
    assert (await tab.api.ok("GET", f"/api/workflows/{flow_id}"))["workflow"]["nodes"][1]["data"] == {"template": "hi"}


async def test_a_flow_with_errors_is_saved_as_a_draft_and_published_only_once_it_is_mended(tab):
    await tab.choose_file(chain(node("fetch", "http_request")))
    await tab.press("Save draft")
    await expect(tab.button("Versions")).to_be_visible()
    await tab.page.reload()
    await tab.press("Publish")
    await tab.shows("Node 'fetch': 'url' is required")
    await tab.press("1 error", "fetch")
    await expect(tab.page.get_by_role("complementary").get_by_role("alert")).to_have_text("“URL” is required.")
    await tab.field("URL").fill("https://example.com")
    await expect(tab.page.get_by_role("alert")).to_have_count(0)
    await tab.press("Publish")
    await tab.shows("Published")
    await tab.press("Versions", "Open")
    await expect(tab.button("1 error")).to_be_visible()


async def test_a_secret_variable_is_asked_for_and_never_enters_the_drawing(tab, service):
    await tab.choose_file(chain(node("get", "http_request", url=service.url + "/{{env.SHOP}}?key={{env.KEY}}")))
    await tab.press("Variables")
    for name in ("SHOP", "KEY"):
        await tab.field("New name in Variables").fill(name)
        await tab.press("Add to Variables")
    await tab.field("SHOP").fill(str(BIG))
    await tab.press("Keep KEY secret", "Run", "Start trial run")
    await tab.field("Value of KEY").fill("the-shops-own-key")
    await tab.press("Save secret")
    await expect(tab.node("get")).to_contain_text("Completed")
    assert [(sent.path, sent.query["key"]) for sent in service.requests] == [(f"/{BIG}", "the-shops-own-key")]
    assert (await exported(tab))["variables"] == {"SHOP": BIG, "KEY": {"type": "secret"}}


async def test_every_node_type_has_a_form(tab):
    types = (await tab.api.ok("GET", "/api/workflows/node-schemas"))["types"]
    await tab.choose_file({"nodes": [node(kind, kind) | {"position": {"x": 0, "y": 0}} for kind in types]})
    await expect(tab.page.locator(".react-flow__node")).to_have_count(len(types))
    opened = await tab.page.evaluate("""async () => {
        const opened = [];
        for (const card of document.querySelectorAll(".react-flow__node")) {
            card.click();
            await new Promise(requestAnimationFrame);
            opened.push(document.querySelector(".panel:has(.field) h2 code")?.textContent);
        }
        return opened;
    }""")
    assert opened == types


async def test_an_example_is_tried_whole_and_then_one_node_alone(tab):
    await tab.page.get_by_role("button", name="Price an order").click()
    await tab.press("Save draft")
    await expect(tab.button("Versions")).to_be_visible()
    await tab.press("Run", "Start trial run")
    await expect(tab.figure("Output")).to_contain_text("total15")
    await tab.node("quote").click()
    await tab.press("Edit this node", "Try this node alone", "Try")
    await expect(tab.page.get_by_role("region", name="Result")).to_contain_text("total15")
    await tab.audit("node-trial")


async def test_a_flow_is_kept_to_a_group_and_so_is_its_copy(tab):
    await tab.choose_file(chain(name="Plan"))
    await tab.press("Save draft")
    await expect(tab.button("Versions")).to_be_visible()
    await tab.field("Visible to").select_option("A group")
    await tab.field("Group").fill("legal")
    await tab.press("Publish")
    await tab.shows("Published")
    await tab.audit("audience")
    await tab.visit("/flows")
    await tab.press("Duplicate Plan")
    await tab.shows("Plan (copy)")
    flows = (await tab.api.ok("GET", "/api/workflows"))["workflows"]
    assert [(one["visibility"], one["group_id"]) for one in flows] == [("team", "legal")] * 2


async def test_an_agent_spec_file_is_drawn_read_only_and_replaced_with_another(tab):
    await tab.choose_file((ROOT / "examples/shipping-quote/flow.yaml").read_bytes(), "flow.yaml")
    await expect(tab.page.locator(".read-only .react-flow__edge").first).to_be_attached()
    await expect(tab.field("Search nodes")).to_be_hidden()
    await tab.node("price").click()
    await expect(tab.figure("Settings")).to_contain_text("postage")
    assert (await exported(tab))["component_type"] == "Flow"

    await tab.choose_file(chain(node("say", "text_formatter", template="hi")))
    await expect(tab.node("say")).to_be_in_viewport()
    await tab.press("Undo")
    await expect(tab.node("price")).to_be_visible()


async def test_a_file_is_uploaded_to_a_published_form(tab):
    start = node("start", "start", inputs=[{"name": "invoice", "type": "file", "required": True}])
    await tab.visit(f"/use/{await tab.api.save({'nodes': [start]})}/form")
    await tab.shows("Invoice")
    async with tab.page.expect_response("**/api/files?*"):
        await tab.choose_file(b"12 EUR", "März #1.txt")
    await expect(tab.page.get_by_text("Uploading")).to_be_hidden()
    await tab.press("Run")
    await expect(tab.page.get_by_role("region", name="Result")).to_contain_text("März #1.txt")
