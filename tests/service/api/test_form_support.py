"""What forms ask of the API: names to pick from, what is in use, tests, and changes that keep a credential."""

import pytest

from sealflow.service.api.form_hints import _CONDITIONS
from tests.support.flows import chain, node
from tests.support.people import anonymous, headers_of, new_tenant, sign_in, signed_in
from tests.support.stand_ins.models import MODEL, Fault, Turn, model_server

USERS, FAST = "/api/admin/users", "/api/admin/models/fast"
KEY = "the-tenants-key"


@pytest.fixture
def api(api):
    return new_tenant(api)


def schemas_in(value):
    if isinstance(value, dict) and isinstance(value.get("title"), str) and "properties" in value:
        yield value
    for inner in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from schemas_in(inner)


async def test_every_condition_is_about_settings_that_exist(api):
    described = [await api.ok("GET", path) for path in ("/openapi.json", "/api/workflows/palette")]
    models = {schema["title"]: schema["properties"] for schema in schemas_in(described)}
    for model, conditions in _CONDITIONS.items():
        for names, when in conditions.items():
            assert {*names.split(), *(when or ())} <= models[model].keys(), model


async def test_choices_and_uses_tell_nothing_that_a_role_hides(api):
    ada, bob = await signed_in(api, "ada", "editor"), await signed_in(api, "bob", "editor")
    await api.ok("PUT", FAST, {"model": "openai:a"})
    asking = chain(node("ask", "llm_completion", prompt="Hi", model="fast"))
    await ada.ok("POST", "/api/workflows", {"name": "Hers", "definition": asking, "visibility": "private"})
    await bob.save(asking, "His")
    await bob.save(chain(node("say", "text_formatter", template="fast")), "Only says the word")
    uses = (await bob.ok("GET", "/api/uses?kind=model&name=fast"))["uses"]
    assert sorted(str(use["name"]) for use in uses) == ["His", "None"]

    async def labels(client, kind):
        return [choice["label"] for choice in (await client.ok("GET", f"/api/choices?kind={kind}"))["choices"]]

    assert await labels(bob, "flow") == ["His", "Only says the word"]
    assert await labels(bob, "user") == ["ada", "bob"]
    assert await labels(await signed_in(api, "ray", "runner"), "user") == []


async def test_a_models_key_is_kept_only_for_the_same_provider_and_address(api):
    async with model_server("Hello.") as server:
        saved = (await api.ok("PUT", FAST, {"model": "openai:a", "url": server.url, "apiKey": KEY}))["model"]
        for change in ({"url": f"{server.origin}/v2"}, {"provider": "anthropic"}, {"model": "anthropic:b"}):
            assert (await api.send("PUT", FAST, saved | change)).status == 400
        await api.ok("PUT", FAST, saved | {"model": MODEL})
        assert (await api.ok("POST", f"{FAST}/test"))["ok"]
    assert [(one.body["model"], one.headers["Authorization"]) for one in server.requests] == [(MODEL, f"Bearer {KEY}")]


async def test_a_failed_test_has_advice_and_is_kept_until_the_model_changes(api):
    async with model_server(Fault(401, f"{KEY} is wrong")) as server:
        model = {"model": f"openai:{MODEL}", "url": server.url, "apiKey": KEY}
        await api.ok("PUT", FAST, model)
        check = await api.ok("POST", f"{FAST}/test")
    assert not check["ok"] and "credentials" in check["advice"] and KEY not in check["message"]
    assert (await api.ok("GET", "/api/admin/checks"))["models"] == {"fast": check}
    await api.ok("PUT", FAST, model)
    assert (await api.ok("GET", "/api/admin/checks"))["models"] == {}


async def test_a_rate_under_a_models_registered_name_comes_first(api):
    rates = {"fast": {"input": 7, "output": 0}, MODEL: {"input": 1, "output": 0}}
    await api.ok("PUT", "/api/admin/settings", {"rates": rates})
    async with model_server(Turn("Yes.", usage=(1_000_000, 0))) as server:
        await api.ok("PUT", FAST, {"model": f"openai:{MODEL}", "url": server.url, "apiKey": KEY})
        await api.finished(
            await api.start(await api.save(chain(node("a", "llm_completion", prompt="?", model="fast"))))
        )
    assert (await api.ok("GET", "/api/workflows/usage"))["cost"] == 7


async def test_a_connection_keeps_its_credential_through_a_harmless_change(api, service):
    path = "/api/connections/crm"
    shown = await api.ok(
        "PUT", path, {"kind": "http", "baseUrl": service.url, "auth": {"type": "bearer", "token": KEY}}
    )
    await api.ok("PUT", path, shown["connection"] | {"description": "Customers"})
    assert (await api.ok("POST", f"{path}/test"))["ok"]
    assert service.requests[0].headers["Authorization"] == f"Bearer {KEY}"


async def test_the_last_administrator_stays_one(api):
    ada = await signed_in(api, "ada", "admin")
    for method, body in (("PATCH", {"roles": ["editor"]}), ("PATCH", {"disabled": True}), ("DELETE", None)):
        assert (await ada.send(method, f"{USERS}/ada", body)).status == 409
    await ada.ok("POST", USERS, {"userId": "bob", "roles": ["admin"], "new": True})
    await ada.ok("PATCH", f"{USERS}/ada", {"roles": ["editor"]})


async def test_a_removed_users_token_and_session_serve_no_namesake(api):
    bob = await signed_in(api, "sales/bob", "editor")
    session = headers_of(await sign_in(api, bob.token))
    await api.ok("DELETE", f"{USERS}/sales%2Fbob")
    assert (await api.ok("GET", USERS))["users"] == []
    assert (await api.ok("POST", USERS, {"userId": "sales/bob", "new": True}))["user"]["roles"] == ["viewer"]
    replies = await bob.send("GET", "/api/me"), await anonymous(api).send("GET", "/api/me", None, session)
    assert [reply.status for reply in replies] == [401, 401]


async def test_a_files_columns_get_the_narrowest_type_that_loses_nothing(api):
    table = "zip,id,total,paid,on,note\n01234,1,2.5,true,2027-01-31,\n99999,2,3,false,2027-02-01,late\n"
    file = (await api.ok("POST", "/api/files?name=orders.csv", data=table))["file"]
    proposal = await api.ok("POST", "/api/dataset-proposals", {"fileId": file["fileId"]})
    assert [field["type"] for field in proposal["fields"]] == [
        "string",
        "integer",
        "number",
        "boolean",
        "date",
        "string",
    ]
    assert (proposal["idField"], proposal["count"]) == ("id", 2)
