"""The editor's aids: variables, code, "+", loops, undo steps, schedules and versions."""

import json
import random
from itertools import pairwise

from playwright.async_api import expect

from tests.support.browser import DESKTOP, PHONE
from tests.support.flows import chain, flow, node
from tests.support.stand_ins.models import model_server

LINES = [{"price": 4, "count": 3}, {"price": 5, "count": 2}]
ORDER = node("start", "start", inputs=[{"name": "lines", "type": "list<object>", "default": LINES}])
_CROSSINGS = """() => [...document.querySelectorAll(".react-flow__edge-path")].flatMap(path => {
    const points = [];
    for (let at = 12; at < path.getTotalLength() - 12; at += 4)
        points.push(path.getPointAtLength(at).matrixTransform(path.getScreenCTM()));
    return [...document.querySelectorAll(".react-flow__node")].filter(card => {
        const {left, right, top, bottom} = card.getBoundingClientRect();
        return points.some(({x, y}) => x > left + 2 && x < right - 2 && y > top + 2 && y < bottom - 2);
    }).map(card => `${path.closest("[aria-label]").ariaLabel} crosses ${card.dataset.id}`);
})"""


async def exported(tab):
    drawing = json.loads(await tab.downloaded("Export"))
    return drawing | {"nodes": {one["id"]: one for one in drawing["nodes"]}}


async def choose(tab, button, search):
    await tab.press(button)
    await tab.field("Search for a node").fill(search)
    await tab.page.keyboard.press("Enter")


async def offered(tab, label):
    await tab.press(f"Insert a variable in {label}")
    paths = await tab.page.get_by_role("listbox").locator("code").all_text_contents()
    await tab.page.keyboard.press("Escape")
    return paths


async def audit_both(tab, view):
    for size in (PHONE, DESKTOP):
        await tab.page.set_viewport_size(size)
        await tab.audit(view)


def joined(nodes, edges):
    """A flow of just these nodes, with no trigger added."""
    return flow([], edges) | {"nodes": nodes}


def code_of(tab):
    return tab.page.get_by_role("textbox", name="Code", exact=True)


async def write_code(tab, code):
    await code_of(tab).press("Control+a")
    await tab.page.keyboard.insert_text(code)


def at(drawn, x, y):
    return drawn | {"position": {"x": x, "y": y}}


async def test_a_loop_is_built_by_plus_run_repaired_and_its_node_tried_with_an_item(tab):
    page = tab.page
    await tab.visit(f"/flows/{await tab.api.save({'nodes': [ORDER]})}")
    await choose(tab, "Add a node after start", "for each")
    await tab.field("Iterate over").press_sequentially("{{trigger.li")
    await page.keyboard.press("Enter")
    await expect(tab.field("Iterate over")).to_have_value("{{trigger.lines}}")
    await choose(tab, "Add a node after Loop, on done", "end")
    await choose(tab, "Add a node after Loop, on item", "javascript")
    await write_code(tab, "return missing")
    await tab.press("Run", "Start trial run")
    await expect(tab.node("code")).to_contain_text("Failed")

    await tab.press("Edit")
    await tab.node("code").click()
    await write_code(tab, "return ")
    await tab.press("Insert a variable in Code")
    await tab.field("Search variables").fill("item price")
    await expect(page.get_by_role("option", name="item.price").first).to_have_text("item.price4number")
    await audit_both(tab, "variable-picker")
    await page.keyboard.press("Enter")
    await page.keyboard.type(" * input.co")
    await expect(page.get_by_role("option", name="input.count")).to_be_visible()
    await tab.audit("completion")
    await page.get_by_role("option", name="input.count").click()
    await expect(code_of(tab)).to_have_text("return price * input.count")
    await choose(tab, "Add a node after Code", "text formatter")
    await tab.field("Template").fill("{{__loopIndex}}: {{item.count}} for {{input}}")
    await expect(tab.node("text_formatter")).to_contain_text("Result")
    drawn = (await exported(tab))["nodes"]
    assert drawn["code"]["data"]["inputVariables"] == {"price": "{{item.price}}"}
    assert drawn["loop"]["data"]["outputNode"] == "text_formatter"
    frame = await page.locator(".frame").bounding_box()
    tops = {name: (await tab.node(name).bounding_box())["y"] for name in drawn}
    assert [name for name, top in tops.items() if 0 < top - frame["y"] < frame["height"]] == ["code", "text_formatter"]

    await tab.press("Run", "Start trial run")
    await expect(tab.node("end")).to_contain_text("Completed")
    await tab.press("Edit")
    await tab.node("text_formatter").click()
    await tab.press("Try this node alone", "Try")
    result = page.get_by_role("region", name="Result")
    await expect(result).to_contain_text("1: 2 for 10")
    await tab.field("Begin with an item of the last run").select_option("0")
    await tab.press("Try")
    await expect(result).to_contain_text("0: 3 for 12")
    await audit_both(tab, "loop-trial")
    await tab.press("Close")
    await tab.node("code").click()
    await tab.press("Try this node alone")
    await tab.field("Item").fill("")
    await tab.press("Try")
    await tab.shows("Give one to try it with")
    await tab.field("Item").fill('{"price": 7, "count": 6}')
    await tab.press("Try")
    await expect(result).to_contain_text("42")
    await tab.press("Close")
    await tab.node("text_formatter").click()
    await tab.press("Delete this node")
    assert (await exported(tab))["nodes"]["loop"]["data"]["outputNode"] == "code"


async def test_the_picker_offers_what_exists_there_with_the_values_of_the_last_run(tab):
    nodes = [
        ORDER,
        node("each", "loop", iterateOver="{{lines}}", itemVariable="line"),
        node("price", "script", code="return {'sum': 1}", outputs=[{"name": "sum", "type": "integer"}]),
        node("find", "regex", pattern="a", mode="test", input="a"),
        node("tell", "http_request", url="http://127.0.0.1/", disabled=True),
    ]
    drawing = joined(nodes, "start>each each>price each>find@done find>tell")
    flow_id = await tab.api.save(drawing)
    await tab.api.ok("POST", "/api/admin/workflow-secrets", {"name": "KEY", "value": "the-first-value"})
    await tab.api.finished(await tab.api.start(flow_id))
    await tab.visit(f"/flows/{flow_id}")
    await tab.node("price").click()
    await tab.press("Insert a variable in Code")
    await expect(tab.page.get_by_role("option", name="line.count").first).to_have_text("line.count2number")
    await tab.page.keyboard.press("Escape")
    inside = await offered(tab, "Code")
    assert {"line", "input.price", "trigger.lines.length"} <= {*inside}
    assert not [path for path in inside if path.startswith(("steps.", "secret:", "item"))]
    await write_code(tab, "return {'sum': ")
    await tab.press("Insert a variable in Code")
    await tab.field("Search variables").fill("input.count")
    await tab.page.keyboard.press("Enter")
    await expect(code_of(tab)).to_have_text("""return {'sum': input["count"]""")

    await tab.node("find").click()
    await expect(tab.button("Insert a variable in Pattern")).to_have_count(0)
    after = await offered(tab, "Input")
    assert {"steps.each.output", "steps.price.sum"} <= {*after}
    assert not {"line", "secret:KEY", "steps.tell.output"} & {*after}
    await tab.node("tell").click()
    assert "secret:KEY" in await offered(tab, "URL")


async def test_the_palette_finds_by_other_words_and_an_edge_takes_a_node(tab):
    nodes = [at(node("start", "start"), 0, 0), at(node("say", "text_formatter", template="hi"), 0, 120)]
    await tab.choose_file(joined(nodes, "start>say"))
    entries = tab.page.get_by_role("form", name="Palette").locator(".entry")
    await expect(entries).to_have_count(22)
    for search, first in {
        "if": "Condition",
        "schedule": "Schedule",
        "cron": "Schedule",
        "csv": "CSV processor",
    }.items():
        await tab.field("Search nodes").fill(search)
        await expect(entries.first).to_have_accessible_name(first)
    await tab.field("Search nodes").clear()
    await tab.page.locator(".react-flow__edge").hover(force=True)
    await tab.press("Insert a node here")
    await audit_both(tab, "insert-a-node")
    await tab.field("Search for a node").fill("if")
    await tab.page.keyboard.press("Enter")
    drawing = await exported(tab)
    ways = [(edge["source"], edge.get("sourceHandle"), edge["target"]) for edge in drawing["edges"]]
    assert ways == [("start", None, "condition"), ("condition", "true", "say")]
    assert [drawing["nodes"][name]["position"]["y"] for name in ("start", "condition", "say")] == [0, 120, 240]
    await tab.node("condition").locator("[data-handleid=false]").drag_to(tab.node("say"))
    await expect(tab.page.locator(".react-flow__edge")).to_have_count(3)


async def test_edges_go_round_nodes_and_the_minimap_leads_to_what_is_out_of_view(tab):
    chance = random.Random(7)
    cells = chance.sample([(column, row) for column in range(4) for row in range(6)], 18)
    nodes = [
        at(
            node(f"n{index}", "text_formatter", template="x"),
            column * 290 + chance.randrange(30),
            row * 140 + chance.randrange(24),
        )
        for index, (column, row) in enumerate(cells)
    ]
    edges = [{"source": one["id"], "target": other["id"]} for one, other in pairwise(nodes)]
    edges += [edge | {"sourceHandle": "error", "target": chance.choice(nodes)["id"]} for edge in edges[:5]]
    await tab.choose_file({"nodes": nodes, "edges": edges, "keepLayout": True})
    await expect(tab.page.locator(".react-flow__edge")).to_have_count(len(edges))
    assert await tab.page.evaluate(_CROSSINGS) == []
    await tab.audit("routed-edges")
    minimap = tab.page.get_by_role("img", name="Minimap")
    await expect(minimap).to_be_hidden()
    for _ in range(5):
        await tab.press("Zoom In")
    first = min(nodes, key=lambda one: sum(one["position"].values()))["id"]
    await expect(tab.node(first)).not_to_be_in_viewport()
    await minimap.click(position={"x": 35, "y": 20})
    await expect(tab.node(first)).to_be_in_viewport()
    await tab.audit("minimap")


async def test_an_undo_step_is_drawn_and_runs(tab, service):
    pay = node("pay", "http_request", url=service.url + "/pay", label="Pay")
    await tab.choose_file(chain(pay, node("fail", "code", code="throw new Error('no')")))
    await tab.node("pay").click()
    await tab.field("Undo step").select_option("Run a new node…")
    await tab.field("Search for a node").fill("http")
    await tab.page.keyboard.press("Enter")
    await expect(tab.page.locator(".react-flow__edge.aside")).to_have_count(1)
    await tab.node("http_request").click()
    assert {"output", "effectKey"} <= {*await offered(tab, "URL")}
    await tab.field("URL").fill(service.url + "/refund/{{outcome}}")
    await tab.node("pay").click()
    await audit_both(tab, "undo-step")
    await tab.press("Run", "Start trial run")
    await expect(tab.node("http_request")).to_contain_text("Completed")
    assert [sent.path for sent in service.requests] == ["/pay", "/refund/done"]


async def test_an_openagentic_template_opens_upright_with_its_inputs(tab):
    nodes = [node("go", "trigger", input_schema={"topic": "string", "days": "number"})]
    nodes += [node(f"n{index}", "text_formatter", template="{{trigger.topic}} {{trigger.days}}") for index in range(5)]
    edges = [{"source": one["id"], "target": other["id"]} for one, other in pairwise(nodes)]
    strip = {"nodes": [at(one, 280 * index, 200) for index, one in enumerate(nodes)], "edges": edges}
    template = {"name": "Research", "defaultInputs": {"topic": "tides", "days": 30}, "definition": strip}
    flow_id = (await tab.api.ok("POST", "/api/workflows/import", template))["workflow"]["id"]
    await tab.visit(f"/flows/{flow_id}")
    await tab.shows("Published")
    boxes = [await tab.node(one["id"]).bounding_box() for one in nodes]
    assert len({box["x"] for box in boxes}) == 1 and boxes[0]["width"] > 190
    await tab.node("go").click()
    await expect(tab.field("topic")).to_have_value("string")
    await tab.node("n0").click()
    assert {"trigger.topic", "trigger.days"} <= {*await offered(tab, "Template")}
    await tab.press("Run")
    await expect(tab.field("Topic")).to_have_value("tides")
    await tab.visit(f"/use/{flow_id}/form")
    await tab.press("Run")
    await expect(tab.page.get_by_role("region", name="Result")).to_contain_text("tides 30")


async def test_a_copy_takes_any_name_and_any_two_versions_are_compared(tab):
    original = await tab.api.save(chain(node("say", "text_formatter", template="one"), name="Plan"))
    copy = await tab.api.ok("POST", f"/api/workflows/{original}/duplicate", {"name": "Plan B"})
    path = f"/api/workflows/{copy['workflow']['id']}"
    for word in ("two", "three"):
        await tab.api.ok("PUT", path, {"definition": chain(node("say", "text_formatter", template=word), name="Plan")})
    await tab.visit(f"/flows/{copy['workflow']['id']}")
    name = tab.field("Name of the flow")
    for key in ("End", "Backspace", "Backspace"):
        await name.press(key)
    await expect(name).to_have_value("Plan")
    await tab.page.reload()
    await expect(name).to_have_value("Plan")
    await tab.press("Publish")
    await tab.shows("Published")
    assert (await tab.api.ok("GET", path))["workflow"]["name"] == "Plan"

    await tab.press("Versions", "Compare any two")
    await tab.shows("Nothing differs")
    await tab.field("From").select_option("Version 2")
    await tab.field("To").select_option("Version 1")
    await expect(tab.page.locator("del, ins")).to_have_text(["two", "one"])
    await audit_both(tab, "compare")


async def test_accepting_a_proposal_moves_no_node(tab, settings):
    nodes = [at(node("start", "start"), 37, -11), at(node("say", "text_formatter", template="hi"), 180, 190)]
    await tab.choose_file(joined(nodes, "start>say"))
    patch = {"nodes": [{"id": "done", "type": "end"}], "edges": [{"source": "say", "target": "done"}]}
    async with model_server(json.dumps(patch)) as model:
        await settings(**model.settings)
        await tab.press("AI")
        await tab.field("Describe a flow, or a change to this one").fill("end it")
        await tab.press("Build", "Accept")
    places = [one["position"] for one in (await exported(tab))["nodes"].values()]
    assert places == [*(one["position"] for one in nodes), {"x": 180, "y": 310}]


async def test_triggers_say_whether_they_are_live_and_a_schedule_shows_its_next_times(tab):
    flow_id = await tab.api.save(chain())
    for name in ("orders", "returns"):
        hook = (await tab.api.ok("POST", f"/api/workflows/{flow_id}/webhooks", {"name": name}))["webhook"]
    await tab.api.ok("PATCH", f"/api/workflows/{flow_id}/webhooks/{hook['id']}", {"is_active": False})
    await tab.visit(f"/flows/{flow_id}")
    await tab.press("Triggers")
    await expect(tab.row("orders").locator(".status")).to_have_text("Active")
    await expect(tab.row("returns").locator(".status")).to_have_text("Off")

    await tab.press("Add schedule")
    await tab.field("Repeat").select_option("By a cron line")
    await tab.field("Cron line").fill("61 * * * *")
    await tab.shows("is not a cron line")
    await tab.field("Repeat").select_option("On some days of the week")
    await tab.press("Mon", "Tue", "Wed", "Thu")
    await tab.field("At").fill("17:30")
    await tab.field("Time zone").select_option("Asia/Tokyo")
    times = tab.figure("Next times").locator("time")
    await expect(times.and_(tab.page.locator("[datetime*='T08:30']"))).to_contain_text(["Friday"] * 5)
    await audit_both(tab, "schedule")
    await tab.save()
    await expect(tab.row("Fri at 17:30, Asia/Tokyo").locator(".status")).to_have_text("Active")
    (plan,) = (await tab.api.ok("GET", f"/api/workflows/{flow_id}/schedules"))["schedules"]
    assert (plan["cron_expression"], plan["timezone"]) == ("30 17 * * 5", "Asia/Tokyo")
    await tab.field("Triggers are on").click()
    await expect(tab.row("orders").locator(".status")).to_have_text("Triggers are off")
    await audit_both(tab, "triggers")

    await tab.field("Search nodes").fill("schedule")
    await tab.page.keyboard.press("Enter")
    await tab.field("Repeat").select_option("Every hour")
    await expect(tab.node("trigger")).to_contain_text("Hourly at minute 0")
    await expect(times).to_have_count(5)
    await tab.audit("schedule-node")


async def test_typing_over_coloured_code_breaches_no_policy(tab):
    await tab.visit(f"/flows/{await tab.api.save(chain(node('sum', 'code', code='return 1')))}")
    await tab.node("sum").click()
    for typed, code in (("2", "2"), ("(", "(2)")):
        await code_of(tab).press("Control+a")
        await tab.page.keyboard.type(typed)
        await expect(code_of(tab)).to_have_text(code)
    assert tab.faults == []
