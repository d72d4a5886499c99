"""An effect that has an undo, and that may have happened, is not repeated until a person has said."""

import pytest

from sealflow import Conflict
from sealflow.replay.retrying import Outcome
from sealflow.service.runs import retries
from tests.support.bookkeeping import book, undone_by
from tests.support.flows import chain, node
from tests.support.runs import audited

HOLD = {"settings": {"onFailure": "hold"}}


@pytest.mark.parametrize(("happened", "entries"), [(True, ["pay", "last"]), (False, ["pay", "pay", "last"])])
async def test_a_lost_reply_is_not_retried_unasked(app, run_flow, books, happened, entries):
    books.faults["pay"] = ["lost"]
    run = await run_flow(chain(book("pay", compensate=undone_by("-")), book("last"), **HOLD))
    record = await app.runtime.services.runs.get("default", run.id)
    with pytest.raises(Conflict, match="nobody knows whether 'pay' happened"):
        await retries.retry(app.runtime, app.caller, record)
    child = await retries.retry(app.runtime, app.caller, record, outcomes={"pay": Outcome(happened)})
    assert ((await audited(app, await app.wait(child.id))).status, books.entries) == ("completed", entries)


async def test_a_stuck_undo_names_its_item_and_falls_due(app, run_flow, books):
    books.faults["-1"], books.faults["2"] = [RuntimeError("down")] * 2, [RuntimeError("refused")]
    each = node("each", "loop", iterateOver="{{trigger.items}}")
    paying = book("pay", "{{item}}", compensate=undone_by("-{{item}}"))
    run = await run_flow(chain(each, paying, **HOLD), {"items": [0, 1, 2]})
    child = await retries.undo(app.runtime, app.caller, await app.runtime.services.runs.get("default", run.id))
    (request,) = (await app.wait(child.id)).waiting_for
    assert request["message"].startswith("The undo of 'each:1/pay' has failed")
    assert request["dueAt"]


async def test_a_stated_output_is_masked_like_the_effects_own(app, run_flow, books):
    books.faults["pay"] = ["lost"]
    paying = book("pay", atMostOnce=True, sensitive=["receipt"])
    run = await run_flow(chain(paying, book("last", "{{steps.pay.output.receipt}}")))
    child = await app.retry(run.id, happened={"pay": {"receipt": "a-private-receipt"}})
    child = await audited(app, await app.wait(child))
    assert books.entries == ["pay", "a-private-receipt"]
    assert b"a-private-receipt" not in child.trace
