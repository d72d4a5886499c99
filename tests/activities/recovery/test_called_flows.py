"""A run answers for the flows that it calls: when it is retried or undone, and when their tools change."""

from copy import copy
from functools import partial

import pytest

from sealflow import tool
from tests.support.bookkeeping import book, refusal, undoable
from tests.support.flows import call, chain, node
from tests.support.runs import events_in, eventually, sealed_run

TRANSFER = call("pay", "transfer_amount", {"amount": 5})


@tool
async def transfer_amount(amount: int):
    return amount


@tool
async def transfer_with_currency(amount: int, currency: str):
    raise AssertionError


@pytest.fixture
def deploy(app, monkeypatch):
    """Calling it gives `transfer_amount` a further required parameter."""
    tools = app.runtime.registry.tools
    changed = copy(tools["transfer_with_currency"])
    object.__setattr__(changed, "name", "transfer_amount")
    return partial(monkeypatch.setitem, tools, "transfer_amount", changed)


async def stall_of(app, run_id):
    async def ends():
        return [e for e in events_in(await app.trace(run_id)) if e["type"] in ("execution_stalled", "execution_error")]

    return (await eventually(ends))[0].get("needs", "")


@pytest.mark.parametrize(("action", "last"), [("retry", "last"), ("undo", "-r-inner")])
async def test_a_run_that_holds_a_called_flows_effect_is_continued(app, api, run_flow, books, action, last):
    books.faults["last"] = [refusal()]
    calling = node("sub", "sub_workflow", workflowId=await api.save(chain(undoable("inner"))))
    run = await run_flow(chain(calling, book("last", onFailure="hold")))
    await sealed_run(app, await getattr(app, action)(run.id))
    assert books.entries == ["inner", last]


async def test_a_run_is_held_if_a_called_flows_tool_no_longer_fits(app, api, run_flow, deploy):
    calling = node("sub", "sub_workflow", workflowId=await api.save(chain(TRANSFER)))
    run = await run_flow(chain(node("ask", "human_approval"), calling))
    deploy()
    await app.approve(run.id)
    assert "currency: Field required" in await stall_of(app, run.id)


async def test_a_retry_on_code_that_does_not_fit_is_held_and_undoes_nothing(app, run_flow, books, deploy):
    books.faults["b"] = [refusal()]
    run = await run_flow(chain(undoable("a"), book("b", onFailure="hold"), TRANSFER))
    deploy()
    assert "currency: Field required" in await stall_of(app, await app.retry(run.id))
    assert books.entries == ["a", "b"]
