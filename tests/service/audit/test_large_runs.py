"""A large run is read in bounded memory, and erased in bounded commits."""

import asyncio
import io
import os

import pytest

from sealflow import load_flow, tool
from sealflow.flows.values import decode, encode
from sealflow.service.api.responses import Reply
from sealflow.service.audit import erasure, traces
from sealflow.service.audit.spilling import Spill
from sealflow.store.db.database import Outage
from sealflow.store.files.contents import PIECE_BYTES, Files, delete_removed_pieces, remove_file
from sealflow.tracing import verify
from tests.support.flows import call, chain, flow, node
from tests.support.runs import events_in
from tests.support.stress.forgery import KEYS
from tests.support.stress.memory import bytes_in_use

NAME = "Wilhelmina Oakes"


@tool
async def bulky(size: int, named: bool = False) -> dict:
    return {"text": os.urandom(size // 2).hex(), "name": NAME if named else None}


async def stored(app, document):
    return await app.runtime.services.runs.get("default", (await app.run(load_flow(document))).id)


async def test_a_summary_of_a_large_run_holds_none_of_its_outputs_and_sends_them_all(app, api):
    run = await stored(app, chain(*(call(f"n{n}", "bulky", {"size": 100_000}) for n in range(200))))
    await traces.summary_of(app.runtime.services, run)  # The store's caches fill.
    before = bytes_in_use()
    summary = await traces.summary_of(app.runtime.services, run)
    reply = Reply(summary)
    assert bytes_in_use() - before < 10_000_000

    outputs = {
        event["nodeId"]: event["output"] for event in events_in(await api.trace(run.id))[:-1] if "output" in event
    }
    sent = await api.execution(run.id)
    assert sent == decode(reply.body) == decode(encode(summary))
    assert {name: result["output"] for name, result in sent["node_outputs"].items()} == outputs
    assert sent["node_outputs"]["n20"]["input"] == outputs["n19"]
    assert sent["node_outputs"]["n199"]["omitted"] == ["input"]


@pytest.mark.parametrize("disk", ["free", "full"])
async def test_spilling_changes_no_summary(app, monkeypatch, disk):
    nodes = [call("big", "bulky", {"size": 1_100_000}), call("small", "bulky", {"size": 200})]
    nodes += [node("each", "loop", count=3), call("inner", "bulky", {"size": 200}), node("end", "end")]
    run = await stored(app, flow(nodes, "start>big big>small small>each each>inner each>end@done"))
    monkeypatch.setattr(traces, "Spill", lambda: None)
    whole = encode(await traces.summary_of(app.runtime.services, run))
    monkeypatch.setattr(traces, "Spill", lambda: Spill(0))
    if disk == "full":
        monkeypatch.setattr("sealflow.service.audit.spilling.TemporaryFile", lambda **_: io.FileIO("/dev/full", "w"))
    assert Reply(await traces.summary_of(app.runtime.services, run)).body == whole


async def test_no_keep_alive_comes_inside_a_large_event(app, api, settings):
    await settings(SEALFLOW_KEEPALIVE_SECONDS="0.001")
    run = await stored(app, chain(call("big", "bulky", {"size": 6_000_000})))
    streamed = await api.send("GET", f"/api/workflows/executions/{run.id}/stream")
    assert [line for line in streamed.body.split(b"\n") if line] == (await api.trace(run.id)).split(b"\n")[1:-1]


async def test_an_erasure_takes_several_commits_and_the_next_finishes_one_that_was_interrupted(app, api, monkeypatch):
    later = (call(f"n{n}", "bulky", {"size": 600_000}) for n in range(5))
    run = await stored(app, chain(call("first", "bulky", {"size": 600_000, "named": True}), *later))
    rewrite, sizes, disk_fills = erasure.rewrite_journal, [], True

    def measured(run, changes, transaction):
        if sizes and disk_fills:
            raise Outage("the disk is full")
        sizes.append(sum(len(chunk.lines) for chunk, _ in changes))
        rewrite(run, changes, transaction)

    monkeypatch.setattr(erasure, "rewrite_journal", measured)
    path = f"/api/workflows/executions/{run.id}"
    assert (await api.send("POST", f"{path}/erase", {"containing": [NAME]})).status == 503
    half = await api.trace(run.id)
    assert NAME.encode() not in half and len(half) > 1_000_000
    assert await app.runtime.services.database.read("SELECT count(*) FROM erased_events") == [(1,)]
    assert (await api.send("POST", f"{path}/fork", {"nodeId": "n4"})).status == 409

    disk_fills = False
    await api.ok("POST", f"{path}/erase", {"containing": [NAME]})
    verify(trace := await api.trace(run.id), KEYS, allow_redacted=True)
    assert len(trace) < 100_000 and max(sizes) < 2_500_000


async def test_a_large_file_goes_in_several_commits_and_spares_one_that_is_stored_again_meanwhile(app, api):
    database, content = app.runtime.services.database, os.urandom(10 * PIECE_BYTES)
    files = Files(database, "default")
    first = await files.put(io.BytesIO(content), "first", "text/plain", {})

    def remove(transaction):
        remove_file("default", first.file_id, transaction)
        return transaction.execute("SELECT count(*) FROM file_pieces")

    assert await database.write(remove) == [(6,)]
    assert await files.page(10, 0) == ([], 0)

    again, _ = await asyncio.gather(
        files.put(io.BytesIO(content), "again", "text/plain", {}), delete_removed_pieces(database, "default")
    )
    assert (await api.send("GET", f"/api/files/{again.file_id}/content")).body == content
    await api.ok("DELETE", f"/api/files/{again.file_id}")
    assert await database.read("SELECT (SELECT count(*) FROM files), count(*) FROM file_pieces") == [(0, 0)]
