"""No fork or further round repeats a finished `atMostOnce` effect, counted at a bank that ignores idempotency keys."""

import pytest

from sealflow import context, tool
from sealflow.service.runs import parents
from tests.support.documents.scripts import js
from tests.support.flows import chain, flow, node
from tests.support.people import signed_in
from tests.support.stand_ins.models import calls, default_model

A, B, C, NEW = ({"name": name, "iban": f"DE-{name}"} for name in ("a", "b", "c", "new"))
OTHER_IBAN = {"iban": "corrected"}
payouts = []


@tool(at_most_once=True)
async def pay_out(claim: str):
    payouts.append(context().idempotency_key)
    return f"paid {claim}"


def payment(bank, once=True):
    return bank.request("pay", "{{item.name}}", body={"iban": "{{item.iban}}"}, atMostOnce=once)


def batch(bank, once=True):
    return chain(node("each", "loop", iterateOver="{{trigger.rows}}"), payment(bank, once))


def with_ids(rows):
    return [row | {"id": row["name"]} for row in rows]


def reasons(run):
    return [event.get("reason") for event in run.of("node_error", "pay")]


@pytest.mark.parametrize("from_node", ["pay", "each", "start"])
@pytest.mark.parametrize("second", [B, B | OTHER_IBAN])
async def test_a_fork_of_a_batch_pays_only_the_rows_that_are_left(run_flow, forked, bank, from_node, second):
    bank.script(b=["refuse"])
    parent = await run_flow(batch(bank), {"rows": [A, B, C]})
    run = await forked(parent, from_node, run_input={"rows": [A, second, C]})
    assert (run.status, bank.done) == ("completed", ["a", "b", "c"])


async def test_a_repair_with_corrected_input_keeps_the_keys_of_rows_that_may_be_repeated(run_flow, forked, bank):
    bank.script(b=["refuse"])
    parent = await run_flow(batch(bank, once=False), {"rows": [A, B]})
    run = await forked(parent, "pay", run_input={"rows": [A, B | OTHER_IBAN]})
    assert (run.status, len(set(bank.keys["a"]))) == ("completed", 1)


async def test_the_parents_input_is_unchanged_input(api, bank):
    bank.script(b=["refuse"])
    runner, rows = await signed_in(api, "payer", "runner"), [A, B]
    parent = await runner.finished(await runner.start(await api.save(batch(bank, once=False)), {"rows": rows}))
    path = f"/api/workflows/executions/{parent['id']}/fork"
    assert (await runner.send("POST", path, {"nodeId": "pay", "input": {"rows": [A]}})).status == 403
    started = await runner.ok("POST", path, {"nodeId": "pay", "input": {"rows": rows}})
    assert ((await runner.finished(started["executionId"]))["status"], bank.done) == ("completed", ["a", "b"])


@pytest.mark.parametrize(("body", "status"), [({}, "completed"), ({"n": "{{steps.token.data.number}}"}, "failed")])
@pytest.mark.parametrize("marked", ["request", "request in a called flow", "call of a flow"])
async def test_retrying_an_earlier_node_does_not_pay_again(api, bank, body, status, marked):
    pay = bank.request("pay", body=body or {"n": 0}, atMostOnce=True)
    if marked != "request":
        inner = bank.request("token", "pay", body={"n": "{{trigger.n}}"}, atMostOnce=marked != "call of a flow")
        called = {"workflowId": await api.save(chain(inner)), "inputMapping": body or {"n": 0}}
        pay = node("pay", "workflow", **called, atMostOnce=marked == "call of a flow")
    flow_id = await api.save(chain(bank.request("token"), js("strip", "return {}"), pay))
    run = await api.finished(await api.start(flow_id))
    for _ in range(2):
        order = {"executionId": run["id"], "nodeId": "token"}
        started = await api.ok("POST", f"/api/workflows/{flow_id}/retry-node", order)
        run = await api.finished(started["newExecutionId"])
        assert (run["status"], bank.done.count("pay")) == (status, 1)
    assert bank.done.count("token") == 3


async def test_only_a_fork_from_the_finished_node_itself_repeats_it(run_flow, forked, bank):
    parent = await run_flow(chain(*(bank.request(name, atMostOnce=True) for name in ("pay", "ship"))))
    await forked(parent, "pay")
    assert (bank.done, len(set(bank.keys["pay"]))) == (["pay", "ship", "pay"], 2)


async def test_an_agent_after_the_named_node_gets_the_result_of_its_finished_call(run_flow, forked, settings, bank):
    payouts.clear()
    agent = node("agent", "agent_single", task="Pay it.", tools=["pay_out"])
    async with default_model(settings, *[calls(pay_out={"claim": "7"}), "Done."] * 3):
        run = await forked(await run_flow(chain(bank.request("token"), agent)), "token")
        assert (run.status, len(payouts)) == ("completed", 1)
        await forked(run, "agent")
    assert len(set(payouts)) == 2


async def test_arguments_that_were_once_refused_are_not_sent_after_others_were_paid(run_flow, forked, bank):
    bank.script(a=["refuse"])
    run = await run_flow(batch(bank), {"rows": [A]})
    run = await forked(run, "pay", run_input={"rows": [A | OTHER_IBAN]})
    run = await forked(run, "each", run_input={"rows": [A]})
    assert (reasons(run), bank.done) == (["already_done"], ["a"])


@pytest.mark.parametrize(("answer", "reason"), [("ok", "already_done"), ("drop", "outcome_unknown")])
@pytest.mark.parametrize(
    ("before", "after"),
    [([A, B], [A | OTHER_IBAN, B]), (with_ids([A, B]), with_ids([NEW, B, A | OTHER_IBAN]))],
    ids=["by position", "by id"],
)
async def test_an_edited_row_is_not_paid_again(run_flow, forked, bank, before, after, answer, reason):
    bank.script(a=[answer], b=["refuse"])
    run = await run_flow(batch(bank), {"rows": before})
    bank.script()
    for _ in range(2):
        run = await forked(run, "each", run_input={"rows": after})
        assert (reasons(run), bank.done.count("a")) == ([reason], 1)


async def test_undoing_the_edit_of_a_paid_row_lets_the_batch_finish(run_flow, forked, bank):
    bank.script(b=["refuse"])
    run = await run_flow(batch(bank), {"rows": [A, B]})
    for from_node, first in (("each", A | OTHER_IBAN), ("pay", A | OTHER_IBAN), ("pay", A)):
        run = await forked(run, from_node, run_input={"rows": [first, B]})
    assert (run.status, bank.done) == ("completed", ["a", "b"])


@pytest.mark.parametrize(
    ("before", "after", "paid"),
    [
        ([A, B, C], [A, B, C, NEW], "a b c new"),
        ([A, B, C], [NEW, A, B, C], "a new b c"),
        ([A, B, C], [C, B, A], "a c b"),
        ([A, B, C], [C, B], "a c b"),
        ([A, B], [A, A, B], "a a b"),
        (with_ids([A, B]), with_ids([NEW, B]), "a new b"),
    ],
    ids=["appended", "inserted", "reordered", "removed", "doubled", "another id"],
)
async def test_another_row_is_paid_once(run_flow, forked, bank, before, after, paid):
    bank.script(b=["refuse"])
    run = await forked(await run_flow(batch(bank), {"rows": before}), "each", run_input={"rows": after})
    assert (run.status, bank.done) == ("completed", paid.split())


async def test_a_round_that_fetches_an_edited_row_does_not_pay_it_again(run_flow, bank):
    bank.script(b=["refuse"])
    rows = js("rows", "return [{name: 'a', iban: input.data.number}, {name: 'b', iban: 0}]")
    again = node("again", "retry_with_backoff", baseDelayMs=1)
    run = await run_flow(chain(again, bank.request("list"), rows, node("each", "loop"), payment(bank)))
    assert (bank.done, reasons(run)[-1]) == (["list", "a", "list"], "already_done")


async def test_an_edit_in_an_inner_list_leaves_the_outer_item_what_it_was(run_flow, forked, bank):
    bank.script(b=["refuse"])
    outer = node("files", "loop", iterateOver="{{trigger.files}}", itemVariable="file")
    nodes = [outer, node("each", "loop", iterateOver="{{file.rows}}"), payment(bank)]
    run = await run_flow(flow(nodes, "start>files files>each each>pay"), {"files": [{"rows": [A, B]}]})
    run = await forked(run, "files", run_input={"files": [{"rows": [A | OTHER_IBAN, B]}]})
    assert (reasons(run), bank.done) == (["already_done"], ["a"])
    run = await forked(run, "files", run_input={"files": [{"rows": [A, B | OTHER_IBAN]}]})
    assert (run.status, bank.done) == ("completed", ["a", "b"])


@pytest.mark.parametrize("once", [True, False])
async def test_a_fork_from_the_payment_does_not_repeat_it_for_the_rows_before_a_failed_check(
    run_flow, forked, bank, once
):
    bank.script(check_b=["refuse"])
    each, check = node("each", "loop", iterateOver="{{trigger.rows}}"), bank.request("check", "check_{{item.name}}")
    run = await forked(await run_flow(chain(each, check, payment(bank, once)), {"rows": [A, B]}), "pay")
    assert (run.status, len(set(bank.keys["a"])), bank.done.count("b")) == ("completed", 1, 1)
    assert bank.done.count("a") == 1 or not once


@pytest.mark.parametrize("rows", [[A], [A, B]])
async def test_a_fork_from_the_payment_of_a_finished_batch_pays_nothing(run_flow, forked, bank, rows):
    run = await forked(await run_flow(batch(bank), {"rows": rows}), "pay")
    assert (run.status, bank.done) == ("completed", [row["name"] for row in rows])


async def test_a_fork_from_a_payment_in_a_cycle_does_not_repeat_it(run_flow, forked, bank):
    nodes = [bank.request("pay", atMostOnce=True), node("more", "condition", condition="false")]
    run = await forked(await run_flow(flow(nodes, "start>pay pay>more more>pay@true")), "pay")
    assert (run.status, bank.done) == ("completed", ["pay"])


@pytest.mark.parametrize(("claim", "inherited"), [("7", True), ("8", False)])
async def test_a_call_that_semantics_1_recorded_is_not_repeated(
    run_flow, forked, settings, bank, monkeypatch, claim, inherited
):
    recorded = parents.events_of

    async def as_of_semantics_1(*arguments):
        async for event in recorded(*arguments):
            old = {name: value for name, value in event.items() if name not in ("argumentsDigest", "atMostOnce")}
            yield old | {"semantics": 1} if "semantics" in old else old

    payouts.clear()
    agent = node("agent", "agent_single", task="Pay it.", tools=["pay_out"])
    turns = calls(pay_out={"claim": "7"}), "Done.", calls(pay_out={"claim": claim}), "Done."
    async with default_model(settings, *turns):
        parent = await run_flow(chain(bank.request("token"), agent))
        monkeypatch.setattr(parents, "events_of", as_of_semantics_1)
        (call,) = (await forked(parent, "token")).of("tool.execution")
    assert len(payouts) == 1
    assert call["metadata"]["result"] == "paid 7" if inherited else call["reason"] == "already_done"
