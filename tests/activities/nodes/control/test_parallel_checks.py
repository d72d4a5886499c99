"""Parallel checks meet before a payment, which follows none that failed, was refused or timed out."""

import pytest

from sealflow import InvalidFlow, load_flow
from tests.support.documents.scripts import js, ran
from tests.support.flows import flow, node
from tests.support.runs import audited, eventually, sealed_run

FAILS = node("check", "code", code="throw new Error('the list is down')")
PASSES = node("check", "code", code="return 1")
BESIDE = "start>other other>join join>pay "


def checks(check, edges, *more, join=None):
    nodes = [check, js("other"), join or node("join", "merge"), js("pay"), *more]
    return flow(nodes + [node("log", "text")] * ("log" in edges), edges)


def skipped(run):
    return {event["nodeId"] for event in run.of("node_skipped")}


@pytest.mark.parametrize("join", [node("join", "merge"), js("join")])
@pytest.mark.parametrize(
    ("edges", "more"),
    [
        ("start>check check>join check>log@error", []),
        ("start>check check>next next>join check>log@error", [js("next")]),
        ("start>check check>join check>if@error if>join@true", [node("if", "condition", condition="false")]),
        ("start>all all>check check>join check>log@error", [node("all", "parallel")]),
        (
            "start>all all>try try>check check>join check>log@error",
            [node("all", "parallel"), node("try", "retry_with_backoff")],
        ),
        ("start>all all>check all>next next>join check>join check>log@error", [node("all", "parallel"), js("next")]),
    ],
)
async def test_nothing_follows_a_check_that_failed_into_a_handler(run_flow, join, edges, more):
    run = await run_flow(checks(FAILS, BESIDE + edges, *more, join=join))
    assert (run.status, skipped(run) >= {"join", "pay"}) == ("completed", True)
    assert "pay" in ran(await run_flow(checks(PASSES, BESIDE + edges, *more, join=join)))


@pytest.mark.parametrize(
    ("check", "edges", "more"),
    [
        (FAILS, BESIDE + "start>check check>join check>log@error log>join", []),
        (FAILS, BESIDE + "start>check check>join check>join@error", []),
        (FAILS, BESIDE + "start>all all>check check>join check>log@error log>join", [node("all", "parallel")]),
        (node("check", "code", code="throw 1", onError="continue"), BESIDE + "start>check check>join", []),
        (node("check", "condition", condition="false"), BESIDE + "start>check check>join@true", []),
        (FAILS, BESIDE + "start>check check>next next>join@error check>log@error", [js("next")]),
    ],
)
async def test_a_flow_can_ask_for_the_merge_all_the_same(run_flow, check, edges, more):
    assert "pay" in ran(await run_flow(checks(check, edges, *more)))


@pytest.mark.parametrize(("rate", "pays"), [(None, False), (0.6, False), (0.5, True)])
async def test_a_handled_failure_counts_against_the_success_rate_that_a_merge_needs(run_flow, rate, pays):
    edges = "start>all all>check all>other check>join other>join join>pay check>log@error"
    run = await run_flow(checks(FAILS, edges, node("all", "parallel", minSuccessRate=rate)))
    assert ("pay" in ran(run)) == pays


@pytest.mark.parametrize("way_out", ["error", "rejected"])
@pytest.mark.parametrize(("decision", "pays"), [("approve", True), ("reject", False), (None, False)])
@pytest.mark.slow
async def test_only_an_approval_that_was_given_opens_the_merge(app, run_flow, way_out, decision, pays):
    gate = node("check", "human_approval", timeout=600 if decision else 1)
    run = await run_flow(checks(gate, BESIDE + f"start>check check>join@approved check>log@{way_out}"))
    if decision:
        await getattr(app, decision)(run.id)
    run = await sealed_run(app, run.id)
    assert (run.status, "pay" in ran(run)) == ("completed", pays)


@pytest.mark.parametrize("require_all", [None, True])
async def test_a_merge_waits_for_an_approval_whose_rejection_starts_the_checks_again(app, run_flow, require_all):
    edges = "start>draft draft>other other>join join>pay draft>check check>join@approved check>log@rejected log>draft"
    join = node("join", "merge", requireAll=require_all)
    run = await run_flow(checks(node("check", "human_approval"), edges, js("draft"), join=join))
    await app.reject(run.id)

    async def is_asked_again():
        return (await app.trace(run.id)).count(b'"type":"approval_required"') == 2

    await eventually(is_asked_again)
    assert "pay" not in ran(await audited(app, await app.wait(run.id)))
    await app.approve(run.id)
    assert ran(await sealed_run(app, run.id)).count("pay") == 1


async def test_a_check_that_passes_at_a_second_try_opens_the_merge(run_flow, bank):
    bank.script(check=["refuse"])
    run = await run_flow(checks(bank.request("check"), BESIDE + "start>check check>join check>log@error log>check"))
    assert (len(bank.log), ran(run).count("pay")) == (2, 1)


async def test_a_retry_around_the_checks_remembers_the_one_that_failed(run_flow, bank):
    bank.script(late=["refuse"])
    edges = "start>all all>check all>late late>other other>join check>join join>pay check>log@error"
    around = node("all", "parallel", retryPolicy={"maxRetries": 1, "delayMs": 1})
    run = await run_flow(checks(FAILS, edges, around, bank.request("late")))
    assert (run.status, "other" in ran(run), "pay" in ran(run)) == ("completed", True, False)


@pytest.mark.parametrize("holds", [True, False])
async def test_a_merge_that_requires_all_runs_only_if_every_condition_holds(run_flow, holds):
    check, join = node("check", "condition", condition=holds), node("join", "merge", requireAll=True)
    run = await run_flow(checks(check, BESIDE + "start>check check>join@true", join=join))
    assert (run.status, "pay" in ran(run)) == ("completed", holds)


def test_require_all_cannot_be_a_template():
    with pytest.raises(InvalidFlow, match="cannot be a template"):
        load_flow(checks(PASSES, BESIDE + "start>check check>join", join=node("join", "merge", requireAll="{{all}}")))


@pytest.mark.slow
async def test_a_check_that_is_slower_than_a_rejection_does_not_count_for_the_next_pass(app, run_flow):
    edges = "start>draft draft>slow slow>other other>join join>pay draft>check check>join@approved check>draft@rejected"
    slow = node("slow", "wait", duration=1, unit="seconds")
    run = await run_flow(checks(node("check", "human_approval"), edges, js("draft"), slow))
    await app.reject(run.id)

    async def is_asked_again():
        return (await app.trace(run.id)).count(b'"type":"approval_required"') == 2

    await eventually(is_asked_again)
    await app.approve(run.id)
    order = [name for name in ran(await sealed_run(app, run.id)) if name in ("other", "pay")]
    assert order == ["other", "other", "pay"]
