import asyncio

import pytest

from tests.support.flows import chain, node
from tests.support.pages import Page
from tests.support.people import new_tenant, signed_in
from tests.support.triggers import add_webhook, outsider, reaches, replayed, says, triggered


@pytest.fixture
def api(api):
    return new_tenant(api)


async def reply_of(api, flow, **body):
    return (await api.ok("POST", f"/api/workflows/{flow}/execute", body))["execution"]["output"]["reply"]


async def test_every_save_is_a_version_that_can_be_run_activated_and_restored(api):
    flow = await api.save(says("one"))
    path = f"/api/workflows/{flow}"
    await api.ok("PUT", path, {"definition": says("two"), "changelog": "second"})
    two, one = (await api.ok("GET", f"{path}/versions"))["versions"]
    assert (two["version"], two["is_active"], two["changelog"], one["is_active"]) == (2, True, "second", False)
    assert (await reply_of(api, flow), await reply_of(api, flow, version_id=one["id"])) == ("two", "one")

    await api.ok("PUT", f"{path}/versions/{one['id']}/activate")
    assert await reply_of(api, flow) == "one"
    await api.ok("POST", f"{path}/versions/{two['id']}/restore")
    assert await reply_of(api, flow) == "two"
    versions = (await api.ok("GET", f"{path}/versions"))["versions"]
    assert [version["definition"] for version in versions] == [says("two"), says("two"), says("one")]
    assert (await api.ok("GET", path))["workflow"]["executionCount"] == 4


async def test_a_draft_runs_only_as_an_editors_trial_until_it_is_published(api):
    flow = await api.save(says("live"))
    path = f"/api/workflows/{flow}"
    await api.ok("PUT", path, {"definition": says("draft"), "draft": True})
    await api.ok("PUT", path, {"is_active": False})
    await api.ok("PUT", path, {"is_active": True})
    runner = await signed_in(api, "runner", "runner")
    assert await reply_of(runner, flow) == "live"
    assert (await runner.send("POST", f"{path}/execute", {"version_id": 2})).status == 403
    tried = (await api.ok("POST", f"{path}/trial"))["execution"]
    assert (tried["trigger_type"], tried["output"]) == ("trial", {"reply": "draft"})
    await api.ok("PUT", f"{path}/versions/2/activate")
    assert await reply_of(runner, flow) == "draft"


async def test_a_flow_that_begins_as_a_draft_takes_no_delivery_until_it_is_published(api):
    made = (await api.ok("POST", "/api/workflows", {"name": "new", "definition": says("x"), "draft": True}))["workflow"]
    hook = await add_webhook(api, made["id"])
    assert (made["status"], (await outsider(api).send("POST", hook, {})).status) == ("draft", 410)
    await api.ok("PUT", f"/api/workflows/{made['id']}/versions/1/activate")
    assert (await outsider(api).send("POST", hook, {})).status == 202


async def test_of_saves_made_to_one_version_exactly_one_counts(api):
    path = f"/api/workflows/{await api.save(says('base'))}"
    tag = (await api.send("GET", path)).headers["ETag"]
    saves = [api.send("PUT", path, {"definition": says(f"by {n}"), "base_version": 1}) for n in range(4)]
    saves += [api.send("PUT", path, {"definition": says(f"or {n}")}, {"If-Match": tag}) for n in range(4)]
    assert sorted(reply.status for reply in await asyncio.gather(*saves)) == [200] + [409] * 7


@pytest.mark.parametrize(("method", "action"), [("PUT", "activate"), ("POST", "restore")])
async def test_an_old_version_is_made_live_only_by_one_who_has_seen_the_newest(api, method, action):
    path = f"/api/workflows/{await api.save(says('one'))}"
    await api.ok("PUT", path, {"definition": says("two")})
    for body, headers in (({"base_version": 1}, {}), (None, {"If-Match": '"1"'})):
        assert (await api.send(method, f"{path}/versions/1/{action}", body, headers)).status == 409
    assert (await api.ok("GET", path))["workflow"]["active_version"] == 2
    compared = await api.ok("POST", f"{path}/versions/compare", {"definition": says("one")})
    assert [(change["from"], change["to"]) for change in compared["changes"]] == [("two", "one")]
    await api.ok(method, f"{path}/versions/1/{action}", {"base_version": 2})
    assert (await api.ok("GET", path))["workflow"]["definition"] == says("one")


async def test_unconditional_saves_at_once_lose_none_of_each_others_changes(api):
    path = f"/api/workflows/{await api.save(says('base'))}"
    changes = [{"definition": says("new")}, {"description": "about"}, {"name": "renamed"}, {"tags": ["t"]}]
    await asyncio.gather(*(api.ok("PUT", path, change) for change in changes))
    saved = (await api.ok("GET", path))["workflow"]
    assert saved["version"] == 5
    assert all(saved[name] == value for change in changes for name, value in change.items())


async def test_a_waiting_run_finishes_on_its_own_version_through_an_edit_a_rollback_and_a_deletion(app, api):
    def waiting(text):
        return chain(node("gate", "wait_for_event", event="go", correlationKey="k"), node("end", "end", reply=text))

    flow = await api.save(waiting("one"))
    path = f"/api/workflows/{flow}"
    await api.ok("PUT", path, {"definition": waiting("two")})
    run = await api.start(flow)
    await reaches(api, run, "waiting")
    await api.ok("PUT", path, {"definition": waiting("three")})
    await api.ok("PUT", f"{path}/versions/1/activate")
    await api.ok("DELETE", path)
    await api.ok("POST", "/api/events", {"name": "go", "correlationKey": "k"})
    assert (await api.finished(run))["output"] == {"reply": "two"}
    assert (await replayed(app, api, run))[0]["workflow"]["version"] == 2
    assert (await api.send("GET", path)).status == 404


async def test_a_comparison_names_what_changed_by_node(api):
    path = f"/api/workflows/{await api.save(says('one'))}"
    changed = says("two")
    changed["nodes"].append(node("note", "text", text="hello"))
    await api.ok("PUT", path, {"definition": changed})
    assert (await api.ok("GET", f"{path}/versions/compare?from=1&to=2"))["changes"] == [
        {"path": ["nodes", "end", "data", "reply"], "change": "changed", "from": "one", "to": "two"},
        {"path": ["nodes", "note"], "change": "added", "to": changed["nodes"][-1]},
    ]


async def test_a_comparison_knows_an_edge_without_an_id_by_what_it_joins(api):
    before, after = says("one"), says("one")
    for definition in (before, after):
        del definition["edges"][0]["id"]
    after["nodes"].append(node("oops", "end", reply="failed"))
    after["edges"].append({"source": "start", "target": "oops", "sourceHandle": "error"})
    path = f"/api/workflows/{await api.save(before)}"
    await api.ok("PUT", path, {"definition": after, "draft": True})
    changes = (await api.ok("GET", f"{path}/versions/compare"))["changes"]
    found = [(change["path"], change["change"]) for change in changes]
    assert found == [(["nodes", "oops"], "added"), (["edges", "start (error) → oops"], "added")]


@pytest.mark.parametrize("unfinished", [{"nodes": [], "edges": []}, chain(node("fetch", "http_request"))])
async def test_unfinished_work_is_kept_as_a_draft_that_can_neither_run_nor_be_published(api, unfinished):
    body = {"name": "unfinished", "definition": unfinished}
    refusal = await api.send("POST", "/api/workflows", body)
    saved = await api.ok("POST", "/api/workflows", body | {"draft": True})
    assert (refusal.status, saved["valid"], saved["errors"]) == (400, False, refusal.json["errors"])
    path = f"/api/workflows/{saved['workflow']['id']}"
    for method, action, sent in (
        ("POST", "/execute", {}),
        ("POST", "/trial", {}),
        ("PUT", "/versions/1/activate", None),
        ("POST", "/versions/1/restore", None),
        ("PUT", "", {"is_active": True}),
    ):
        refused = await api.send(method, path + action, sent)
        assert (refused.status, refused.json["errors"]) == (400, saved["errors"]), action
    copy = (await api.ok("POST", f"{path}/duplicate"))["workflow"]
    assert (copy["published"], copy["definition"]) == (False, unfinished)

    await api.ok("PUT", path, {"definition": says("live")})
    assert (await api.ok("POST", f"{path}/versions", {"definition": unfinished}))["errors"] == saved["errors"]
    assert await reply_of(api, saved["workflow"]["id"]) == "live"


async def test_an_unfinished_draft_keeps_no_credential_in_its_definition(api):
    key = "a-key-that-must-not-show"
    drawing = {"nodes": [], "variables": {"KEY": {"type": "secret", "value": key}}}
    await api.ok("POST", "/api/workflows", {"name": "drawn", "definition": drawing, "draft": True})
    unreadable = {"component_type": "Flow", "nodes": [{"component_type": "OpenAiConfig", "api_key": key}]}
    refusal = await api.send("POST", "/api/workflows", {"name": "spec", "definition": unreadable, "draft": True})
    assert refusal.status == 400
    assert key.encode() not in (await api.send("GET", "/api/workflows")).body


async def test_the_manuals_comparison_and_node_trial_are_as_it_shows_them(api, tmp_path):
    page = Page("docs/reference/versions.md", tmp_path)
    path = f"/api/workflows/{await api.save(says('Hi'))}"
    await api.ok("PUT", path, {"definition": says("Hello"), "draft": True})
    assert await api.ok("GET", f"{path}/versions/compare") == page.data('"changes"')

    say = node(
        "say", "text_formatter", template="{{input.sku}} {{steps.lookup.stock}} {{trigger.store}} {{vars.tries}}"
    )
    lookup = node("lookup", "text_formatter", template="x")
    definition = chain(lookup, say, chatVariables=[{"name": "tries", "type": "integer"}])
    tried = await api.ok("POST", f"{path}/nodes/say/trial", page.data('"outputs"') | {"definition": definition})
    assert tried["execution"]["output"] == {"output": "A-17 3 Oslo 1"}


async def test_an_export_imports_into_another_tenant_and_a_taken_slug_is_refused(api):
    body = {"name": "Greeter", "definition": says("{{env.WORD}}"), "variables": {"WORD": "hi"}, "tags": ["a"]}
    await api.ok("POST", "/api/workflows", body)
    exported, other = await api.ok("GET", "/api/workflows/greeter/export"), new_tenant(api)
    assert (await other.send("GET", "/api/workflows/greeter")).status == 404
    await other.ok("POST", "/api/workflows/import", exported)
    assert await other.ok("GET", "/api/workflows/greeter/export") == exported
    assert await reply_of(other, "greeter") == "hi"
    assert (await other.send("POST", "/api/workflows/import", exported)).status == 409
    bare = (await other.ok("POST", "/api/workflows/import", says("bare", name="Bare")))["workflow"]
    assert (bare["slug"], await reply_of(other, bare["id"])) == ("bare", "bare")


async def test_a_copy_of_a_flow_that_starts_by_itself_is_switched_off(api):
    for definition, status in ((says("x"), "active"), (triggered("schedule", cron="@yearly"), "draft")):
        copy = await api.send("POST", f"/api/workflows/{await api.save(definition)}/duplicate")
        assert (copy.status, copy.json["workflow"]["status"]) == (201, status)
        assert copy.json["workflow"]["definition"] == definition


async def test_lists_are_filtered_by_what_was_asked_and_nothing_near_it(api):
    for fields in (
        {"name": "Größe 100%", "tags": ["ops", "eu"], "category": "Billing"},
        {"name": "other 1000", "tags": ["ops-2"], "description": "about GRÖSSE", "is_template": True},
        {"name": "off", "is_active": False},
    ):
        await api.ok("POST", "/api/workflows", {"definition": says("x"), **fields})

    async def names(**query):
        return {flow["name"] for flow in (await api.ok("GET", "/api/workflows", params=query))["workflows"]}

    assert await names(search="größe") == {"Größe 100%", "other 1000"}
    assert (
        await names(search="100%") == await names(tags="ops,none") == await names(category="Billing") == {"Größe 100%"}
    )
    assert await names(search="tag") == set()
    assert await names(is_active="false") == {"off"}
    assert await names(is_template="false", is_active="true") == {"Größe 100%"}
    templates = await api.ok("GET", "/api/workflows/templates")
    assert ([flow["name"] for flow in templates["templates"]], templates["total"]) == (["other 1000"], 1)


async def test_a_flow_that_was_never_published_is_its_newest_draft_and_no_other_flow_can_call_it(api):
    made = {"name": "inner", "definition": says("first"), "draft": True}
    await api.ok("POST", "/api/workflows", made)
    saved = await api.ok("PUT", "/api/workflows/inner", made | {"definition": says("second"), "is_active": True})
    assert saved["workflow"]["is_active"] is False
    outer = await api.save(chain(node("call", "sub_workflow", workflowId="inner")))
    assert "is a draft" in (await api.finished(await api.start(outer)))["error"]
    await api.ok("PUT", "/api/workflows/inner", {"is_active": True})
    assert await reply_of(api, outer) == "second"


async def test_variables_given_beside_a_definition_outlast_it_and_a_reply_can_be_edited_and_sent_back(api):
    await api.ok("POST", "/api/workflows", {"name": "f", "definition": says("x"), "variables": {"WORD": "kept"}})
    saved_flow = (await api.ok("PUT", "/api/workflows/f", {"definition": says("{{env.WORD}}")}))["workflow"]
    assert await reply_of(api, "f") == "kept"
    saved_flow["nodes"][1]["data"]["reply"] += " and edited"
    await api.ok("PUT", "/api/workflows/f", saved_flow)
    assert await reply_of(api, "f") == "kept and edited"
