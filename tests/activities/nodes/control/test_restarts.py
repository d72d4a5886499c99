import asyncio
from collections import Counter

from aiohttp import web

from tests.support.documents.scripts import js
from tests.support.flows import chain, flow, node
from tests.support.http import stand_in
from tests.support.processes import Server, children_of, is_running
from tests.support.runs import events_in, eventually


async def test_a_kill_in_a_fallback_repeats_no_item_and_forgets_no_limit(tmp_path):
    calls, keys = Counter(), set()

    async def handle(request):
        calls[request.path] += 1
        if request.path == "/spare":
            keys.add(request.headers["Idempotency-Key"])
            if calls["/spare"] == 1:
                await asyncio.Event().wait()
        return web.Response(status=500 if request.path == "/1" else 200, text=request.path)

    async with stand_in(handle) as url, Server(tmp_path / "data") as server:
        recovery = {"fallback": {"fallbackNodeId": "spare", "continueOnFailure": True}}
        nodes = [
            node("each", "loop", count=3),
            node("gate", "rate_limiter", key="all", maxCalls=2, windowSeconds=3600, onLimit="drop"),
            node("note", "text", text="Every item is posted, whatever the gate says."),
            node("post", "http_request", method="POST", url=url + "/{{item}}", errorRecovery=recovery),
            node("spare", "http_request", method="POST", url=f"{url}/spare"),
            js("text", "return input.data"),
        ]
        child = await server.api.save(flow(nodes, "start>each each>gate gate>note note>post post>text"))
        run_id = await server.api.start(
            await server.api.save(chain(node("sub", "workflow", workflowId=child)), "outer")
        )
        await eventually(lambda: calls["/spare"])
        children = children_of(server.process.pid)
        await server.restart()
        assert (await server.api.finished(run_id))["status"] == "completed"
        events = [event for event in events_in(await server.api.trace(run_id)) if event["type"] == "node_complete"]
        await eventually(lambda: not any(map(is_running, children)))
    assert (calls, len(keys)) == ({"/0": 1, "/1": 1, "/spare": 2, "/2": 1}, 1)
    assert [event["output"] for event in events if event["nodeId"] == "text"] == ["/0", "/spare", "/2"]
    assert [event["output"]["allowed"] for event in events if event["nodeId"] == "gate"] == [True, True, False]
