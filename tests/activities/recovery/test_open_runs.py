"""What happens to a run while it is open: its labels, its needless timers, and new code."""

import pytest

from sealflow import InvalidFlow, Sealflow, load_flow, tool
from sealflow.replay.replaying import Diverged, replay
from sealflow.tracing import verify
from tests.support.bookkeeping import book
from tests.support.flows import call, chain, flow, node
from tests.support.runs import events_in, eventually, sealed_run
from tests.support.stress.forgery import KEYS, Forgery

LABELS = {
    "who": "{{trigger.who}}",
    "receipt": "no. {{steps.a.output.receipt}}",
    "tier": "{{steps.a.output.tier || basic}}",
}
LABELLED = chain(node("ask", "human_approval"), book("a"), settings={"labels": LABELS | {"never": "{{trigger.none}}"}})
WAIT = node("wait", "wait", duration="2d")


async def test_labels_are_set_once_their_values_exist(app, run_flow, books):
    run = await run_flow(LABELLED, {"who": "Ann\nLee " + "x" * 300})
    assert [event["labels"] for event in run.of("execution_labelled")] == [{"who": "Ann Lee " + "x" * 247 + "…"}]
    await app.approve(run.id)
    run = await sealed_run(app, run.id)
    assert run.of("execution_labelled")[1]["labels"] == {"receipt": "no. r-a", "tier": "basic"}
    forgery = Forgery(run.trace)
    forgery.find("execution_labelled")["labels"] = {"who": "Bob"}
    with pytest.raises(Diverged, match="the run's labels"):
        await replay(trace := forgery.signed(), verify(trace, KEYS), app.runtime.services.resources)


@pytest.mark.parametrize(("template", "cause"), [("{{steps.ghost.x}}", "is no node"), ("{{secret:KEY}}", "a secret")])
def test_a_label_that_can_have_no_value_is_refused(template, cause):
    with pytest.raises(InvalidFlow, match=cause):
        load_flow(chain(book("a"), settings={"labels": {"claim": template}}))


async def test_reaching_an_end_withdraws_a_reminder(app, run_flow, books):
    nodes = [WAIT, book("remind"), node("ask", "human_approval"), node("end", "end")]
    run = await run_flow(flow(nodes, "start>wait wait>remind start>ask ask>end"))
    await app.approve(run.id)
    run = await sealed_run(app, run.id)
    assert (run.status, books.entries) == ("completed", [])
    assert (run.of("node_complete", "wait")[0]["reason"], len(run.of("node_skipped", "remind"))) == ("withdrawn", 1)


async def test_a_timer_that_leads_to_another_end_runs_out(sealflow_app, books):
    nodes = [WAIT, book("later"), node("end", "end"), node("other", "end")]
    document = flow([node("fan", "code", code="return 1"), *nodes], "start>fan fan>wait wait>later later>other fan>end")
    run_id = await sealflow_app.start(load_flow(document))
    await sealflow_app.advance(days=3)
    assert ((await sealflow_app.get(run_id)).status, books.entries) == ("completed", ["later"])


@pytest.mark.slow
async def test_a_run_is_held_while_its_tool_does_not_fit(tmp_path, temporal):
    def before(amount: int):
        return amount

    def breaking(amount: int, currency: str):
        raise AssertionError

    def mended(amount: int, currency: str = "EUR"):
        return f"{amount} {currency}"

    def deployed(function):
        settings = {"SEALFLOW_TEMPORAL_ADDRESS": temporal.address}
        return Sealflow(tmp_path, settings=settings, tools=[tool(name="pay", register=False)(function)])

    async with deployed(before) as app:
        run = await app.run(app.load_flow(chain(node("ask", "human_approval"), call("pay", "pay", {"amount": 5}))))
    async with deployed(breaking) as app:
        await app.approve(run.id)

        async def stalls():
            return [event for event in events_in(await app.trace(run.id)) if event["type"] == "execution_stalled"]

        assert "currency: Field required" in (await eventually(stalls))[0]["needs"]
        assert (await app.get(run.id)).status == "waiting"
    async with deployed(mended) as app:
        assert (await app.wait(run.id)).output == "5 EUR"
        await sealed_run(app, run.id)
