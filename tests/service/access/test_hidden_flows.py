"""Who sees a private or a team's flow. `test_isolation.py` walks every route with one."""

import io
import zipfile
from types import SimpleNamespace

import pytest

from tests.support.flows import chain, node
from tests.support.people import new_tenant, signed_in
from tests.support.runs import eventually

PLAN = "the-merger-plan"
TELLS = chain(node("tell", "text_formatter", template=PLAN))
RUNS = "/api/workflows/executions"


@pytest.fixture
async def people(api):
    key = new_tenant(api)
    return SimpleNamespace(
        key=key,
        ada=await signed_in(key, "ada", "editor"),
        bob=await signed_in(key, "bob", "editor", "approver", "auditor", groups=["legal"]),
        eve=await signed_in(key, "eve", "editor", "approver", "auditor", groups=["sales"]),
        root=await signed_in(key, "root", "admin"),
    )


async def save(client, definition=TELLS, **details):
    saved = await client.ok("POST", "/api/workflows", {"name": "flow", "definition": definition, **details})
    return saved["workflow"]["id"]


async def run(client, flow_id, **body):
    return (await client.ok("POST", f"/api/workflows/{flow_id}/execute", body))["execution"]


async def who_reads(people, path):
    return {name for name, client in vars(people).items() if (await client.send("GET", path)).status == 200}


async def listed(client, query=""):
    page = await client.ok("GET", RUNS + query)
    assert page["total"] == len(page["executions"])
    return [one["id"] for one in page["executions"]]


@pytest.mark.parametrize(
    ("details", "others"),
    [
        ({"is_public": False}, {"bob", "eve"}),
        ({"visibility": "team"}, {"bob", "eve"}),
        ({"visibility": "public", "group_id": "legal"}, {"bob", "eve"}),
        ({"visibility": "team", "group_id": "legal"}, {"bob"}),
        ({"group_id": "legal"}, {"bob"}),
        ({"visibility": "private", "group_id": "legal"}, set()),
    ],
)
async def test_a_flow_and_its_runs_are_seen_by_exactly_its_audience(people, details, others):
    flow_id = await save(people.ada, **details)
    run_id, audience = (await run(people.ada, flow_id))["id"], {"key", "ada", "root", *others}
    assert await who_reads(people, f"/api/workflows/{flow_id}") == audience
    assert await who_reads(people, f"{RUNS}/{run_id}/trace") == audience
    for name, client in vars(people).items():
        assert (await client.ok("GET", "/api/workflows?search=flow"))["total"] == (name in audience)
        assert await listed(client) == [run_id] * (name in audience)


async def test_only_the_creator_or_an_administrator_changes_who_sees_a_flow(people):
    path = f"/api/workflows/{await save(people.ada, group_id='legal')}"
    for change in ({"visibility": "public"}, {"visibility": "private"}, {"group_id": None}, {"group_id": "sales"}):
        assert (await people.bob.send("PUT", path, change)).status == 403
    await people.bob.ok("PUT", path, (await people.bob.ok("GET", path))["workflow"] | {"name": "renamed"})
    await people.ada.ok("PUT", path, {"visibility": "private"})
    assert await who_reads(people, path) == {"key", "ada", "root"}
    await people.root.ok("PUT", path, {"visibility": "public"})
    assert await who_reads(people, path) == set(vars(people))


async def test_whoever_started_a_run_keeps_it_but_cannot_run_the_flow_again_by_a_fork(people):
    flow_id = await save(people.ada)
    eves, adas = (await run(people.eve, flow_id))["id"], (await run(people.ada, flow_id))["id"]
    await people.ada.ok("PUT", f"/api/workflows/{flow_id}", {"visibility": "private"})
    assert await listed(people.eve) == await listed(people.eve, f"?workflow_id={flow_id}") == [eves]
    assert (await people.eve.send("POST", f"{RUNS}/{eves}/fork", {"nodeId": "tell"})).status == 403
    edited = {"nodeId": "tell", "definition": chain(node("tell", "text_formatter", template="other"))}
    fork = (await people.ada.ok("POST", f"{RUNS}/{adas}/fork", edited))["executionId"]
    await people.ada.ok("DELETE", f"/api/workflows/{flow_id}")
    assert await who_reads(people, f"{RUNS}/{eves}") == {"key", "ada", "root", "eve"}
    assert await who_reads(people, f"{RUNS}/{fork}") == {"key", "ada", "root"}
    assert await listed(people.bob) == []


async def test_a_named_approver_sees_and_decides_the_request_and_nothing_else(people):
    flow_id = await save(people.ada, chain(node("gate", "human_approval", approvers=["eve"])), visibility="private")
    waiting = await run(people.ada, flow_id)
    approval = f"/api/workflows/approvals/{waiting['waiting_for'][0]['id']}"
    assert await who_reads(people, approval) == {"key", "ada", "root", "eve"}
    assert (await people.eve.ok("GET", "/api/workflows/approvals"))["total"] == 1
    assert (await people.eve.ok("POST", f"{approval}/approve", {}))["approval"]["status"] == "approved"
    assert await who_reads(people, f"{RUNS}/{waiting['id']}") == {"key", "ada", "root"}


async def test_the_feed_the_ledger_mcp_chat_and_the_builder_pass_over_what_is_hidden(people):
    hidden, shown = await save(people.ada, visibility="private", slug="plan"), await save(people.ada, chain())
    unseen, seen = (await run(people.ada, hidden))["id"], (await run(people.ada, shown))["id"]
    async with people.eve.open("GET", f"{RUNS}/feed", None, {"Last-Event-ID": "0"}) as feed:
        assert unseen.encode() not in await feed.content.readuntil(seen.encode())
    digest = (await people.key.send("GET", f"{RUNS}/{unseen}/trace")).body.split(b'"flowDigest":"')[1].split(b'"')[0]
    assert await who_reads(people, f"{RUNS}/{seen}/flow?digest={digest.decode()}") == {"key", "ada", "root"}
    for client, count in ((people.eve, 1), (people.root, 2)):
        names = zipfile.ZipFile(io.BytesIO((await client.send("GET", "/api/ledger/export")).body)).namelist()
        assert sum("/" in name for name in names) == count

    async def mcp(method, **params):
        message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        return (await people.eve.send("POST", "/api/mcp", message)).body

    assert b'"flow"' in (tools := await mcp("tools/list"))
    assert b"plan" not in tools
    assert b"there is no tool" in await mcp("tools/call", name="plan")
    assert b"there is no run" in await mcp("tools/call", name="get_execution", arguments={"executionId": unseen})
    chat = {"model": "plan", "messages": [{"role": "user", "content": "Hi"}]}
    assert (await people.eve.send("POST", "/v1/chat/completions", chat)).status == 404
    assert (await people.eve.send("POST", "/api/workflows/build", {"prompt": "x", "executionId": unseen})).status == 404


async def test_only_a_flow_whose_creator_sees_a_run_hears_of_its_end(app, people):
    source = await save(people.ada, visibility="private")
    listens = chain()
    listens["nodes"][0]["data"] = {"triggerType": "workflow_finished", "triggerConfig": {"sourceWorkflowId": source}}
    adas, eves = await save(people.ada, listens), await save(people.eve, listens)
    await run(people.ada, source)

    async def nothing_is_owed():
        return not await app.runtime.services.database.read(
            "SELECT 1 FROM firings WHERE tenant = ?", (people.key.tenant,)
        )

    await eventually(nothing_is_owed)
    assert [len(await listed(people.root, f"?workflow_id={one}")) for one in (adas, eves)] == [1, 0]
    assert await listed(people.eve) == []


@pytest.mark.parametrize("named", ["plan", "{{input.which}}"])
async def test_a_hidden_flow_is_called_only_for_those_who_see_it_and_hides_the_calling_run(people, named):
    await save(people.ada, visibility="private", slug="plan")
    caller = await save(people.eve, chain(node("call", "sub_workflow", workflowId=named)))
    refused = await run(people.eve, caller, input={"which": "plan"})
    assert "there is no flow 'plan'" in refused["error"]
    assert PLAN.encode() not in (await people.eve.send("GET", f"{RUNS}/{refused['id']}/trace")).body
    for client in (people.ada, people.root, people.key.acting(user="someone")):
        called = await run(client, caller, input={"which": "plan"})
        assert PLAN in str(called["output"])
        assert await who_reads(people, f"{RUNS}/{called['id']}") == {"key", "ada", "root"}
    assert await listed(people.eve) == [refused["id"]]


async def test_a_hidden_run_is_not_joined_by_its_id(people):
    hidden = await run(people.ada, await save(people.ada, visibility="private"))
    joining = await people.eve.send("POST", "/api/workflows/test", {"definition": chain(), "executionId": hidden["id"]})
    assert joining.status == 409
