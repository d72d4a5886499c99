import asyncio
import gzip
import hmac
import json
import time
from base64 import b64encode

import pytest
from aiohttp import web

from tests.support.flows import chain, node
from tests.support.http import stand_in
from tests.support.people import new_tenant
from tests.support.triggers import add_webhook, ended_runs, outsider, replayed, runs_of, says, signature, triggered

SECRET = "a-webhook-secret"
MULTIPART = '--b\r\nContent-Disposition: form-data; name="名"\r\n\r\nZoë\r\n--b--\r\n'
UPLOAD = (
    b"--b\r\nContent-Disposition: form-data; name=f; filename=a.png\r\nContent-Type: image/png\r\n\r\n\xff\r\n--b--\r\n"
)
BODY = b'{ "id":"evt_1",  "event_id": "Ev1", "event": {"id": "01A"}, "text": "\xc3\xa9" }'


@pytest.fixture
def api(api):
    return new_tenant(api)


async def post(api, hook, data, headers=None):
    return await outsider(api).send("POST", hook, headers=headers, data=data)


def in_base64(data):
    return b64encode(hmac.digest(SECRET.encode(), data, "sha256")).decode()


def signed_as(sender, body=BODY, age=0):
    at = int(time.time()) - age
    standard = {
        "id": "m1",
        "timestamp": str(at),
        "signature": f"v1a,AA== v1,AA== v1,{in_base64(b'm1.%d.%b' % (at, body))}",
    }
    return {
        "standard": {f"webhook-{name}": value for name, value in standard.items()} | {"Idempotency-Key": str(age)},
        "svix": {f"svix-{name}": value for name, value in standard.items()},
        "shopify": {"X-Shopify-Hmac-Sha256": in_base64(body), "X-Shopify-Webhook-Id": "1"},
        "ours": {"X-Webhook-Signature": f"sha256={signature(SECRET, body)}", "Idempotency-Key": "1"},
        "github": {"X-Hub-Signature-256": f"sha256={signature(SECRET, body)}", "X-GitHub-Delivery": "1"},
        "slack": {
            "X-Slack-Signature": f"v0={signature(SECRET, b'v0:%d:%b' % (at, body))}",
            "X-Slack-Request-Timestamp": str(at),
        },
        "stripe": {"Stripe-Signature": f"t={at},v1=00,v1={signature(SECRET, b'%d.%b' % (at, body))},v0=00"},
        "pagerduty": {"X-PagerDuty-Signature": f"v1=00,v1={signature(SECRET, body)}"},
    }[sender] | {"Content-Type": "application/json"}


@pytest.mark.parametrize("sender", ["ours", "github", "slack", "stripe", "pagerduty", "standard", "svix", "shopify"])
async def test_a_signature_covers_the_bytes_received_and_a_retry_joins_the_first_run(api, sender):
    flow = await api.save(chain())
    hook = await add_webhook(api, flow, secret=SECRET)
    altered = await post(api, hook, json.dumps(json.loads(BODY)), signed_as(sender))
    assert (altered.status, "does not match" in altered.json["error"]) == (401, True)
    first, again = [await post(api, hook, BODY, signed_as(sender, age=age)) for age in (10, 0)]
    assert (first.status, first.json) == (202, again.json)
    assert (await api.finished(first.json["executionId"]))["output"] == json.loads(BODY)
    assert len(await runs_of(api, flow)) == 1


@pytest.mark.parametrize("form", ["whsec_{}", "{}", "v1,whsec_{}"])
async def test_a_standard_webhooks_secret_is_given_as_its_sender_shows_it(api, form):
    hook = await add_webhook(api, await api.save(chain()), secret=form.format(b64encode(SECRET.encode()).decode()))
    assert (await post(api, hook, BODY, signed_as("standard"))).status == 202


async def test_a_flow_reads_the_query_and_headers_and_no_credential_is_kept(app, api):
    template = (
        "{{trigger.headers.X-GitHub-Event}} {{trigger.query.ticket}} {{trigger.query.tag.1}} {{trigger.query || none}}"
    )
    hook = await add_webhook(api, await api.save(says(template)), secret=SECRET)
    hidden = ("Authorization", "Cookie", "X-Api-Key", "X-Gitlab-Token", "X-Forwarded-For", "Cf-Access-Jwt-Assertion")
    headers = signed_as("github") | dict.fromkeys(hidden, "private") | {"X-Target": hook, "X-Mine": SECRET}
    query = "?ticket=TK+4%C3%A9&tag=a&tag=b&token=private&access_token=private-1"
    accepted = await post(api, hook + query, BODY, headers | {"X-GitHub-Event": "ping", "X-Author": "Zoë"})
    run = await api.finished(accepted.json["executionId"])
    assert (run["input"], run["output"]) == (json.loads(BODY), {"reply": "ping TK 4é b none"})
    assert run["trigger_data"]["query"] == {"ticket": "TK 4é", "tag": ["a", "b"]}
    assert run["trigger_data"]["headers"]["x-author"] == "Zoë"
    recorded = json.dumps(await replayed(app, api, run["id"]))
    assert not any(text in recorded for text in ("private", SECRET, "wh_", headers["X-Hub-Signature-256"]))


async def test_a_header_can_name_the_event_that_a_delivery_publishes(api):
    listener = await api.save(triggered("event", event="github.push"))
    hook = await add_webhook(api, await api.save(chain()), event="github.{{headers.X-GitHub-Event}}")
    assert (await post(api, hook, b"{}")).status == 422
    assert (await post(api, hook, b'{"n": 1}', {"X-GitHub-Event": "push"})).status == 202
    assert [run["input"] for run in await ended_runs(api, listener, 1)] == [{"n": 1}]


async def test_by_default_a_burst_and_a_large_body_are_acknowledged_while_their_runs_wait(api):
    flow = await api.save(chain(node("later", "wait", duration=1, unit="days")))
    hook = "/api/v1/hooks/" + (await api.ok("POST", f"/api/workflows/{flow}/webhooks", {}))["webhook"]["key"]
    bodies = [b"{}"] * 61 + [b'{"text": "%b"}' % (b"x" * 2**20)]
    replies = await asyncio.gather(*(post(api, hook, body) for body in bodies))
    assert len({reply.json["executionId"] for reply in replies if reply.status == 202}) == len(bodies)


async def test_a_compressed_body_is_read_within_the_limit(api, settings):
    await settings(SEALFLOW_MAX_WEBHOOK_BYTES="1000")
    hook, zipped = await add_webhook(api, await api.save(chain())), {"Content-Encoding": "gzip"}
    accepted = await post(api, hook, gzip.compress(BODY), zipped)
    assert (await api.execution(accepted.json["executionId"]))["input"] == json.loads(BODY)
    refused = (gzip.compress(BODY)[:-9], BODY, gzip.compress(b" " * 1001), b" " * 1001)
    assert [(await post(api, hook, body, zipped)).status for body in refused] == [400, 400, 413, 413]


async def test_a_missing_or_stale_signature_is_refused_with_its_cause(api):
    flow = await api.save(chain())
    hook = await add_webhook(api, flow, secret=SECRET)
    for headers, cause in (
        ({}, "needs a signature"),
        ({"X-Webhook-Signature": "sha256=é"}, "does not match"),
        (signed_as("slack", age=400), "five minutes"),
        (signed_as("stripe", age=400), "five minutes"),
        (signed_as("standard", age=400), "five minutes"),
        (signed_as("standard") | {"webhook-id": "another"}, "does not match"),
    ):
        refused = await post(api, hook, BODY, headers)
        assert (refused.status, cause in refused.json["error"]) == (401, True)
    challenge = b'{"type": "url_verification", "challenge": "abc"}'
    assert (await post(api, hook, challenge, signed_as("slack", challenge))).json == {"challenge": "abc"}
    assert await runs_of(api, flow) == []
    assert SECRET.encode() not in (await api.send("GET", f"/api/workflows/{flow}/webhooks")).body


@pytest.mark.parametrize(
    ("data", "content_type", "expected"),
    [
        ("a=1&a=2&b=%C3%A9+x&c=", "application/x-www-form-urlencoded", {"a": ["1", "2"], "b": "é x", "c": ""}),
        ("payload=%7B%22a%22%3A1%7D", "application/x-www-form-urlencoded", {"a": 1}),
        ('{"sent": "by curl"}', "application/x-www-form-urlencoded", {"sent": "by curl"}),
        (b'\xef\xbb\xbf{"a": 1}', "application/json", {"a": 1}),
        (b"caf\xe9", "text/plain; charset=latin-1", "café"),
        (MULTIPART.encode(), "multipart/form-data; boundary=b", {"名": "Zoë"}),
        (
            UPLOAD,
            "multipart/form-data; boundary=b",
            {"f": {"name": "a.png", "mimeType": "image/png", "base64": "/w=="}},
        ),
        (b"", "application/json", {}),
    ],
)
async def test_a_body_becomes_the_runs_input(api, data, content_type, expected):
    hook = await add_webhook(api, await api.save(chain()))
    accepted = await post(api, hook, data, {"Content-Type": content_type})
    assert (await api.execution(accepted.json["executionId"]))["input"] == expected


async def test_what_cannot_be_delivered_is_refused_by_status_and_starts_nothing(api):
    definition = chain()
    definition["nodes"][0]["data"] = {"inputs": [{"name": "id", "required": True}]}
    flow = await api.save(definition)
    hook, as_json = await add_webhook(api, flow), {"Content-Type": "application/json"}
    statuses = [(await post(api, hook, data, as_json)).status for data in (b"{", b"{}")]
    assert statuses == [400, 422]
    assert (await post(api, hook, b"\xff", {"Content-Type": "text/plain"})).status == 400
    webhook = (await api.ok("GET", f"/api/workflows/{flow}/webhooks"))["webhooks"][0]
    await api.ok("PATCH", f"/api/workflows/{flow}/webhooks/{webhook['id']}", {"is_active": False})
    assert (await post(api, hook, b'{"id": 1}')).status == 410
    await api.ok("DELETE", f"/api/workflows/{flow}/webhooks/{webhook['id']}")
    assert (await post(api, hook, b'{"id": 1}')).status == 404
    assert await runs_of(api, flow) == []


async def test_the_rate_limit_holds_in_a_burst_and_a_repeat_is_not_counted(api):
    flow = await api.save(chain())
    hook = await add_webhook(api, flow, rate_limit_per_minute=5)
    minute = time.time() // 60
    replies = await asyncio.gather(*(post(api, hook, b"{}", {"Idempotency-Key": str(n)}) for n in range(20)))
    accepted = [n for n, reply in enumerate(replies) if reply.status == 202]
    assert 5 <= len(accepted) <= 5 * (1 + time.time() // 60 - minute)
    assert all(reply.status == 202 or (reply.status == 429 and reply.headers["Retry-After"]) for reply in replies)
    assert (await post(api, hook, b"{}", {"Idempotency-Key": str(accepted[0])})).json == replies[accepted[0]].json
    assert (await outsider(api).ok("GET", hook))["totalCalls"] == len(await runs_of(api, flow)) == len(accepted)


async def test_in_sync_mode_the_flows_response_is_the_reply_while_the_run_goes_on(api):
    headers = {"X-Order": "{{id}}", "Set-Cookie": "a=b", "Content-Length": "1"}
    respond = node("respond", "webhook_response", statusCode=201, bodyTemplate='{"got": "{{id}}"}', headers=headers)
    flow = await api.save(chain(respond, node("later", "wait", duration=1, unit="days")))
    hook = await add_webhook(api, flow, response_mode="sync")
    for _ in range(2):
        reply = await outsider(api).send("POST", hook, {"id": '订"7'}, {"Idempotency-Key": "same"})
        assert (reply.status, reply.json, reply.headers["Content-Type"]) == (201, {"got": '订"7'}, "application/json")
        assert (reply.headers["X-Order"], "Set-Cookie" in reply.headers) == ('%E8%AE%A2"7', False)
    assert [run["completed_at"] for run in await runs_of(api, flow)] == [None]


async def test_in_sync_mode_a_failure_is_a_500_and_a_slow_flow_is_acknowledged(api, settings):
    failing = chain(node("bad", "parse_json", input="{"), node("respond", "webhook_response"))
    assert (await post(api, await add_webhook(api, await api.save(failing), response_mode="sync"), b"{}")).status == 500
    await settings(SEALFLOW_WEBHOOK_REPLY_SECONDS="0.1")
    slow = chain(node("later", "wait", duration=1, unit="days"), node("respond", "webhook_response"))
    assert (await post(api, await add_webhook(api, await api.save(slow), response_mode="sync"), b"{}")).status == 202


INNER = node("private-node", "code", code="return 'private-output'")
FAILS = node("private-node", "code", code="throw new Error('private-error')")
RESPOND = node("respond", "webhook_response", bodyTemplate="thanks")


@pytest.mark.parametrize(
    ("nodes", "in_sync", "in_async"),
    [
        ([INNER], 202, 202),
        ([FAILS], 202, 202),
        ([INNER, RESPOND], 200, 202),
        ([FAILS, RESPOND], 500, 202),
        ([node("private-node", "human_approval", message="private-question"), RESPOND], 202, 202),
        ([node("private-node", "save_file", filename="a.txt", content="{{secret:private-name}}")], 422, 422),
    ],
)
async def test_a_sender_learns_nothing_of_the_run_or_its_owner(api, nodes, in_sync, in_async):
    flow = await api.acting(user="private-owner").save(chain(*nodes))
    for mode, status in (("sync", in_sync), ("async", in_async)):
        hook = await add_webhook(api, flow, response_mode=mode)
        # All but the first are repeats, which join a run that has gone further.
        for accept in ("*/*", "application/json", "text/event-stream", "application/x-ndjson"):
            reply = await post(api, hook, b"{}", {"Accept": accept, "Idempotency-Key": "1", "Last-Event-ID": "0"})
            assert (reply.status, "private" in f"{reply.body}{reply.headers}") == (status, False), reply.body
        assert b"private" not in (await outsider(api).send("GET", hook)).body


async def test_a_large_integer_keeps_its_digits_from_the_delivery_to_the_service_and_the_trace(app, api):
    received = []

    async def service(request):
        received.append(await request.read())
        return web.json_response({})

    async with stand_in(service) as url:
        send = node("send", "http_request", url=url, method="POST", body='{"id": {{input.id}}}')
        flow = await api.save(chain(node("pick", "select_data", fields=["id"]), send))
        run = (await post(api, await add_webhook(api, flow), b'{"id": 9007199254740993}')).json["executionId"]
        stream = (await api.send("GET", f"/api/workflows/executions/{run}/stream")).body
    assert [json.loads(body) for body in received] == [{"id": 9007199254740993}]
    assert stream.count(b"9007199254740993") >= 3
    assert b"9007199254740992" not in stream
    assert (await replayed(app, api, run))[0]["input"] == {"id": 9007199254740993}
