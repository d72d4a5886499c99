import asyncio
import base64
import json
from contextlib import asynccontextmanager
from urllib.parse import quote

import pytest
from aiohttp import web

from sealflow import tool
from sealflow.tracing import verify
from tests.support.flows import call, chain, flow, node
from tests.support.http import stand_in
from tests.support.people import new_tenant, signed_in
from tests.support.processes import sealflow
from tests.support.triggers import add_webhook, outsider

MARK = "zq8Marked"
SECRET = f'{MARK}/key+with=signs&"more"'
SECRETS = "/api/admin/workflow-secrets"


@tool
def reverse_secret(text: str):
    return text[::-1]


@asynccontextmanager
async def echo_server():
    """Answers with every key that it has been sent, plain and encoded. Gives its URL, and those keys."""
    received = []

    async def echo(request):
        received.extend(request.headers.getall("X-Key", ()))
        if "to" in request.query:
            raise web.HTTPTemporaryRedirect(request.query["to"])
        said = [[key, quote(key), base64.b64encode(f"user:{key}".encode()).decode()] for key in received]
        return web.json_response(said, status=int(request.query.get("status", 200)))

    async with stand_in(echo) as url:
        yield url, received


def sending(url, node_id="send", name="KEY"):
    return node(node_id, "http_request", url=url, headers={"X-Key": f"{{{{secret:{name}}}}}"})


async def run(client, document):
    flow_id = document if isinstance(document, str) else await client.save(document)
    return await client.finished(await client.start(flow_id))


async def test_an_echoed_secret_is_nowhere_in_what_is_kept(temporal, api, app, caplog):
    tenant = new_tenant(api)
    seen = [(await tenant.send("POST", SECRETS, {"name": "KEY", "value": SECRET, "scope": "global"})).body]
    async with echo_server() as (url, received):
        bystander = node("bystander", "http_request", url=url)
        ended = await run(tenant, chain(sending(url), bystander, sending(f"{url}?status=500", "fail")))
    assert received == [SECRET, SECRET]
    assert ended["status"] == "failed" and "[redacted:KEY]" in ended["error"]
    path = f"/api/workflows/executions/{ended['id']}"
    for place in (path, f"{path}/stream", f"{path}/logs", SECRETS, "/api/admin/audit-log", f"{path}/trace"):
        seen.append((await tenant.send("GET", place)).body)
    verify(seen[-1], app.runtime.services.keys)
    client = (await app.runtime.worker()).client
    history = await client.get_workflow_handle(f"{tenant.tenant}/{ended['id']}").fetch_history()
    seen += [event.SerializeToString() for event in history.events] + [caplog.text.encode()]
    # Read by another process: closing a database file here would drop this one's locks on it.
    files = await asyncio.create_subprocess_exec("grep", "-RlaF", MARK, app.runtime.config.data_dir, stdout=-1)
    assert (await files.communicate())[0] == b""
    assert not any(MARK.encode() in data or base64.b64encode(f"user:{MARK}".encode())[8:-4] in data for data in seen)


@pytest.mark.parametrize(
    ("acl", "allowed"),
    [
        ({"allowedNodeTypes": ["llm_completion"]}, {"allowedNodeTypes": ["http_request"]}),
        ({"allowedNodes": ["other"]}, {"allowedNodes": ["send"]}),
        ({"allowedUsers": ["bo"]}, {"allowedUsers": ["ada"]}),
        ({"allowedGroups": ["finance"]}, {"allowedGroups": ["finance", "ops"]}),
        ({"allowedHosts": ["*.0.0.2", "127.0.0.1:1"]}, {"allowedHosts": ["127.0.0.1"]}),
    ],
)
async def test_each_access_list_aborts_the_node_before_any_effect(api, acl, allowed):
    tenant = new_tenant(api)
    ada = await signed_in(tenant, "ada", "editor", groups=["ops"])
    secret = (await tenant.ok("POST", SECRETS, {"name": "KEY", "value": "a-value", **acl}))["secret"]
    async with echo_server() as (url, received):
        denied = await run(ada, chain(sending(url)))
        assert denied["error"].startswith("ACL error") and not received
        assert b'"reason":"secret_acl_denied"' in await ada.trace(denied["id"])
        await tenant.ok("PUT", f"{SECRETS}/{secret['id']}", allowed)
        assert (await run(ada, chain(sending(url))))["status"] == "completed"
    assert received == ["a-value"]


async def test_a_redirect_cannot_take_a_secret_past_its_hosts(api):
    tenant = new_tenant(api)
    async with echo_server() as (first, _), echo_server() as (second, _):
        await tenant.ok("POST", SECRETS, {"name": "KEY", "value": "a-value", "allowedHosts": [first[7:]]})
        assert (await run(tenant, chain(sending(f"{first}?to={second}"))))["error"].startswith("ACL error")


async def test_the_nearest_scope_supplies_the_value_and_the_lists(api, settings):
    await settings(SEALFLOW_SECRET_KEY="of-the-default-tenant")
    tenant = new_tenant(api)
    ada, bo = await signed_in(tenant, "ada", "runner", groups=["ops"]), await signed_in(tenant, "bo", "runner")
    async with echo_server() as (url, received):
        own, other = await tenant.save(chain(sending(url))), await tenant.save(chain(sending(url)))
        assert (await bo.send("POST", f"/api/workflows/{own}/execute")).status == 400
        for secret in (
            {"value": "of-all", "allowedUsers": ["bo"]},
            {"value": "of-ops", "scope": "group", "groupId": "ops"},
            {"value": "of-the-flow", "scope": "workflow", "workflowId": own},
        ):
            await tenant.ok("POST", SECRETS, {"name": "KEY", **secret})
        for client, flow_id in ((ada, own), (ada, other), (bo, other)):
            await run(client, flow_id)
    assert received == ["of-the-flow", "of-ops", "of-all"]


async def test_a_missing_secret_refuses_a_run_only_if_its_node_always_runs(api):
    tenant = new_tenant(api)
    await tenant.ok("POST", SECRETS, {"name": "OLD", "value": "a-value", "expiresAt": "2001-01-01T00:00:00+02:00"})
    certain = await tenant.save(chain(sending("https://example.com", name="OLD")))
    refusal = (await tenant.send("POST", f"/api/workflows/{certain}/execute")).json
    assert [(error["code"], error["nodeId"]) for error in refusal["errors"]] == [("MISSING_SECRET", "send")]
    assert not (await tenant.ok("POST", f"/api/workflows/{certain}/validate"))["ready"]
    assert (await tenant.ok("GET", "/api/workflows/executions"))["total"] == 0
    ended = await run(tenant, flow([node("ok", "wait"), sending("https://example.com")], "start>ok ok>send@error"))
    assert ended["status"] == "completed" and b"the secret 'KEY' is not set" in await tenant.trace(ended["id"])


async def test_a_secret_that_could_not_be_kept_safe_is_refused(api):
    tenant = new_tenant(api)
    await tenant.ok("POST", SECRETS, {"name": "KEY", "value": "a-value"})
    for body, status in (
        ({"name": "KEY", "value": "another"}, 409),
        ({"name": "PIN", "value": "123"}, 400),
        ({"name": "NEW", "value": "a-value", "allowedUser": ["ada"]}, 400),
        ({"name": "NEW", "value": "a-value", "workflowId": "without-its-scope"}, 400),
        ({"name": "NEW", "value": "a-value", "allowedHosts": ["https://example.com/"]}, 400),
    ):
        assert (await tenant.send("POST", SECRETS, body)).status == status, body
    moving = {"name": "moves", "definition": chain(node("move", "parse_json", input="{{secret:KEY}}"))}
    assert (await tenant.send("POST", "/api/workflows", moving)).json["errors"][0]["code"] == "SECRET_IN_DATA"


async def test_a_secret_set_on_the_command_line_survives_a_change_of_key(tmp_path):
    data, new_key = tmp_path / "data", {"SEALFLOW_ENCRYPTION_KEY": "a-new-encryption-key-that-is-long-enough"}
    assert (await sealflow(data, "secrets", "set", "KEY", stdin=b"\xef\xbb\xbfa-value\r\n")).returncode == 0
    assert b": 1" in (await sealflow(data, "secrets", "rotate", **new_key)).stderr
    (data / "encryption-key").unlink()
    async with echo_server() as (url, received):
        (tmp_path / "flow.json").write_text(json.dumps(chain(sending(url))))
        await sealflow(data, "run", tmp_path / "flow.json", **new_key)
    assert received == ["a-value"]


async def test_a_secret_that_is_bound_to_hosts_is_kept_from_code(api):
    tenant = new_tenant(api)
    await tenant.ok("POST", SECRETS, {"name": "KEY", "value": "a-value", "allowedHosts": ["example.com"]})
    ended = await run(tenant, chain(call("reverse", "reverse_secret", {"text": "{{secret:KEY}}"})))
    assert "cannot be held to its allowedHosts" in ended["error"]


async def test_a_called_flow_masks_its_callers_secrets(api):
    tenant = new_tenant(api)
    await tenant.ok("POST", SECRETS, {"name": "KEY", "value": SECRET})
    async with echo_server() as (url, _):
        child = await tenant.save(chain(node("bystander", "http_request", url=url)))
        ended = await run(tenant, chain(sending(url), node("child", "sub_workflow", workflowId=child)))
    assert "[redacted:KEY]" in json.dumps(ended["output"])
    assert MARK.encode() not in await tenant.trace(ended["id"])


async def test_a_disabled_users_triggers_lose_the_secrets_that_were_theirs(api):
    admin = new_tenant(api)
    ada = await signed_in(admin, "ada", "editor")
    await admin.ok("POST", SECRETS, {"name": "KEY", "value": SECRET, "allowedUsers": ["ada"]})
    flow_id = await ada.save(chain(call("use", "reverse_secret", {"text": "{{secret:KEY}}"})))
    hook = await add_webhook(ada, flow_id)

    async def delivered():
        return await admin.finished((await outsider(admin).ok("POST", hook, {}))["executionId"])

    assert (await delivered())["status"] == "completed"
    await admin.ok("POST", "/api/admin/users", {"userId": "ada", "disabled": True})
    assert "in a run of 'ada', who is disabled" in (await delivered())["error"]
