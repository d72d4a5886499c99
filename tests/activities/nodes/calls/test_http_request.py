import asyncio
import json
from base64 import b64decode
from urllib.parse import parse_qs

import pytest
from aiohttp import web

from tests.support.flows import chain, node
from tests.support.http import stand_in
from tests.support.stand_ins.services import recording

HOSTILE = 'x", "admin": true, "y": "&admin=1<b>\n'


@pytest.fixture
async def service(settings):
    """Its `url`, and the requests that it has `seen`."""

    async def handle(request):
        handle.seen.append((request, await request.text()))
        if request.path == "/away":
            return web.Response(status=307, headers={"Location": request.query["to"]})
        if request.path == "/slow":
            await asyncio.Event().wait()
        if request.path == "/busy" and len(handle.seen) == 1:
            return web.Response(status=503, text="come back", headers={"Retry-After": "1"})
        if request.path == "/image":
            return web.Response(body=b"\x89PNG\xff", content_type="image/png")
        size = int(request.query.get("size", 1))
        return web.json_response({"text": "x" * size}, headers={"Set-Cookie": "a=1", "X-Trace": "7"})

    async with stand_in(handle) as handle.url:
        handle.seen = []
        await settings(SEALFLOW_ALLOW_HOSTS=handle.url.removeprefix("http://"))
        yield handle


def request(url, **data):
    return node("call", "http_request", url=url, **data)


async def test_a_reply_is_output_without_its_cookies(run_flow, service):
    run = await run_flow(
        chain(request("{{base}}/users/{{name}}?q={{name}}", body={"a": 1})), {"base": service.url, "name": "a/b&c"}
    )
    sent, body = service.seen[0]
    assert (sent.raw_path, body, "Idempotency-Key" in sent.headers) == ("/users/a%2Fb%26c?q=a%2Fb%26c", "", False)
    assert (run.output["status"], run.output["statusText"], run.output["data"]) == (200, "OK", {"text": "x"})
    assert run.output["headers"]["x-trace"] == "7"
    assert "set-cookie" not in run.output["headers"]


@pytest.mark.parametrize(
    ("body", "content_type", "read", "expected"),
    [
        ({"deep": [{"text": "{{text}}"}], "n": 1}, None, json.loads, {"deep": [{"text": HOSTILE}], "n": 1}),
        (
            '{"a": "<{{text}}>", "b": {{text}}, "id": {{id}}}',
            None,
            json.loads,
            {"a": f"<{HOSTILE}>", "b": HOSTILE, "id": 2**53 + 1},
        ),
        ("[{{text}}, {{id}}]", "application/json", json.loads, [HOSTILE, 2**53 + 1]),
        ("{{input}}", None, json.loads, {"text": HOSTILE, "id": 2**53 + 1}),
        ("a={{text}}", "application/x-www-form-urlencoded", parse_qs, {"a": [HOSTILE]}),
        ({"a": "{{text}}"}, "application/x-www-form-urlencoded", parse_qs, {"a": [HOSTILE]}),
        ("<a>{{text}}</a>", "text/xml", lambda text: text.count("<"), 2),
    ],
)
async def test_templates_enter_a_body_as_values(run_flow, service, body, content_type, read, expected):
    headers = {"content-type": content_type} if content_type else {}
    await run_flow(
        chain(request(service.url, method="post", body=body, headers=headers)), {"text": HOSTILE, "id": 2**53 + 1}
    )
    sent, text = service.seen[0]
    assert (read(text), sent.content_type) == (expected, content_type or "application/json")


async def test_a_retried_write_keeps_its_key_and_waits_as_long_as_the_server_asks(run_flow, service):
    run = await run_flow(
        chain(request(f"{service.url}/busy", method="POST", retryPolicy={"maxRetries": 1, "delayMs": 0}))
    )
    first, second = (sent.headers["Idempotency-Key"] for sent, _ in service.seen)
    assert (run.status, first, run.of("node_retry")[0]["delay"]) == ("completed", second, 1000)


@pytest.mark.parametrize("accept", [True, False])
async def test_a_failing_status_fails_unless_all_are_accepted(run_flow, service, accept):
    run = await run_flow(chain(request(f"{service.url}/busy", method="POST", acceptAllStatuses=accept)))
    if accept:
        assert (run.output["status"], run.output["data"]) == (503, "come back")
    else:
        assert "503 Service Unavailable: come back" in run.error
        assert run.of("node_error")[0]["failedAssertion"] == "status_2xx"


async def test_a_redirect_to_a_host_that_is_not_allowed_is_refused_and_not_retried(run_flow, service):
    async with stand_in(service) as other:
        run = await run_flow(chain(request(f"{service.url}/away?to={other}", retryPolicy={"maxRetries": 3})))
    assert "outbound guard" in run.error
    assert len(service.seen) == 1


async def test_a_write_that_may_happen_only_once_is_neither_retried_nor_replaced_after_a_time_out(run_flow, service):
    recovery = {"retry": {"initialDelay": 0}, "fallback": {"fallbackValue": 1, "continueOnFailure": True}}
    run = await run_flow(
        chain(request(f"{service.url}/slow", method="POST", timeout=100, atMostOnce=True, errorRecovery=recovery))
    )
    assert run.error.startswith("outcome unknown")
    assert not run.of("node_retry")


async def test_large_values_arrive_whole_or_fail_with_their_size_and_the_limit(run_flow, service):
    measure = node("measure", "code", code="return input.data.text.length")
    assert (await run_flow(chain(request(f"{service.url}?size=3000000"), measure))).output == 3_000_000
    each = [
        node("fan", "loop", count=10, concurrency=10),
        node("m", "code", code="return text.length", inputVariables={"text": "{{trigger.text}}"}),
    ]
    assert (await run_flow(chain(*each), {"text": "é" * 300_000})).output_of("fan")["iterations"] == [300_000] * 10
    run = await run_flow(chain(request(f"{service.url}?size=17000000", retryPolicy={"maxRetries": 3}), measure))
    assert "17,000,012, over the limit of 16,777,216" in run.error
    assert (run.of("node_error")[0]["nodeId"], run.of("node_retry")) == ("call", [])


async def test_a_binary_reply_loses_no_byte(run_flow, service):
    run = await run_flow(chain(request(f"{service.url}/image")))
    assert (run.output["encoding"], b64decode(run.output["data"])) == ("base64", b"\x89PNG\xff")


async def test_a_reply_is_decoded_as_it_declares_or_kept_as_bytes(tenant, settings):
    async def fetched(body, content_type, status=200):
        server.answers((status, body, {"Content-Type": content_type}))
        return await tenant.run_node("http_request", url=server.url)

    async with recording() as server:
        await settings(SEALFLOW_ALLOW_HOSTS="127.0.0.1")
        page = '<meta charset="gbk"><p>黄金</p>'
        assert (await fetched(page.encode("gbk"), "text/html")).output["data"] == page
        for content_type in ("text/plain", "application/pdf; charset=ISO-8859-1"):
            output = (await fetched(b"K\xf6ln", content_type)).output
            assert (output["encoding"], b64decode(output["data"])) == ("base64", b"K\xf6ln")
        assert "HTTP 400 Bad Request: K\\xf6ln" in (await fetched(b"K\xf6ln", "text/plain", 400)).error
