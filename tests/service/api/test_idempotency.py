"""A request that repeats its `Idempotency-Key` is not done again."""

import asyncio

import pytest

from sealflow.flows.values import LARGE_BYTES
from sealflow.service.saved_flows.starting import derived_run_id
from sealflow.store.keys import receipts
from tests.support.flows import chain, node
from tests.support.people import new_tenant, signed_in
from tests.support.processes import Server
from tests.support.runs import eventually

KEY = {"Idempotency-Key": "k"}
FLOW = {"name": "a flow", "definition": chain()}


@pytest.fixture
def api(api):
    return new_tenant(api)


async def flows_in(api):
    return (await api.ok("GET", "/api/workflows"))["total"]


@pytest.mark.parametrize("action", ["execute", "trial"])
async def test_a_key_joins_its_run_only_with_the_same_request(api, bank, action):
    flow_id = await api.save(chain(bank.request("pay", "{{trigger.cents}}")))
    path, orders = f"/api/workflows/{flow_id}/{action}", [{"input": {"cents": cents, "to": "a"}} for cents in (5, 9)]
    replies = await asyncio.gather(*(api.send("POST", path, order, KEY) for order in orders))
    assert sorted(reply.status for reply in replies) == [200, 409]
    first, refused = (0, 1) if replies[0].status == 200 else (1, 0)
    assert "used for another request" in replies[refused].json["error"]
    cents = orders[first]["input"]["cents"]
    again = await api.send("POST", f"{path}?async=true", {"input": {"to": "a", "cents": cents}}, KEY)
    assert (again.json["executionId"], bank.done) == (replies[first].json["execution"]["id"], [str(cents)])


async def test_requests_at_once_are_done_once_and_all_get_the_reply(api):
    replies = await asyncio.gather(*(api.send("POST", "/api/workflows", FLOW, KEY) for _ in range(8)))
    assert len({(reply.status, reply.body, reply.headers["ETag"]) for reply in replies}) == 1
    assert [reply.headers.get("Idempotent-Replay") for reply in replies].count("true") == 7
    assert (replies[0].status, await flows_in(api)) == (201, 1)


async def test_a_key_belongs_to_its_user_and_tenant(api):
    ann, bob = await signed_in(api, "ann", "editor"), await signed_in(api, "bob", "editor")
    people = [ann, bob, api, await signed_in(new_tenant(api), "ann", "editor")]
    made = [(await one.ok("POST", "/api/workflows", FLOW, headers=KEY))["workflow"]["id"] for one in people]
    assert len(set(made)) == 4
    runs = [await one.start(made[0], headers=KEY) for one in (ann, bob, api, ann, bob, api)]
    assert (len(set(runs)), runs[:3]) == (3, runs[3:])


async def test_a_run_whose_key_was_the_tenants_is_still_joined_by_its_starter(api):
    ann, bob = await signed_in(api, "ann", "runner"), await signed_in(api, "bob", "runner")
    flow_id, earlier = await api.save(chain()), derived_run_id("request", api.tenant, "k")
    await ann.ok("POST", f"/api/workflows/{flow_id}/execute", {"executionId": earlier})
    assert [await one.start(flow_id, headers=KEY) == earlier for one in (ann, bob)] == [True, False]


async def test_a_key_serves_one_request_and_a_refusal_frees_it(api):
    assert (await api.send("POST", "/api/workflows", {"name": "no definition"}, KEY)).status == 400
    flow_id = (await api.ok("POST", "/api/workflows", FLOW, headers=KEY))["workflow"]["id"]
    for other in (("POST", "/api/workflows", FLOW | {"name": "b"}), ("DELETE", f"/api/workflows/{flow_id}", None)):
        refused = await api.send(*other, KEY)
        assert (refused.status, "another request" in refused.json["error"]) == (409, True)
    assert await flows_in(api) == 1


async def test_an_upload_is_stored_whole_and_once(api):
    content = bytes(range(256)) * 10_000
    first, second = [await api.ok("POST", "/api/files?name=a.bin", data=content, headers=KEY) for _ in range(2)]
    assert (first, (await api.ok("GET", "/api/files"))["total"]) == (second, 1)
    assert (await api.send("GET", f"/api/files/{first['file']['fileId']}/content")).body == content


async def test_a_new_token_is_given_again_and_is_not_stored_in_the_clear(app, api):
    first, second = [await api.ok("POST", "/api/admin/tokens", {"userId": "ann"}, headers=KEY) for _ in range(2)]
    assert (first, (await api.ok("GET", "/api/admin/tokens"))["total"]) == (second, 1)
    database = app.runtime.services.database
    rows = [await database.read(f'SELECT * FROM "{table}"') for table in await asyncio.to_thread(database.tables)]
    assert first["token"] not in repr(rows)


async def test_a_receipt_and_its_reply_go_after_their_time(app, api, monkeypatch):
    monkeypatch.setattr(receipts, "KEPT_SECONDS", 0)
    for key in ("a", "a", "b"):
        await api.ok("POST", "/api/workflows", FLOW, headers={"Idempotency-Key": key})
    kept = await app.runtime.services.database.read("SELECT name FROM vault WHERE tenant = ?", (api.tenant,))
    assert (await flows_in(api), len(kept)) == (3, 1)


async def test_an_erasure_removes_the_replies_and_still_nothing_is_repeated(api):
    flow_id = await api.save(chain(node("gate", "human_approval", message="Pay {{trigger.who}}?")))
    run = (await api.ok("POST", f"/api/workflows/{flow_id}/execute", {"input": {"who": "Zoe"}}))["execution"]
    vote = ("POST", f"/api/workflows/approvals/{run['waiting_for'][0]['id']}/approve", {}, KEY)
    ann = await signed_in(api, "ann", "approver")
    assert [b"Zoe" in (await ann.send(*vote)).body for _ in range(2)] == [True, True]
    await api.finished(run["id"])
    await api.ok("POST", f"/api/workflows/executions/{run['id']}/erase", {})
    again = await ann.send(*vote)
    assert (again.status, b"Zoe" in again.body, b"was done" in again.body) == (409, False, True)


async def test_a_large_reply_is_kept_in_pieces_which_are_erased_and_expire_with_it(app, api):
    database = app.runtime.services.database
    large = FLOW | {"definition": chain(node("it", "end", outputs={"text": "€" * 1_500_000}))}
    first, second = [await api.send("POST", "/api/workflows", large, KEY) for _ in range(2)]
    assert (second.status, second.headers["Idempotent-Replay"], await flows_in(api)) == (201, "true", 1)
    assert len(first.body) > 4_500_000 and first.body == second.body

    async def kept():
        rows = await database.read("SELECT length(sealed) FROM vault WHERE tenant = ?", (api.tenant,))
        return [size for (size,) in rows]

    assert max(await kept()) < 2 * LARGE_BYTES
    run = await api.finished(await api.start(await api.save(chain(), "small")))
    await api.ok("POST", f"/api/workflows/executions/{run['id']}/erase", {})
    assert (await kept(), (await api.send("POST", "/api/workflows", large, KEY)).status) == ([], 409)
    expiries = await database.read("SELECT DISTINCT expires_at FROM receipts WHERE tenant = ?", (api.tenant,))
    assert len(expiries) == 1


STUCK_ROUTE = """
import asyncio
from pathlib import Path

from sealflow.service.api.responses import Reply
from sealflow.service.api.routing import route
from sealflow.service.replies.common import Success


@route("POST", "/api/stuck", "admin")
async def stuck(call) -> Reply[Success]:
    with Path(__file__).with_name("served").open("a") as served:
        served.write("once")
    await asyncio.Event().wait()
"""


async def test_a_key_outlasts_a_kill_and_one_that_was_being_served_is_not_served_again(tmp_path, database):
    (app := tmp_path / "stuck.py").write_text(STUCK_ROUTE)
    stuck, served = ("POST", "/api/stuck", {}, {"Idempotency-Key": "stuck"}), tmp_path / "served"
    async with Server(tmp_path / "data", app, **database()) as server:
        api = server.api
        made = await api.ok("POST", "/api/workflows", FLOW, headers=KEY)
        broken_off = asyncio.create_task(api.send(*stuck))
        await eventually(lambda: served.exists() and served.read_text())
        await server.restart()
        await asyncio.gather(broken_off, return_exceptions=True)
        assert (await api.ok("POST", "/api/workflows", FLOW, headers=KEY), await flows_in(api)) == (made, 1)
        again = await api.send(*stuck)
    assert (again.status, "outcome unknown" in again.json["error"], served.read_text()) == (409, True, "once")


@pytest.mark.parametrize("action", ["fork", "retry-node", "chat", "completion"])
async def test_a_key_joins_a_fork_or_a_turn_only_with_the_same_request(api, action):
    workflow = await api.save(chain(node("a", "text"), node("b", "text")), "bot")
    parent = (await api.finished(await api.start(workflow)))["id"]

    def request(word):
        return {
            "fork": (f"/api/workflows/executions/{parent}/fork", {"nodeId": word}),
            "retry-node": (f"/api/workflows/{workflow}/retry-node", {"executionId": parent, "nodeId": word}),
            "chat": (f"/api/workflows/{workflow}/chat", {"message": word}),
            "completion": ("/v1/chat/completions", {"model": "bot", "messages": [{"role": "user", "content": word}]}),
        }[action]

    first, other, again = [await api.send("POST", *request(word), KEY) for word in "aba"]
    assert (first.status, other.status, again.json) == (200, 409, first.json)


async def test_a_fork_does_not_take_over_the_digest_of_its_parents_request(api):
    workflow = await api.save(chain(node("a", "text")))
    parent = (await api.send("POST", f"/api/workflows/{workflow}/execute", {}, KEY)).json["execution"]["id"]
    run_id = (await api.ok("POST", f"/api/workflows/executions/{parent}/fork", {"nodeId": "a"}))["executionId"]
    await api.finished(run_id)
    traces = [(await api.send("GET", f"/api/workflows/executions/{one}/trace")).body for one in (parent, run_id)]
    assert [b"requestDigest" in trace for trace in traces] == [True, False]
