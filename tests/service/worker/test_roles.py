"""API processes and workers apart, on one database."""

import asyncio

import pytest

from sealflow import Sealflow, load_flow
from sealflow.service.temporal.dispatcher import Dispatcher
from tests.support.flows import call, chain, node
from tests.support.processes import SETTINGS, WorkerProcess
from tests.support.runs import events_in, eventually
from tests.support.stress.chaos import APP, crash_server, effects_in


@pytest.fixture
async def front(tmp_path, database):
    """An API process that runs no nodes."""
    async with crash_server(tmp_path, options=["--no-worker"], **database()) as server:
        yield server


def worker_for(front, *options):
    return WorkerProcess(front.data_dir, "--app", APP, *options, **front.settings)


async def workers_of(front, run_id):
    assert (await front.api.finished(run_id))["status"] == "completed"
    events = events_in(await front.api.trace(run_id))
    return [(event["nodeId"], event["worker"]) for event in events if "worker" in event]


async def test_a_node_runs_only_on_a_worker_of_its_task_queue(front):
    document = chain(call("a", "effect"), call("b", "effect", taskQueue="vault"), call("c", "effect"))
    run_id = await front.api.start(await front.api.save(document))
    assert (await front.api.execution(run_id))["status"] == "pending"
    async with worker_for(front) as main, worker_for(front, "--queue", "vault") as special:
        assert await workers_of(front, run_id) == [
            ("start", main.id),
            ("a", main.id),
            ("b", special.id),
            ("c", main.id),
        ]


async def test_a_worker_that_is_told_to_stop_finishes_its_node_and_another_carries_on(front, tmp_path):
    async with worker_for(front) as old:
        run_id = await front.api.start(await front.api.save(chain(call("a", "gated"), call("b", "effect", {}))))
        await eventually(lambda: effects_in(tmp_path))
        old.process.terminate()
        async with worker_for(front) as new:
            assert old.process.poll() is None
            (tmp_path / "effects.go").touch()
            assert await asyncio.to_thread(old.process.wait) == 0
            assert await workers_of(front, run_id) == [("start", old.id), ("a", old.id), ("b", new.id)]
    assert [effect[1] for effect in effects_in(tmp_path)] == ["a", "b"]


async def test_another_process_can_cancel_a_run_that_commits_without_pause(front, tmp_path):
    document = chain(call("a", "effect"), node("again", "condition", condition="true"))
    document["edges"].append({"source": "again", "target": "a", "sourceHandle": "true"})
    async with worker_for(front):
        run_id = await front.api.start(await front.api.save(document))
        await eventually(lambda: len(effects_in(tmp_path)) > 300)
        await front.api.ok("POST", f"/api/workflows/executions/{run_id}/cancel")
        assert (await front.api.finished(run_id))["status"] == "cancelled"
    events = events_in(await front.api.trace(run_id))
    starts = [event for event in events if (event["type"], event.get("nodeId")) == ("node_start", "a")]
    assert len(starts) - 1 <= len(effects_in(tmp_path)) <= len(starts)
    assert len({effect[2] for effect in effects_in(tmp_path)}) == len(effects_in(tmp_path))


async def test_a_decision_in_one_process_wakes_the_run_in_another_without_the_reconciler(
    tmp_path, database, monkeypatch
):
    monkeypatch.setattr(Dispatcher, "reconcile", lambda self: asyncio.sleep(0))
    shared = SETTINGS | database()
    async with (
        Sealflow(tmp_path / "data", resume_all=True, settings=shared),
        Sealflow(tmp_path / "data", resume_all=True, settings=shared | {"SEALFLOW_QUEUES": "none"}) as front,
    ):
        waiting = await front.run(load_flow(chain(node("gate", "human_approval", message="Go on?"))))
        assert waiting.status == "awaiting_approval"
        await front.cancel(waiting.id)
        assert (await asyncio.wait_for(front.wait(waiting.id), 60)).status == "cancelled"
