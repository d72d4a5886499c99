"""Trying again, at any level, keeps finished results and idempotency keys."""

import asyncio
from collections import defaultdict

import pytest

from sealflow import NodeContext, NodeError, Settings, context, tool
from sealflow import node as node_type
from sealflow.flows.errors import Forbidden
from sealflow.replay.replaying import Diverged, replay
from sealflow.service.access.callers import Caller
from sealflow.service.runs.forks import fork
from sealflow.tracing import verify
from tests.support.documents.scripts import boom, js, ran
from tests.support.flows import call, chain, flow, node
from tests.support.runs import audited, sealed_run
from tests.support.stand_ins.models import calls, default_model
from tests.support.stress.forgery import KEYS, Forgery

RETRY = {"retryPolicy": {"maxRetries": 2, "delayMs": 1}}
AGAIN = node("again", "retry_with_backoff", maxRetries=2, baseDelayMs=1)
refunds = defaultdict(list)


@tool(at_most_once=True)
async def refund_once(order: str, fault: str = ""):
    refunds[order].append(context().idempotency_key)
    if fault:
        raise {"lost": ConnectionResetError, "bug": KeyError, "declined": RuntimeError, "own": NodeError}[fault](fault)
    return f"refunded {order}"


@pytest.fixture(autouse=True)
def no_refunds():
    refunds.clear()


async def replayed(app, trace):
    return await replay(trace, verify(trace, KEYS), app.runtime.services.resources)


@pytest.mark.parametrize(("rate", "pays"), [(None, False), (1, False), (0.7, False), (0.6, True)])
async def test_a_merge_runs_after_a_failure_only_within_a_stated_rate(run_flow, bank, rate, pays):
    checks = [boom("a"), js("b"), js("c"), node("all", "merge"), bank.request("pay")]
    edges = "start>fan fan>a fan>b fan>c a>all b>all c>all all>pay"
    run = await run_flow(flow([node("fan", "parallel", minSuccessRate=rate), *checks], edges))
    assert (run.status, bank.done) == (("completed", ["pay"]) if pays else ("failed", []))


@pytest.mark.parametrize(("on_error", "done"), [(None, []), ("stop", []), ("continue", ["pay"])])
async def test_a_plain_merge_runs_after_a_failure_only_if_that_node_continues(run_flow, bank, on_error, done):
    nodes = [boom("a", onError=on_error), js("b"), node("all", "merge"), bank.request("pay")]
    await run_flow(flow(nodes, "start>a start>b a>all b>all all>pay"))
    assert bank.done == done


async def test_rethrow_keeps_the_first_error_whatever_ran_in_between(run_flow):
    nodes = [
        boom("a"),
        js("tidy", "return 1"),
        js("also", "throw 'worse'"),
        node("end", "error_handler", errorAction="rethrow"),
    ]
    run = await run_flow(flow(nodes, "start>a a>tidy@error tidy>also also>end@error"))
    assert run.error.startswith("node 'a' failed: Error: jammed")
    nodes = [boom("a"), js("other", "return 1"), js("b", "throw 'later'"), nodes[-1]]
    run = await run_flow(flow(nodes, "start>a a>other@error a>b other>b b>end@error"))
    assert "later" in run.error


async def test_a_retried_loop_keeps_its_finished_nodes_its_variables_and_its_keys(run_flow, bank):
    bank.script(ship1=["refuse", "drop"])
    count = node("count", "variable_assignment", assignments=[{"variable": "n", "operation": "add", "value": 1}])
    body = [count, bank.request("pay", "pay{{item}}"), bank.request("ship", "ship{{item}}")]
    nodes = [node("each", "loop", count=3, **RETRY), *body, node("total", "text_formatter", template="{{vars.n}}")]
    edges = "start>each each>count count>pay pay>ship each>total@done"
    run = await run_flow(flow(nodes, edges, chatVariables=[{"name": "n", "type": "integer", "default": 0}]))
    assert [name for name, _ in bank.log] == ["pay0", "ship0", "pay1", "ship1", "ship1", "ship1", "pay2", "ship2"]
    assert (len(set(bank.keys["ship1"])), run.of("node_complete", "count")[-1]["output"]["n"]) == (1, 3)


async def test_a_retried_sub_flow_tries_what_was_rethrown_and_asks_nobody_twice(app, api, run_flow, bank):
    bank.script(pay=["refuse"])
    nodes = [
        node("gate", "human_approval"),
        bank.request("pay"),
        node("up", "error_handler", errorAction="rethrow"),
        js("done"),
    ]
    called = await api.save(flow(nodes, "start>gate gate>pay pay>done pay>up@error"))
    run = await run_flow(chain(node("call", "sub_workflow", workflowId=called, **RETRY)))
    await app.approve(run.id)
    run = await sealed_run(app, run.id)
    assert (run.status, len(run.of("approval_required")), bank.done) == ("completed", 1, ["pay"])
    assert len(set(bank.keys["pay"])) == 1


@pytest.mark.slow
async def test_a_request_that_a_time_out_withdrew_is_made_anew_and_a_rejection_stands(app, run_flow):
    run = await run_flow(chain(node("each", "loop", count=1, timeoutMs=1500, **RETRY), node("gate", "human_approval")))
    asked = []
    async for event in app.events(run.id):
        if event["type"] == "approval_required":
            asked.append(event["approvalId"])
            if len(asked) == 2:
                await app.reject(run.id, request=asked[-1])
    run = await audited(app, await app.get(run.id))
    assert (len(asked), len(set(asked)), "rejected" in run.error) == (2, 2, True)


async def test_in_a_second_round_an_effect_is_known_by_its_arguments_and_not_by_its_place(run_flow, bank):
    bank.script(confirm=["refuse"])
    due = js("due", "return input.data.number === 1 ? ['a', 'b'] : ['c', 'b', 'a']")
    body = [bank.request("list"), due, node("each", "loop"), bank.request("book", "book-{{item}}")]
    body += [bank.request("pay", "pay-{{item}}", atMostOnce=True), bank.request("confirm")]
    run = await run_flow(
        flow([AGAIN, *body], "start>again again>list list>due due>each each>book book>pay each>confirm@done")
    )
    assert [name for name in bank.done if name.startswith("pay")] == ["pay-a", "pay-b", "pay-c"]
    assert (run.status, len(bank.keys["book-b"]), len(set(bank.keys["book-b"]))) == ("completed", 2, 1)
    assert bank.keys["book-c"] != bank.keys["book-a"]


async def test_what_may_not_be_repeated_is_not_done_again_with_other_arguments(run_flow, forked, bank):
    bank.script(confirm=["refuse"])
    pay = bank.request("pay", body={"price": "{{steps.quote.data.number}}"}, atMostOnce=True)
    run = await run_flow(chain(AGAIN, bank.request("quote"), pay, bank.request("confirm")))
    assert (bank.done.count("pay"), "already been done with other arguments" in run.error) == (1, True)
    assert ((await forked(run, "pay")).status, bank.done.count("pay")) == ("failed", 1)


@pytest.mark.parametrize("around", ["nothing", "loop", "parallel", "rethrow", "fallback"])
async def test_already_done_ends_the_rounds_and_the_retries_around_it(run_flow, bank, around):
    bank.script(confirm=["refuse"])
    pay = bank.request("pay", body={"price": "{{steps.quote.data.number}}"}, atMostOnce=True)
    fallback = {"fallback": {"fallbackNodeId": "other", "continueOnFailure": True}}
    nodes, edges = {
        "nothing": ([], "quote>pay pay>confirm"),
        "loop": ([node("in", "loop", count=1, **RETRY)], "quote>in in>pay in>confirm@done"),
        "parallel": ([node("in", "parallel")], "quote>in in>pay pay>confirm"),
        "rethrow": ([node("up", "error_handler", errorAction="rethrow")], "quote>pay pay>confirm pay>up@error"),
        "fallback": (
            [node("in", "loop", count=1, errorRecovery=fallback), bank.request("other")],
            "quote>in in>pay in>confirm@done",
        ),
    }[around]
    nodes += [AGAIN, bank.request("quote"), pay, bank.request("confirm")]
    run = await run_flow(flow(nodes, f"start>again again>quote {edges}"))
    assert (bank.done, len(run.of("node_error", "pay"))) == (["quote", "pay", "quote"], 1)
    assert run.of("node_error", "again")[0]["reason"] == "already_done"


@pytest.mark.parametrize("status", [422, 429, 501, 503])
async def test_a_refusal_is_retried(run_flow, bank, status):
    bank.script(pay=[status])
    run = await run_flow(chain(bank.request("pay", atMostOnce=True, **RETRY)))
    assert (run.status, len(bank.keys["pay"])) == ("completed", 2)


@pytest.mark.parametrize("fault", ["drop", "hang", 500, 502, 504, 524])
@pytest.mark.parametrize("method", ["POST", "PUT"])
async def test_a_lost_reply_is_an_unknown_outcome(run_flow, bank, fault, method):
    bank.script(pay=[fault])
    fallback = {"fallback": {"fallbackNodeId": "other", "continueOnFailure": True}}
    pay = bank.request("pay", method=method, atMostOnce=True, timeout=500, errorRecovery=fallback, **RETRY)
    run = await run_flow(flow([AGAIN, pay, bank.request("other")], "start>again again>pay"))
    assert "outcome unknown" in run.error
    assert bank.done == ["pay"]


@pytest.mark.parametrize(("fault", "tries"), [("lost", 1), ("bug", 1), ("declined", 3), ("own", 3)])
async def test_a_tool_that_may_not_be_repeated_is_retried_only_after_a_clear_refusal(run_flow, fault, tries):
    run = await run_flow(chain(call("it", "refund_once", {"order": "7", "fault": fault}, **RETRY)))
    assert (len(refunds["7"]), "outcome unknown" in run.error) == (tries, tries == 1)


async def test_an_error_edge_back_to_a_node_does_not_repeat_an_unknown_outcome(run_flow, bank):
    bank.script(pay=["drop"])
    more = node("more", "dedup", key="once", onDuplicate="error")
    run = await run_flow(flow([bank.request("pay", atMostOnce=True), more], "start>pay pay>more@error more>pay"))
    assert (bank.done, len(run.of("node_error", "pay"))) == (["pay"], 2)


async def test_replay_refuses_a_new_trace_that_repeats_an_unknown_outcome(app, run_flow, bank):
    bank.script(pay=["refuse"])
    forgery = Forgery((await run_flow(chain(AGAIN, bank.request("pay", atMostOnce=True)))).trace)
    forgery.find("node_error", "pay")["reason"] = "outcome_unknown"
    with pytest.raises(Diverged):
        await replayed(app, forgery.signed())
    forgery.find("node_error", "pay")["repeatable"] = True
    with pytest.raises(Diverged, match="may not be repeated"):
        await replayed(app, forgery.signed())


AGENT = node("agent", "agent_single", task="Refund it.", tools=["refund_once"])


async def test_an_agent_in_a_second_round_gets_the_result_of_its_finished_call(run_flow, settings, bank):
    bank.script(confirm=["refuse"] * 2)
    turns = [calls(refund_once={"order": "7"}), "Done."] * 2 + [calls(refund_once={"order": "#7"}), "Done."]
    async with default_model(settings, *turns) as model:
        run = await run_flow(chain(AGAIN, AGENT, bank.request("confirm")))
    assert (run.status, list(refunds), len(refunds["7"])) == ("completed", ["7"], 1)
    assert model.requests[3].tool_results == ["refunded 7"]
    assert "already been done" in model.requests[5].tool_results[0]


async def test_a_model_cannot_call_again_a_tool_whose_outcome_is_unknown(run_flow, settings):
    turns = [calls(refund_once={"order": "7", "fault": "lost"}), calls(refund_once={"order": "7"}), "Sorry."]
    async with default_model(settings, *turns) as model:
        await run_flow(chain(AGENT))
    assert len(refunds["7"]) == 1
    assert ["outcome unknown" in result for result in model.requests[-1].tool_results] == [True, True]


async def test_a_fork_of_a_failed_agent_keeps_its_finished_calls(run_flow, forked, settings):
    refund = calls(refund_once={"order": "7"})
    async with default_model(settings, refund, refund, refund, "Done."):
        parent = await run_flow(chain(AGENT | {"data": AGENT["data"] | {"maxTurns": 2}}))
        run = await forked(parent, "agent")
    assert (parent.status, run.status, len(refunds["7"])) == ("failed", "completed", 1)


async def test_a_fork_keeps_the_key_of_a_failed_node_and_gives_a_finished_one_a_new_key(run_flow, forked, bank):
    bank.script(pay=["drop", "drop"])
    run = await forked(await forked(await run_flow(chain(bank.request("pay"))), "pay"), "pay")
    assert (run.status, len(set(bank.keys["pay"]))) == ("completed", 1)
    await forked(run, "pay")
    assert len(set(bank.keys["pay"])) == 2


async def test_a_fork_repeats_an_unknown_outcome_only_at_the_node_that_it_names(run_flow, forked, bank):
    bank.script(pay=["drop"], other=["refuse"])
    parent = await run_flow(
        flow([bank.request("pay", atMostOnce=True), bank.request("other")], "start>pay start>other")
    )
    run = await forked(await forked(parent, "other"), "start", run_input={"new": 1})
    assert (bank.done.count("pay"), "outcome unknown" in run.error) == (1, True)
    assert ((await forked(run, "pay")).status, bank.done.count("pay")) == ("completed", 2)


def sized(bank):
    nodes = [bank.request("audit"), bank.request("screen", "screen{{trigger.amount}}"), bank.request("pay")]
    nodes += [node("large", "condition", condition="{{trigger.amount}} > 100"), node("gate", "human_approval")]
    return flow(nodes, "start>audit audit>screen screen>large large>gate@true large>pay@false gate>pay")


async def test_a_fork_with_new_input_checks_again_and_follows_its_branches_anew(app, run_flow, forked, bank):
    parent = await run_flow(sized(bank), {"amount": 50})
    run = await forked(parent, "pay", run_input={"amount": 5000})
    assert (run.status, bank.done) == ("awaiting_approval", ["audit", "screen50", "pay", "screen5000"])
    record = await app.runtime.services.runs.get("default", parent.id)
    record.workflow_id = "saved"
    with pytest.raises(Forbidden, match="editor"):
        await fork(app.runtime, Caller(roles=("runner",)), record, "pay", run_input={"amount": 1})


async def test_replay_refuses_a_fork_that_inherits_a_branch_made_from_other_input(app, run_flow, forked, bank):
    forgery = Forgery((await forked(await run_flow(sized(bank), {"amount": 50}), "pay")).trace)
    forgery.events[0]["input"] = {"amount": 5000}
    with pytest.raises(Diverged, match="inherits a result"):
        await replayed(app, forgery.signed())


async def test_a_fork_inherits_what_chance_gave_and_still_replays(run_flow, forked):
    parent = await run_flow(chain(js("id", "return [Math.random(), Date.now()]"), js("last")))
    assert (await forked(await forked(parent, "last"), "last")).output == parent.output


@node_type("test_charge")
async def charge(settings: Settings, context: NodeContext):
    async def work():
        if context.input["declined"]:
            raise RuntimeError("card declined")
        return ("paid", 5)

    return await context.call("charge", work)


@node_type("test_grouped", group="Billing")
def grouped(settings: Settings, context: NodeContext):
    return {"status": "failed", "text": context.render("{{input.absent}}")}


async def test_a_durable_call_returns_its_result_or_raises(run_flow):
    assert (await run_flow(chain(node("it", "test_charge")), {"declined": False})).output == ["paid", 5]
    assert "card declined" in (await run_flow(chain(node("it", "test_charge")), {"declined": True})).error


@pytest.mark.slow
async def test_synchronous_nodes_write_a_sound_journal_whatever_their_group(run_flow):
    wide = flow([node(f"n{at}", "test_grouped") for at in range(200)], " ".join(f"start>n{at}" for at in range(200)))
    for run in await asyncio.gather(*(run_flow(wide) for _ in range(8))):
        assert (run.status, len(run.of("node_warning")), len(ran(run))) == ("completed", 200, 200)


async def test_replay_goes_by_codes_and_versions_and_says_what_it_took_as_recorded(app, run_flow):
    forgery = Forgery((await run_flow(chain(js("sum", "return 2"), boom("it", onError="stop")))).trace)
    assert forgery.events[0]["release"]
    for event in forgery.events[-2:]:
        event["error"] = "in the words of another release"
    assert list((await replayed(app, forgery.signed())).unchecked) == ["failed as they do here, in other words"]
    forgery.find("node_complete", "sum")["output"] = 3
    with pytest.raises(Diverged):
        await replayed(app, forgery.signed())
    next(iter(forgery.flows.values()))["flow"]["graph"]["nodes"][1]["version"] = 99
    assert "ran as version 99 of the type 'code'" in str((await replayed(app, forgery.signed())).unchecked)


@pytest.mark.parametrize(("field", "keys"), [("access_token", 1), ("iban", 2)])
async def test_a_fresh_credential_is_no_other_argument_but_another_sensitive_value_is(
    run_flow, service, bank, field, keys
):
    service.answer = lambda received: {field: f"DE8937040044053201300{len(service.requests)}"}
    bank.script(pay=["refuse"])
    fetch = node("fetch", "http_request", url=service.url, sensitive=[f"data.{field}"])
    run = await run_flow(chain(AGAIN, fetch, bank.request("pay", body=f"{{{{steps.fetch.data.{field}}}}}")))
    assert (run.status, len(set(bank.keys["pay"]))) == ("completed", keys)
