import asyncio
import json
import os
import shutil
import signal
import sqlite3
import subprocess
from collections import Counter
from contextlib import closing

import pytest

from sealflow.tracing import SigningKeys, verify
from tests.support.flows import call, chain, flow, node
from tests.support.processes import COMMAND, SIGNING_SECRET, environment
from tests.support.runs import events_in, eventually
from tests.support.stress.chaos import APP, crash_server, effects_in, run_chaos


def calls_by_node(folder):
    return Counter(node_id for _, node_id, _, _ in effects_in(folder))


def let_through(folder):
    (folder / "effects.go").touch()


async def checked_events(server, run_id):
    await server.api.finished(run_id)
    trace = await server.api.trace(run_id)
    verify(trace, SigningKeys(SIGNING_SECRET))
    return events_in(trace)


async def test_every_accepted_run_finishes_through_kills_and_no_finished_node_runs_again(tmp_path):
    assert (await run_chaos(tmp_path, kills=6, seed=7)).runs >= 6


async def test_killing_only_temporal_repeats_no_effect(tmp_path):
    report = await run_chaos(tmp_path, kills=3, seed=8, victims=["temporal"])
    assert report.runs >= 3
    assert report.repeated_attempts == 0


async def test_a_call_in_flight_is_repeated_with_its_key_unless_it_is_at_most_once(tmp_path):
    nodes = [call("a", "effect"), call("b", "gated"), call("once", "gated", atMostOnce=True), call("c", "effect", {})]
    async with crash_server(tmp_path) as server:
        run_id = await server.api.start(await server.api.save(flow(nodes, "start>a a>b b>c a>once")))
        await eventually(lambda: len(effects_in(tmp_path)) == 3)
        server.kill()
        let_through(tmp_path)
        await server.start()
        events = await checked_events(server, run_id)
    assert calls_by_node(tmp_path) == {"a": 1, "b": 2, "once": 1, "c": 1}
    assert len({key for _, node_id, key, _ in effects_in(tmp_path) if node_id == "b"}) == 1
    of_b = [event["type"] for event in events if event.get("nodeId") == "b"]
    assert of_b == ["node_start", "effect_requested", "node_retry", "node_resume", "effect_requested", "node_complete"]
    assert events[-1]["error"].startswith("outcome unknown")


@pytest.mark.parametrize("fuse", [True, False])
async def test_a_blocked_event_loop_repeats_no_effect(tmp_path, fuse):
    nodes = [
        call("slow", "gated"),
        call("first", "effect", {"seconds": 1.5}),
        call("block", "block_the_loop", {"seconds": 5}),
    ]
    async with crash_server(tmp_path) as server:
        document = flow(nodes, "start>slow start>first first>block", settings={"fuse": fuse})
        run_id = await server.api.start(await server.api.save(document))
        await eventually(lambda: "block" in calls_by_node(tmp_path))
        await server.api.execution(run_id)
        await asyncio.sleep(1)  # Time for Temporal to retry the activities that it gave up on.
        let_through(tmp_path)
        assert (await checked_events(server, run_id))[-1]["type"] == "execution_complete"
    assert calls_by_node(tmp_path) == {"slow": 1, "first": 1, "block": 1}


async def test_a_run_is_rebuilt_from_its_journal_when_temporal_has_lost_it(tmp_path):
    document = chain(call("a", "effect"), node("nap", "wait", duration=3), call("b", "effect", {}))
    async with crash_server(tmp_path) as server:
        run_id = await server.api.start(await server.api.save(document))

        async def waiting():
            return (await server.api.execution(run_id))["status"] in ("waiting", "completed")

        await eventually(waiting)
        server.kill_temporal()
        server.kill()
        shutil.rmtree(tmp_path / "data" / "temporal")
        await server.start()
        events = await checked_events(server, run_id)
    assert [event["type"] for event in events].count("wait_start") == 1
    assert events[-1]["type"] == "execution_complete"
    assert calls_by_node(tmp_path)["a"] == 1


async def test_a_frozen_worker_is_replaced_and_cannot_record_its_result_when_it_thaws(tmp_path):
    flow_file = tmp_path / "flow.json"
    flow_file.write_text(json.dumps(chain(call("a", "gated"), call("b", "effect", {}))))
    async with crash_server(tmp_path) as server:
        settings = environment(server.data_dir, **server.settings, SEALFLOW_LEASE_SECONDS="2")
        command = [*COMMAND, "run", flow_file, "--app", APP, "--id", "frozen"]
        with subprocess.Popen(command, env=settings, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as runner:
            try:
                await eventually(lambda: effects_in(tmp_path))
                await freeze_between_commits(runner.pid, server.data_dir)
                let_through(tmp_path)
                events = await checked_events(server, "frozen")
            finally:
                os.kill(runner.pid, signal.SIGCONT)
            output, _ = await asyncio.to_thread(runner.communicate)
        assert events == await checked_events(server, "frozen")
    assert (runner.returncode, json.loads(output)) == (0, {"n": 1})
    assert calls_by_node(tmp_path) == {"a": 2, "b": 1}


async def freeze_between_commits(pid, data_dir):
    """A process that is frozen inside a commit holds SQLite's one write lock, and so stops everyone."""
    with closing(sqlite3.connect(data_dir / "sealflow.db", timeout=60)) as database:
        database.execute("BEGIN IMMEDIATE")
        os.kill(pid, signal.SIGSTOP)
        await asyncio.sleep(0.1)
