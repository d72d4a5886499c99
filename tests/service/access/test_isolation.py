"""Walks every route of the OpenAPI document, so a route that is added later is held to the same."""

import json
import re

import pytest

from sealflow.flows.spelling import spellings
from sealflow.service.access.callers import ROLES, Caller
from sealflow.service.api.application import declared_routes
from sealflow.service.api.openapi import documented_path
from sealflow.service.worker.outboxes import empty_outboxes
from tests.support.flows import chain, flow, node
from tests.support.people import new_tenant, signed_in
from tests.support.shared import ROOT
from tests.support.signers import ON_A_SITE, Passkey

PRIVATE = "of-the-first-tenant"
NOT_NAMED = "is not put to you"
"""The 403 for deciding on a colleague's request."""
OPEN_TO_ALL = re.compile(r"/api/v1/(hooks|callbacks)/|/api/session$|/(?!api/)")
"""Webhooks, callbacks and signing in have their own credentials, and nothing outside /api holds a tenant's data."""


class Victim:
    """A tenant with one object of each kind that routes name."""

    async def set_up(self, api, **details):
        self.client = client = new_tenant(api).acting(user="owner")
        form = node("ask", "human_input", fields=[{"name": "x"}], title=PRIVATE)
        document = flow([node("gate", "human_approval", message=PRIVATE), form], "start>gate start>ask")
        creation = {"name": PRIVATE, "definition": document, **details}
        saved_flow = (await client.ok("POST", "/api/workflows", creation))["workflow"]
        run = (await client.ok("POST", f"/api/workflows/{saved_flow['id']}/execute", {"input": {"x": PRIVATE}}))[
            "execution"
        ]
        scoped = {"name": PRIVATE, "value": PRIVATE, "scope": "workflow", "workflowId": saved_flow["id"]}
        secret = await client.ok("POST", "/api/admin/workflow-secrets", scoped)
        token = await client.ok("POST", "/api/admin/tokens", {"userId": PRIVATE})
        saved = f"/api/workflows/{saved_flow['id']}"
        schedule = await client.ok("POST", f"{saved}/schedules", {"cron_expression": "0 0 1 1 *", "name": PRIVATE})
        webhook = await client.ok("POST", f"{saved}/webhooks", {"name": PRIVATE})
        connection = {"kind": "http", "baseUrl": client.url, "description": PRIVATE}
        await client.ok("PUT", "/api/connections/their-crm", connection)
        key = await client.ok(
            "POST", "/api/approver-keys", {"publicKey": Passkey().public, **ON_A_SITE, "name": PRIVATE}
        )
        self.ids = {
            "keyId": key["key"]["id"],
            "name": "their-crm",
            "scheduleId": schedule["schedule"]["id"],
            "webhookId": webhook["webhook"]["id"],
            "id": saved_flow["id"],
            "versionId": saved_flow["version_id"],
            "executionId": run["id"],
            "secretId": secret["secret"]["id"],
            "tokenId": token["id"],
            **{{"approval": "approvalId", "input": "requestId"}[one["kind"]]: one["id"] for one in run["waiting_for"]},
        }
        self.body = {"values": {"x": "1"}, "escalateTo": ["x"], "to": "x", "nodeId": "gate"}

    async def rows(self, app):
        """All that the store holds of the tenant, in whatever tables there are by now."""
        database, found = app.runtime.services.database, {}
        await empty_outboxes(database)  # Any reader may do that, and it changes nothing that they see.
        scripts = "".join(script.read_text() for script in sorted((ROOT / "store/migrations").glob("*.sql")))
        for table, columns in re.findall(r"CREATE TABLE (\w+) \((.*?)\n\);", scripts, re.DOTALL):
            if re.search(r"^\s+tenant ", columns, re.MULTILINE):
                where = "tenant = ?"
            elif re.search(r"^\s+run ", columns, re.MULTILINE):
                where = "run IN (SELECT key FROM runs WHERE tenant = ?)"
            else:
                continue
            found[table] = sorted(
                map(repr, await database.read(f"SELECT * FROM {table} WHERE {where}", (self.client.tenant,)))
            )
        return found


@pytest.fixture
async def victim(api, request):
    victim = Victim()
    await victim.set_up(api, **getattr(request, "param", {}))
    return victim


@pytest.fixture
async def operations(api):
    paths = (await api.ok("GET", "/openapi.json"))["paths"]
    found = [(method.upper(), path, about.get("x-role")) for path in paths for method, about in paths[path].items()]
    assert [path for _, path, role in found if role is None and not OPEN_TO_ALL.match(path)] == []
    return [operation for operation in found if operation[2]]


async def attempt(client, method, path, ids, body):
    """The status and the text of the reply, or of as much of a stream as comes at first."""
    filled = re.sub(r"{(\w+)}", lambda name: ids.get(name[1], "unknown"), path)
    # A field that the route does not know would have it refused before anything is looked up.
    model = next(one.body for one in declared_routes() if (one.method, documented_path(one.path)) == (method, path))
    body = model and {name: value for name, value in body.items() if name in spellings(model)}
    async with client.open(method, filled, body) as response:
        streams = response.content_type == "text/event-stream"
        return response.status, (await (response.content.readany() if streams else response.read())).decode(
            errors="replace"
        )


async def assert_like_unknown_ids(client, operations, ids, body, shared=None):
    """No reply holds a private text or id, and a route that names one answers as it does for an invented one."""
    invented, shared = {name: value[::-1] for name, value in ids.items()}, shared or {}
    for method, path, _ in operations:
        if (method, path) == ("PUT", "/api/knowledge-bases/{name}"):
            continue  # It makes one of any name, for the caller's own tenant.
        status, text = await attempt(client, method, path, ids | shared, body)
        assert PRIVATE not in text, (method, path)
        if any(f"{{{name}}}" in path for name in ids):
            for name, value in ids.items():
                text = text.replace(value, invented[name])
            assert status >= 400, (method, path)
            unknown = await attempt(client, method, path, invented | shared, body)
            assert (status, text) == unknown or (shared and NOT_NAMED in text), (method, path)
        else:
            told = [value for value in ids.values() if value in text]
            assert not told or (status >= 400 and told == [body.get("executionId")]), (method, path)


async def test_no_route_serves_a_caller_without_a_token_or_with_a_weaker_role(app, victim, operations):
    tenant = victim.client
    holders = {role: await signed_in(tenant, f"a-{role}", role) for role in ROLES}
    before = await victim.rows(app)
    for method, path, role in operations:
        callers = [(tenant.acting(token=token), 401) for token in (None, "sf_unknown", "wrong")]
        callers += [(holders[held], 403) for held in ROLES if not Caller(roles=(held,)).has(role)]
        for client, refusal in callers:
            status, text = await attempt(client, method, path, victim.ids, victim.body)
            assert (status, list(json.loads(text))) == (refusal, ["error"]), (method, path)
    assert await victim.rows(app) == before


async def test_a_viewer_changes_nothing_by_any_route(app, victim, operations):
    viewer = await signed_in(victim.client, "a-viewer", "viewer")
    before = await victim.rows(app)
    for method, path, _ in operations:
        if method != "GET":
            await attempt(viewer, method, path, victim.ids, victim.body)
    assert await victim.rows(app) == before


async def test_another_tenants_ids_are_like_ids_that_do_not_exist(api, app, victim, operations):
    other = new_tenant(api).acting(user="owner")
    before = await victim.rows(app)
    for client in (other, await signed_in(other, "owner", "admin")):
        await assert_like_unknown_ids(client, operations, victim.ids, victim.body)
    assert await victim.rows(app) == before
    assert (await other.ok("GET", "/api/workflows/executions"))["total"] == 0


@pytest.mark.parametrize("victim", [{"visibility": "private"}, {"group_id": "legal"}], indirect=True)
async def test_a_hidden_flows_ids_are_like_ids_that_do_not_exist(app, victim, operations):
    colleague = await signed_in(victim.client, "colleague", "editor", "approver", groups=["sales"])
    # A connection is the whole tenant's.
    ids = {name: value for name, value in victim.ids.items() if name != "name"}
    await victim.client.ok("DELETE", "/api/connections/their-crm")
    before = await victim.rows(app)
    await assert_like_unknown_ids(colleague, operations, ids, victim.body)
    assert await victim.rows(app) == before


@pytest.mark.parametrize("roles", [["runner"], ["approver"], ["runner", "approver"]], ids="+".join)
async def test_a_colleagues_ids_are_like_ids_that_do_not_exist_without_the_role_viewer(api, operations, roles):
    key = new_tenant(api)
    ada, colleague = await signed_in(key, "ada", "runner"), await signed_in(key, "colleague", *roles)
    save = node("save", "save_file", filename="{{trigger.message}}.txt", content="{{trigger.message}}")
    gate = node("gate", "human_approval", message="{{trigger.message}}", approvers=["cfo"])
    form = node("ask", "human_input", fields=[{"name": "x"}], title="{{trigger.message}}")
    ends, waits = await key.save(chain(save)), await key.save(flow([save, gate, form], "start>save save>gate save>ask"))
    upload = await ada.ok("POST", f"/api/files?name={PRIVATE}.txt", data=PRIVATE)
    for saved_flow in (ends, waits):
        turn = await ada.ok("POST", f"/api/workflows/{saved_flow}/chat", {"message": PRIVATE})
        run = await ada.execution(turn["execution_id"])
        ids = {"executionId": run["id"], "conversationId": turn["conversation_id"]}
        ids["fileId"] = (run["output"] or upload["file"])["fileId"]
        ids |= {{"approval": "approvalId", "input": "requestId"}[one["kind"]]: one["id"] for one in run["waiting_for"]}
        # Each route is also asked to join, fork or continue what is hers.
        body = {"executionId": run["id"], "nodeId": "save", "values": {"x": "1"}, "escalateTo": ["x"], "to": "x"}
        body |= {"conversation_id": turn["conversation_id"], "message": "Hi", "fileId": ids["fileId"]}
        body |= {"model": saved_flow, "messages": [{"role": "user", "content": "Hi"}]}
        # Their own turns come last, as one that takes her conversation's id makes that id theirs too.
        talks = [one for one in operations if one[1].endswith(("/chat", "/completions"))]
        others = [one for one in operations if one not in talks]
        await assert_like_unknown_ids(colleague, others, ids, body, {"id": saved_flow, "versionId": "1"})
        del ids["conversationId"]
        await assert_like_unknown_ids(colleague, talks, ids, body, {"id": saved_flow})
        assert (await ada.execution(run["id"])) == run
        for own in (await colleague.ok("GET", "/api/workflows/executions"))["executions"]:
            assert PRIVATE.encode() not in await colleague.trace(own["id"])
        for path in (f"/api/workflows/executions/{run['id']}/trace", f"/api/files/{ids['fileId']}/content"):
            assert PRIVATE.encode() in (await ada.send("GET", path)).body
