"""What someone sees who may only run or approve. `test_isolation.py` walks every route as one."""

import json
from types import SimpleNamespace

import pytest

from tests.support.flows import chain, node
from tests.support.people import new_tenant, signed_in
from tests.support.runs import eventually
from tests.support.triggers import runs_of, triggered

RUNS = "/api/workflows/executions"
DIAGNOSIS = "her diagnosis"
READS = chain(node("read", "document_loader", file="{{trigger.paper}}"))
DECLARES = {"nodes": [node("start", "start", inputs=[{"name": "paper", "type": "file"}])], "edges": []}


@pytest.fixture
async def people(api):
    key = new_tenant(api)
    return SimpleNamespace(
        key=key,
        ada=await signed_in(key, "ada", "runner"),
        bob=await signed_in(key, "bob", "runner"),
        cfo=await signed_in(key, "cfo", "approver", groups=["finance"]),
        eve=await signed_in(key, "eve", "editor"),
    )


async def run(client, flow_id, **run_input):
    return (await client.ok("POST", f"/api/workflows/{flow_id}/execute", {"input": run_input}))["execution"]


async def upload(client, text=DIAGNOSIS):
    return (await client.ok("POST", "/api/files?name=paper.txt", data=text))["file"]["fileId"]


async def who_reads(people, path):
    return {name for name, client in vars(people).items() if (await client.send("GET", path)).status == 200}


@pytest.mark.parametrize(
    ("role", "reads"), [("viewer", 1), ("editor", 1), ("auditor", 1), ("admin", 1), ("runner", 0), ("approver", 0)]
)
async def test_which_roles_read_everyones_runs(people, role, reads):
    await run(people.ada, await people.key.save(chain()))
    other = await signed_in(people.key, "other", role)
    assert (await other.ok("GET", RUNS))["total"] == reads
    assert (await other.send("GET", "/api/workflows/usage")).status == (200 if reads else 403)
    assert (await other.ok("GET", "/api/workflows"))["total"] == (role != "approver")


async def test_lists_counts_and_the_feed_hold_only_ones_own(people):
    flow = await people.key.save(chain())
    hers, his, _ = [await run(client, flow) for client in (people.ada, people.bob, people.ada)]
    for path in (RUNS, f"{RUNS}/mine", f"/api/workflows/{flow}/executions", f"{RUNS}?status=completed"):
        page = await people.bob.ok("GET", path)
        assert (page["total"], [one["id"] for one in page["executions"]]) == (1, [his["id"]])
    assert (await people.bob.ok("GET", f"{RUNS}?started_by=ada"))["total"] == 0
    (listed,) = (await people.bob.ok("GET", "/api/workflows"))["workflows"]
    assert (listed["executionCount"], listed["lastExecutedAt"]) == (1, his["started_at"])
    async with people.bob.open("GET", f"{RUNS}/feed", None, {"Last-Event-ID": "0"}) as feed:
        assert hers["id"].encode() not in await feed.content.readuntil(his["id"].encode())
    await upload(people.ada), await upload(people.bob, "his own")
    assert [(await client.ok("GET", "/api/files"))["total"] for client in vars(people).values()] == [2, 1, 1, 0, 2]


async def test_anothers_idempotency_key_or_flow_digest_gives_nothing(people):
    flow, keyed = await people.key.save(chain(), "echo"), {"Idempotency-Key": "1"}
    hers = await people.ada.start(flow, {"x": DIAGNOSIS}, headers=keyed)
    his = await people.bob.finished(await people.bob.start(flow, {"x": "his own"}, headers=keyed))
    assert (his["id"] != hers, his["output"], DIAGNOSIS in json.dumps(his)) == (True, {"x": "his own"}, False)
    assert await people.ada.start(flow, {"x": DIAGNOSIS}, headers=keyed) == hers

    async def mcp(client, name, **arguments):
        params = {"name": name, "arguments": arguments, "_meta": {"sealflow/idempotencyKey": "1"}}
        reply = await client.ok(
            "POST", "/api/mcp", {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
        )
        return json.dumps(reply["result"])

    assert DIAGNOSIS in await mcp(people.ada, "echo", x=DIAGNOSIS)
    answer = await mcp(people.bob, "echo", x="his own")
    assert ("his own" in answer, DIAGNOSIS in answer) == (True, False)
    assert "there is no run" in await mcp(people.bob, "get_execution", executionId=hers)
    unsaved = await people.eve.ok("POST", "/api/workflows/test", chain(node("a", "text_formatter", template="draft")))
    path = f"{RUNS}/{hers}/flow?digest={unsaved['execution']['flow_digest']}"
    assert await who_reads(people, path) == {"key", "eve"}


@pytest.mark.parametrize("named", [{"approvers": ["cfo"]}, {"approverGroups": ["finance"]}, {"requiredCount": 2}])
async def test_an_approver_gets_the_request_and_nothing_else_of_the_run(people, named):
    gate = node("gate", "human_approval", message="Pay {{trigger.amount}}?", **named)
    waiting = await run(people.ada, await people.key.save(chain(gate)), amount=40, reason=DIAGNOSIS)
    (request,) = (await people.cfo.ok("GET", "/api/workflows/approvals"))["approvals"]
    assert (await people.cfo.ok("GET", f"{RUNS}/{waiting['id']}/requests"))["requests"] == [request]
    path = f"/api/workflows/approvals/{request['id']}"
    assert await who_reads(people, path) == {"key", "ada", "cfo", "eve"}
    decided = await people.cfo.ok("POST", f"{path}/approve")
    assert (decided["approval"]["message"], decided["approval"]["approvedBy"]) == ("Pay 40?", ["cfo"])
    assert DIAGNOSIS not in json.dumps([request, decided])
    assert await who_reads(people, f"{RUNS}/{waiting['id']}") == {"key", "ada", "eve"}


async def test_an_approval_for_anyone_is_still_hidden_with_its_flow(people):
    flow = await people.key.save(chain(node("gate", "human_approval", message="Pay?", requiredCount=2)))
    await run(people.ada, flow)
    await people.key.ok("PUT", f"/api/workflows/{flow}", {"visibility": "private"})
    assert (await people.cfo.ok("GET", "/api/workflows/approvals"))["total"] == 0


async def test_anothers_file_is_no_input_however_it_is_passed(people):
    hers, declares, reads = await upload(people.ada), await people.key.save(DECLARES), await people.key.save(READS)
    joins = await people.key.save(chain(node("read", "document_loader", file="{{trigger.a}}{{trigger.b}}")))
    body = {"input": {"paper": hers}}
    refused = await people.bob.send("POST", f"/api/workflows/{declares}/execute", body)
    assert refused.status == 400 and "there is no file" in refused.json["error"]
    assert not (await people.bob.ok("POST", f"/api/workflows/{declares}/execute?dryRun=true", body))["valid"]
    for flow, given in ((reads, {"paper": {"fileId": hers}}), (joins, {"a": hers[:9], "b": hers[9:]})):
        assert "there is no file" in (await run(people.bob, flow, **given))["error"]
        for client in (people.ada, people.eve):
            assert (await run(client, flow, **given))["output"]["content"] == DIAGNOSIS


async def test_a_run_reads_the_file_that_its_flow_names_and_one_that_an_assignee_gives(people):
    handbook = await upload(people.eve, "the handbook")
    names = await people.eve.save(chain(node("read", "document_loader", file=handbook)))
    assert (await run(people.bob, names))["output"]["content"] == "the handbook"
    ask = node("ask", "human_input", fields=[{"name": "paper"}], assignTo=["ada"])
    asks = await people.eve.save(chain(ask, node("read", "document_loader", file="{{input.values.paper}}")))
    hers = await upload(people.ada)
    for answerer, status in ((people.ada, "completed"), (people.bob, "failed")):
        waiting = await run(people.bob, asks)
        path = f"{RUNS}/{waiting['id']}/data-requests/{waiting['waiting_for'][0]['id']}"
        await answerer.ok("POST", path, {"values": {"paper": hers}})
        assert (await people.bob.finished(waiting["id"]))["status"] == status


@pytest.mark.parametrize("definition", [DECLARES, READS], ids=["declared", "read by a node"])
async def test_an_upload_is_hidden_with_the_flow_that_it_was_given_to(people, definition):
    hers, flow = await upload(people.ada), await people.key.save(definition)
    await run(people.ada, flow, paper=hers)
    assert await who_reads(people, f"/api/files/{hers}/content") == {"key", "ada", "eve"}
    await people.key.ok("PUT", f"/api/workflows/{flow}", {"visibility": "private"})
    assert await who_reads(people, f"/api/files/{hers}/content") == {"key", "ada"}
    assert (await people.eve.ok("GET", "/api/files"))["total"] == 0
    assert (await people.eve.send("POST", "/api/knowledge-bases/k/documents", {"fileId": hers})).status == 404
    names = await people.eve.save(chain(node("read", "document_loader", file=hers)))
    assert "there is no file" in (await run(people.eve, names))["error"]


async def test_a_memory_gives_and_clears_only_ones_own_messages(people):
    write, read, clear = [
        await people.key.save(chain(node("memory", "conversation_memory", operation=operation, memoryId="shared")))
        for operation in ("write", "read", "clear")
    ]

    async def recalled(client):
        return [message["content"] for message in (await run(client, read))["output"]["messages"]]

    await run(people.ada, write, content=DIAGNOSIS)
    assert (await run(people.bob, write, content="his note"))["output"]["total"] == 1
    assert (await recalled(people.bob), await recalled(people.eve)) == (["his note"], [DIAGNOSIS, "his note"])
    assert (await run(people.bob, clear))["output"]["removedCount"] == 1
    assert await recalled(people.ada) == [DIAGNOSIS]


async def test_a_flow_whose_creator_lost_the_role_viewer_hears_only_of_their_own_runs(people):
    source = await people.key.save(chain())
    listens = await people.eve.save(triggered("workflow_finished", sourceWorkflowId=source))
    await people.key.ok("POST", "/api/admin/users", {"userId": "eve", "roles": ["runner"]})
    await run(people.ada, source, x=DIAGNOSIS)
    own = await run(people.eve, source)

    async def refusals():
        return (await people.key.ok("GET", f"/api/workflows/{listens}/refusals"))["refusals"]

    assert "needs the role 'viewer'" in (await eventually(refusals))[0]["error"]
    (heard,) = await eventually(lambda: runs_of(people.key, listens))
    assert heard["input"]["sourceExecutionId"] == own["id"]
