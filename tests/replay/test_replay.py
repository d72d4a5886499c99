"""Every test that runs a flow shows that honest traces replay. These show that dishonest ones do not."""

import asyncio
import copy
import random
from contextlib import suppress

import pytest

from sealflow import NodeContext, NodeError, Routed, Settings, tool
from sealflow import node as node_type
from sealflow.activities.registry import DEFAULT
from sealflow.flows.catalog import Body
from sealflow.replay.replaying import Diverged, NotChecked, replay
from sealflow.tracing import InvalidTrace, verify
from tests.support.flows import call, chain, flow, node
from tests.support.runs import run_to_end
from tests.support.stress.forgery import KEYS, Forgery

effects = []


@tool
def replay_weigh(n: int):
    effects.append(n)
    return {"n": n, "items": list(range(n))}


@node_type("replay_gate", kind="pure", forwards=True, branches=lambda _, wires: [wire.handle for wire in wires])
async def gate(settings: Settings, context: NodeContext):
    return Routed(None, "big" if context.input["n"] > 2 else "small")


@node_type("replay_each", kind="pure", body=Body(sequential=True, after="done"))
async def each(settings: Settings, context: NodeContext):
    nested = await context.run_scopes("items", context.input["items"], item_variable="item")
    nested.raise_for_failure()
    return [scope.output_of("roll") for scope in nested.scopes]


@node_type("replay_roll", kind="pure")
async def roll(settings: Settings, context: NodeContext):
    return {"item": context.render("{{item}}"), "at": context.render("{{now}}"), "dice": context.random.random()}


@node_type("replay_refuse", kind="pure")
async def refuse(settings: Settings, context: NodeContext):
    raise NodeError("never")


@node_type("replay_dawdle", kind="pure")
async def dawdle(settings: Settings, context: NodeContext):
    await asyncio.Event().wait()


@pytest.fixture(scope="module")
async def honest(new_app):
    nodes = [
        call("weigh", "replay_weigh"),
        node("gate", "replay_gate"),
        node("each", "replay_each"),
        node("roll", "replay_roll"),
        node("nap", "wait", duration=40, unit="ms"),
        node("note", "text"),
        node("other", "text"),
    ]
    edges = "start>weigh weigh>gate gate>each@big gate>other@small each>roll each>nap@done nap>note"
    async with new_app() as app:
        return (await run_to_end(app, flow(nodes, edges), {"n": 3})).trace


@pytest.fixture
def check(app):
    async def replayed(trace):
        verified = verify(trace, KEYS, allow_open=True, allow_redacted=True)
        return await replay(trace, verified, app.runtime.services.resources)

    return replayed


async def test_replay_recomputes_pure_nodes_and_calls_no_effect(honest, check):
    calls = len(effects)
    replayed = await check(Forgery(honest).signed())
    assert (replayed.recomputed, replayed.recorded, replayed.unchecked) == (8, 1, {})
    assert len(effects) == calls


def fail_a_pure_node(trace, **fields):
    event = trace.find("node_complete", "note")
    del event["output"], trace.events[-1]["output"]
    event.update(type="node_error", error="it broke", **fields)
    trace.events[-1].update(type="execution_error", errorNodeId="note", error="it broke")


def skip_the_wait(trace):
    trace.drop(lambda event: event.get("nodeId") == "nap" and event["type"] not in ("node_start", "node_complete"))


def end_the_wait_early(trace):
    trace.find("wait_end")["timestamp"] = trace.events[0]["timestamp"]


def drop_an_item(trace):
    trace.find("scope_start").update(count=2, items=[0, 1])
    trace.drop(lambda event: event.get("path") == "each:2")


def retry_without_a_policy(trace):
    at = trace.events.index(trace.find("node_start", "weigh")) + 1
    again = trace.events[at - 1] | {"seq": -1}
    trace.events[at:at] = [again | {"type": "node_retry", "error": "no"}, again | {"type": "node_resume"}]


def setting(kind, node_id=None, **fields):
    return lambda trace: trace.find(kind, node_id).update(fields)


ALTERATIONS = {
    "branch": (setting("node_complete", "gate", branch="small"), 'expected branch "big", found "small"'),
    "pure output": (setting("node_complete", "roll", output=6), "node 'roll': expected output .*, found 6"),
    "true for 1": (setting("node_complete", "nap", output={"waited": 1, "duration": 40}), "node 'nap'"),
    "effect output": (setting("node_complete", "weigh", output={"n": 1}), 'expected branch "small", found "big"'),
    "run input": (setting("execution_start", input={"n": 4}), "node 'start': expected output"),
    "run output": (setting("execution_complete", output="all good"), "the run's ending: expected output"),
    "run outcome": (setting("execution_complete", type="execution_error", reason="limit"), "expected execution_compl"),
    "node removed": (lambda trace: trace.drop(lambda event: event.get("nodeId") == "note"), "the start of 'note'"),
    "skip removed": (lambda trace: trace.drop(lambda event: event["type"] == "node_skipped"), "the skip of 'other'"),
    "failed": (fail_a_pure_node, "expected node_complete, found node_error"),
    "timed out": (lambda trace: fail_a_pure_node(trace, reason="timeout"), "expected node_complete"),
    "stopped": (lambda trace: fail_a_pure_node(trace, reason="stopped"), "expected node_complete"),
    "lost": (lambda trace: fail_a_pure_node(trace, reason="outcome_unknown"), "expected node_complete"),
    "labelled an effect": (setting("node_complete", "roll", nodeType="tool", output=6), "is a replay_roll, not a tool"),
    "wait skipped": (skip_the_wait, "expected node_waiting, found node_complete"),
    "wait ended early": (end_the_wait_early, "has not come"),
    "wait shortened": (setting("wait_start", wakeAt="2001-01-01T00:00:00.000Z"), "expected a wait of"),
    "item dropped": (drop_an_item, "node 'each': expected count 3, found 2"),
    "item changed": (setting("scope_start", items=[0, 1, 9]), "expected items.2 2, found 9"),
    "inputs": (setting("node_start", "note", inputs=[0]), "node 'note': expected inputs"),
    "retry": (retry_without_a_policy, "no retry left"),
}


@pytest.mark.parametrize("name", ALTERATIONS)
async def test_a_trace_that_was_altered_and_signed_again_diverges(honest, check, name):
    alter, message = ALTERATIONS[name]
    forgery = Forgery(honest)
    alter(forgery)
    with pytest.raises(Diverged, match=message):
        await check(forgery.signed())


async def test_the_first_event_that_diverges_is_named(honest, check):
    forgery = Forgery(honest)
    forgery.find("node_complete", "roll")["output"] = forgery.events[-1]["output"] = 6
    with pytest.raises(Diverged) as caught:
        await check(forgery.signed())
    assert caught.value.event == forgery.find("node_complete", "roll")["seq"]


async def test_an_open_trace_is_checked_to_its_last_event(honest, check):
    forgery = Forgery(honest)
    del forgery.events[forgery.find("scope_start")["seq"] + 1 :]
    await check(forgery.signed())
    forgery.events[-1].update(count=1, items=[0])
    with pytest.raises(Diverged, match="expected count 3"):
        await check(forgery.signed())


async def test_a_wait_cannot_end_at_a_time_that_the_run_never_reached(honest, check):
    forgery = Forgery(honest)
    for event in forgery.events[: forgery.find("wait_end")["seq"] + 1]:
        if event.get("nodeId") == "nap":
            event.update({name: "2999" + event[name][4:] for name in ("timestamp", "wakeAt") if name in event})
    with pytest.raises(Diverged, match="goes on at an earlier time"):
        await check(forgery.signed())


async def test_a_pure_nodes_failure_and_retries_are_recomputed(run_flow, check):
    run = await run_flow(chain(node("no", "replay_refuse", retryPolicy={"maxRetries": 1, "delayMs": 1})))
    assert (await check(run.trace)).recomputed == 2
    forgery = Forgery(run.trace)
    forgery.drop(lambda event: event["type"] in ("node_retry", "wait_end", "node_resume"))
    with pytest.raises(Diverged, match="expected node_retry"):
        await check(forgery.signed())


async def test_what_passes_into_and_out_of_a_called_flow_is_recomputed(api, run_flow, check, settings):
    await settings(SEALFLOW_SECRET_REPLAY_N="1234")
    called = node("sub", "sub_workflow", workflowId=await api.save(chain(node("inner", "text"))))
    unused = call("unused", "replay_weigh", {"n": "{{secret:replay_n}}"}, disabled=True)
    run = await run_flow(chain(called, unused), {"n": 1})
    assert (await check(run.trace)).recorded == 0
    for alter in (setting("scope_start", items=[{"n": 2}]), setting("node_complete", "sub", output={"n": 2})):
        alter(forgery := Forgery(run.trace))
        with pytest.raises(Diverged, match="node 'sub'"):
            await check(forgery.signed())


async def test_a_fallback_that_the_flow_lacks_is_refused(honest, check):
    forgery = Forgery(honest)
    event = forgery.find("node_complete", "weigh")
    event.update(type="node_fallback", fallbackResult=event.pop("output"))
    with pytest.raises(Diverged, match="no fallback"):
        await check(forgery.signed())


async def test_a_time_out_that_does_not_recur_is_in_doubt_with_what_the_node_gave(run_flow, check):
    forgery = Forgery((await run_flow(chain(node("note", "code", code="return 41 + 1")))).trace)
    fail_a_pure_node(forgery, reason="timeout")
    replayed = await check(forgery.signed())
    assert replayed.unchecked == {"timed out in the run or in this replay, and not in both": 1}
    assert replayed.inconclusive_reason.endswith("of node 'note', says: it broke; the replay gave: 42")


async def test_a_time_out_that_recurs_is_recomputed_and_hides_no_other_change(run_flow, check):
    fallback = {"fallback": {"fallbackValue": "none", "continueOnFailure": True}}
    run = await run_flow(
        chain(node("slow", "replay_dawdle", timeoutMs=1, errorRecovery=fallback), node("note", "text"))
    )
    replayed = await check(run.trace)
    assert (replayed.recorded, replayed.inconclusive_reason) == (0, None)
    forgery = Forgery(run.trace)
    forgery.find("node_fallback")["fallbackResult"] = "all"
    with pytest.raises(Diverged, match='expected fallbackResult "none", found "all"'):
        await check(forgery.signed())


async def test_a_lost_worker_is_no_proof_that_a_pure_node_failed(run_flow, check):
    forgery = Forgery((await run_flow(chain(node("note", "text", atMostOnce=True)))).trace)
    fail_a_pure_node(forgery, reason="outcome_unknown")
    assert "for the loss of its worker" in (await check(forgery.signed())).inconclusive_reason


async def test_a_type_that_is_not_registered_is_taken_as_recorded_and_counted(honest, check, monkeypatch):
    monkeypatch.delitem(DEFAULT.node_types, "replay_roll")
    replayed = await check(honest)
    assert (replayed.recomputed, replayed.recorded) == (5, 4)
    assert replayed.unchecked == {"have the type 'replay_roll', which is not registered (see --app)": 3}


async def test_a_redacted_trace_keeps_its_control_flow_checked(honest, check):
    def hidden(event):
        return (event["type"], event.get("nodeId")) == ("node_complete", "weigh")

    forgery = Forgery(honest)
    replayed = await check(forgery.signed(hidden))
    assert (replayed.recomputed, replayed.unchecked) == (1, {"depend on redacted events": 7})
    forgery.drop(lambda event: event.get("nodeId") == "note")
    with pytest.raises(Diverged, match="the start of 'note'"):
        await check(forgery.signed(hidden))


@pytest.mark.parametrize(
    ("alter", "message"),
    [
        (setting("execution_start", semantics=10**6), "rules version 1000000"),
        (lambda trace: trace.flows.clear(), "is not attached"),
        (lambda trace: next(iter(trace.flows.values())).update(version=10**6), "model version 1000000"),
        (setting("scope_start", count=10**12, concurrency=10**12), "over the limit"),
    ],
)
async def test_what_replay_cannot_judge_is_not_checked_and_never_called_altered(honest, check, alter, message):
    forgery = Forgery(honest)
    alter(forgery)
    with pytest.raises(NotChecked, match=message):
        await check(forgery.signed())


async def test_the_attached_flow_is_not_assumed_to_be_sound(honest, check):
    forgery = Forgery(honest)
    next(iter(forgery.flows.values()))["flow"]["graph"]["edges"].append({"source": "note", "target": "nowhere"})
    with pytest.raises(Diverged, match="'nowhere', which is not a node"):
        await check(forgery.signed())


def members(value):
    for key, member in value.items() if isinstance(value, dict) else enumerate(value):
        yield value, key
        if isinstance(member, dict | list):
            yield from members(member)


async def test_no_signed_nonsense_crashes_or_hangs_replay(honest, check):
    chance = random.Random(3)
    nonsense = [None, True, -1, 0, 2, 10**15, 1.5, "", "each", "each:0", "node_error", [], [7], {}, {"a": 1}]
    verdicts = set()
    for _ in range(400):
        forgery = Forgery(honest)
        for _ in range(chance.randint(1, 3)):
            holder, key = chance.choice(list(members(chance.choice([forgery.events, *forgery.flows.values()]))))
            if holder is forgery.events:
                holder.insert(chance.randrange(len(holder)), copy.deepcopy(holder[key]))
            elif key not in ("seq", "type", "salt"):
                holder[key] = copy.deepcopy(chance.choice(nonsense))
        with suppress(NotChecked):
            try:
                verdicts.add(type(await check(forgery.signed())))
            except InvalidTrace as error:
                verdicts.add(type(error))
    assert Diverged in verdicts
