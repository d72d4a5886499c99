"""A retry takes the place of a failed run, and repeats nothing that was finished."""

import asyncio

import pytest

from sealflow import Conflict, Forbidden, Invalid, NodeContext, Settings, load_flow
from sealflow import node as node_type
from sealflow.replay.replaying import replay
from sealflow.replay.retrying import Outcome
from sealflow.service.access.callers import Caller
from sealflow.service.audit.erasure import erase
from sealflow.service.runs import retries
from sealflow.tracing import verify
from tests.support.bookkeeping import book, refusal, undoable, undone_by
from tests.support.flows import call, chain, flow, node
from tests.support.runs import audited, sealed_run
from tests.support.stand_ins.models import calls, default_model
from tests.support.stress.forgery import KEYS

HOLD = {"settings": {"onFailure": "hold"}}
ASK = node("ask", "human_approval")
EACH = node("each", "loop", iterateOver="{{trigger.items}}")
question = ["Which?"]


@node_type("ask_then_book")
async def ask_then_book(settings: Settings, context: NodeContext) -> None:
    schema = {"type": "object", "properties": {}}
    await context.sleep("pause", 0.001)
    await context.ask("ask", {"type": "needs_input", "title": question[0], "fields": [], "schema": schema})
    raise refusal()


@pytest.fixture
def continued(app):
    async def continued(run, how=retries.retry, caller=None, **options):
        record = await app.runtime.services.runs.get("default", run.id)
        child = await how(app.runtime, caller or app.caller, record, **options)
        return await audited(app, await app.wait(child.id))

    return continued


async def approved(app, run):
    await app.approve(run.id)
    return await sealed_run(app, run.id)


async def test_it_keeps_results_keys_and_approvals(app, run_flow, continued, books):
    books.faults["last"] = [refusal(), refusal()]
    first = await approved(app, await run_flow(chain(book("a"), ASK, undoable("b"), book("last"), **HOLD)))
    second = await continued(first)
    third = await continued(second)
    assert [run.status for run in (first, second, third)] == ["failed", "failed", "completed"]
    assert books.entries == ["a", "b", "last"]
    assert len(books.keys["last"]) == 3 and len(set(books.keys["last"])) == 1
    assert (third.events[0]["retryOf"], third.events[1]["parentId"]) == (second.id, second.id)


async def test_asking_twice_joins_the_first(run_flow, continued, books):
    books.faults["last"] = [refusal()]
    run = await run_flow(chain(undoable("a"), book("last"), **HOLD))
    assert len({child.id for child in await asyncio.gather(*(continued(run) for _ in range(4)))}) == 1
    assert books.entries == ["a", "last"]
    with pytest.raises(Conflict, match="has been retried"):
        await continued(run, retries.undo)


async def test_it_keeps_a_sign_off_and_stays_its_starters_run(app, continued, books):
    books.faults["a"], document = [refusal()], chain(call("a", "book_with_sign_off", {"entry": "a"}))
    started = await app.runtime.start(Caller(user_id="ann"), load_flow(document), {})
    child = await continued(await approved(app, await app.wait(started.id)), caller=Caller(user_id="bob"))
    assert (child.status, books.entries, child.of("approval_required")) == ("completed", ["a"], [])
    assert (child.events[0]["startedBy"]["userId"], child.events[1]["by"]["userId"]) == ("ann", "bob")


@pytest.mark.parametrize("document", [chain(ASK, book("a")), chain(call("a", "book_with_sign_off", {"entry": "a"}))])
async def test_a_rejection_is_asked_again(app, run_flow, continued, books, document):
    run = await run_flow(document)
    await app.reject(run.id)
    assert (await continued(await sealed_run(app, run.id))).status == "awaiting_approval"
    assert not books.entries


@pytest.mark.parametrize(("asked", "status"), [("Which?", "failed"), ("How much?", "awaiting_input")])
async def test_an_answer_is_kept_only_for_the_same_question(app, run_flow, continued, asked, status):
    question[0] = "Which?"
    run = await run_flow(chain(node("it", "ask_then_book")))
    await app.answer(run.id, {})
    run, question[0] = await sealed_run(app, run.id), asked
    child = await continued(run)
    assert (child.status, child.of("wait_start")) == (status, [])


async def test_a_loop_goes_on_at_the_item_that_failed(run_flow, continued, books):
    books.faults["2"] = [refusal()]
    run = await run_flow(chain(EACH, book("pay", "{{item}}"), book("note", "n{{item}}")), {"items": [1, 1, 2, 3]})
    assert (await continued(run)).status == "completed"
    assert books.entries == ["1", "n1", "1", "n1", "2", "n2", "3", "n3"]


async def test_a_failure_that_was_handled_stays_handled(run_flow, continued, books):
    books.faults.update({"a": [refusal()], "last": [refusal()]})
    run = await run_flow(flow([book("a"), book("instead"), book("last")], "start>a a>instead@error instead>last"))
    assert (await continued(run)).status == "completed"
    assert books.entries == ["instead", "last"]


async def test_a_failure_that_was_passed_on_is_tried_again(run_flow, continued, books):
    books.faults["a"] = [refusal()]
    nodes = [book("a"), book("tell"), node("fail", "error_handler", errorAction="rethrow"), book("last")]
    run = await run_flow(flow(nodes, "start>a a>tell@error tell>fail a>last"))
    assert (run.status, (await continued(run)).status) == ("failed", "completed")
    assert books.entries == ["tell", "a", "last"]


async def test_an_agent_keeps_its_turns_and_calls(app, run_flow, continued, books, settings):
    script = [calls(book_entry={"entry": "a"}), calls(book_with_sign_off={"entry": "b"}), "Done"]
    async with default_model(settings, *script) as model:
        agent = node("agent", "agent_single", prompt="Go", tools=["book_entry", "book_with_sign_off"])
        run = await run_flow(chain(agent))
        await app.cancel(run.id)
        child = await approved(app, await continued(await sealed_run(app, run.id)))
    assert (child.status, books.entries, len(model.requests)) == ("completed", ["a", "b"], 3)


@pytest.mark.parametrize(
    ("outcome", "entries"),
    [(Outcome(True, {"receipt": "found"}), ["a", "found"]), (Outcome(False), ["a", "a", "r-a"])],
    ids=["happened", "did not happen"],
)
async def test_a_person_says_whether_an_unknown_effect_happened(run_flow, continued, books, outcome, entries):
    books.faults["a"] = ["lost"]
    run = await run_flow(chain(book("a", atMostOnce=True), book("last", "{{steps.a.output.receipt}}")))
    with pytest.raises(Conflict, match="nobody knows whether 'a' happened"):
        await continued(run)
    with pytest.raises(Invalid, match="'last' does not name"):
        await continued(run, outcomes={"last": outcome})
    child = await continued(run, outcomes={"a": outcome})
    assert (child.status, books.entries, child.events[1]["happened"]) == ("completed", entries, {"a": outcome.happened})
    assert len(set(books.keys["a"])) == 1


async def test_an_effect_that_a_cancel_cut_short_is_unknown(app, continued, books):
    books.faults["1"] = ["slow"]
    run_id = await app.start(load_flow(chain(EACH, book("pay", "{{item}}"))), {"items": [0, 1, 2]})
    await books.entered.wait()
    await app.cancel(run_id)
    run = await sealed_run(app, run_id)
    with pytest.raises(Conflict, match="'each:1/pay'"):
        await continued(run)
    assert (await continued(run, outcomes={"pay": Outcome(True)})).status == "completed"
    assert books.entries == ["0", "1", "2"]


async def test_a_retry_that_fails_undoes_its_parents_effects_too(run_flow, continued, books):
    books.faults.update({"b": [refusal()], "last": [refusal()]})
    run = await run_flow(chain(undoable("a"), undoable("b", onFailure="hold"), book("last")))
    child = await continued(run)
    assert books.entries == ["a", "b", "-r-b", "-r-a"]
    with pytest.raises(Conflict, match="was to be undone"):
        await continued(child)


async def test_a_retry_that_was_cancelled_in_the_queue_passes_everything_on(app, run_flow, continued, books):
    books.faults["last"] = [refusal()]
    document = chain(ASK, undoable("a"), book("last"), settings={"onFailure": "hold", "maxConcurrentRuns": 1})
    run = await approved(app, await run_flow(document))
    blocking = await run_flow(document)
    record = await app.runtime.services.runs.get("default", run.id)
    queued = await retries.retry(app.runtime, app.caller, record)
    for run_id in (queued.id, blocking.id):
        await app.cancel(run_id)
    child = await continued(await sealed_run(app, queued.id))
    assert (child.status, books.entries) == ("completed", ["a", "last"])


async def test_held_effects_are_undone_later_and_once(run_flow, continued, books):
    books.faults["last"] = [refusal()]
    nodes = EACH, book("pay", "{{item}}", compensate=undone_by("-{{item}} {{output.receipt}}")), book("last")
    run = await run_flow(flow(nodes, "start>each each>pay each>last@done", **HOLD), {"items": [1, 2]})
    child = await continued(run, retries.undo)
    assert (child.status, child.events[-1]["effects"]) == ("cancelled", "undone")
    assert (await continued(run, retries.undo)).id == child.id
    assert books.entries == ["1", "2", "-2 r-2", "-1 r-1"]
    for one, cause in ((run, "has been undone"), (child, "was to be undone")):
        with pytest.raises(Conflict, match=cause):
            await continued(one)


async def test_a_run_that_was_forked_is_not_retried_unawares(run_flow, continued, forked, books):
    books.faults["a"] = [refusal()]
    run = await run_flow(chain(book("a")))
    await forked(run, "a")
    with pytest.raises(Conflict, match="may have done its work"):
        await continued(run)
    await continued(run, despite_forks=True)
    with pytest.raises(Conflict, match="has been retried"):
        await forked(run, "a")


@pytest.mark.parametrize("how", [retries.retry, retries.undo])
async def test_an_erasure_reaches_every_copy_in_the_child(app, run_flow, continued, books, how):
    books.faults["r-Smith"] = [refusal()]
    signed = call("last", "book_with_sign_off", {"entry": "{{steps.a.output.receipt}}"})
    first = node("name", "code", code="return 'Smi' + 'th'")
    settings = {"onFailure": "hold", "labels": {"who": "{{steps.name.output}}"}}
    run = await approved(
        app, await run_flow(chain(first, undoable("a", "{{steps.name.output}}"), signed, settings=settings))
    )
    child = await continued(run, how)
    assert [found["id"] for found in await app.list_runs(label={"who": "Smith"})] == [child.id, run.id]
    record = await app.runtime.services.runs.get("default", run.id)
    await erase(app.runtime.services, app.caller, record, ["name"], [])
    for one in (run, child):
        trace = await app.trace(one.id)
        assert b"Smith" not in trace
        await replay(trace, verify(trace, KEYS, allow_redacted=True), app.runtime.services.resources)
    assert not await app.list_runs(label={"who": "Smith"})


async def test_what_cannot_be_retried(run_flow, continued, books):
    books.faults["a"] = [refusal()]
    failed, completed, waiting = [await run_flow(chain(one)) for one in (book("a"), book("a"), ASK)]
    for run, how, cause in (
        (completed, retries.retry, "has completed"),
        (waiting, retries.retry, "has not ended"),
        (failed, retries.undo, "no effect standing"),
    ):
        with pytest.raises(Conflict, match=cause):
            await continued(run, how)
    with pytest.raises(Forbidden):
        await continued(failed, caller=Caller(user_id="bob", roles=("runner",)))
