"""Whoever holds the signing key cannot make an effect's recorded arguments differ from its flow's."""

import random
from datetime import datetime

import pytest

from sealflow import flow, tool
from sealflow.replay.replaying import Diverged, replay
from sealflow.tracing import verify
from sealflow.tracing.references import EarlierValues, values_in
from tests.support.flows import call, chain, node
from tests.support.runs import audited
from tests.support.stand_ins.models import default_model
from tests.support.stress.forgery import KEYS, Forgery


@tool
def remit(amount: float, due: datetime | None = None):
    return "sent"


@flow
async def remit_once(amount: int):
    return await remit(amount)


async def replayed(app, forgery):
    trace = forgery.signed()
    return await replay(trace, verify(trace, KEYS), app.runtime.services.resources)


async def assert_caught(app, run, change):
    forgery = Forgery(run.trace)
    assert not (await replayed(app, forgery)).unchecked
    change(forgery.find("effect_requested")["arguments"])
    try:
        verdict = (await replayed(app, forgery)).inconclusive_reason
    except Diverged as error:
        verdict = str(error)
    assert "differs at node" in verdict


@pytest.mark.parametrize("written", [{"amount": "{{amount}}"}, {"amount": "{{amount}}.0"}, None])
async def test_a_changed_amount_of_a_tool_node(app, run_flow, written):
    run = await run_flow(chain(call("pay", "remit", written)), {"amount": 20000})
    await assert_caught(app, run, lambda arguments: arguments.update(amount=200))


async def test_a_date_that_the_tool_has_rewritten_is_no_forgery(app, run_flow):
    run = await run_flow(chain(call("pay", "remit", {"amount": 1, "due": "2027-01-31T12:00"})))
    assert run.of("effect_requested")[0]["arguments"]["due"] == "2027-01-31T12:00:00"
    await assert_caught(app, run, lambda arguments: arguments.update(due="2028-01-31T12:00:00"))


async def test_a_changed_amount_of_a_function(app):
    run = await audited(app, await app.run(remit_once, {"amount": 20000}))
    await assert_caught(app, run, lambda arguments: arguments.update(amount=200))


async def test_a_changed_body_beside_a_secret(app, run_flow, settings, bank):
    await settings(SEALFLOW_SECRET_BANK="the-banks-own-key")
    request = bank.request("pay", body={"amount": "{{amount}}", "key": "{{secret:BANK}}"})
    run = await run_flow(chain(request), {"amount": 20000})
    await assert_caught(app, run, lambda arguments: arguments["body"].update(amount=200))


async def test_a_changed_prompt(app, run_flow, settings):
    async with default_model(settings, "No"):
        run = await run_flow(chain(node("ask", "llm_completion", prompt="Is {{name}} a fraud?")), {"name": "Ada"})
    await assert_caught(app, run, lambda arguments: arguments["messages"][-1].update(content="Is Ada well?"))


async def test_a_dropped_record_does_not_pass(app, run_flow):
    forgery = Forgery((await run_flow(chain(call("pay", "remit", {"amount": 20000})))).trace)
    forgery.drop(lambda event: event["type"] == "effect_requested")
    assert "no record of its arguments" in (await replayed(app, forgery)).inconclusive_reason


def any_value(chance, pool, depth=0):
    match chance.randrange(6 if depth < 4 else 3):
        case 0:
            return chance.choice([1, 1.0, True, None])
        case 1:
            return chance.choice("xyé") * chance.choice([3, 300, 2000])
        case 2:
            return chance.choice(pool) if pool else ""
        case 3:
            start = chance.choice([one for one in pool if isinstance(one, list)] or [[]])
            return [*start, *(any_value(chance, pool, depth + 1) for _ in range(chance.randrange(3)))]
    return {name: any_value(chance, pool, depth + 1) for name in "abc"[: chance.randrange(4)]}


def test_references_give_back_exactly_what_they_stand_for():
    chance, shortened_ones = random.Random(7), 0
    for _ in range(200):
        pool = list(values_in({"output": {name: any_value(chance, []) for name in "abc"}}))
        arguments = {name: any_value(chance, pool) for name in "ab"}
        short, references = EarlierValues(pool).shortened(arguments)
        shortened_ones += bool(references)
        assert repr(EarlierValues(pool).restored(short, references)) == repr((arguments, []))
    assert shortened_ones > 50
