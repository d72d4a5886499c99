"""Tools that have a process of their own."""

import pytest

from sealflow import load_flow, tool
from tests.support.flows import call, chain
from tests.support.processes import is_running
from tests.support.runs import eventually, sealed_run
from tests.support.stress.unruly_app import noted


@pytest.fixture
def log(tmp_path):
    return str(tmp_path / "log")


def isolated(log, does, **data):
    return chain(call("it", "unruly_isolated", {"log": log, "does": does, "order": {"cents": 4}}, **data))


@pytest.mark.slow
async def test_it_is_called_as_any_other_tool_is(run_flow, log):
    run = await run_flow(isolated(log, "its work"))
    assert (run.output["order"]["cents"], run.output["run"], len(run.output["large"])) == (5, run.id, 300_000)
    assert run.output["order"]["token"].startswith("[secret:")


@pytest.mark.slow
async def test_the_start_of_its_process_is_not_its_time(run_flow, log):
    assert (await run_flow(isolated(log, "its work", timeoutMs=400))).status == "completed"


@pytest.mark.slow
async def test_its_failures_and_its_death_fail_only_its_node(run_flow, log):
    async def failure(does, **data):
        run = await run_flow(isolated(log, does, retryPolicy={"maxRetries": 1, "delayMs": 1}, **data))
        return run.of("node_error")[0]

    crashed, left, refused = await failure("crash"), await failure("exit"), await failure("refuse", atMostOnce=True)
    assert (crashed["reason"], crashed["attempts"]) == ("process_died", 1) and "Segmentation" in crashed["error"]
    assert "exit status 0" in left["error"]
    assert (refused["error"], refused["status"], refused["attempts"]) == ("declined", 402, 2)
    assert "in unruly_isolated" in (await failure("lose the reply"))["stack"]
    assert "cannot leave its process" in (await failure("return a lambda"))["error"]
    for does in ("crash", "lose the reply"):
        assert (await failure(does, atMostOnce=True))["reason"] == "outcome_unknown"


@pytest.mark.slow
async def test_a_time_out_and_a_cancel_really_stop_it_and_what_it_started(app, run_flow, log):
    running = await app.start(load_flow(isolated(log, "hang")))
    await eventually(lambda: len(noted(log)) == 2)
    await app.cancel(running)
    assert (await sealed_run(app, running)).status == "cancelled"
    assert not is_running(int(noted(log)[0]))
    run = await run_flow(isolated(log, "hang", timeoutMs=300))
    assert run.of("node_error")[0]["reason"] == "timeout"
    await eventually(lambda: not any(is_running(int(pid)) for pid in noted(log)))


@pytest.mark.slow
async def test_one_that_cannot_be_imported_says_so(run_flow):
    @tool(isolated=True)
    def isolated_closure() -> int:
        return 1

    assert "define it at the top of a module" in (await run_flow(chain(call("it", "isolated_closure", {})))).error
