"""The reconciler sends no wake to a workflow that is at work."""

import asyncio

from sealflow import load_flow, tool
from sealflow.service.temporal import busy_workflows
from sealflow.service.temporal.busy_workflows import BusyWorkflows
from tests.support.flows import call, chain, node
from tests.support.runs import eventually, sealed_run

began = set()


@tool
async def busy_for_ever(name: str) -> None:
    began.add(name)
    await asyncio.Event().wait()


class Watcher:
    """The lease of another process, which sees these workers alive."""

    worker = "watcher"

    def __init__(self, *living):
        self.living = living

    async def alive(self):
        return dict.fromkeys(self.living)


async def test_the_step_of_a_worker_that_seems_dead_is_delivered_again_and_repeats_nothing(app):
    name = f"{id(app)} again"
    run_id = await app.start(load_flow(chain(call("it", "busy_for_ever", {"name": name}), settings={"fuse": False})))
    await eventually(lambda: name in began)
    worker = await app.runtime.worker()
    handle = worker.client.get_workflow_handle(f"default/{run_id}")

    async def attempt():
        return max((one.attempt for one in (await handle.describe()).raw_description.pending_activities), default=0)

    await BusyWorkflows(worker.client, Watcher(worker.lease.worker)).needs_wake(handle.id)
    assert await attempt() == 1
    await BusyWorkflows(worker.client, Watcher()).needs_wake(handle.id)
    assert await attempt() == 2
    await app.cancel(run_id)
    assert not (await sealed_run(app, run_id)).of("node_resume")


async def test_a_workflow_at_work_is_woken_only_after_a_lost_worker_or_a_long_time(app, monkeypatch):
    monkeypatch.setattr(busy_workflows, "_TRUSTED_SECONDS", 3600)
    name = str(id(app))
    run_id = await app.start(load_flow(chain(call("it", "busy_for_ever", {"name": name}), settings={"fuse": False})))
    await eventually(lambda: name in began)
    worker, workflow = await app.runtime.worker(), f"default/{run_id}"
    busy = BusyWorkflows(worker.client, Watcher(worker.lease.worker))
    for alive, wakes in (("ab", [False, False]), ("abc", [False, False]), ("ac", [True, False])):
        busy.note_alive(alive)
        assert [await busy.needs_wake(workflow) for _ in range(2)] == wakes
    monkeypatch.setattr(busy_workflows, "_TRUSTED_SECONDS", 0)
    assert await busy.needs_wake(workflow)
    await app.cancel(run_id)


async def test_a_workflow_that_is_idle_ended_or_missing_is_woken(app, monkeypatch):
    monkeypatch.setattr(busy_workflows, "_TRUSTED_SECONDS", 3600)
    busy = BusyWorkflows((await app.runtime.worker()).client, Watcher())
    idle = await app.run(load_flow(chain(node("gate", "human_approval", message="Pay?"))))
    ended = await app.run(load_flow(chain()))
    for run_id in (idle.id, ended.id, "missing"):
        await eventually(lambda run_id=run_id: busy.needs_wake(f"default/{run_id}"))
