import asyncio
import gc
import os
from random import Random
from urllib.parse import urlsplit

import pytest

from sealflow import context, tool
from sealflow.tracing import verify
from tests.support.flows import call, chain
from tests.support.runs import eventually
from tests.support.servers.nginx import nginx
from tests.support.stress.memory import bytes_in_use

SSE = {"Accept": "text/event-stream"}
opened = set()


@tool
async def stream_text() -> str:
    await asyncio.sleep(0.002)
    return "tab\t line\n return\r separator\u2028 陈"


@tool
async def stream_gate() -> None:
    await eventually(lambda: context().run_id in opened)


@tool
async def stream_bulk() -> str:
    return os.urandom(250_000).hex()


async def messages(response):
    """Each SSE message as its fields, or None for a comment."""
    while block := await response.content.readuntil(b"\n\n"):
        yield None if block.startswith(b":") else dict(line.split(b": ", 1) for line in block[:-2].split(b"\n"))


def without_attachments(trace):
    return [line for line in trace.split(b"\n")[:-1] if not line.startswith(b'{"type":"flow"')]


async def test_a_viewer_that_keeps_reconnecting_gets_the_trace_byte_for_byte(api):
    dice = Random(3)
    run_id = await api.start(await api.save(chain(*(call(f"n{index}", "stream_text") for index in range(150)))))
    path, received, connections = f"/api/workflows/executions/{run_id}/stream", [], 0
    while not received or received[-1][b"event"] != b"seal":
        resume = {"Last-Event-ID": received[-1][b"id"].decode()} if received else {}
        connections += 1
        async with api.open("GET", path, headers=SSE | resume) as response:
            async for message in messages(response):
                received += [message] if message else []
                if dice.random() < 0.06:
                    break
    assert connections > 5
    assert [message[b"data"] for message in received] == without_attachments(await api.trace(run_id))
    assert [int(message[b"id"]) for message in received] == list(range(len(received)))
    assert all(b'"type":"%b"' % message[b"event"] in message[b"data"] for message in received)
    assert (await api.send("GET", path, headers=SSE | {"Last-Event-ID": received[-1][b"id"].decode()})).status == 204


async def test_a_captured_ndjson_stream_verifies_as_it_is(api, app):
    flow_id = await api.save(chain(call("a", "stream_text")))
    reply = await api.send("POST", f"/api/workflows/{flow_id}/execute", {}, {"Accept": "*/*"})
    assert reply.headers["Content-Type"] == "application/x-ndjson"
    assert verify(reply.body, app.runtime.services.keys).outcome == "execution_complete"


async def test_a_caller_that_disconnects_stops_nothing(api):
    flow_id = await api.save(chain(call("gate", "stream_gate"), call("after", "stream_text")))
    async with api.open("POST", f"/api/workflows/{flow_id}/execute", {}, SSE) as response:
        assert (await anext(messages(response)))[b"event"] == b"execution_start"
        run_id = response.headers["X-Execution-Id"]
        response.close()
    opened.add(run_id)
    assert (await api.finished(run_id))["completed_nodes"] == 3


async def test_behind_nginx_events_arrive_as_they_happen_and_silence_does_not_end_the_stream(api, settings, tmp_path):
    await settings(SEALFLOW_KEEPALIVE_SECONDS="0.1")
    run_id = await api.start(await api.save(chain(call("gate", "stream_gate"))))
    received, keep_alives = [], 0
    async with (
        nginx(tmp_path, f"location / {{ proxy_pass {api.url}; proxy_read_timeout 3s; }}") as port,
        api.acting(url=f"http://127.0.0.1:{port}").open(
            "GET", f"/api/workflows/executions/{run_id}/stream", headers=SSE
        ) as response,
    ):
        async for message in messages(response):
            received += [message[b"data"]] if message else []
            keep_alives += message is None
            if keep_alives == 35:
                opened.add(run_id)
    assert keep_alives >= 35
    assert received == without_attachments(await api.trace(run_id))


async def test_a_stalled_viewer_slows_no_run_and_holds_little_memory(app, api):
    nodes = [call("gate", "stream_gate"), *(call(f"n{index}", "stream_bulk", {}) for index in range(80))]
    run_id = await api.start(await api.save(chain(*nodes)))
    address = urlsplit(api.url)
    request = (
        f"GET /api/workflows/executions/{run_id}/stream HTTP/1.0\r\n"
        f"Authorization: Bearer {api.token}\r\nX-Tenant-Id: default\r\n\r\n"
    )
    reader, writer = await asyncio.open_connection(address.hostname, address.port)
    writer.write(request.encode())
    await reader.readuntil(b"\r\n\r\n")
    opened.add(run_id)
    async with api.open("GET", f"/api/workflows/executions/{run_id}/stream") as response:
        size = sum([len(piece) async for piece in response.content.iter_any()])
    del response
    assert size > 40_000_000
    await (await app.runtime.worker()).client.get_workflow_handle(f"default/{run_id}").result()
    gc.collect()
    while_stalled = bytes_in_use()
    rest = await reader.read()
    assert len(rest) >= size
    assert b'{"type":"seal"' in rest[-1000:]
    del rest
    gc.collect()
    assert while_stalled - bytes_in_use() < size / 4
    writer.close()


@pytest.mark.parametrize("last_seen", ["-1", "x", "9" * 30])
async def test_a_last_event_id_that_is_no_seq_is_refused(api, last_seen):
    run_id = await api.start(await api.save(chain()))
    reply = await api.send("GET", f"/api/workflows/executions/{run_id}/stream", headers={"Last-Event-ID": last_seen})
    assert reply.status == 400
