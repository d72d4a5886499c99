import asyncio
import base64
import random
from urllib.parse import unquote

import pytest

from sealflow.activities.errors import NodeError
from sealflow.activities.tools.operators.mapping import prepare
from sealflow.activities.tools.operators.model import Request
from tests.support.stand_ins.services import recording

TOKEN = "a-token-of-the-crm"
READ = {"request": {"path": "/things"}}
WRITE = {"request": {"method": "POST", "path": "/things"}, "confirm": "never"}
KEYED = WRITE | {"inputSchema": {"type": "object", "properties": {"idempotencyKey": {}, "name": {}}}}
RETRY = {"retryPolicy": {"maxRetries": 2, "delayMs": 1}}


@pytest.fixture
def call(tenant, service):
    async def call(method, arguments=None, run_input=None, connection=None, **data):
        auth = {"type": "bearer", "token": TOKEN}
        await tenant.connect(
            "crm", **{"kind": "http", "baseUrl": f"{service.url}/v1", "auth": auth} | (connection or {})
        )
        await tenant.api.ok("PUT", "/api/operators/crm", {"connection": "crm", "methods": [{"name": "it", **method}]})
        return await tenant.run_node("operator", run_input, operator="crm", method="it", arguments=arguments, **data)

    return call


async def test_arguments_reach_the_path_query_headers_and_body_as_values(call, service):
    request = {
        "method": "PATCH",
        "path": "/things/{{id}}",
        "query": {"tag": "{{tags}}", "dry": "{{dry}}"},
        "headers": {"X-Note": "by {{who}}"},
        "body": {"size": "{{size}}", "text": "{{text}}", "absent": "{{absent}}"},
    }
    given = {"id": "a/b?c#d", "tags": ["x&y=z", "é"], "who": "me", "size": 9007199254740993, "text": '"{{who}}"'}
    run = await call(WRITE | {"request": request}, {name: f"{{{{trigger.{name}}}}}" for name in given}, given)
    (sent,) = service.requests
    assert run.status == "completed", run.error
    assert (sent.method, sent.path) == ("PATCH", "/v1/things/a%2Fb%3Fc%23d")
    assert list(sent.query.items()) == [("tag", "x&y=z"), ("tag", "é")]
    assert (sent.headers["X-Note"], sent.headers["Authorization"]) == ("by me", f"Bearer {TOKEN}")
    assert sent.json == {"size": 9007199254740993, "text": '"{{who}}"'}


def test_no_argument_leaves_its_path_segment():
    chance, request, accepted = random.Random(6), Request(path="/a/{{id}}/z"), 0
    for _ in range(2000):
        value = "".join(
            chance.choices(["/", ".", "..", "%2e", "%2F", "\\", "?", "#", "é", " ", "x"], k=chance.randrange(4))
        )
        try:
            _, first, middle, last = prepare(request, {"id": value}).path.split("/")
        except NodeError:
            continue
        accepted += 1
        assert (first, unquote(middle), last) == ("a", value, "z")
        assert middle not in ("", ".", "..")
    assert 500 < accepted < 2000


async def test_both_schemas_are_enforced(call, service):
    schema = {"type": "object", "properties": {"id": {"type": "integer"}}, "required": ["id"]}
    method = READ | {"inputSchema": schema, "outputSchema": schema}
    assert "the arguments for 'it' are wrong: id" in (await call(method, {"id": "seven"})).error
    assert not service.requests
    service.answers({"id": "seven"}, {"id": 7})
    assert "does not meet its output schema: id" in (await call(method, {"id": 7})).error
    assert (await call(method, None, {"id": "7", "unrelated": True})).output == {"id": 7}
    assert dict(service.requests[-1].query) == {"id": "7"}


@pytest.mark.parametrize("method", [READ, KEYED])
async def test_a_read_or_a_keyed_write_is_retried_briefly(call, service, method):
    service.answers((503, "busy"), (429, "", {"Retry-After": "0"}), {"ok": True})
    run = await call(method, {})
    assert run.output == {"ok": True}
    assert len(run.of("node_warning")) == 2
    keys = {request.headers.get("Idempotency-Key") for request in service.requests}
    assert len(keys) == 1
    assert (keys == {None}) is (method is READ)


@pytest.mark.parametrize(("method", "status"), [(READ, 400), (WRITE, 500)])
async def test_a_refusal_or_a_failed_write_is_not_sent_again(call, service, method, status):
    service.answers((status, f"no, {TOKEN}"))
    run = await call(method, {})
    assert f"HTTP {status}" in run.error
    assert "no, [redacted:crm]" in run.error
    assert len(service.requests) == 1
    assert TOKEN.encode() not in run.trace


@pytest.mark.parametrize("limit", ["method", "node"])
async def test_a_write_without_a_key_that_times_out_is_never_repeated(call, service, limit):
    service.answer = lambda received: asyncio.Event().wait()
    method, data = (WRITE | {"timeoutMs": 500}, RETRY) if limit == "method" else (WRITE, RETRY | {"timeoutMs": 1500})
    run = await call(method, {}, **data)
    assert "outcome unknown" in run.error
    assert len(service.requests) <= 1


async def test_the_nodes_own_policy_may_retry_a_write_that_was_refused(call, service):
    service.answers((503, ""), {"ok": True})
    assert (await call(WRITE, {}, **RETRY)).output == {"ok": True}


@pytest.mark.parametrize(("decision", "sent"), [("approve", 1), ("reject", 0)])
async def test_a_write_waits_for_sign_off(call, tenant, service, decision, sent):
    run = await call(KEYED | {"confirm": "always"}, {"name": "x"})
    assert not service.requests
    assert (await tenant.decide(run, decision)).status == ("completed" if sent else "failed")
    assert len(service.requests) == sent


async def test_a_redirect_takes_no_request_outside_the_connection(call, service):
    async with recording() as other:
        service.answers((307, "", {"Location": other.url}))
        assert "refused" in (await call(READ, {})).error
    assert not other.requests


async def test_the_outbound_guard_holds_for_a_connection(call, service, settings):
    await settings(SEALFLOW_ALLOW_HOSTS="")
    assert "SEALFLOW_ALLOW_HOSTS" in (await call(READ, {})).error
    assert not service.requests


async def test_basic_and_api_key_authentication(call, service):
    await call(READ, {}, connection={"auth": {"type": "basic", "username": "me", "password": "pässword"}})
    await call(
        READ, {"key": "mine"}, connection={"auth": {"type": "apiKey", "name": "key", "value": TOKEN, "in": "query"}}
    )
    basic, keyed = service.requests
    assert base64.b64decode(basic.headers["Authorization"][6:]).decode() == "me:pässword"
    assert keyed.query.getall("key") == [TOKEN]


async def test_an_oauth_token_is_reused_and_is_replaced_once_it_is_refused(call, service):
    issued, revoked = [], set()

    def answer(received):
        if received.path == "/token":
            assert received.form == {"grant_type": "client_credentials", "scope": "read write"}
            issued.append(f"access-token-{len(issued)}")
            return {"access_token": issued[-1], "expires_in": 3600}
        token = received.headers["Authorization"].removeprefix("Bearer ")
        return (401, "") if token in revoked else {"echo": token}

    service.answer = answer
    auth = {"type": "oauth2", "tokenUrl": f"{service.url}/token", "clientId": "me", "clientSecret": TOKEN}
    connection = {"auth": auth | {"scopes": ["read", "write"]}}
    for expected in (1, 1, 2):
        assert (await call(READ, {}, connection=connection)).output == {"echo": "[redacted:crm]"}
        assert len(issued) == expected
        if len(service.requests) == 3:
            revoked.add(issued[0])


@pytest.mark.parametrize(
    ("method", "cause"),
    [
        (KEYED | {"request": {"path": "/{{nmae}}"}}, "names 'nmae'"),
        (KEYED | {"request": {"method": "POST", "body": {"a": 1}}}, "'name' would never be sent"),
        (READ | {"outputSchema": {"type": "thing"}}, "not a JSON Schema"),
        (READ | {"responses": {"200": "{{data.id}}"}}, "can read only body"),
        (READ | {"readonly": True}, "readonly"),
    ],
)
async def test_a_method_that_could_not_work_is_refused_when_saved(tenant, method, cause):
    reply = await tenant.api.send(
        "PUT", "/api/operators/crm", {"connection": "crm", "methods": [{"name": "it", **method}]}
    )
    assert reply.status == 400
    assert cause in reply.json["error"]


async def test_a_misspelt_operator_or_method_is_named(call, tenant):
    await call(READ, {})
    assert "did you mean 'crm'" in await tenant.refusal_of("operator", operator="crms", method="it")
    assert "has no method 'other': use one of it" in await tenant.error_of("operator", operator="crm", method="other")


@pytest.mark.parametrize(
    "method",
    [
        READ,
        WRITE | {"request": {"method": "POST", "path": "/things/{{id}}"}},
        WRITE | {"request": {"method": "POST", "query": {"of": "{{id}}"}}},
        WRITE | {"confirm": "always"},
    ],
    ids=["in the query by default", "in the path", "in the query", "shown to an approver"],
)
async def test_an_argument_without_a_value_fails_before_the_request(call, service, method):
    run = await call(method, {"id": "c-{{trigger.id}}"})
    assert (run.of("node_error")[0]["reason"], run.of("approval_required"), service.requests) == (
        "missing_value",
        [],
        [],
    )
    assert (await call(WRITE, {"id": "c-{{trigger.id}}"})).status == "completed"
