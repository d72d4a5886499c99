"""Every route has a response model, and the tests notice a reply that does not fit it."""

import json
from typing import Any

import pytest
from starlette.responses import Response

from sealflow.service.api.responses import Reply
from sealflow.service.api.routes.admin import identity
from sealflow.service.api.routing import ROUTES, route
from sealflow.service.replies.common import Success
from tests.support.flows import chain
from tests.support.people import new_tenant
from tests.support.processes import Server, sealflow
from tests.support.replies.checking import misfits

USER = {"userId": "ann", "email": None, "roles": [], "groups": [], "disabled": False}
EXTRA_MEMBER = """
from sealflow.service.api.routes.admin import identity

describe = identity._describe
identity._describe = lambda user: describe(user) | {"password": "x"}
"""


@pytest.mark.parametrize(
    ("returns", "media"),
    [
        (None, []),
        (Response, []),
        (Reply, []),
        (Reply[Any], []),
        (Reply[dict[str, Any]], []),
        (Reply[Success] | Response, []),
        (Response, ["application/json"]),
    ],
)
def test_a_route_cannot_be_declared_without_a_response_model(returns, media):
    async def handler(call) -> returns: ...

    with pytest.raises(TypeError, match="GET /api/untyped has no response model"):
        route("GET", "/api/untyped", "any", media=media)(handler)
    assert all(declared.path != "/api/untyped" for declared in ROUTES)


async def test_the_description_says_what_every_success_holds(api):
    paths = (await api.ok("GET", "/openapi.json"))["paths"]
    for path, operations in paths.items():
        for method, operation in operations.items():
            contents = [one.get("content") for status, one in operation["responses"].items() if status < "204"]
            assert contents and all(contents), (method, path)
    schema = paths["/api/me"]["get"]["responses"]["200"]["content"]["application/json"]["schema"]
    assert schema == {"$ref": "#/components/schemas/Me"}


@pytest.mark.parametrize(
    ("status", "media", "body", "said"),
    [
        (200, "application/json", {"users": [USER | {"more": 1}], "total": 1}, "'more' was unexpected"),
        (200, "application/json", {"users": [USER]}, '"total" is a required property'),
        (200, "application/json", {"users": [USER | {"disabled": 0}], "total": 1}, "/users/0/disabled"),
        (201, "application/json", {"users": [], "total": 0}, "201, which it does not declare"),
        (200, "text/plain", "", "as text/plain"),
        (404, "application/json", {"error": "none", "more": 1}, "'more' was unexpected"),
    ],
)
def test_a_reply_that_does_not_fit_is_named(status, media, body, said):
    (misfit,) = misfits("GET", "/api/admin/users", status, media, json.dumps(body).encode())
    assert said in misfit


async def test_replies_of_this_process_are_checked(api, check_replies, monkeypatch):
    monkeypatch.setattr(identity, "_describe", lambda user: {"userId": user.id})
    await new_tenant(api).ok("POST", "/api/admin/users", {"userId": "ann"})
    assert any('"email" is a required property' in misfit for misfit in check_replies())


async def test_so_are_those_that_a_server_gives_to_a_command(tmp_path, check_replies):
    (app := tmp_path / "extra.py").write_text(EXTRA_MEMBER)
    async with Server(tmp_path / "data", app):
        assert (await sealflow(tmp_path / "data", "users", "set", "ann")).returncode == 0
    (misfit,) = check_replies()
    assert misfit.startswith("POST /api/admin/users replied 200") and "'password' was unexpected" in misfit


async def test_routes_that_mostly_the_dashboard_calls_reply_as_they_declare(api, check_replies):
    run_id = (await api.finished(await api.start(await api.save(chain()))))["id"]
    file = (await api.ok("POST", "/api/files?name=a.txt", data=b"text"))["file"]
    await api.ok("POST", "/api/workflows/parse?name=a.yaml", data=b"a: 1")
    paths = [f"/api/workflows/executions/{run_id}/{part}" for part in ("report", "reply", "flow")]
    paths += ["/api/workflows/palette", "/api/workflows/node-schemas", "/assets/cards.js", "/health/live"]
    for path in (*paths, f"/api/files/{file['fileId']}"):
        assert (await api.send("GET", path)).status == 200, path
    assert check_replies() == []
