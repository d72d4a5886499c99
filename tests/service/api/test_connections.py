import json

import pytest

from tests.support.people import new_tenant, signed_in
from tests.support.processes import free_port, sealflow, stored_bytes

TOKEN = "a-token-of-the-crm"
CRM = {"kind": "http", "baseUrl": "http://127.0.0.1:1", "auth": {"type": "bearer", "token": TOKEN}}


async def test_a_credential_is_never_shown_or_stored_in_the_clear(app, tenant):
    saved = await tenant.api.send("PUT", "/api/connections/crm", CRM | {"headers": {"X-Key": f"{TOKEN}-2"}})
    paths = ("/api/connections", "/api/connections/crm", "/api/admin/audit-log")
    replies = [saved, *[await tenant.api.send("GET", path) for path in paths]]
    assert [reply.status for reply in replies] == [200] * 4
    assert replies[2].json["connection"]["auth"] == {"type": "bearer", "token": "[hidden]"}
    assert b"connection.saved" in replies[3].body
    assert not any(TOKEN.encode() in data for data in [stored_bytes(app), *(reply.body for reply in replies)])


async def test_a_stored_credential_cannot_be_kept_for_a_new_address(tenant):
    await tenant.connect("crm", **CRM)
    shown = (await tenant.api.ok("GET", "/api/connections/crm"))["connection"]
    reply = await tenant.api.send("PUT", "/api/connections/crm", shown | {"baseUrl": "http://127.0.0.1:2"})
    assert reply.status == 400
    assert "send the credential itself again" in reply.json["error"]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"baseUrl": "crm.example"}, "must start with http"),
        ({"baseUrl": f"http://me:{TOKEN}@127.0.0.1"}, "credentials go in `auth`"),
        ({"baseURL": "http://127.0.0.1"}, "baseURL"),
        ({"kind": "ftp"}, "'postgresql'"),
        ({"caCertificate": "/etc/ca.pem"}, "the text of a certificate"),
        ({"auth": {"type": "bearer", "token": "{{secret:crm}}"}}, "not the name of a secret"),
    ],
)
async def test_a_bad_connection_is_refused_with_its_cause(tenant, change, cause):
    reply = await tenant.api.send("PUT", "/api/connections/crm", CRM | change)
    assert reply.status == 400
    assert cause in reply.json["error"]
    assert TOKEN.encode() not in reply.body


async def test_only_administrators_change_connections_and_only_the_service_key_names_a_command(tenant):
    editor, admin = await signed_in(tenant.api, "ed", "editor"), await signed_in(tenant.api, "ad", "admin")
    assert (await editor.send("PUT", "/api/connections/crm", CRM)).status == 403
    assert (await admin.send("PUT", "/api/connections/crm", CRM)).status == 200
    assert (await admin.send("PUT", "/api/connections/local", {"kind": "mcp", "command": "true"})).status == 403
    assert (await editor.ok("GET", "/api/connections"))["connections"] == [
        {"name": "crm", "kind": "http", "description": ""}
    ]


async def test_a_connection_belongs_to_its_tenant_until_it_is_deleted(api, tenant):
    await tenant.connect("crm", **CRM)
    for method, path in (("GET", ""), ("POST", "/test"), ("DELETE", "")):
        assert (await new_tenant(api).send(method, f"/api/connections/crm{path}")).status == 404
    await tenant.api.ok("DELETE", "/api/connections/crm")
    assert (await tenant.api.send("GET", "/api/connections/crm")).status == 404


async def test_testing_a_connection_says_whether_its_service_takes_it(tenant, service):
    service.answer = lambda received: (404 if received.headers["Authorization"] == f"Bearer {TOKEN}" else 401, "")
    unreachable = {"baseUrl": f"http://127.0.0.1:{free_port()}"}
    for change, ok in (({}, True), ({"auth": {"type": "bearer", "token": "wrong"}}, False), (unreachable, False)):
        await tenant.connect("crm", **CRM | {"baseUrl": service.url} | change)
        assert (await tenant.api.ok("POST", "/api/connections/crm/test"))["ok"] is ok


async def test_the_command_line_sets_up_a_connection_and_imports_an_operator(tmp_path):
    (tmp_path / "api.yaml").write_text("openapi: 3.1.0\npaths:\n  /ping:\n    get: {responses: {200: {}}}\n")
    data = tmp_path / "data"
    assert (await sealflow(data, "connections", "set", "crm", "-", stdin=json.dumps(CRM).encode())).returncode == 0
    assert b"1 methods" in (await sealflow(data, "operators", "import", "crm", tmp_path / "api.yaml")).stderr
    assert b"crm.get_ping" in (await sealflow(data, "tools")).stdout
