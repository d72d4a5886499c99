"""Remote agents, against a server that is built on the official A2A SDK."""

import json

import pytest
from aiohttp import web

from sealflow import load_flow
from tests.support.http import stand_in
from tests.support.runs import audited
from tests.support.stand_ins.a2a import shouter


def remote(url, **session):
    connection = {"component_type": "A2AConnectionConfig", "name": "link", "headers": {"X-Team": "blue"}}
    fields = {"agent_url": url, "connection_config": connection, "session_parameters": session}
    return {"component_type": "A2AAgent", "name": "shouter", **fields}


@pytest.mark.parametrize("speaks_0_3", [True, False])
async def test_a_remote_agent_answers_asks_or_fails(app, api, run_flow, speaks_0_3):
    async with shouter(speaks_0_3) as url:
        for text in ("hello", "briefly"):
            assert (await run_flow(remote(url), {"message": text})).output == {"response": text.upper()}
        assert "Lost my voice" in (await run_flow(remote(url), {"message": "fail"})).error
        run = await audited(app, await app.run(load_flow(remote(url)), {"message": "ask"}))
        [asked] = run.of("needs_input")
        path = f"/api/workflows/executions/{run.id}/data-requests/{asked['requestId']}"
        await api.ok("POST", path, {"values": {"message": "this"}})
        assert (asked["description"], (await api.finished(run.id))["output"]) == ("Shout what?", {"response": "THIS"})


async def test_a_busy_task_is_sent_once_and_polled_through_faults(run_flow):
    methods = []

    async def slow(request):
        methods.append((await request.json())["method"])
        assert request.headers["X-Team"] == "blue"
        if len(methods) == 2:
            return web.Response(status=503)
        state = "completed" if len(methods) == 4 else "working"
        task = {"id": "t", "status": {"state": state}, "artifacts": [{"parts": [{"kind": "text", "text": "Done"}]}]}
        return web.json_response({"jsonrpc": "2.0", "result": task})

    async with stand_in(slow) as url:
        assert (await run_flow(remote(url, poll_interval=0.01), {"message": "Go"})).output == {"response": "Done"}
        assert methods == ["message/send"] + ["tasks/get"] * 3
        assert (
            "not finished" in (await run_flow(remote(url, poll_interval=0.01, timeout=0.02), {"message": "Go"})).error
        )


async def test_a_request_is_retried_as_the_connections_policy_says_under_one_message_id(run_flow):
    received = []

    async def busy_at_first(request):
        received.append((await request.json())["params"]["message"]["messageId"])
        answer = {"result": {"kind": "message", "role": "agent", "parts": [{"text": "Here"}]}}
        return web.Response(status=503) if len(received) < 3 else web.json_response(answer)

    async with stand_in(busy_at_first) as url:
        document = remote(url)
        document["connection_config"]["retry_policy"] = {"max_attempts": 2, "initial_retry_delay": 0}
        run = await run_flow(document, {"message": "Anyone?"})
    assert run.output == {"response": "Here"}, run.error
    assert len(received) == 3 and len(set(received)) == 1


@pytest.mark.parametrize(
    "files",
    [
        [{"kind": "file", "file": {"uri": "https://a.example/x"}}, {"file": {"name": "a.pdf", "bytes": "JVBERg=="}}],
        [{"url": "https://a.example/x"}, {"filename": "a.pdf", "raw": "JVBERg=="}],
    ],
    ids=["0.3", "1.0"],
)
async def test_an_artifact_that_is_a_file_is_in_the_answer(run_flow, service, files):
    service.answers({"result": {"id": "t", "status": {"state": "completed"}, "artifacts": [{"parts": files}]}})
    link, stored = (await run_flow(remote(service.url), {"message": "Go"})).output["response"].split("\n")
    assert (link, json.loads(stored)["name"], "fileId" in stored) == ("https://a.example/x", "a.pdf", True)
