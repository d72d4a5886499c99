"""A process that lacks a run's code records decisions, and leaves the run to one that has it."""

import json

from tests.support.flows import call, chain, node
from tests.support.processes import Server, sealflow
from tests.support.runs import events_in, eventually
from tests.support.shared import SHARED, needs_shared

TOOLS = """
from sealflow import tool

@tool
def check_return_eligibility(order_id: str = "") -> str:
    return "eligible"
"""


def written(folder, document):
    (folder / "return_tools.py").write_text(TOOLS)
    (folder / "flow.json").write_text(json.dumps(document))
    return ("run", folder / "flow.json", "--id", "r1"), ("--app", folder / "return_tools.py")


async def events_once(server, run_id, status):
    async def has_it():
        return (await server.api.execution(run_id))["status"] == status

    await eventually(has_it)
    return events_in(await server.api.trace(run_id))


async def test_a_server_restarted_without_its_app_holds_its_runs_until_it_has_it_again(tmp_path):
    document = chain(node("gate", "human_approval", message="Go on?"), call("check", "check_return_eligibility", {}))
    _, (_, app) = written(tmp_path, document)
    async with Server(tmp_path / "data", app) as server:
        saved = await server.api.save(document)
        kept, cancelled = [await server.api.start(saved) for _ in range(2)]
        for run_id in kept, cancelled:
            await events_once(server, run_id, "awaiting_approval")
        server.apps = ()
        await server.restart()
        for run_id in kept, cancelled:
            assert (await sealflow(server.data_dir, "runs", "approve", run_id)).returncode == 0
            stall = (await events_once(server, run_id, "waiting"))[-1]
            assert (stall["type"], stall["needs"]) == ("execution_stalled", "check_return_eligibility")
            assert "needs check_return_eligibility to go on" in (await server.api.execution(run_id))["warning"]
        await server.api.ok("POST", f"/api/workflows/executions/{cancelled}/cancel")
        assert (await server.api.finished(cancelled))["status"] == "cancelled"
        server.apps = (app,)
        await server.restart()
        assert (await server.api.finished(kept))["output"] == "eligible"
        (tmp_path / "trace").write_bytes(await server.api.trace(kept))
        assert (await sealflow(server.data_dir, "verify", "--replay", tmp_path / "trace")).returncode == 0


async def test_a_server_does_not_fail_a_run_whose_tools_it_lacks(tmp_path):
    gate = node("gate", "human_approval", message="Go on?")
    run, app = written(tmp_path, chain(gate, call("check", "check_return_eligibility", {"order_id": "7"})))
    data = tmp_path / "data"
    async with Server(data) as server:
        assert (await sealflow(data, *run, *app)).returncode == 3
        approved = await sealflow(data, "runs", "approve", "r1")
        assert approved.returncode == 0 and b"needs check_return_eligibility" in approved.stderr
        without = await sealflow(data, *run)
        assert without.returncode == 2 and b"--app" in without.stderr
        await events_once(server, "r1", "waiting")
        assert json.loads((await sealflow(data, *run, *app)).stdout) == "eligible"


@needs_shared
async def test_a_function_that_stands_in_for_a_procedure_is_waited_for(tmp_path):
    document = json.loads((SHARED / "seeds/order-support.json").read_text())
    document["$referenced_components"]["return-eligibility-tool"]["requires_confirmation"] = True
    run, app = written(tmp_path, document)
    data, given = tmp_path / "data", json.dumps({"request": "", "request_type": "start_return", "order_id": "7"})
    assert (await sealflow(data, *run, *app, "--input", given)).returncode == 3
    assert b"needs check_return_eligibility" in (await sealflow(data, "runs", "approve", "r1")).stderr
    assert json.loads((await sealflow(data, *run, *app)).stdout) == {"response": "eligible"}
