import asyncio
import hashlib
import json
import re
import time
from io import BytesIO
from zipfile import ZipFile

import jwt
import pytest
from aiohttp import web
from cryptography.hazmat.primitives.asymmetric import ec

from sealflow.service.access import administration
from tests.support.flows import chain
from tests.support.http import stand_in
from tests.support.people import new_tenant, signed_in
from tests.support.processes import Server, sealflow
from tests.support.runs import events_in, eventually


async def test_a_token_stands_for_its_user_whatever_the_headers_say(api):
    tenant = new_tenant(api)
    ada = await signed_in(tenant, "ada", "editor")
    run_id = await ada.acting(user="someone-else").start(await ada.save(chain()))
    assert events_in(await tenant.trace(run_id))[0]["startedBy"]["userId"] == "ada"
    assert (await ada.acting(tenant="default").send("GET", "/api/workflows")).status == 403


async def test_a_token_ends_when_it_is_revoked_or_expires_or_its_user_is_disabled(api, app):
    tenant = new_tenant(api)
    revoked, disabled = await signed_in(tenant, "ada", "viewer"), await signed_in(tenant, "bo", "viewer")
    brief = await tenant.ok("POST", "/api/admin/tokens", {"userId": "cy", "expiresInDays": 1e-9})
    assert (await revoked.ok("GET", "/api/me"))["userId"] == "ada"
    tokens = (await tenant.ok("GET", "/api/admin/tokens"))["tokens"]
    await tenant.ok("DELETE", f"/api/admin/tokens/{next(one['id'] for one in tokens if one['user_id'] == 'ada')}")
    await tenant.ok("POST", "/api/admin/users", {"userId": "bo", "disabled": True})
    for client in (revoked, disabled, revoked.acting(token=brief["token"])):
        assert (await client.send("GET", "/api/me")).status == 401
    stored = await app.runtime.services.database.read("SELECT * FROM tokens, audit_log WHERE user_id = 'ada'")
    assert stored and revoked.token not in repr(stored)


async def test_a_new_token_does_not_change_the_roles_behind_the_old_ones(api):
    tenant = new_tenant(api)
    ada = await signed_in(tenant, "ada", "viewer")
    assert (await tenant.send("POST", "/api/admin/tokens", {"userId": "ada", "roles": ["admin"]})).status == 409
    assert (await ada.ok("GET", "/api/me"))["roles"] == ["viewer"]


class NoQueue:
    """As between processes, which share no lock."""

    def setdefault(self, tenant, lock):
        return lock


async def test_changes_that_race_undo_none_of_each_other(api, monkeypatch):
    monkeypatch.setattr(administration, "_queues", NoQueue())
    admin, secrets = new_tenant(api), "/api/admin/workflow-secrets"
    await signed_in(admin, "ada", "viewer")
    secret = f"{secrets}/{(await admin.ok('POST', secrets, {'name': 'KEY', 'value': 'first'}))['secret']['id']}"
    hooks = f"/api/workflows/{await admin.save(chain())}/webhooks"
    hook = f"{hooks}/{(await admin.ok('POST', hooks, {}))['webhook']['id']}"
    await asyncio.gather(
        admin.ok("POST", "/api/admin/users", {"userId": "ada", "disabled": True}),
        admin.ok("POST", "/api/admin/tokens", {"userId": "ada"}),
        admin.ok("PUT", secret, {"allowedHosts": ["example.com"]}),
        admin.ok("PUT", secret, {"value": "second"}),
        admin.ok("PATCH", hook, {"secret": "sign it"}),
        admin.ok("PATCH", hook, {"name": "orders"}),
        admin.ok("PUT", "/api/admin/settings", {"monthlyBudget": {"maxCost": 5}}),
        admin.ok("PUT", "/api/admin/settings", {"maxConcurrentRuns": 3}),
    )
    assert (await admin.ok("GET", "/api/admin/users"))["users"][0]["disabled"]
    assert (await admin.ok("GET", secret))["secret"]["allowed_hosts"] == ["example.com"]
    (webhook,) = (await admin.ok("GET", hooks))["webhooks"]
    assert (webhook["has_secret"], webhook["name"]) == (True, "orders")
    kept = (await admin.ok("GET", "/api/admin/settings"))["settings"]
    assert (kept["monthlyBudget"]["maxCost"], kept["maxConcurrentRuns"]) == (5, 3)


async def test_the_audit_log_names_who_changed_what(api):
    tenant = new_tenant(api)
    root = await signed_in(tenant, "root", "admin")
    auditor = await signed_in(root, "eve", "auditor")
    await root.ok("POST", "/api/admin/workflow-secrets", {"name": "KEY", "value": "hunter2!"})
    assert (await root.send("DELETE", "/api/admin/tokens/unknown")).status == 404
    log = await auditor.send("GET", "/api/admin/audit-log?limit=2")
    entries = log.json["entries"]
    assert [(one["action"], one["by"]["userId"]) for one in entries] == [
        ("secret.created", "root"),
        ("token.created", "root"),
    ]
    assert b"hunter2" not in log.body
    (oldest,) = (await auditor.ok("GET", f"/api/admin/audit-log?before={entries[-1]['id']}"))["entries"]
    assert oldest["details"]["userId"] == "root"


@pytest.fixture(scope="module")
async def provider():
    key = ec.generate_private_key(ec.SECP256R1())

    async def serve(request):
        if request.path == "/keys":
            return web.json_response(
                {"keys": [jwt.algorithms.ECAlgorithm.to_jwk(key.public_key(), True) | {"kid": "k"}]}
            )
        return web.json_response({"jwks_uri": f"{url}/keys"})

    async with stand_in(serve) as url:
        yield url, key


async def test_only_a_current_jwt_that_the_provider_signed_for_us_signs_in(api, settings, provider):
    issuer, key = provider
    await settings(SEALFLOW_OIDC_ISSUER=issuer, SEALFLOW_OIDC_AUDIENCE="sealflow", SEALFLOW_OIDC_TENANT_CLAIM="org")
    claims = {"iss": issuer, "aud": "sealflow", "exp": time.time() + 3600, "sub": "idp|7", "org": "acme"}
    claims |= {"sealflow_roles": ["runner", "astronaut"], "groups": ["finance"]}

    def ask(key=key, algorithm="ES256", **changes):
        token = jwt.encode(claims | changes, key, algorithm, headers={"kid": "k"})
        return api.acting(token=token, tenant=None).send("GET", "/api/me")

    me = {"tenant": "acme", "userId": "idp|7", "email": None, "roles": ["runner"], "groups": ["finance"]}
    assert (await ask()).json == me
    assert (await ask(sealflow_roles=[])).status == 403
    for wrong in (
        {"aud": "another-app"},
        {"iss": "https://elsewhere.example"},
        {"exp": time.time() - 3600},
        {"org": None},
        {"key": ec.generate_private_key(ec.SECP256R1())},
        {"key": None, "algorithm": "none"},
    ):
        assert (await ask(**wrong)).status == 401, wrong


async def test_an_address_that_the_provider_has_not_verified_names_nobody(api, settings, provider):
    issuer, key = provider
    await settings(SEALFLOW_OIDC_ISSUER=issuer, SEALFLOW_OIDC_AUDIENCE="sealflow", SEALFLOW_OIDC_USER_CLAIM="email")
    claims = {"iss": issuer, "aud": "sealflow", "exp": time.time() + 3600, "sub": "7", "sealflow_roles": "viewer"}
    for verified, status in ((True, 200), (False, 401)):
        token = jwt.encode(
            claims | {"email": "cfo@example.com", "email_verified": verified}, key, "ES256", {"kid": "k"}
        )
        assert (await api.acting(token=token, tenant=None).send("GET", "/api/me")).status == status


async def test_the_first_serve_without_a_service_key_prints_a_way_in(tmp_path):
    async with Server(tmp_path / "data", SEALFLOW_SERVICE_KEY="") as server:
        token = (await eventually(lambda: re.search(r"#token=(\S+)", server.log.read_text())))[1]
        assert (await server.api.send("GET", "/api/me")).status == 401
        assert (await server.api.acting(token=token).send("GET", "/api/me")).status == 401
        await server.api.ok("POST", "/api/session", {"token": token}, headers={"X-Sealflow-Page": "a page"})
        assert b"#token=" in (await sealflow(server.data_dir, "sign-in")).stdout
        made = await sealflow(server.data_dir, "tokens", "create", "ada", "--role", "runner", "--group", "ops")
        me = await server.api.acting(token=made.stdout.decode().strip()).ok("GET", "/api/me")
        assert (me["roles"], me["groups"]) == (["runner"], ["ops"])


async def test_the_ledger_covers_each_entry_of_the_audit_log(api):
    tenant = new_tenant(api)
    await tenant.ok("PUT", "/api/admin/settings", {"maxConcurrentRuns": 3})
    (entry,) = (await tenant.ok("GET", "/api/admin/audit-log"))["entries"]
    assert json.loads(entry["line"])["details"] == {"maxConcurrentRuns": 3}
    with ZipFile(BytesIO((await tenant.send("GET", "/api/ledger/export")).body)) as export:
        assert json.loads(export.read("entries.jsonl"))["digest"] == hashlib.sha256(entry["line"].encode()).hexdigest()
