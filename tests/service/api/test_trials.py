import pytest

from sealflow import tool
from tests.support.flows import call, chain, node
from tests.support.flows import flow as drawn
from tests.support.people import new_tenant
from tests.support.processes import stored_bytes
from tests.support.triggers import ended_runs, replayed, runs_of, says, triggered

CALLS = []


@tool
def tried_echo(text: str) -> dict:
    CALLS.append(text)
    return {"said": text, "length": len(text)}


@pytest.fixture
def api(api):
    return new_tenant(api)


async def test_a_trial_is_marked_in_its_trace_and_sets_off_no_trigger(app, api):
    flow = await api.save(says("saved"))
    follower = await api.save(triggered("workflow_finished", sourceWorkflowId=flow))
    tried = (await api.ok("POST", f"/api/workflows/{flow}/trial", {"definition": says("unsaved")}))["execution"]
    assert tried["output"] == {"reply": "unsaved"}
    assert (await replayed(app, api, tried["id"]))[0]["trigger"] == "trial"
    real = await api.start(flow)
    assert [run["input"]["sourceExecutionId"] for run in await ended_runs(api, follower, 1)] == [real]
    assert len(await runs_of(api, follower)) == 1


async def test_one_node_is_tried_alone_with_the_values_it_is_given(app, api):
    text = "{{steps.first.said}} {{word}} {{trigger.who}} {{vars.mood}}"
    definition = chain(
        call("first", "tried_echo", {"text": "never"}),
        call("second", "tried_echo", {"text": text}),
        call("third", "tried_echo", {"text": "nor this"}),
        chatVariables=[{"name": "mood"}],
    )
    path = f"/api/workflows/{await api.save(definition)}/nodes"
    given = {
        "input": {"word": "b"},
        "outputs": {"first": {"said": "a"}},
        "trigger": {"who": "c"},
        "variables": {"mood": "d"},
    }
    CALLS.clear()
    tried = (await api.ok("POST", f"{path}/second/trial", given))["execution"]
    assert (tried["output"]["said"], tried["trigger_type"], CALLS) == ("a b c d", "trial", ["a b c d"])
    await replayed(app, api, tried["id"])
    assert "did you mean 'second'" in (await api.send("POST", f"{path}/secnd/trial", {})).json["error"]


async def test_a_node_in_loops_is_tried_with_their_items_and_never_without(app, api):
    nodes = [
        node("orders", "loop", itemVariable="order"),
        node("lines", "loop", iterateOver="{{order.lines}}"),
        node("price", "code", code="return input.price * input.count * input.rate"),
        node("say", "text_formatter", template="{{order.id}}/{{item.price}}/{{__loopIndex}}"),
    ]
    path = f"/api/workflows/{await api.save(drawn(nodes, 'start>orders orders>lines lines>price price>say'))}/nodes"
    line = {"price": 4, "count": 3, "rate": 1}
    order = {"id": "A", "lines": [line | {"price": 5}, line]}

    async def tried(node_id, **given):
        run = (await api.ok("POST", f"{path}/{node_id}/trial", given))["execution"]
        await replayed(app, api, run["id"])
        return run

    assert (await tried("price", input={"rate": 2}, loopVariables={"item": {"price": 4, "count": 3}}))["output"] == 24
    said = await tried("say", loopVariables={"order": order, "item": line, "__loopIndex": 7})
    assert said["output"]["output"] == "A/4/7"
    inner = await tried("lines", loopVariables={"order": order, "__loopIndex": 7})
    assert inner["node_outputs"]["say"]["output"]["output"] == "A/4/1"
    for node_id, given, code in [
        ("say", {"order": order}, "MISSING_ITEM"),
        ("lines", {}, "MISSING_ITEM"),
        ("orders", {"order": order}, "UNKNOWN_VARIABLE"),
    ]:
        refused = await api.send("POST", f"{path}/{node_id}/trial", {"loopVariables": given})
        assert (refused.status, refused.json["errors"][0]["code"]) == (400, code)


async def test_a_template_in_code_draws_a_warning(api):
    code = "return f'{{braces}} {input}' + '{{item.price}}'"
    found = await api.ok("POST", "/api/workflows/preflight", chain(node("sum", "code", language="python", code=code)))
    assert [(one["code"], "{{item.price}}" in one["message"]) for one in found["warnings"]] == [
        ("TEMPLATE_IN_CODE", True)
    ]


async def test_a_templates_form_has_its_triggers_names_and_its_sample(api):
    trigger = node("go", "trigger", input_schema={"days": "number", "odd": ["?"]}, inputs=[{"name": "days"}])
    template = {"name": "Costs", "defaultInputs": {"days": 30, "team": "ops"}, "definition": {"nodes": [trigger]}}
    flow_id = (await api.ok("POST", "/api/workflows/import", template))["workflow"]["id"]
    schema = (await api.ok("GET", f"/api/workflows/{flow_id}/form"))["schema"]
    assert {name: one.get("type") for name, one in schema["properties"].items()} == {
        "days": "number",
        "odd": None,
        "team": None,
    }
    assert (schema["examples"], schema["required"]) == ([template["defaultInputs"]], [])


async def test_a_dry_run_reports_by_node_and_starts_nothing(api):
    definition = chain(call("send", "tried_echo", {"text": "{{secret:ABSENT}}"}))
    definition["nodes"][0]["data"] = {"inputs": [{"name": "id", "required": True}]}
    flow = await api.save(definition)
    found = await api.ok("POST", f"/api/workflows/{flow}/execute?dryRun=true", {})
    issues = {name: [issue["code"] for issue in check["issues"]] for name, check in found["nodeChecks"].items()}
    assert (found["valid"], issues) == (False, {"start": ["MISSING_INPUT"], "send": ["MISSING_SECRET"]})
    assert await runs_of(api, flow) == []


async def test_the_form_of_an_application_is_what_its_runs_are_held_to(api):
    fields = [
        {"name": "title", "type": "text", "label": "Title", "required": True},
        {"name": "copies", "type": "number", "default": 1, "minimum": 1},
        {"name": "tone", "type": "choice", "options": ["dry", "warm"]},
        {"name": "contract", "type": "file"},
        {"name": "terms", "type": "object"},
    ]
    flow = await api.save({"nodes": [node("start", "start", inputs=fields)], "edges": []})
    schema = (await api.ok("GET", f"/api/workflows/{flow}/form"))["schema"]
    assert (list(schema["properties"]), schema["required"]) == ([field["name"] for field in fields], ["title"])
    assert schema["properties"]["tone"]["enum"] == ["dry", "warm"]
    assert schema["properties"]["title"] == {"title": "Title", "type": "string", "x-field": "text"}
    path = f"/api/workflows/{flow}/execute"
    refused = await api.send(
        "POST", path, {"input": {"copies": 0, "tone": "loud", "contract": {"name": "a"}, "terms": 1}}
    )
    assert (refused.status, len(refused.json["errors"])) == (400, 5)
    good = {"title": "NDA", "contract": {"name": "nda.txt", "text": "…"}}
    assert (await api.ok("POST", path, {"input": good}))["execution"]["output"] == good | {"copies": 1}


async def test_a_secret_variable_reaches_its_node_and_is_in_no_version_export_or_trace(app, api):
    value = "a-marked-value-31337"
    variables = {"KEY": {"type": "secret", "value": value}, "LIMIT": 3}
    flow = await api.save(chain(call("send", "tried_echo", {"text": "{{env.KEY}}/{{env.LIMIT}}"}), variables=variables))
    path = f"/api/workflows/{flow}"
    await api.ok("PUT", path, {"definition": (await api.ok("GET", f"{path}/export"))["definition"]})
    run = await api.finished(await api.start(flow))
    assert (CALLS[-1], run["output"]["said"]) == (f"{value}/3", "[redacted:KEY]/3")
    seen = [(await api.send("GET", path + part)).body for part in ("", "/versions", "/export")]
    assert not any(value.encode() in data for data in (*seen, stored_bytes(app), await api.trace(run["id"])))


async def test_a_secret_value_in_an_unsaved_flow_is_refused_as_its_trace_would_hold_it(api):
    definition = says("x", variables={"KEY": {"type": "secret", "value": "a-marked-value"}})
    refused = await api.send("POST", "/api/workflows/test", {"definition": definition})
    assert (refused.status, b"a-marked-value" in refused.body) == (400, False)
