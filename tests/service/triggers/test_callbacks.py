"""Callback addresses, and webhooks that publish events."""

import asyncio
import json
import re

import pytest

from sealflow.cli.asking import explain
from tests.support.flows import chain, flow, node
from tests.support.people import new_tenant, signed_in
from tests.support.runs import eventually
from tests.support.triggers import (
    add_webhook,
    ended_runs,
    outsider,
    reaches,
    replayed,
    runs_of,
    signature,
    triggered,
)

RUNS = "/api/workflows/executions"
ADDRESS = node("address", "callback_address")
GATE = node("gate", "human_approval")


@pytest.fixture
async def api(api, settings):
    await settings(SEALFLOW_PUBLIC_URL=api.url + "/")
    return new_tenant(api).acting(user="ada")


@pytest.fixture
def pay(service):
    """The request that tells the bank where to call. The bank's reply quotes the address."""
    service.answer = lambda received: received.json
    return node("pay", "http_request", url=service.url, method="POST", body={"notify": "{{steps.address.url}}"})


def confirmed(**data):
    return node("confirmed", "wait_for_callback", address="{{steps.address.url}}", **data)


async def call_back(api, received, body=None, headers=None):
    reply = await outsider(api).send("POST", received.json["notify"].removeprefix(api.url), body, headers)
    return reply.status, reply.json.get("duplicate")


async def awaited(api, run, *kinds):
    """What the run waits for, once that is of these kinds."""

    async def listed():
        waiting = (await api.execution(run))["waiting_for"]
        return tuple(one["kind"] for one in waiting) == kinds and waiting

    return await eventually(listed)


async def approve(api, run):
    (request,) = await awaited(api, run, "approval")
    await api.ok("POST", f"/api/workflows/approvals/{request['id']}/approve")


async def test_an_address_resumes_its_wait_once_across_a_restart(app, api, settings, service, pay):
    run = await api.start(await api.save(chain(ADDRESS, pay, confirmed(timeout="3d"))))
    await reaches(api, run, "waiting")
    await settings()
    (sent,) = service.requests
    replies = await asyncio.gather(*(call_back(api, sent, {"n": number}) for number in range(4)))
    assert sorted(status for status, _ in replies) == [202, 410, 410, 410]
    first = {"n": replies.index((202, False))}
    assert (await api.finished(run))["output"]["data"] == first
    assert await call_back(api, sent, first) == (202, True)
    assert [event["type"] for event in await replayed(app, api, run)].count("event_received") == 1


async def test_calls_before_the_waits_of_a_loop_are_kept_apart(app, api, service, pay):
    async def calls_at_once(received):
        assert await call_back(api, received, received.json["item"]) == (202, False)
        return {}

    service.answer, pay["data"]["body"]["item"] = calls_at_once, "{{item}}"
    each = node("each", "loop", iterateOver='["a", "b", "a"]')
    run = await api.finished(await api.start(await api.save(chain(each, ADDRESS, pay, confirmed()))))
    calls = [event for event in await replayed(app, api, run["id"]) if event["type"] == "event_received"]
    assert {one["path"]: one["event"]["data"] for one in calls} == {"each:0": "a", "each:1": "b", "each:2": "a"}
    assert len({sent.json["notify"] for sent in service.requests}) == 3


async def test_nothing_that_a_viewer_reads_resumes_the_wait(app, api, service, pay):
    run = await api.start(await api.save(chain(ADDRESS, pay, confirmed())))
    await reaches(api, run, "waiting")
    (sent,), viewer = service.requests, await signed_in(api, "vic", "viewer", "runner")
    token, shown = sent.json["notify"].rpartition("/")[2], json.dumps(await viewer.execution(run))
    stored = await app.runtime.services.database.read("SELECT * FROM callbacks")
    assert token.encode() not in shown.encode() + await api.trace(run) + repr(stored).encode()
    (placeholder,) = set(re.findall(r"\[secret:callbackToken:\w+\]", shown))
    assert (await outsider(api).send("POST", f"/api/v1/callbacks/{placeholder}")).status == 404
    await viewer.ok("POST", "/api/events", {"name": "callback", "correlationKey": placeholder, "data": "forged"})
    other = await api.start(await api.save(chain(node("other", "wait_for_callback", address=placeholder)), "other"))
    await reaches(api, other, "waiting")

    assert await call_back(api, sent, sent.json) == (202, False)
    assert (await api.finished(run))["output"]["data"]["notify"].endswith("/[redacted:callbackToken]")
    assert token.encode() not in (await api.send("GET", f"{RUNS}/{run}/stream")).body
    assert (await api.execution(other))["status"] == "waiting"


async def test_an_address_closes_with_its_wait_though_the_run_goes_on(app, api, service, pay):
    definition = chain(ADDRESS, pay, confirmed(timeout="50ms"), GATE)
    definition["edges"][-1]["sourceHandle"] = "error"
    run = await api.start(await api.save(definition))
    await awaited(api, run, "approval")
    assert await call_back(api, service.requests[0]) == (410, None)
    await approve(api, run)
    assert "was not called in 0.05 s" in str((await api.finished(run))["node_outputs"]["confirmed"])
    await replayed(app, api, run)


@pytest.mark.parametrize(("last", "status"), [(confirmed(), "waiting"), (GATE, "awaiting_approval")])
async def test_a_cancel_closes_the_address(api, service, pay, last, status):
    run = await api.start(await api.save(chain(ADDRESS, pay, last)))
    await reaches(api, run, status)
    await api.ok("POST", f"{RUNS}/{run}/cancel")
    await api.finished(run)
    assert await call_back(api, service.requests[0]) == (410, None)


async def test_a_second_round_sends_the_same_address_and_opens_it_again(api, service, pay):
    async def calls_the_second_time(received):
        if len(service.requests) == 1:
            return {"patience": "1ms"}
        assert await call_back(api, service.requests[0], "late") == (202, False)
        return {"patience": "1d"}

    service.answer = calls_the_second_time
    again, wait = node("again", "retry_with_backoff", baseDelayMs=0), confirmed(timeout="{{steps.pay.data.patience}}")
    run = await api.finished(await api.start(await api.save(chain(again, ADDRESS, pay, wait))))
    assert run["node_outputs"]["confirmed"]["output"]["data"] == "late"
    assert len({(sent.json["notify"], sent.headers["Idempotency-Key"]) for sent in service.requests}) == 1


async def test_a_fork_has_the_call_of_an_address_that_it_inherits(api, service, pay):
    run = await api.start(await api.save(chain(ADDRESS, pay, confirmed(), node("end", "end", reply="{{input.data}}"))))
    await reaches(api, run, "waiting")
    await call_back(api, service.requests[0], "paid")
    await api.finished(run)
    fork = await api.ok("POST", f"{RUNS}/{run}/fork", {"nodeId": "confirmed"})
    assert (await api.finished(fork["executionId"]))["output"] == {"reply": "paid"}


@pytest.mark.parametrize("is_early", [True, False])
async def test_the_address_of_a_failed_run_resumes_its_retry(app, api, service, pay, is_early):
    service.answer = lambda received: (404, {}) if len(service.requests) == 2 else {}
    book = node("book", "http_request", url=service.url)
    run = await api.start(await api.save(chain(ADDRESS, pay, book, confirmed())))
    assert (await api.finished(run))["status"] == "failed"
    if is_early:
        assert await call_back(api, service.requests[0], "paid") == (202, False)
    retry = (await api.ok("POST", f"{RUNS}/{run}/retry"))["executionId"]
    if not is_early:
        await awaited(api, retry, "callback")
    assert await call_back(api, service.requests[0], "paid") == (202, is_early)
    assert (await api.finished(retry))["output"]["data"] == "paid"
    assert [sent.method for sent in service.requests] == ["POST", "GET", "GET"]
    await replayed(app, api, retry)


async def test_an_erasure_removes_a_call_that_no_wait_has_taken(app, api, service, pay):
    run = await api.start(await api.save(chain(ADDRESS, pay, GATE, confirmed())), {"name": "Quennell"})
    await reaches(api, run, "awaiting_approval")
    assert await call_back(api, service.requests[0], {"payee": "Quennell"}) == (202, False)
    await api.ok("POST", f"{RUNS}/{run}/cancel")
    await api.finished(run)
    await api.ok("POST", f"{RUNS}/{run}/erase", {"containing": ["Quennell"]})
    assert await app.runtime.services.database.read("SELECT received FROM callbacks") == [(None,)]


async def test_an_address_needs_the_public_url_and_a_wait_needs_an_address(api, settings):
    await settings(SEALFLOW_PUBLIC_URL="")
    wrong = node("wrong", "wait_for_callback", address="https://example.com/done")
    for step, error in ((ADDRESS, "set SEALFLOW_PUBLIC_URL"), (wrong, "not a callback address")):
        assert error in (await api.finished(await api.start(await api.save(chain(step), step["id"]))))["error"]


async def test_a_run_lists_the_events_that_it_awaits_after_its_requests(app, api, capsys):
    api = api.acting(tenant="default")
    paid = node("paid", "wait_for_event", event="paid", correlationKey="{{order}}", timeoutSeconds="3d")
    definition = flow([paid, ADDRESS, confirmed(), GATE], "start>paid start>address address>confirmed start>gate")
    run = await api.start(await api.save(definition), {"order": 7})
    _, event, callback = await awaited(api, run, "approval", "event", "callback")
    assert (event["nodeId"], event["event"], event["correlationKey"]) == ("paid", "paid", "7")
    assert event["expiresAt"] > event["createdAt"]
    assert (callback["nodeId"], callback["correlationKey"], callback["expiresAt"]) == ("confirmed", None, None)
    assert (await app.get(run)).waiting_for[1:] == [event, callback]

    explain(await api.execution(run), "")
    said = capsys.readouterr().err
    assert f"paid: waits for the event 'paid' with the key '7', until {event['expiresAt']}" in said
    assert f"sealflow runs approve {run}\n" in said
    await app.approve(run, user_id="ada")
    await api.ok("POST", "/api/events", {"name": "paid", "correlationKey": "7"})
    await awaited(api, run, "callback")


async def test_a_signed_webhook_publishes_each_delivery_once_with_its_key(api):
    waits = await api.save(chain(node("paid", "wait_for_event", event="bank.paid", correlationKey="{{order}}")))
    listens = await api.save(triggered("event", event="bank.*"), "listens")
    hook = await add_webhook(
        api, waits, secret="s3", event="bank.{{type}}", correlation_key="{{payment.order}}", rate_limit_per_minute=5
    )

    async def deliver(body, delivery, secret="s3"):
        data = json.dumps(body).encode()
        headers = {"X-Webhook-Signature": f"sha256={signature(secret, data)}", "Idempotency-Key": delivery}
        return await outsider(api).send("POST", hook, None, headers, data=data)

    run, body = await api.start(waits, {"order": 7}), {"type": "paid", "payment": {"order": 7}}
    assert (await deliver(body, "1", "wrong")).status == 401
    refused = await deliver({"type": "paid", "payment": {"order": {}}}, "1")
    assert (refused.status, "no text or number at 'payment.order'" in refused.json["error"]) == (422, True)
    replies = await asyncio.gather(*(deliver(body, "1") for _ in range(7)))
    assert sorted(reply.json["duplicate"] for reply in replies) == [False, *[True] * 6]
    assert (await api.finished(run))["output"]["data"] == body
    assert [one["output"] for one in await ended_runs(api, listens, 1)] == [body]
    assert len(await runs_of(api, waits)) == (await outsider(api).ok("GET", hook))["totalCalls"] == 1


async def test_a_delivery_over_the_rate_limit_publishes_nothing(app, api):
    hook = await add_webhook(api, await api.save(chain()), event="ping", rate_limit_per_minute=1)
    replies = await asyncio.gather(*(outsider(api).send("POST", hook, {}, {"Idempotency-Key": key}) for key in "abcde"))
    statuses = [reply.status for reply in replies]
    assert set(statuses) == {202, 429}
    assert await app.runtime.services.database.read("SELECT count(*) FROM events") == [(statuses.count(202),)]


async def test_a_webhooks_key_must_come_from_the_body_and_have_an_event(api):
    path = f"/api/workflows/{await api.save(chain())}/webhooks"
    for settings in ({"event": "paid", "correlation_key": "payment.id"}, {"correlation_key": "{{id}}"}):
        assert (await api.send("POST", path, settings)).json["errors"][0]["code"] == "INVALID_CORRELATION_KEY"


async def test_changes_to_a_schedule_are_audited_without_its_input(api):
    path = f"/api/workflows/{await api.save(chain())}/schedules"
    made = (await api.ok("POST", path, {"interval_seconds": "12h", "input": {"name": "Quennell"}}))["schedule"]
    await api.ok("PATCH", f"{path}/{made['id']}", {"interval_seconds": "1d"})
    await api.ok("DELETE", f"{path}/{made['id']}")
    log = (await api.ok("GET", "/api/admin/audit-log"))["entries"]
    assert [(one["action"], one["by"]["userId"], one["details"]["interval_seconds"]) for one in log[:3]] == [
        ("schedule.deleted", "ada", 86_400),
        ("schedule.updated", "ada", 86_400),
        ("schedule.created", "ada", 43_200),
    ]
    assert "Quennell" not in str(log)
