"""Every decision says how its author was authenticated, and a tenant can refuse those who only claim a name."""

import pytest

from sealflow.flows.errors import Forbidden
from sealflow.service.api.listening import listen
from sealflow.service.api.server import serving
from tests.support.flows import flow, node
from tests.support.people import anonymous, headers_of, new_tenant, sign_in, signed_in
from tests.support.runs import events_in, eventually
from tests.support.signers import ON_A_SITE, Passkey

GATE, FORM = node("gate", "human_approval", requiredCount=5), node("ask", "human_input", fields=[{"name": "x"}])


async def waiting(api):
    """A run with an approval and a request for input, and the paths of the two."""
    run_id = await api.start(await api.save(flow([GATE, FORM], "start>gate start>ask")))

    async def both():
        requests = {one["kind"]: one["id"] for one in (await api.execution(run_id))["waiting_for"]}
        return len(requests) == 2 and requests

    ids = await eventually(both)
    answer = f"/api/workflows/executions/{run_id}/data-requests/{ids['input']}"
    return run_id, f"/api/workflows/approvals/{ids['approval']}", answer


async def test_each_decision_records_how_its_author_was_authenticated(app, api):
    run_id, approval, answer = await waiting(api)
    ada, bo = await signed_in(api, "ada", "admin"), await signed_in(api, "bo", "approver")
    await ada.ok("POST", f"{approval}/escalate", {"escalateTo": ["cy"]})
    await ada.ok("POST", answer, {"values": {"x": "1"}})
    await anonymous(api).ok("POST", f"{approval}/approve", {}, headers=headers_of(await sign_in(api, bo.token)))
    await api.acting(user="cy").ok("POST", f"{approval}/approve", {})
    await app.approve(run_id, user_id="di")
    async with serving(app.runtime, listen("127.0.0.1", 0)) as server:
        # Commands read this key from the data folder.
        await api.acting(url=server.url, token=server.key, user="eve").ok("POST", f"{approval}/approve", {})
    await ada.ok("POST", f"/api/workflows/executions/{run_id}/cancel")
    await api.finished(run_id)
    decisions = [event for event in events_in(await api.trace(run_id)) if "by" in event]
    assert [(one["type"], one["by"]["userId"], one["by"]["authenticatedBy"]) for one in decisions] == [
        ("approval_escalated", "ada", "token"),
        ("input_received", "ada", "token"),
        ("approval_received", "bo", "session"),
        ("approval_received", "cy", "service_key"),
        ("approval_received", "di", "python"),
        ("approval_received", "eve", "command_line"),
        ("execution_stopping", "ada", "token"),
    ]


async def test_a_tenant_refuses_those_who_only_claim_a_name(app, api):
    run_id, approval, answer = await waiting(api)
    ada = await signed_in(api, "ada", "admin")
    await api.ok("PUT", "/api/admin/settings", {"forbidClaimedNames": True})
    decisions = [
        ("/api/approver-keys", {"publicKey": Passkey().public, **ON_A_SITE}),
        (answer, {"values": {"x": "1"}}),
        (f"{approval}/escalate", {"escalateTo": ["cy"]}),
        (f"{approval}/approve", {}),
    ]
    others = [(f"{approval}/reject", {}), (approval.replace("approvals", "requests") + "/delegate", {"to": "cy"})]
    for path, body in decisions + others:
        for claimant in (api, api.acting(user="ada")):
            reply = await claimant.send("POST", path, body)
            assert (reply.status, "forbidClaimedNames" in reply.json["error"]) == (403, True), path
    with pytest.raises(Forbidden, match="nothing proves your name"):
        await app.approve(run_id, user_id="ada")
    for path, body in decisions:
        await ada.ok("POST", path, body)
    elsewhere = new_tenant(api).acting(user="ada")
    await elsewhere.ok("POST", (await waiting(elsewhere))[1] + "/approve", {})
