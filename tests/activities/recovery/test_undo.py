"""A run that does not complete undoes its effects, the last first."""

import pytest

from sealflow import Conflict, InvalidFlow, load_flow
from sealflow.replay.regression import regress
from sealflow.replay.replaying import Diverged, replay
from sealflow.service.runs.forks import plan_fork
from sealflow.tracing import verify
from tests.support.bookkeeping import book, refusal, undoable, undone_by
from tests.support.flows import call, chain, flow, node
from tests.support.runs import eventually, sealed_run
from tests.support.stress.forgery import KEYS, Forgery

ASK = node("ask", "human_approval")


async def test_effects_are_undone_in_reverse_order_under_keys_of_their_own(run_flow, books):
    books.faults["c"] = [refusal()]
    run = await run_flow(chain(undoable("a"), undoable("b"), undoable("c")))
    assert (run.status, run.error, run.events[-1]["effects"]) == ("failed", "refused", "undone")
    assert books.entries == ["a", "b", "-r-b", "-r-a"]
    assert len({key for keys in books.keys.values() for key in keys}) == 5


async def test_a_run_that_completes_undoes_nothing(run_flow, books):
    books.faults["b"] = [refusal()]
    run = await run_flow(chain(undoable("a"), undoable("b", onError="continue")))
    assert (run.status, books.entries) == ("completed", ["a"])


async def test_an_undo_sees_what_its_effect_saw_in_a_loop(run_flow, books):
    entry = "-{{item}} {{trigger.who}} {{steps.first.output.receipt}} {{steps.pay.output.receipt}} {{outcome}}"
    nodes = [
        book("first"),
        node("each", "loop", iterateOver="{{trigger.items}}"),
        book("pay", "{{item}}", compensate=undone_by(entry)),
    ]
    books.faults["3"] = [refusal()]
    await run_flow(chain(*nodes), {"items": [1, 2, 3], "who": "Ann"})
    assert books.entries == ["first", "1", "2", "-2 Ann r-first r-2 done", "-1 Ann r-first r-1 done"]


async def test_effects_of_a_called_flow_are_undone(api, books):
    inner = await api.save(chain(book("inner", compensate=undone_by("-{{trigger.receipt}}"))))
    books.faults["last"] = [refusal()]
    calling = node("sub", "sub_workflow", workflowId=inner)
    run = await api.finished(await api.start(await api.save(chain(undoable("a"), calling, book("last")))))
    assert (run["status"], books.entries) == ("failed", ["a", "inner", "-r-a", "-r-a"])


async def test_a_called_flow_that_is_cut_short_has_an_unknown_outcome(app, api, run_flow, books):
    inner = await api.save(chain(book("inner"), ASK))
    run = await run_flow(chain(node("sub", "sub_workflow", workflowId=inner, compensate=undone_by("-{{outcome}}"))))
    await app.cancel(run.id)
    await sealed_run(app, run.id)
    assert books.entries == ["inner", "-unknown"]


async def test_another_node_can_be_the_undo(run_flow, books):
    books.faults["last"] = [refusal()]
    nodes = [book("a", compensate={"node": "back"}), book("last"), book("back", "-{{steps.a.output.receipt}}")]
    await run_flow(flow(nodes, "start>a a>last"))
    assert books.entries == ["a", "-r-a"]


async def test_an_effect_that_several_rounds_repeat_is_undone_once(run_flow, books):
    books.faults["last"] = [RuntimeError("down")] * 3
    again = node("again", "retry_with_backoff", maxRetries=2, baseDelayMs=1)
    await run_flow(chain(again, undoable("a"), book("last")))
    assert books.entries == ["a", "a", "a", "-r-a"]
    assert len(set(books.keys["a"])) == 1


@pytest.mark.parametrize("faults", [["lost"], ["lost", refusal()]], ids=["lost", "lost and then refused"])
async def test_an_effect_whose_outcome_is_unknown_is_undone_by_its_key(run_flow, books, faults):
    books.faults["a"], retries = [*faults], {"maxRetries": len(faults) - 1, "delayMs": 1}
    await run_flow(chain(book("a", compensate=undone_by("-{{effectKey}} {{outcome}}"), retryPolicy=retries)))
    assert books.entries == ["a", f"-{books.keys['a'][0]} unknown"]


async def test_an_undo_does_not_act_on_an_output_that_never_came(run_flow, books):
    books.faults["a"] = ["lost"]
    run = await run_flow(chain(undoable("a")))
    assert (run.status, books.entries) == ("awaiting_approval", ["a"])
    assert "outcome is unknown" in run.of("approval_required")[0]["message"]


async def test_a_cancel_undoes_and_a_second_one_does_not_interrupt_that(app, run_flow, books):
    books.faults["-r-b"] = ["slow"]
    run = await run_flow(chain(undoable("a"), undoable("b"), ASK))
    await app.cancel(run.id)
    await books.entered.wait()
    await app.cancel(run.id)
    books.gate.set()
    assert (await sealed_run(app, run.id)).status == "cancelled"
    assert books.entries == ["a", "b", "-r-b", "-r-a"]


async def test_a_cancel_does_not_interrupt_the_undos_of_a_failure(app, books):
    books.faults.update({"last": [refusal()], "-r-b": ["slow"]})
    run_id = await app.start(load_flow(chain(undoable("a"), undoable("b"), book("last"))))
    await books.entered.wait()
    await app.cancel(run_id)
    books.gate.set()
    assert (await sealed_run(app, run_id)).status == "failed"
    assert books.entries == ["a", "b", "-r-b", "-r-a"]


async def test_an_effect_that_only_waited_for_its_sign_off_is_not_undone(app, run_flow, books):
    signed = call("b", "book_with_sign_off", {"entry": "b"}, compensate=undone_by("-b"))
    run = await run_flow(chain(undoable("a"), signed))
    await app.cancel(run.id)
    await sealed_run(app, run.id)
    assert books.entries == ["a", "-r-a"]


async def test_a_passed_deadline_undoes(sealflow_app, books):
    run = await sealflow_app.run(load_flow(chain(undoable("a"), ASK, settings={"deadlineSeconds": "1h"})))
    await sealflow_app.advance(hours=2)
    assert ((await sealflow_app.get(run.id)).status, books.entries) == ("failed", ["a", "-r-a"])


async def test_an_undo_that_keeps_failing_waits_for_a_person(app, run_flow, books):
    books.faults.update({"last": [refusal()], "-r-c": [RuntimeError("down")] * 2, "-r-b": [refusal()]})
    run = await run_flow(chain(undoable("a"), undoable("b"), undoable("c"), book("last")))
    assert run.status == "awaiting_approval"
    assert "The undo of 'c' has failed: RuntimeError: down" in run.of("approval_required")[0]["message"]
    await app.approve(run.id)
    await eventually(lambda: books.keys["-r-b"])
    await app.wait(run.id)
    await app.reject(run.id, "refunded by hand")
    run = await sealed_run(app, run.id)
    assert (run.status, run.events[-1]["effects"]) == ("failed", "standing")
    assert books.entries == ["a", "b", "c", "-r-c", "-r-a"]
    assert len(books.keys["-r-c"]) == 3 and len(set(books.keys["-r-c"])) == 1


@pytest.mark.parametrize(
    ("of_flow", "of_node", "effects"),
    [("hold", None, "standing"), ("undo", "hold", "standing"), ("hold", "undo", "undone")],
)
async def test_a_failure_can_hold(run_flow, books, of_flow, of_node, effects):
    books.faults["last"] = [refusal()]
    nodes = undoable("a"), node("each", "loop", iterateOver="{{trigger.items}}"), book("last", onFailure=of_node)
    run = await run_flow(chain(*nodes, settings={"onFailure": of_flow}), {"items": [1]})
    assert (run.events[-1]["effects"], books.entries) == (effects, ["a"] if effects == "standing" else ["a", "-r-a"])


async def test_a_fork_leaves_its_parents_effects_alone(run_flow, forked, books):
    parent = await run_flow(chain(undoable("a"), undoable("b"), book("last")))
    books.faults["last"] = [refusal()]
    assert (await forked(parent, "b")).status == "failed"
    assert books.entries == ["a", "b", "last", "b", "-r-b"]


async def test_a_fork_does_not_undo_what_it_repeats_under_its_parents_key(run_flow, forked, books):
    def document(code):
        return chain(node("js", "code", code=code), undoable("a"), book("last", "{{steps.js.output}}"))

    parent = await run_flow(document("return 'one'"))
    books.faults["two"] = [refusal()]
    assert (await forked(parent, "last", document("return 'two'"))).status == "failed"
    assert books.entries == ["a", "one", "a"] and len(set(books.keys["a"])) == 1


async def test_a_fork_does_again_what_was_undone_and_lists_it_first(app, run_flow, books):
    books.faults["last"] = [refusal()]
    parent = await run_flow(chain(book("kept"), undoable("a"), book("last")))
    record = await app.runtime.services.runs.get("default", parent.id)
    planned = await plan_fork(app.runtime, app.caller, record, "last")
    assert planned.repeats == [{"nodeId": "a", "path": "", "sameKey": False}]
    await sealed_run(app, (await planned.start(app.runtime, app.caller)).id)
    assert books.entries == ["kept", "a", "-r-a", "a", "last"]
    assert len(set(books.keys["a"])) == 2
    with pytest.raises(Conflict, match="was to be undone"):
        await app.retry(parent.id, despite_forks=True)


async def test_a_run_that_was_undone_serves_as_a_record_for_its_flow(app, run_flow, books):
    books.faults["last"] = [refusal()]
    run = await run_flow(document := chain(undoable("a"), book("last")))
    attachments = [line for line in run.trace.splitlines()[:-1] if b"\t" not in line]
    assert await regress(load_flow(document), attachments, run.events, app.runtime.services.resources) == []


def is_undoing(event):
    return event["type"] == "execution_undoing" or "__undo__" in event.get("path", event.get("nodeId", ""))


@pytest.mark.parametrize(
    ("dropped", "cause"),
    [(is_undoing, "effects to undo"), (lambda event: is_undoing(event) or "effect" in event, "not registered")],
    ids=["the undo", "its registration too"],
)
async def test_replay_refuses_a_trace_that_leaves_out(app, run_flow, books, dropped, cause):
    books.faults["last"] = [refusal()]
    forgery = Forgery((await run_flow(chain(undoable("a"), book("last")))).trace)
    forgery.drop(dropped)
    with pytest.raises(Diverged, match=cause):
        await replay(trace := forgery.signed(), verify(trace, KEYS), app.runtime.services.resources)


@pytest.mark.parametrize(
    ("document", "cause"),
    [
        (chain(node("js", "transform", expression="1", compensate=undone_by("x"))), "no effect to undo"),
        (chain(book("a", compensate={"node": "b"}), book("b")), "has edges"),
        (chain(book("a", compensate={"node": "ghost"})), "is not a node"),
        (chain(book("a", compensate={})), "either `tool`"),
    ],
)
def test_a_wrong_undo_is_refused(document, cause):
    with pytest.raises(InvalidFlow, match=cause):
        load_flow(document)
