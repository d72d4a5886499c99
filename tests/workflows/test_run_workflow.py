import asyncio
import json
import os
from pathlib import Path

import pytest
from temporalio.bridge.worker import Worker as BridgeWorker
from temporalio.client import WorkflowFailureError, WorkflowHistory
from temporalio.worker import Replayer

from sealflow import Sealflow, load_flow, tool
from sealflow.flows.errors import SealflowError
from sealflow.service.temporal import embedded as embedded_temporal
from sealflow.service.temporal.embedded import EmbeddedTemporal
from sealflow.settings.config import Config
from sealflow.workflows.payloads import CONVERTER
from sealflow.workflows.run_workflow import WAKE_SIGNAL, RunWorkflow
from tests.support.flows import call, chain, flow, node
from tests.support.runs import audited, eventually, run_to_end

HISTORIES = Path(__file__).with_name("histories")
release = asyncio.Event()


@tool
async def history_repeat(text: str, times: int) -> str:
    return text * times


@tool
async def history_length(text: str) -> int:
    return len(text)


@tool
async def history_fail(text: str):
    raise ValueError(text)


@tool
async def history_hold() -> str:
    await release.wait()
    return "released"


async def handle_of(app, run_id):
    return (await app.runtime.worker()).client.get_workflow_handle(f"default/{run_id}")


@pytest.mark.parametrize("fuse", [True, False])
async def test_ten_mebibytes_pass_between_nodes_and_temporal_sees_none_of_it(app, run_flow, fuse):
    nodes = [
        call("make", "history_repeat", {"text": "{{input.text}}", "times": 2**20}),
        call("measure", "history_length"),
        call("complain", "history_fail", {"text": "{{trigger.text}}"}),
    ]
    run = await run_flow(chain(*nodes, name="large", settings={"fuse": fuse}), {"text": "PRIVATE-10"})
    assert (run.output_of("measure"), run.error) == (10 * 2**20, "ValueError: PRIVATE-10")
    handle = await handle_of(app, run.id)
    with pytest.raises(WorkflowFailureError):
        await handle.result()
    events = (await handle.fetch_history()).events
    history = b"".join(event.SerializeToString() for event in events)
    assert run.id.encode() in history
    assert b"PRIVATE" not in history
    assert str(10 * 2**20).encode() not in history
    assert events[0].workflow_execution_started_event_attributes.workflow_type.name == "large"
    named = [event.activity_task_scheduled_event_attributes.activity_type.name for event in events]
    named = [name for name in named if name]
    # A fused run begins in a local activity, and on a slow machine is handed to one regular one.
    assert (len(named) <= 1 and "start" not in named) if fuse else named == ["start", "make", "measure", "complain"]


async def test_a_forged_signal_decides_nothing(app):
    run_id = await app.start(load_flow(chain(node("nap", "wait", duration=1, unit="days"))))

    async def waiting():
        return (await app.get(run_id)).status == "waiting"

    await eventually(waiting)
    before = (await audited(app, await app.get(run_id))).events
    handle = await handle_of(app, run_id)
    await handle.signal(WAKE_SIGNAL)

    async def has_asked_again():
        events = (await handle.fetch_history()).events
        return sum(event.HasField("timer_started_event_attributes") for event in events) > 1

    await eventually(has_asked_again)
    assert (await audited(app, await app.get(run_id))).events == before
    await app.cancel(run_id)
    assert await handle.result() == "cancelled"


@pytest.mark.parametrize("how", ["terminate", "cancel"])
async def test_a_waiting_run_whose_workflow_is_ended_by_hand_is_sealed_as_cancelled(app, how):
    run_id = await app.start(load_flow(chain(node("nap", "wait", duration=1, unit="days"))))
    handle = await handle_of(app, run_id)

    async def at_rest():
        return (await app.get(run_id)).status == "waiting" and await (await handle.describe()).memo_value("seq", 0)

    await eventually(at_rest)
    await getattr(handle, how)()
    run = await audited(app, await app.wait(run_id))
    assert (run.status, run.events[-1]["error"]) == ("cancelled", "its workflow was ended in Temporal")


async def test_a_long_run_continues_as_new_without_disturbing_a_running_node(tmp_path, monkeypatch):
    monkeypatch.setitem(embedded_temporal.TUNING, "limit.historyCount.suggestContinueAsNew", "40")
    release.clear()
    steps = [call(f"n{index}", "history_length", {"text": "x"}) for index in range(30)]
    document = chain(*steps, settings={"fuse": False})
    document["nodes"].append(call("hold", "history_hold"))
    document["edges"].append({"source": "start", "target": "hold"})
    async with Sealflow(tmp_path / "data") as app:
        run_id = await app.start(load_flow(document))
        async for event in app.events(run_id):
            if (event["type"], event.get("nodeId")) == ("node_complete", "n29"):
                release.set()
        run = await audited(app, await app.get(run_id))
        handle = await handle_of(app, run_id)
        assert await handle.result() == "completed"
        history = (await handle.fetch_history()).events
    assert history[0].workflow_execution_started_event_attributes.continued_execution_run_id
    assert run.output == {"n29": 1, "hold": "released"}
    assert not run.of("node_retry")


async def test_a_run_goes_on_when_temporal_ends_its_workflow_for_a_long_history(tmp_path, monkeypatch):
    monkeypatch.setitem(embedded_temporal.TUNING, "limit.historyCount.error", "50")
    steps = [call(f"n{index}", "history_length", {"text": "x"}) for index in range(10)]
    async with Sealflow(tmp_path / "data") as app:
        run = await run_to_end(app, chain(*steps, settings={"fuse": False}))
        first = (await (await handle_of(app, run.id)).fetch_history()).events[0]
        assert json.loads(first.workflow_execution_started_event_attributes.input.payloads[0].data)["ask"]
    assert (run.status, len(run.of("node_complete"))) == ("completed", 11)


async def test_names_of_any_length_and_script_fit_temporals_limits(tmp_path, monkeypatch):
    monkeypatch.setitem(embedded_temporal.TUNING, "limit.maxIDLength", "255")
    monkeypatch.setitem(embedded_temporal.TUNING, "limit.blobSize.error", "1000")
    document = chain(call("節" * 500, "history_length", {"text": "x"}), name="流" * 100, settings={"fuse": False})
    async with Sealflow(tmp_path / "data", tenant="t" * 128) as app:
        assert (await run_to_end(app, document, id="r" * 126)).output == 1
        with pytest.raises(SealflowError, match="254 characters"):
            await app.start(load_flow(document), id="r" * 127)


async def test_a_worker_that_the_sdk_has_ended_is_made_again(tmp_path, monkeypatch):
    poll, refusals = BridgeWorker.poll_activity_task, [RuntimeError("Poll failure: permission denied")]

    async def refused_once(worker):
        if refusals:
            raise refusals.pop()
        return await poll(worker)

    monkeypatch.setattr(BridgeWorker, "poll_activity_task", refused_once)
    async with Sealflow(tmp_path / "data") as app:
        assert (await run_to_end(app, chain(call("a", "history_length", {"text": "abc"})))).output == 3
    assert not refusals


async def test_an_outside_temporal_with_default_settings_works_too(tmp_path, monkeypatch):
    monkeypatch.setattr(embedded_temporal, "TUNING", {})
    elsewhere = Config.load(tmp_path / "elsewhere")
    elsewhere.make_data_dir()
    server = EmbeddedTemporal(elsewhere)
    try:
        async with Sealflow(tmp_path / "data", settings={"SEALFLOW_TEMPORAL_ADDRESS": await server.start()}) as app:
            for fuse in (True, False):
                document = chain(call("a", "history_length", {"text": "abc"}), settings={"fuse": fuse})
                assert (await run_to_end(app, document)).output == 3
    finally:
        await server.stop()
    assert not (tmp_path / "data" / "temporal").exists()


async def test_histories_of_released_workflows_still_replay(app):
    if os.environ.get("RECORD_HISTORIES"):
        await record_histories(app)
    saved = sorted(HISTORIES.glob("*.json"))
    assert saved
    for path in saved:
        history = WorkflowHistory.from_json(path.stem, path.read_text())
        await Replayer(workflows=[RunWorkflow], data_converter=CONVERTER, debug_mode=True).replay_workflow(history)


async def record_histories(app):
    """Adds the histories that are missing. One that was released is never recorded again."""
    nodes = [call("a", "history_length", {"text": "x"}), node("nap", "wait", duration=1.2), node("both", "merge")]
    for name, fuse in (("fused", True), ("unfused", False)):
        if not (HISTORIES / f"{name}.json").exists():
            run = await app.run(load_flow(flow(nodes, "start>a start>nap a>both nap>both", settings={"fuse": fuse})))
            handle = await handle_of(app, run.id)
            await handle.result()
            history = json.loads((await handle.fetch_history()).to_json())
            (HISTORIES / f"{name}.json").write_text(json.dumps(history).replace(os.uname().nodename, "host"))
