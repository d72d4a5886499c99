from sealflow import load_flow
from tests.support.flows import chain, node
from tests.support.people import signed_in


async def test_a_request_is_not_handed_to_someone_who_cannot_decide_it(api, app):
    ada, _ = await signed_in(api, "ada", "approver"), await signed_in(api, "rita", "runner")
    (request,) = (await app.run(load_flow(chain(node("gate", "human_approval", approvers=["ada"]))))).waiting_for
    for name, cause in (("nobody", "there is no user"), ("rita", "without the role")):
        refused = await ada.send("POST", f"/api/workflows/requests/{request['id']}/delegate", {"to": name})
        assert (refused.status, cause in refused.json["error"]) == (409, True)
