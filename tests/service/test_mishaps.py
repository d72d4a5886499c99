"""What users of workflow engines run into, where it takes several parts of sealflow together to get it right."""

import asyncio
import json
import socket
from contextlib import suppress
from itertools import repeat
from random import Random

import aiohttp
import pytest
from temporalio.client import WorkflowExecutionStatus, WorkflowFailureError

from sealflow import Sealflow, context, load_flow, tool
from sealflow.flows.errors import Conflict, Forbidden
from sealflow.service.api import streams
from sealflow.service.temporal import embedded as embedded_temporal
from sealflow.tracing import verify
from tests.support.flows import call, chain, flow, node
from tests.support.people import new_tenant, signed_in
from tests.support.runs import events_in, eventually, sealed_run
from tests.support.stand_ins.models import MODEL, Turn, default_model

SSE = {"Accept": "text/event-stream"}
A_CENT_A_CALL = {"rates": {MODEL: {"input": 1000, "output": 1000}}}
held = set()


@tool
async def mishap_hold() -> None:
    held.add(context().run_id)
    await asyncio.Event().wait()


@tool
def mishap_bulk() -> str:
    return "x" * 1_000_000


def ask(node_id):
    return node(node_id, "llm_completion", prompt="Hello")


@pytest.fixture
async def paying(api):
    tenant = new_tenant(api)
    await tenant.ok("PUT", "/api/admin/settings", A_CENT_A_CALL)
    return tenant


def lines_in(trace):
    return [line for line in trace.splitlines() if not line.startswith(b'{"type":"flow"')]


async def workflow_of(app, run_id):
    return (await app.runtime.worker()).client.get_workflow_handle(f"default/{run_id}")


async def test_the_starter_cannot_approve_from_the_page_or_from_python_and_another_still_can(api, app):
    starter = await signed_in(api, "mishap-starter", "admin")
    path = f"/api/workflows/{await starter.save(chain(node('gate', 'approval', allowSelfApproval=False)))}/execute"
    run = (await starter.ok("POST", path))["execution"]
    approve = f"/api/workflows/approvals/{run['waiting_for'][0]['id']}/approve"
    browser, page = api.acting(token=None, tenant=None), {"X-Sealflow-Page": "the-pages-half"}
    session = await browser.send("POST", "/api/session", {"token": starter.token}, page)
    page["Cookie"] = session.headers["Set-Cookie"].partition(";")[0]
    refusal = await browser.send("POST", approve, {}, page)
    assert refusal.status == 403 and "started this run" in refusal.json["error"]
    with pytest.raises(Forbidden, match="started this run"):
        await app.approve(run["id"], user_id="mishap-starter")
    await api.acting(user="another").ok("POST", approve)
    assert (await api.finished(run["id"]))["status"] == "completed"


async def test_an_approval_and_a_viewer_outlast_a_poll_that_fills_temporals_history(tmp_path, monkeypatch):
    monkeypatch.setitem(embedded_temporal.TUNING, "limit.historyCount.suggestContinueAsNew", "40")
    count = node("count", "transform", operations=[{"op": "set", "target": "n", "value": "{{input.n + 1}}"}])
    nodes = [node("gate", "human_approval"), count, node("more", "condition", condition="input.n < 15")]
    document = flow(nodes, "start>gate start>count count>more more>count@true", settings={"fuse": False})
    async with Sealflow(tmp_path / "data") as app:
        run_id, seen = await app.start(load_flow(document), {"n": 0}), []
        async for event in app.events(run_id):
            seen.append(event)
            if event.get("output") == {"n": 13}:
                await app.approve(run_id)
        run, workflow = await sealed_run(app, run_id), await workflow_of(app, run_id)
        assert await workflow.result() == "completed"
        history = (await workflow.fetch_history()).events
    assert history[0].workflow_execution_started_event_attributes.continued_execution_run_id
    assert seen[: len(run.events)] == run.events
    assert (run.output_of("gate")["approved"], len(run.of("node_complete", "count"))) == (True, 15)


async def test_a_stream_resumes_from_the_middle_of_a_burst(api):
    run_id = await api.start(await api.save(chain(node("each", "loop", count=300), node("pass", "text"))))
    path, received, dice = f"/api/workflows/executions/{run_id}/stream", [], Random(14)
    while not (received and received[-1].startswith(b'{"type":"seal"')):
        resume = {"Last-Event-ID": str(len(received) - 1)} if received else {}
        lines = (await api.send("GET", path, headers=resume)).body.splitlines()
        received += [line for line in lines if line][: dice.randint(1, 90)]
    assert received == lines_in(await api.trace(run_id))


def narrow_socket(address):
    """Left to itself, the kernel may take in a whole stream for a reader that has stopped."""
    narrow = socket.socket(*address[:3])
    narrow.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 131_072)
    return narrow


async def test_a_viewer_that_stops_reading_is_dropped_and_can_resume(api, app, monkeypatch):
    run_id = await api.start(await api.save(chain(*(call(f"n{index}", "mishap_bulk", {}) for index in range(12)))))
    await api.finished(run_id)
    monkeypatch.setattr(streams, "_STALLED_SECONDS", 0.5)
    path, services = f"/api/workflows/executions/{run_id}/stream", app.runtime.services
    session = aiohttp.ClientSession(connector=aiohttp.TCPConnector(socket_factory=narrow_socket))
    async with session, api.acting(session=session).open("GET", path) as response:
        body = await response.content.readline()
        with services.journal.feed.listen((await services.runs.get("default", run_id)).key) as channel:
            await eventually(lambda: channel.viewers == 1)
        with suppress(aiohttp.ClientPayloadError):
            async for piece in response.content.iter_any():
                body += piece
    monkeypatch.undo()
    before = [line for line in body.split(b"\n")[:-1] if line]
    whole = lines_in(await api.trace(run_id))
    assert 0 < len(before) < len(whole)
    rest = await api.send("GET", path, headers={"Last-Event-ID": str(json.loads(before[-1])["seq"])})
    assert before + [line for line in rest.body.splitlines() if line] == whole


async def test_a_run_that_nobody_watches_is_stored_like_one_that_is_watched(paying, settings):
    gone = asyncio.Event()

    async def once_the_caller_has_gone(request):
        await gone.wait()
        return "Hi"

    path = f"/api/workflows/{await paying.save(chain(ask('first'), ask('second')))}/execute"
    async with default_model(settings, once_the_caller_has_gone):
        async with paying.open("POST", path, {}, SSE) as response:
            await response.content.readuntil(b"\n\n")
            response.close()
        gone.set()

        async def ended():
            run = await paying.execution(response.headers["X-Execution-Id"])
            return run["completed_at"] and run

        unwatched = await eventually(ended)
        watched = await paying.execution((await paying.send("POST", path, {}, SSE)).headers["X-Execution-Id"])

    def stored(run):
        nodes = {name: result | {"duration": None} for name, result in run["node_outputs"].items()}
        return run["status"], run["cost"], run["usage"], run["output"], nodes

    assert stored(unwatched) == stored(watched)
    assert stored(unwatched)[:2] == ("completed", 0.02)


async def test_cancel_hangs_up_on_a_streaming_model_and_the_next_tool_never_starts(app, paying, settings):
    async with default_model(settings, "Hi", Turn(repeat("and on "), pause=0.01)) as model:
        run_id = await paying.start(await paying.save(chain(ask("a"), ask("b"), call("tool", "mishap_hold", {}))))
        await eventually(lambda: len(model.requests) == 2)
        await paying.ok("POST", f"/api/workflows/executions/{run_id}/cancel")
        await eventually(lambda: model.requests[1].dropped)
        run = await paying.finished(run_id)
    trace = await paying.trace(run_id)
    assert verify(trace, app.runtime.services.keys).outcome == "execution_cancelled"
    assert (run["status"], run["usage"]["known_cost"]) == ("cancelled", 0.01)
    assert run_id not in held
    assert "tool" not in [event["nodeId"] for event in events_in(trace) if event["type"] == "node_start"]


@pytest.mark.parametrize("fuse", [True, False])
async def test_a_cancel_that_meets_a_time_out_leaves_no_workflow_open_in_temporal(app, settings, fuse):
    await settings(SEALFLOW_SHARE_WORKFLOWS="false")
    racing, dice = load_flow(chain(call("hold", "mishap_hold", {}, timeoutMs=30), settings={"fuse": fuse})), Random(19)

    async def race():
        run_id = await app.start(racing)

        async def has_begun():
            return run_id in held or (await app.get(run_id)).status == "failed"

        await eventually(has_begun)
        await asyncio.sleep(dice.random() * 0.04)
        with suppress(Conflict):
            await app.cancel(run_id)
        workflow = await workflow_of(app, run_id)
        with suppress(WorkflowFailureError):
            await asyncio.wait_for(workflow.result(), 60)
        assert (await workflow.describe()).status != WorkflowExecutionStatus.RUNNING
        assert (await app.get(run_id)).status in ("failed", "cancelled")

    await asyncio.gather(*(race() for _ in range(15)))


async def test_calls_that_overlap_in_a_loop_count_once_in_cost_and_in_the_budget(paying, settings):
    async def run_within(tokens):
        nodes = [ask("once"), node("each", "loop", count=12, concurrency=12), ask("inner"), ask("last")]
        edges, budget = "start>once once>each each>inner each>last@done", {"budget": {"maxTokens": tokens}}
        return await paying.finished(await paying.start(await paying.save(flow(nodes, edges, settings=budget))))

    async with default_model(settings, "Hi"):
        stopped, allowed = await run_within(130), await run_within(131)
    assert (stopped["usage"]["total_tokens"], stopped["cost"]) == (130, 0.13)
    assert "130 of 130 tokens" in stopped["error"]
    assert allowed["status"] == "completed"


async def test_naming_another_tenants_secret_sends_nothing(api, service):
    owner, other = new_tenant(api), new_tenant(api)
    await owner.ok("POST", "/api/admin/workflow-secrets", {"name": "KEY", "value": "the-owners", "scope": "global"})
    document = chain(node("send", "http_request", url=service.url, headers={"X-Key": "{{secret:KEY}}"}))
    theirs = await owner.save(document)
    assert (await other.send("POST", "/api/workflows/test", document)).status == 400
    calling = await other.ok(
        "POST",
        "/api/workflows/test",
        chain(node("it", "sub_workflow", workflowId="{{id}}")) | {"input": {"id": theirs}},
    )
    assert (calling["execution"]["status"], service.requests) == ("failed", [])
    await owner.finished(await owner.start(theirs))
    assert [request.headers["X-Key"] for request in service.requests] == ["the-owners"]
