import pytest

from sealflow import SealflowError, load_flow, tool
from sealflow.replay.regression import regress
from tests.support.flows import call, flow, node
from tests.support.runs import run_to_end, sealed_run

called = []


@tool
def regression_price(item: str):
    called.append(item)
    return {"price": len(item)}


def shop(limit=3, item="{{item}}", code="input.length", extra=(), edges="total>check"):
    nodes = [
        node("each", "loop", iterateOver="{{trigger.items}}"),
        call("price", "regression_price", {"item": item}),
        node("nap", "wait", duration=5, unit="ms"),
        node("total", "code", code=f"return {{n: {code}, dice: Math.random(), at: Date.now()}}"),
        node("check", "condition", condition=f"input.n < {limit}"),
        node("gate", "human_approval"),
        node("large", "text"),
        *extra,
    ]
    return flow(nodes, f"start>each each>price price>nap each>total@done {edges} check>gate@true check>large@false")


@pytest.fixture
async def against(app):
    run = await run_to_end(app, shop(code="2"), {"items": ["tea", "coffee"]})
    await app.approve(run.id)
    record = await sealed_run(app, run.id)

    async def divergences(document, events=record.events):
        called.clear()
        found = await regress(
            load_flow(document), record.trace.split(b"\n")[:1], events, app.runtime.services.resources
        )
        assert not called
        return [f"{divergence.place}: {divergence.cause}" for divergence in found]

    divergences.events = record.events
    return divergences


async def test_an_edit_that_changes_nothing_passes_with_the_recorded_clock_dice_and_answers(against):
    assert await against(shop(code="1 + 1", limit=9, extra=[node("note", "text")], edges="total>note note>check")) == []


async def test_an_edit_that_takes_another_branch_is_shown_where_it_parts(against):
    found = await against(shop(code="2", limit=1))
    assert found[0] == """node 'check': branch "true" in the record, "false" in the edited flow"""
    assert "node 'gate': only in the record" in found


async def test_an_effect_that_would_be_asked_otherwise_is_a_difference(against):
    found = await against(shop(code="2", item="{{item}}s"))
    assert len(found) == 2 and found[0].startswith("node 'each:0/price': it was called with")


async def test_an_effect_that_the_record_lacks_is_never_called(against):
    more = call("more", "regression_price", {"item": "milk"})
    assert (
        "the record has no answer" in (await against(shop(code="2", extra=[more], edges="total>check start>more")))[0]
    )


async def test_an_open_run_is_no_record(against):
    with pytest.raises(SealflowError, match="open"):
        await against(shop(), against.events[:-1])
