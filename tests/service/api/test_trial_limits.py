"""A trial gets round no approval, and a tenant can deny it effects."""

import pytest

from sealflow import tool
from tests.support.flows import call, chain, flow, node
from tests.support.people import new_tenant, signed_in
from tests.support.triggers import replayed, says

PAID = []
GATE = node("gate", "human_approval", approverGroups=["finance"])
PAY = call("pay", "tried_payment")
SIGNED = call("pay", "tried_transfer")


@tool
def tried_payment():
    PAID.append("payment")


@tool(mutating=True)
def tried_transfer():
    PAID.append("transfer")


@pytest.fixture
def api(api):
    PAID.clear()
    return new_tenant(api)


@pytest.fixture
async def editor(api):
    return await signed_in(api, "eve", "editor", "approver")


def try_node(client, flow_id, node_id="pay", **body):
    return client.send("POST", f"/api/workflows/{flow_id}/nodes/{node_id}/trial", body)


EACH = node("each", "loop", iterateOver="[1]")
GATED = {
    "directly": chain(GATE, PAY),
    "on one branch": flow([GATE, node("join", "merge"), PAY], "start>gate gate>join start>join join>pay"),
    "before its loop": chain(GATE, EACH, PAY),
    "in its loop": chain(EACH, GATE, PAY),
    "in an earlier loop": flow([EACH, GATE, PAY], "start>each each>gate each>pay@done"),
    "in a called flow": chain(node("check", "sub_workflow", workflowId="checks"), PAY),
}


@pytest.mark.parametrize("definition", GATED.values(), ids=GATED)
async def test_an_effect_behind_an_approval_is_not_tried_alone(editor, definition):
    await editor.save(chain(GATE), "checks")
    saved = await editor.save(definition)
    for body in ({}, {"outputs": {"start": {"approved": True}}}, {"definition": chain(PAY)}):
        refused = await try_node(editor, saved, **body)
        assert (refused.status, "would skip the approval" in refused.json["error"]) == (403, True)
    assert not PAID


async def test_a_node_that_is_pure_or_beside_the_approval_is(editor):
    saved = await editor.save(flow([GATE, node("note", "text"), PAY], "start>gate gate>note start>pay"))
    for node_id in ("note", "pay"):
        assert (await try_node(editor, saved, node_id)).json["execution"]["status"] == "completed"
    assert PAID == ["payment"]


@pytest.mark.parametrize("paying", [SIGNED, call("pay", "tried_payment", requiresConfirmation=True)])
async def test_a_nodes_sign_off_is_asked_of_the_published_approvers_whatever_is_waived(app, api, editor, paying):
    waived = {"waive": ["tried_transfer", "tried_payment"]}
    saved = await editor.save(chain(paying, settings={"signOff": waived | {"approverGroups": ["finance"]}}))
    ada = await signed_in(api, "ada", "approver", groups=["finance"])
    own = chain(call("pay", paying["data"]["tool"]), settings={"signOff": waived | {"approvers": ["eve"]}})
    for body in ({}, {"definition": own}):
        PAID.clear()
        run = (await try_node(editor, saved, **body)).json["execution"]
        approve = f"/api/workflows/approvals/{run['waiting_for'][0]['id']}/approve"
        assert ((await editor.send("POST", approve, {})).status, PAID) == (403, [])
        await ada.ok("POST", approve, {})
        assert ((await api.finished(run["id"]))["status"], len(PAID)) == ("completed", 1)
        await replayed(app, api, run["id"])


async def test_a_tenant_denies_effects_to_every_kind_of_trial_and_to_no_real_run(api, editor):
    saved, paying = await editor.save(chain(PAY)), {"definition": chain(PAY)}
    path, run_path = f"/api/workflows/{saved}", "/api/workflows/executions/{}/fork".format
    tried = (await editor.ok("POST", f"{path}/trial"))["execution"]["id"]
    real = (await editor.ok("POST", f"{path}/execute"))["execution"]["id"]
    await editor.ok("PUT", path, {"definition": chain(PAY, node("more", "text")), "draft": True})
    await api.ok("PUT", "/api/admin/settings", {"forbidTrialEffects": True})
    PAID.clear()
    by_template = chain(node("it", "code", code="echo hi", language="{{trigger.language}}"))
    for route, body in [
        (f"{path}/trial", {}),
        (f"{path}/trial", {"definition": by_template, "input": {"language": "bash"}}),
        (f"{path}/nodes/pay/trial", {}),
        (f"{path}/execute", {"trigger_type": "trial"}),
        (f"{path}/execute", {"version_id": 2}),
        (f"{path}/chat?trial=true", {"message": "Hello"}),
        ("/api/workflows/test", paying),
        (run_path(tried), {"nodeId": "pay"}),
        (run_path(real), {"nodeId": "pay", "definition": chain(PAY, node("more", "text"))}),
    ]:
        refused = await editor.send("POST", route, body)
        assert (refused.status, "forbidTrialEffects" in refused.json.get("error", "")) == (403, True), route
    assert not PAID

    await editor.ok("POST", f"{path}/trial", {"definition": says("pure")})
    await editor.ok("POST", f"{path}/nodes/more/trial")
    await editor.ok("POST", f"{path}/execute")
    await api.ok("POST", "/api/workflows/test", paying)
    assert PAID == ["payment"] * 2
