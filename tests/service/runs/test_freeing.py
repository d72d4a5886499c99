"""A run's state is freed by reference counting, so sealflow has no need to tune its host's garbage collector."""

from contextlib import suppress

import pytest

from sealflow import NodeContext, load_flow, tool
from sealflow.flows.scheduler.router import Router
from sealflow.flows.scheduler.run_state import RunState
from sealflow.flows.scheduler.state import Activation, Scope, Unit
from tests.support.flows import call, chain, flow, node
from tests.support.runs import eventually
from tests.support.stress.cycles import without_collector

RETRY = {"retryPolicy": {"maxRetries": 1, "delayMs": 1}}


@tool
async def freeing_work(fails: bool = False) -> str:
    if fails:
        raise RuntimeError("no")
    return "done"


def loop(arguments, **policy):
    nodes = [node("each", "loop", count=3, **policy), call("work", "freeing_work", arguments)]
    return flow(nodes, "start>each each>work@item")


FLOWS = {
    "a chain": (chain(node("a", "text", text="{{trigger}}"), call("b", "freeing_work", {})), "completed"),
    "a loop": (loop({}), "completed"),
    "a loop that is retried and fails": (loop({"fails": True}, **RETRY), "failed"),
    "rounds": (chain(node("again", "retry_with_backoff", maxRetries=1, baseDelayMs=1),
                     call("work", "freeing_work", {"fails": True})), "failed"),
    "a wait": (chain(node("pause", "wait", duration=5, unit="ms"), call("b", "freeing_work", {})), "completed"),
    "an approval": (chain(node("ask", "approval"), call("b", "freeing_work", {})), "completed"),
}  # fmt: skip


@pytest.mark.parametrize("name", FLOWS)
async def test_nothing_of_a_finished_run_is_left_without_the_collector(app, temporal, name):
    document, status = FLOWS[name]
    with without_collector(RunState, Scope, Activation, Unit, Router, NodeContext) as left:
        run = await app.run(load_flow(document))
        if run.waiting_for:
            await app.approve(run.id)
            run = await app.wait(run.id)
        assert run.status == status
        with suppress(AssertionError, TimeoutError):
            await eventually(lambda: not left(), 5)
        assert not left()
