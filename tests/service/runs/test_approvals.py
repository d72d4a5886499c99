import asyncio
import hmac
import json
import os
import pty
import subprocess
from contextlib import asynccontextmanager

import pytest
from aiohttp import web

from tests.support.flows import call, chain, flow, node
from tests.support.http import stand_in
from tests.support.people import new_tenant, signed_in
from tests.support.processes import COMMAND, Server, environment, sealflow
from tests.support.runs import events_in, eventually


def gate(**settings):
    return node("gate", "human_approval", **settings)


def post(node_id, url):
    return node(node_id, "http_request", url=f"{url}/{node_id}", method="POST")


@asynccontextmanager
async def recorder(*statuses):
    """Gives its URL, and each request's path, headers and body. It answers with `statuses`, and then with 200."""
    seen, statuses = [], list(statuses)

    async def record(request):
        seen.append((request.path, request.headers, await request.read()))
        return web.json_response({}, status=statuses.pop(0) if statuses else 200)

    async with stand_in(record) as url:
        yield url, seen


async def asked(client, run_id):
    async def request():
        return (await client.execution(run_id))["waiting_for"]

    return (await eventually(request))[0]


async def parked(client, document):
    return await asked(client, await client.start(await client.save(document)))


def decide(client, request, act="approve", **body):
    return client.send("POST", f"/api/workflows/approvals/{request['id']}/{act}", body)


async def test_later_callers_learn_that_it_is_decided_and_how(api):
    ada = api.acting(user="ada")
    request, lapsing = await parked(ada, chain(gate())), await ada.start(await ada.save(chain(gate(timeout=1))))
    assert (await decide(ada, request, digest="0" * 64)).status == 409
    replies = await asyncio.gather(*(decide(ada, request, digest=request["digest"]) for _ in range(2)))
    assert sorted(reply.status for reply in replies) == [200, 409]
    late = await decide(ada, request, "reject", reason="changed my mind")
    assert (late.status, late.json["status"], late.json["approval"]["approvedBy"]) == (409, "approved", ["ada"])
    assert (await ada.finished(request["executionId"]))["status"] == "completed"
    await ada.finished(lapsing)
    (lapsed,) = [
        event["approvalId"] for event in events_in(await ada.trace(lapsing)) if event["type"] == "approval_required"
    ]
    assert (await decide(ada, {"id": lapsed})).json["status"] == "expired"
    assert (await decide(ada, {"id": "unknown"})).status == 404


async def test_the_inbox_and_the_decision_are_for_those_named(api):
    tenant = new_tenant(api)
    owner = await signed_in(tenant, "owner", "admin", groups=["finance"])
    ada, bo = [await signed_in(tenant, name, "approver", groups=["finance"]) for name in ("ada", "bo")]
    root, cy = await signed_in(tenant, "root", "admin"), await signed_in(tenant, "cy", "approver")
    request = await parked(owner, chain(gate(approverGroups=["finance"], requiredCount=2, allowSelfApproval=False)))

    async def inboxes():
        return [(await one.ok("GET", "/api/workflows/approvals"))["total"] for one in (owner, ada, bo, root, cy)]

    assert await inboxes() == [0, 1, 1, 0, 0]
    for refused in (owner, root, cy, tenant, tenant.acting(user="owner")):
        for act, body in (("approve", {}), ("reject", {}), ("escalate", {"escalateTo": ["root"]})):
            assert (await decide(refused, request, act, **body)).status == 403
    assert (await decide(ada, request, comment="mine")).json["approval"]["approvalProgress"] == "1/2"
    await decide(bo, request, "escalate", escalateTo=["cy", "owner"])
    assert await inboxes() == [0, 0, 1, 0, 1]
    assert (await decide(owner, request)).status == 403
    assert (await decide(cy, request)).json["approval"]["isFullyApproved"]
    assert (await tenant.finished(request["executionId"]))["status"] == "completed"
    assert await inboxes() == [0] * 5


async def test_input_comes_from_an_assignee_the_starter_or_an_administrator(api):
    tenant = new_tenant(api)
    ada, bo = await signed_in(tenant, "ada", "viewer"), await signed_in(tenant, "bo", "editor")
    form = node("ask", "human_input", fields=[{"name": "n", "type": "integer"}], assignTo=["ada"])
    request = await parked(tenant.acting(user="starter"), chain(form))
    path = f"/api/workflows/executions/{request['executionId']}/data-requests/{request['id']}"
    assert (await ada.ok("GET", "/api/workflows/data-requests"))["requests"] == [request]
    assert (await bo.send("POST", path, {"values": {"n": 1}})).status == 403
    assert (await ada.send("POST", path, {"values": {"n": 1.5}})).json["errors"][0]["field"] == "n"
    assert (await ada.ok("POST", path, {"values": {"n": "2"}}))["output"]["values"] == {"n": 2}
    assert (await tenant.send("POST", path, {"values": {"n": 3}})).status == 409


async def test_a_notice_is_sent_until_it_arrives_and_fetching_its_link_decides_nothing(api):
    tenant = new_tenant(api).acting(user="ada")
    async with recorder(503) as (url, notices):
        await tenant.ok("PUT", "/api/admin/request-webhook", {"url": url, "secret": "shared"})
        request = await parked(tenant, chain(gate()))
        await eventually(lambda: len(notices) == 2)
    _, headers, body = notices[1]
    assert headers["X-Webhook-Signature"] == "sha256=" + hmac.digest(b"shared", body, "sha256").hex()
    assert json.loads(body)["request"] == request
    for client in (tenant, tenant.acting(token=None)):
        for method in ("GET", "HEAD"):
            for suffix in ("", "/approve", "/reject"):
                await client.send(method, json.loads(body)["url"] + suffix)
    assert (await decide(tenant, request)).status == 200


async def test_an_approval_is_for_the_version_that_the_approver_saw(api):
    async with recorder() as (url, seen):
        flow_id = await api.save(chain(gate(), post("x", url)))
        request = await asked(api, await api.start(flow_id))
        newer = await api.ok("PUT", f"/api/workflows/{flow_id}", {"definition": chain(post("y", url))})
        await decide(api, request)
        old = await api.finished(request["executionId"])
        await api.finished(await api.start(flow_id))
    assert [path for path, *_ in seen] == ["/x", "/y"]
    assert old["version_id"] != newer["workflow"]["version_id"]
    assert old["flow_digest"] == events_in(await api.trace(old["id"]))[0]["flowDigest"]


async def test_a_fork_from_after_the_gate_asks_again(api):
    async with recorder() as (url, seen):
        request = await parked(api, chain(post("before", url), gate(), post("after", url)))
        await decide(api, request)
        await api.finished(request["executionId"])
        fork = await api.ok("POST", f"/api/workflows/executions/{request['executionId']}/fork", {"nodeId": "after"})
        assert (await asked(api, fork["executionId"]))["id"] != request["id"]
    assert [path for path, *_ in seen] == ["/before", "/after"]


async def test_an_approval_stays_open_beside_a_very_long_loop(api):
    nodes = [gate(), node("poll", "loop", iterateOver="{{trigger.passes}}"), node("pass", "text")]
    flow_id = await api.save(flow(nodes, "start>gate start>poll poll>pass"))
    run_id = await api.start(flow_id, {"passes": [0] * 20_000})
    seqs, request = [], None
    async with api.open("GET", f"/api/workflows/executions/{run_id}/stream", read_bufsize=2**22) as stream:
        async for line in stream.content:
            event = json.loads(line) if line.strip() else {}
            seqs += [event["seq"]] if "seq" in event else []
            request = request or (event.get("approvalId") and {"id": event["approvalId"]})
            if (event.get("type"), event.get("path")) == ("node_start", "poll:19000"):
                assert (await decide(api, request)).status == 200
    assert seqs == list(range(len(seqs))) and len(seqs) > 40_000
    assert (
        event["type"] == "seal"
        and (await api.ok("GET", "/api/workflows/executions?limit=1"))["executions"][0]["status"] == "completed"
    )


TOOLS = """
from sealflow import tool

@tool(mutating=True)
def refund(amount: int):
    return f"%s {amount}"
"""


async def test_waits_outlive_kills_and_an_upgrade_and_nothing_runs_twice(tmp_path):
    tools = tmp_path / "refund_tools.py"
    tools.write_text(TOOLS % "refunded")
    async with recorder() as (url, seen), Server(tmp_path / "data", tools) as server:
        api = server.api
        pause, refund = node("pause", "wait", duration=2), call("refund", "refund", {"amount": 4})
        document = chain(post("first", url), pause, gate(), post("second", url), refund)
        draft = await api.ok("POST", "/api/workflows/test?async=true", {"definition": document})
        runs = [await api.start(await api.save(document)), draft["executionId"]]

        async def all_wait():
            return all([b"wait_start" in await api.trace(run_id) for run_id in runs])

        await eventually(all_wait)
        await server.restart()
        requests = [await asked(api, run_id) for run_id in runs]
        server.kill_temporal()
        tools.write_text(TOOLS % "paid back")
        await server.restart()
        for run_id, request in zip(runs, requests, strict=True):
            assert (await decide(api, request)).status == 200
            await decide(api, await asked(api, run_id))
            assert (await api.finished(run_id))["output"] == "paid back 4"
            kinds = [event["type"] for event in events_in(await api.trace(run_id))]
            assert (kinds.count("wait_start"), kinds.count("code_changed")) == (1, 1)
    assert [path for path, *_ in seen] == ["/first", "/first", "/second", "/second"]


async def test_the_command_line_says_how_to_answer_and_goes_on_only_with_the_tools(tmp_path):
    tools, document, data = tmp_path / "refund_tools.py", tmp_path / "flow.json", tmp_path / "data"
    tools.write_text(TOOLS % "refunded")
    form = node("ask", "human_input", fields=[{"name": "amount", "type": "integer"}])
    refund = call("refund", "refund", {"amount": "{{values.amount}}"})
    document.write_text(json.dumps(chain(form, refund, settings={"signOff": {"allowSelfApproval": False}})))
    run = ("run", document, "--app", tools, "--id", "r1")
    waiting = await sealflow(data, *run, SEALFLOW_USER="ada")
    assert (waiting.returncode, waiting.stdout) == (3, b"")
    assert b"""sealflow runs answer r1 --input '{"amount":"..."}' --app""" in waiting.stderr
    answered = await sealflow(data, "runs", "answer", "r1", "--input", "40", "--app", tools)
    assert answered.returncode == 0 and b"sealflow runs approve r1" in answered.stderr
    own = await sealflow(data, "runs", "approve", "r1", SEALFLOW_USER="ada")
    assert own.returncode == 2 and b"started this run" in own.stderr
    approved = await sealflow(data, "runs", "approve", "r1", SEALFLOW_USER="bo")
    assert approved.returncode == 0 and b"needs refund" in approved.stderr
    assert json.loads((await sealflow(data, *run)).stdout) == "refunded 40"


@pytest.mark.parametrize(("last_word", "status"), [(b"yes\n", 0), (b"later\n", 3)])
async def test_at_a_terminal_run_asks(tmp_path, last_word, status):
    fields = [{"name": "n", "type": "integer", "required": True}]
    (tmp_path / "flow.json").write_text(
        json.dumps(chain(node("ask", "human_input", fields=fields), gate(message="Is {{values.n}} right?")))
    )
    person, terminal = pty.openpty()
    os.write(person, b"many\n7\n" + last_word)
    command, env = [*COMMAND, "run", tmp_path / "flow.json"], environment(tmp_path / "data")
    options = {"stdin": terminal, "stderr": terminal, "stdout": subprocess.PIPE, "env": env, "timeout": 200}
    ran = await asyncio.to_thread(subprocess.run, command, **options)
    screen = os.read(person, 65_536)
    for descriptor in (person, terminal):
        os.close(descriptor)
    assert ran.returncode == status, screen
    assert b"is not of type" in screen and b"Is 7 right?" in screen
