"""A parameter or a field that would be dropped unnoticed is refused."""

import re

import pytest

from sealflow.service.api.application import declared_routes
from sealflow.service.api.cookies import PAGE_KEY
from tests.support.flows import chain, node
from tests.support.people import new_tenant
from tests.support.triggers import says, triggered

LENIENT = {"/", "/api/v1/hooks/{key}", "/api/v1/callbacks/{token}", "/api/mcp", "/v1/chat/completions", "/v1/models"}
LENIENT |= {"/v1/models/{model}", *(f"/.well-known/oauth-protected-resource{path}" for path in ("", "/api/mcp"))}
TAKE_A_FLOW = {f"/api/workflows/{name}" for name in ("test", "compile", "preflight", "readiness", "import")}
TAKE_BYTES = {"/api/files", "/api/workflows/parse"}


async def test_every_route_refuses_a_parameter_that_it_does_not_know(api):
    for route in declared_routes():
        if route.path not in LENIENT:
            refused = await api.send(route.method, re.sub(r"{\w+}", "x", route.path) + "?surplus=1")
            assert (refused.status, refused.json["errors"][0]["field"]) == (400, "surplus"), route.path


async def test_every_route_refuses_a_field_that_it_does_not_know(api):
    api = new_tenant(api)
    flow = await api.save(chain())
    hook = await api.ok("POST", f"/api/workflows/{flow}/webhooks")
    plan = await api.ok("POST", f"/api/workflows/{flow}/schedules", {"cron": "@yearly"})
    await api.ok("PUT", "/api/datasets/x", {"fields": [{"name": "id"}]})
    ids = {"id": flow, "webhookId": hook["webhook"]["id"], "scheduleId": plan["schedule"]["id"]}
    ids["executionId"] = (await api.finished(await api.start(flow)))["id"]
    for route in declared_routes():
        if route.path in LENIENT | TAKE_A_FLOW or (route.method == "POST" and route.path in TAKE_BYTES):
            continue
        path = re.sub(r"{(\w+)}", lambda found: ids.get(found[1], "x"), route.path)
        needed = {"/api/events": {"name": "paid"}, "/api/connections/x": {"kind": "http"}}.get(path, {})
        refused = await api.send(route.method, path, needed | {"surplus": ""}, {PAGE_KEY: "a page"})
        assert refused.status == 400 and "surplus'" in refused.json["error"], (route.method, path, refused.body)
    await api.ok("DELETE", f"/api/workflows/{flow}")


@pytest.mark.parametrize(
    ("method", "path", "body", "said"),
    [
        ("GET", "/api/workflows/executions?quux=x", None, "no query parameter 'quux'. Fix: use only cause, "),
        ("GET", "/api/workflows/executions?startedBy=x", None, "did you mean 'started_by'?"),
        ("GET", "/api/workflows/executions?status=failed&status=paused", None, "'status' is given twice"),
        ("POST", "/api/workflows/{}/execute?dry_rn=true", {}, "did you mean 'dryRun'?"),
        ("POST", "/api/workflows/{}/execute", {"inputs": {}}, "did you mean 'input'?"),
        ("POST", "/api/workflows/test", {"definition": chain(), "inputs": {}}, "did you mean 'input'?"),
        ("POST", "/api/workflows/{}/chat", {"message": "Hi", "conversationId": "c"}, "'conversation_id'?"),
        ("POST", "/api/events", {"name": "paid", "corelationKey": "k"}, "did you mean 'correlationKey'?"),
        ("POST", "/api/workflows/{}/schedules", {"cron": "@daily", "timeZone": "UTC"}, "did you mean 'timezone'?"),
        ("POST", "/api/workflows/approvals/a/reject", {"comment": None, "reason": "no"}, "'reason' is also given"),
        ("PUT", "/api/admin/settings", {"rates": {"m": {"input": 1, "outptu": 1}}}, "did you mean 'output'?"),
        ("PUT", "/api/admin/models/m", {"model": "oci:m", "oci": {"dedicate": True}}, "did you mean 'dedicated'?"),
        ("PUT", "/api/connections/c", {"kind": "sqlite", "baseUrl": "x"}, "no field 'sqlite.baseUrl'"),
    ],
)
async def test_the_refusal_says_what_to_write(api, method, path, body, said):
    api = new_tenant(api)
    refused = await api.send(method, path.format(await api.save(chain())), body)
    assert refused.status == 400 and said in refused.json["error"]
    assert (await api.ok("GET", "/api/workflows/executions"))["total"] == 0


@pytest.mark.parametrize(
    ("method", "path", "body", "listed", "change", "edit"),
    [
        ("POST", "/api/workflows", {"name": "n", "definition": chain()}, None, "PUT", {"name": "m"}),
        ("POST", "/api/workflows/{}/webhooks", {}, None, "PATCH", {"name": "m"}),
        ("POST", "/api/workflows/{}/schedules", {"cron": "@yearly", "is_active": False}, None, "PATCH", {"name": "m"}),
        ("POST", "/api/workflows/{}/versions", {}, None, "POST", {"changelog": "m"}),
        ("POST", "/api/admin/workflow-secrets", {"name": "N", "value": "long enough"}, None, "PUT", {"name": "M"}),
        ("POST", "/api/admin/users", {"userId": "u"}, None, "POST", {"roles": ["runner"]}),
        ("PUT", "/api/admin/models/m", {"model": "openai:a"}, "/api/models", "PUT", {"model": "b"}),
        ("PUT", "/api/knowledge-bases/k", {}, "/api/knowledge-bases", "PUT", {"description": "m"}),
        ("PUT", "/api/datasets/d", {"fields": [{"name": "id"}]}, "/api/datasets", "PUT", {"description": "m"}),
    ],
)
async def test_what_a_get_returned_can_be_edited_and_sent_back(api, method, path, body, listed, change, edit):
    api = new_tenant(api)
    path = path.format(await api.save(chain()))

    async def read():
        return next(iter((await api.ok("GET", listed or path)).values()))[0]

    await api.ok(method, path, body)
    found = await read()
    await api.ok(change, path if change == method else f"{path}/{found['id']}", found | edit)
    assert edit.items() <= (await read()).items()


async def test_sending_a_model_back_does_not_lose_its_key(api):
    api = new_tenant(api)
    saved = await api.ok("PUT", "/api/admin/models/m", {"model": "openai:a", "apiKey": "a-long-enough-key"})
    again = await api.ok("PUT", "/api/admin/models/m", saved["model"])
    assert again == saved


async def test_short_lists_are_paged_too(api):
    api = new_tenant(api)
    flow = f"/api/workflows/{await api.save(chain())}"
    for name in "abc":
        await api.ok("POST", f"{flow}/webhooks", {"name": name})
        await api.ok("POST", f"{flow}/schedules", {"name": name, "cron": "@yearly", "is_active": False})
        await api.ok("POST", "/api/admin/workflow-secrets", {"name": name, "value": "long enough"})
    for path in (f"{flow}/webhooks", f"{flow}/schedules", "/api/admin/workflow-secrets", "/api/workflows/secrets"):
        whole, page = await api.ok("GET", path), await api.ok("GET", f"{path}?limit=1&offset=1")
        member = next(iter(whole))
        assert page == {member: whole[member][1:2], "total": 3, "limit": 1, "offset": 1}


async def test_flow_documents_and_other_peoples_protocols_may_hold_anything(api):
    api = new_tenant(api)
    drawn = says("{{env.WORD}}") | {"viewport": {"zoom": 1}}
    wrapped = {"definition": drawn, "author": "someone", "variables": {"WORD": "kept"}}
    assert "kept" in str((await api.ok("POST", "/api/workflows/test", wrapped))["execution"]["output"])
    flow = await api.save(drawn)
    hook = (await api.ok("POST", f"/api/workflows/{flow}/webhooks", {"response_mode": "async"}))["webhook"]
    assert (await api.send("POST", f"/api/v1/hooks/{hook['key']}?source=crm", {"any": 1})).status == 202
    asked = {"model": "none", "messages": [{"role": "user", "content": "Hi", "name": "n"}], "temperature": 0}
    assert (await api.send("POST", "/v1/chat/completions?api-version=1", asked)).status == 404


async def test_a_trigger_with_a_misspelt_filter_is_not_saved_to_fire_for_everything(api):
    definition = triggered("event", event="order.paid", filters={"tier": "gold"})
    refused = await new_tenant(api).send("POST", "/api/workflows", {"name": "gold", "definition": definition})
    assert refused.status == 400 and "did you mean 'filter'?" in refused.json["error"]


async def test_a_request_for_mocks_runs_nothing(api):
    asked = {"definition": chain(node("it", "text", text="hi")), "mocks": {"it": {"text": "ho"}}}
    refused = await new_tenant(api).send("POST", "/api/workflows/test", asked)
    assert refused.status == 400 and "'mocks' is not supported" in refused.json["error"]
