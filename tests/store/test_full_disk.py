"""A full disk makes runs wait, whichever node was writing, and shows in readiness."""

import asyncio
import errno
import traceback
from pathlib import Path

import pytest

from sealflow.activities.node_api.temporary_files import temporary_file
from sealflow.flows.errors import Unavailable
from sealflow.store.db import database as base
from tests.support.flows import chain, node
from tests.support.runs import eventually
from tests.support.stand_ins.models import default_model


def overfill(database):
    """A write that the database itself refuses, with the error that it gives for a full disk."""

    def write(transaction):
        if database.dialect == "postgresql":
            return transaction.execute("DO $$ BEGIN RAISE disk_full; END $$")
        [(most,)] = transaction.execute("PRAGMA max_page_count")
        transaction.execute("PRAGMA max_page_count=1")
        try:
            transaction.execute("INSERT INTO journal VALUES (0, 0, 0, x'00', zeroblob(20000000))")
        finally:
            transaction.execute(f"PRAGMA max_page_count={most}")

    return write


def refuse_each_write_once(database, monkeypatch):
    """The disk is full for the first write from each place in a run's work. Returns the files that were refused."""
    enqueue, seen, refused = database._enqueue, set(), set()

    def full_at_first(work, *rest):
        stack = tuple((frame.filename, frame.lineno) for frame in traceback.extract_stack())
        folders = {part for name, _ in stack for part in Path(name).parts}
        if work and stack not in seen and "activities" in folders and "service" not in folders:
            seen.add(stack)
            refused.update(Path(name).stem for name, _ in stack)
            work = overfill(database)
        return enqueue(work, *rest)

    monkeypatch.setattr(database, "_enqueue", full_at_first)
    return refused


BREAKER = {"circuitBreaker": {"failureThreshold": 2}, "fallback": {"fallbackValue": 1, "continueOnFailure": True}}
WRITERS = {
    "dedup": node("it", "dedup", key="k", scope="global"),
    "rate_windows": node("it", "rate_limiter", key="k", maxCalls=1),
    "memories": node("it", "conversation_memory", operation="write", memoryId="m", content="Likes tea"),
    "contents": node("it", "save_file", content="Our terms", filename="terms.txt"),
    "sources": node("it", "knowledge_ingest", collection="help", content="Refunds take a week."),
    "circuits": node("it", "code", code="throw 'down'", errorRecovery=BREAKER),
    "budgets": node("it", "llm_completion", prompt="Hi"),
}


@pytest.mark.slow
async def test_every_node_that_writes_waits_out_a_full_disk(app, run_flow, settings, monkeypatch):
    async with default_model(settings, "Hello") as model:
        refused = refuse_each_write_once(app.runtime.services.database, monkeypatch)
        flows = [chain(writer, settings={"budget": {"maxTokens": 100_000}}) for writer in WRITERS.values()]
        runs = await asyncio.gather(*(run_flow(flow, {}) for flow in flows))
    assert [(run.status, run.error, run.of("node_retry")) for run in runs] == [("completed", None, [])] * len(runs)
    # A memory and a circuit are written in the journal's own commit.
    assert refused >= WRITERS.keys() - {"memories", "circuits"} | {"writer"}
    assert len(model.requests) == 1


async def test_readiness_says_that_commits_are_refused_and_recovers_by_itself(app, api, monkeypatch):
    async def is_ready():
        return (await api.send("GET", "/health/ready")).status == 200

    database = app.runtime.services.database
    await eventually(is_ready)
    monkeypatch.setattr(base, "_REFUSING_SECONDS", 3600)
    with pytest.raises(Unavailable, match="full"):
        await database.write(overfill(database))
    await database.execute("DELETE FROM knocks")  # A nearly full disk still takes a small commit.
    reply = await api.send("GET", "/health/ready")
    assert (reply.status, reply.json["database"], "refuses commits" in reply.json["error"]) == (503, False, True)
    monkeypatch.setattr(base, "_REFUSING_SECONDS", 0.05)
    with pytest.raises(Unavailable):
        await database.write(overfill(database))
    await eventually(is_ready)


async def test_a_node_waits_for_room_for_a_temporary_file_and_a_request_is_refused():
    tried = []

    async def fill(path):
        tried.append(path)
        if len(tried) < 3:
            raise OSError(errno.ENOSPC, "No space left on device")
        path.write_text("whole")

    async def read():
        async with temporary_file(fill) as path:
            return path.read_text(), [one.exists() for one in tried]

    async def in_a_node():
        base.RETRY_ON_OUTAGE.set(True)
        return await read()

    with pytest.raises(Unavailable, match="no room"):
        await read()
    assert await asyncio.create_task(in_a_node()) == ("whole", [False, False, True])
    assert not tried[-1].exists()
