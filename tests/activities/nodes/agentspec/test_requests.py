import asyncio
import json
from types import SimpleNamespace

import pytest
from aiohttp import web

from sealflow import InvalidFlow, load_flow
from tests.support.documents.agentspec import component, line, properties, ref, tool_node
from tests.support.http import stand_in
from tests.support.processes import sealflow
from tests.support.servers.certificates import new_certificate

AWKWARD = 'a/b?c=d&e "f" {{text}}'
QUICKLY = {"initial_retry_delay": 0.01, "max_retry_delay": 0.02}


@pytest.fixture
async def shop():
    """Answers with `replies` in turn, and then with the `X-Key` header that it was sent."""
    seen, replies = [], []

    async def handle(request):
        seen.append(SimpleNamespace(url=request.url, headers=request.headers, body=await request.text()))
        return replies.pop(0) if replies else web.json_response({"key": request.headers.get("X-Key"), "total": 3})

    async with stand_in(handle) as url:
        yield SimpleNamespace(url=url, seen=seen, replies=replies)


def call(url, **fields):
    return component("ApiNode", "call", **{"url": url, "http_method": "POST"} | fields)


async def test_an_input_stays_a_value_in_the_path_the_query_and_the_body(run_flow, shop):
    node = call(shop.url + "/orders/{{text}}", query_params={"q": "{{text}}", "n": [1, 2]}, data={"a": ["{{text}}", 1]})
    assert (await run_flow(node, {"text": AWKWARD})).output == {"response": {"key": None, "total": 3}}
    (sent,) = shop.seen
    assert sent.url.parts == ("/", "orders", AWKWARD)
    assert list(sent.url.query.items()) == [("q", AWKWARD), ("n", "1"), ("n", "2")]
    assert json.loads(sent.body) == {"a": [AWKWARD, 1]}


@pytest.mark.parametrize(
    ("data", "headers", "body"),
    [
        ('{"a": "<{{text}}>", "b": {{text}}}', {}, '{"a": "<x\\"&>", "b": "x\\"&"}'),
        ({"a": "{{text}}"}, {"content-type": "application/x-www-form-urlencoded"}, "a=x%22%26"),
        ("a={{text}}", {"Content-Type": "application/x-www-form-urlencoded"}, "a=x%22%26"),
        ("say {{text}}", {}, 'say x"&'),
    ],
)
async def test_a_body_is_escaped_for_what_it_is(run_flow, shop, data, headers, body):
    await run_flow(call(shop.url, data=data, headers=headers), {"text": 'x"&'})
    assert shop.seen[0].body == body


async def test_outputs_are_members_by_title(run_flow, shop):
    outputs = properties(total="string", http_response="string", absent={"type": "integer", "default": 0})
    run = await run_flow(call(shop.url, outputs=outputs))
    assert run.output == {"total": "3", "http_response": '{"key": null, "total": 3}', "absent": 0}


async def test_a_remote_tool_is_retried_under_one_idempotency_key(run_flow, shop):
    shop.replies += [web.Response(status=503), web.Response(status=429)]
    request = {"url": shop.url + "/{{n}}", "http_method": "PUT", "retry_policy": QUICKLY}
    run = await run_flow(
        tool_node("use", "put", {"n": "integer"}, {"total": "integer"}, "RemoteTool", **request), {"n": 7}
    )
    assert run.output == {"total": 3} and len(run.of("node_warning")) == 2
    assert len(shop.seen) == 3 and len({sent.headers["Idempotency-Key"] for sent in shop.seen}) == 1


@pytest.mark.parametrize(
    ("status", "policy", "tries"),
    [
        (500, None, 1),
        (500, QUICKLY, 3),
        (501, QUICKLY, 1),
        (401, QUICKLY, 1),
        (409, QUICKLY | {"recoverable_statuses": {"409": ["Locked"]}, "max_attempts": 1}, 2),
        (409, QUICKLY | {"recoverable_statuses": {"409": ["Busy"]}}, 1),
    ],
)
async def test_the_policy_decides_how_often_a_status_is_tried(run_flow, shop, status, policy, tries):
    shop.replies += [web.Response(status=status, text="Locked") for _ in range(5)]
    assert f"HTTP {status}" in (await run_flow(call(shop.url, retry_policy=policy))).error
    assert len(shop.seen) == tries


async def test_the_allow_list_holds_across_a_redirect(run_flow, shop):
    shop.replies.append(web.Response(status=307, headers={"Location": "/admin"}))
    run = await run_flow(call(shop.url + "/orders/1", url_allow_list=[shop.url + "/orders"], retry_policy=QUICKLY))
    assert "allow list" in run.error and len(shop.seen) == 1


async def test_a_sensitive_field_that_nothing_supplies_is_a_secret_of_that_name(run_flow, shop, settings):
    node = call(shop.url, sensitive_headers=ref("call.sensitive_headers"))
    with pytest.raises(InvalidFlow, match="SEALFLOW_SECRET_CALL_SENSITIVE_HEADERS"):
        await run_flow(node)
    await settings(SEALFLOW_SECRET_CALL_SENSITIVE_HEADERS='{"X-Key": "hush-stored"}')
    run = await run_flow(node)
    assert shop.seen[0].headers["X-Key"] == "hush-stored" and b"hush" not in run.trace


async def test_two_flows_that_differ_only_in_an_inline_secret_each_send_their_own(app, api, run_flow, shop):
    def asking_first(key):
        nodes = [component("InputMessageNode", "ask"), call(shop.url, sensitive_headers={"X-Key": key})]
        return load_flow(line("f", {}, nodes, {"response": {}}))

    for run in [await run_flow(asking_first(key)) for key in ("hush-one", "hush-two")]:
        path = f"/api/workflows/executions/{run.id}/data-requests/{run.of('needs_input')[0]['requestId']}"
        await api.ok("POST", path, {"values": {"user_input": "go"}})
        assert (await app.wait(run.id)).status == "completed" and b"hush" not in await app.trace(run.id)
    assert [sent.headers["X-Key"] for sent in shop.seen] == ["hush-one", "hush-two"]


async def test_supplied_secrets_are_nowhere_on_disk_in_the_clear(tmp_path, shop):
    flow, components, data = tmp_path / "flow.json", tmp_path / "components.yaml", tmp_path / "data"
    flow.write_text(json.dumps(call(ref("address"), sensitive_headers=ref("call.sensitive_headers"))))
    components.write_text(
        f"$referenced_components:\n  address: {shop.url}\n  call.sensitive_headers: {{X-Key: hush-supplied}}\n"
    )
    assert (await sealflow(data, "validate", flow)).returncode == 2
    assert (await sealflow(data, "validate", flow, "--components", components)).returncode == 0
    done = await sealflow(data, "run", flow, "--components", components)
    assert json.loads(done.stdout)["response"]["key"] == "[redacted:call.sensitive_headers]"
    assert shop.seen[0].headers["X-Key"] == "hush-supplied"
    assert not any(b"hush" in path.read_bytes() for path in data.rglob("*") if path.is_file())


async def test_saving_a_flow_takes_its_secrets_out_of_the_definition(api, shop):
    headers = {"Authorization": ref("token"), "Accept": "text/plain"}
    node = call(shop.url, headers=headers, sensitive_headers={"X-Key": "hush-{{user}}"})
    document = line("f", {"user": "string"}, [node], {})
    document["nodes"][1] = node  # The same node, written out a second time.
    saved = await api.save(document | {"$supplied_components": {"token": "Bearer hush-token"}})
    kept = (await api.ok("GET", f"/api/workflows/{saved}"))["workflow"]["definition"]
    assert "hush" not in json.dumps(kept)
    await api.ok("PUT", f"/api/workflows/{saved}", {"definition": kept})
    assert (await api.finished(await api.start(saved, {"user": "ada"})))["status"] == "completed"
    sent = shop.seen[0].headers
    assert (sent["Authorization"], sent["X-Key"], sent["Accept"]) == ("Bearer hush-token", "hush-ada", "text/plain")


async def test_a_certificate_that_is_not_trusted_is_not_tried_again(run_flow, tmp_path):
    tls = new_certificate(tmp_path).for_server
    async with await asyncio.start_server(lambda _, writer: writer.close(), "127.0.0.1", 0, ssl=tls) as server:
        run = await run_flow(call(f"https://127.0.0.1:{server.sockets[0].getsockname()[1]}", retry_policy=QUICKLY))
    assert "certificate" in run.error and not run.of("node_warning")


async def test_a_blank_input_does_not_move_the_request_to_another_path(run_flow, shop):
    run = await run_flow(call(shop.url + "/orders/{{text}}", http_method="DELETE"), {"text": ""})
    assert (run.of("node_error")[0]["reason"], shop.seen) == ("missing_value", [])
