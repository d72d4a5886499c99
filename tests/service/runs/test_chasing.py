"""Delegation, the overdue list and notices, through the API and the command line."""

import hmac
import json

import pytest

from sealflow import Client
from sealflow.tracing.lines import timestamp
from tests.service.runs.test_approvals import decide, gate, parked, recorder
from tests.support.flows import chain, node
from tests.support.people import new_tenant, signed_in
from tests.support.runs import eventually
from tests.support.servers.mail import PASSWORD, USER, mail_server

pytestmark = pytest.mark.filterwarnings("ignore:Session.login_data")
OVERDUE = "/api/workflows/requests/overdue"
HOSTILE = "Pay <!channel> @here\r\nBcc: x@example.com?"


def delegate(client, request, to, **body):
    return client.send("POST", f"/api/workflows/requests/{request['id']}/delegate", {"to": to, **body})


async def test_a_delegation_moves_one_vote_between_inboxes(api):
    tenant = new_tenant(api)
    owner = await signed_in(tenant, "owner", "admin")
    ada, bo = [await signed_in(tenant, name, "approver", groups=["finance"]) for name in ("ada", "bo")]
    cy, di = [await signed_in(tenant, name, "approver") for name in ("cy", "di")]
    await tenant.ok("POST", "/api/admin/users", {"userId": "gone", "disabled": True})
    request = await parked(owner, chain(gate(approverGroups=["finance"], requiredCount=2)))

    async def inboxes():
        return [(await one.ok("GET", "/api/workflows/approvals"))["total"] for one in (ada, bo, cy, di)]

    refused = [(cy, "di"), (owner, "cy"), (ada, "owner"), (ada, "gone"), (new_tenant(api), "cy")]
    assert [(await delegate(by, request, to)).status for by, to in refused] == [403, 403, 403, 409, 404]
    assert (await delegate(ada, request, "di")).json["request"]["delegations"] == {"ada": "di"}
    assert (await delegate(ada, request, "di")).status == 409
    assert await inboxes() == [0, 1, 0, 1]
    await delegate(ada, request, "ada")
    assert await inboxes() == [1, 1, 0, 0]
    await delegate(ada, request, "cy")
    assert (await decide(cy, request)).json["approval"]["approvalProgress"] == "1/2"
    assert (
        (await decide(ada, request)).status == (await decide(ada, request, "escalate", escalateTo=["di"])).status == 403
    )
    assert (await delegate(bo, request, "cy")).status == 409
    assert (await decide(bo, request)).json["approval"]["approvedBy"] == ["cy", "bo"]
    assert (await delegate(bo, request, "di")).json["status"] == "approved"

    personal = await parked(owner, chain(gate(approvers=["ada"], allowDelegation=False)))
    assert (await delegate(ada, personal, "cy")).status == 403
    assert (await decide(ada, personal, "escalate", escalateTo=["cy"])).status == 403


async def test_auditors_list_what_is_overdue_until_it_is_closed(app, api):
    tenant = new_tenant(api).acting(user="starter")
    auditor, bo = await signed_in(tenant, "aud", "auditor"), await signed_in(tenant, "bo", "approver", "editor")
    ask = node("ask", "human_input", fields=[{"name": "n"}], timeout="1ms", escalations=[{"groups": ["desk"]}])
    late, form, timely = [await parked(tenant, chain(one)) for one in (gate(dueAfter="1ms"), ask, gate())]

    async def listed(query=""):
        return [one["id"] for one in (await auditor.ok("GET", OVERDUE + query))["requests"]]

    assert await listed() == [late["id"], form["id"]]
    assert await listed("?olderThan=0s&offset=2") == [timely["id"]]
    assert [(await one.send("GET", OVERDUE + "?olderThan=soon")).status for one in (bo, auditor)] == [403, 400]
    assert (await new_tenant(api).ok("GET", OVERDUE))["total"] == 0
    # This is how the migration leaves the requests that were open before it.
    await app.runtime.services.database.execute("UPDATE requests SET overdue_at = NULL", ())
    assert await listed() == [late["id"], form["id"]]
    desk = await signed_in(tenant, "clerk", "approver", groups=["desk"])

    async def inbox():
        return (await desk.ok("GET", "/api/workflows/data-requests"))["total"]

    await eventually(inbox)
    await desk.ok("POST", f"/api/workflows/executions/{form['executionId']}/data-requests/{form['id']}", {"values": {}})
    await tenant.ok("POST", f"/api/workflows/executions/{late['executionId']}/cancel")
    await tenant.finished(late["executionId"])
    assert await listed() == []


async def test_python_delegates_and_lists_what_is_overdue(app, api):
    run_id = (await parked(api, chain(gate(approvers=["ada"]))))["executionId"]
    await app.delegate(run_id, "bo", user_id="ada")
    token = (await api.ok("POST", "/api/admin/tokens", {"userId": "bo", "roles": ["approver", "auditor"]}))["token"]
    await signed_in(api, "cy", "approver")
    async with Client(api.url, token=token) as client:
        await client.delegate(run_id, "cy")
        for lister in (app, client):
            assert await lister.overdue() == []
            assert [one["waitingForUsers"] for one in await lister.overdue(older_than="0s")] == [["cy"]]


async def test_each_kind_of_notice_goes_by_webhook_slack_and_mail(api, settings, tmp_path):
    async with recorder() as (url, posts), mail_server(tmp_path) as box:
        await settings(SSL_CERT_FILE=str(box.certificate.file))
        tenant = new_tenant(api)
        smtp = {"kind": "smtp", "host": "127.0.0.1", "port": box.port, "user": USER, "password": PASSWORD, "from": USER}
        hook = {"kind": "webhook", "url": f"{url}/hook", "secret": "shared"}
        for name, connection in {"mail": smtp, "hook": hook, "chat": {"kind": "slack", "url": f"{url}/chat"}}.items():
            await tenant.ok("PUT", f"/api/connections/{name}", connection)
        assert (await tenant.ok("POST", "/api/connections/mail/test"))["ok"]
        await tenant.ok("PUT", "/api/admin/settings", {"notify": ["missing", "mail", "hook", "chat"]})
        for name in ("ada", "nobody", "owner", "deputy", "other"):
            user = {"userId": name, "email": f"{name}@example.com", "roles": ["approver"]}
            await tenant.ok("POST", "/api/admin/users", user | {"groups": [] if name in ("deputy", "other") else ["f"]})
        chasing = {"timeout": 1, "escalations": [{"to": ["lead"]}], "remindEvery": 1, "maxReminders": 1}
        owner = tenant.acting(user="owner")
        await parked(owner, chain(gate(notify=[])))
        request = await parked(owner, chain(gate(message=HOSTILE, approverGroups=["f"], **chasing)))
        await eventually(lambda: len(box.envelopes) == 3)
        await delegate(tenant.acting(user="lead"), request, "deputy", comment="over to you")
        await eventually(lambda: len(posts) == 8 and len(box.envelopes) == 4)

    hooks = {json.loads(body)["kind"]: (headers, body) for path, headers, body in posts if path == "/hook"}
    assert hooks.keys() == {"request", "escalation", "reminder", "delegation"}
    assert len({headers["Idempotency-Key"] for headers, _ in hooks.values()}) == 4
    headers, body = hooks["reminder"]
    assert headers["X-Webhook-Signature"] == "sha256=" + hmac.digest(b"shared", body, "sha256").hex()
    mails = {one.message["Subject"].split(":")[0]: one for one in box.envelopes}
    assert {kind: one.rcpt_tos for kind, one in mails.items()} == {
        **{kind: ["ada@example.com"] for kind in ("Approval needed", "Escalated", "Reminder")},
        "Delegated": ["deputy@example.com"],
    }
    assert "Comment: over to you" in mails["Delegated"].message.get_content()
    assert mails["Reminder"].message["Bcc"] is None
    texts = [json.loads(body)["text"] for path, _, body in posts if path == "/chat"]
    assert {text.split(":")[0] for text in texts} == mails.keys()
    assert all("Pay &lt;!channel&gt;" in text and "@here" not in text for text in texts)


async def test_a_notice_that_the_guard_refuses_is_kept_across_a_restart(app, api, settings, caplog):
    async with recorder() as (url, posts):
        await settings(SEALFLOW_ALLOW_HOSTS="")
        await api.ok("PUT", "/api/connections/chat", {"kind": "slack", "url": f"{url}/a-secret-path"})
        await parked(api, chain(gate(notify=["chat"])))
        await eventually(lambda: "the outbound guard refused" in caplog.text)
        assert not posts and "a-secret-path" not in caplog.text
        await settings(SEALFLOW_ALLOW_HOSTS="127.0.0.1")
        await eventually(lambda: posts)


async def test_a_throttled_notice_is_put_off_for_as_long_as_its_receiver_asks(app, api, service):
    service.answers((429, "", {"Retry-After": "1800"}))
    await api.ok("PUT", "/api/connections/chat", {"kind": "slack", "url": service.url})
    await parked(api, chain(gate(notify=["chat"])))

    async def is_put_off():
        return await app.runtime.services.database.read("SELECT 1 FROM notices WHERE send_at > ?", (timestamp(900),))

    await eventually(is_put_off)
    assert len(service.requests) == 1
