from collections import defaultdict

import pytest

from sealflow import context, tool
from sealflow.flows.errors import Conflict, Invalid
from sealflow.replay.replaying import Diverged, replay
from sealflow.tracing import verify
from sealflow.tracing.comparison import divergences, outcomes_of
from tests.support.flows import call, chain, flow, node
from tests.support.people import signed_in
from tests.support.runs import sealed_run
from tests.support.stand_ins.models import model_server
from tests.support.stress.forgery import KEYS, Forgery

calls = defaultdict(list)
broken = set()


@tool
def fork_step(value=None):
    calls[context().run_id].append((context().node_id, value))
    if (context().node_id, value) in broken:
        raise RuntimeError("broken")
    return f"{value}{context().node_id}"


def step(node_id, value, **data):
    return call(node_id, "fork_step", {"value": value}, **data)


STEPS = [step("a", "{{trigger.x}}"), step("b", "{{steps.a}}"), step("c", "{{steps.b}}{{trigger.x}}")]


@pytest.fixture(autouse=True)
def mended():
    broken.clear()


async def test_a_fork_inherits_what_came_before_and_names_its_parent(run_flow, forked):
    document = flow([*STEPS, step("side", "s")], "start>a a>b b>c start>side")
    parent = await run_flow(document, {"x": "1"})
    run = await forked(parent, "b")
    assert calls[run.id] == [("b", "1a"), ("c", "1ab1")]
    assert run.output == parent.output
    assert {event["nodeId"] for event in run.of("node_complete") if event.get("inherited")} == {"start", "a", "side"}
    assert run.of("execution_forked")[0]["parentContentHash"] == verify(parent.trace, KEYS).seal.content_hash
    assert not list(divergences(outcomes_of(parent.events), outcomes_of(run.events), ("A", "B")))
    assert calls[(await forked(run, "c")).id] == [("c", "1ab1")]


async def test_a_new_input_reaches_every_node_that_uses_it(run_flow, forked):
    parent = await run_flow(chain(*STEPS), {"x": "1"})
    assert (await forked(parent, "c", run_input={"x": "2"})).output == "2ab2c"
    echo = await run_flow(chain(call("a", "fork_step")), {"value": "old"})
    assert (await forked(echo, "a", run_input={"value": "new"})).output == "newa"


async def test_an_edited_or_inserted_node_never_gets_a_stale_result(run_flow, forked):
    parent = await run_flow(chain(*STEPS), {"x": "1"})
    edited = await forked(parent, "c", chain(STEPS[0], step("b", "edited "), STEPS[2]))
    assert (edited.output, len(calls[edited.id])) == ("edited b1c", 2)
    inserted = await forked(parent, "new", chain(*STEPS[:2], step("new", "n"), STEPS[2]))
    assert [name for name, _ in calls[inserted.id]] == ["new", "c"]


def looped():
    nodes = [node("each", "loop", iterateOver="{{trigger.items}}"), step("work", "{{item}}"), step("after", "end")]
    return flow(nodes, "start>each each>work each>after@done")


async def test_a_retry_inside_a_loop_repeats_only_what_failed_or_never_ran(run_flow, forked):
    broken.add(("work", "y"))
    parent = await run_flow(looped(), {"items": ["x", "y", "z"]})
    assert parent.status == "failed"
    broken.clear()
    run = await forked(parent, "work")
    assert run.status == "completed"
    assert ("work", "y") in calls[run.id]
    assert sorted(calls[parent.id] + calls[run.id]) == [("after", "end"), *(("work", item) for item in "xyyz")]


async def test_another_item_does_not_inherit_the_result_of_its_position(run_flow, forked):
    parent = await run_flow(looped(), {"items": ["x", "y"]})
    run = await forked(parent, "after", run_input={"items": ["x", "q"]})
    assert calls[run.id] == [("work", "q"), ("after", "end")]


async def test_a_handled_failure_is_inherited_and_an_unhandled_one_is_tried_again(run_flow, forked):
    broken.update({("a", "1"), ("side", "s")})
    parent = await run_flow(
        flow([step("a", "1"), step("rescue", "r"), step("side", "s")], "start>a a>rescue@error start>side")
    )
    broken.clear()
    run = await forked(parent, "rescue")
    assert (run.status, sorted(calls[run.id])) == ("completed", [("rescue", "r"), ("side", "s")])


@pytest.mark.parametrize(("decide", "called"), [("approve", ["last"]), ("reject", ["refuse", "join", "last"])])
async def test_an_approval_is_asked_again_and_another_answer_ends_the_inheritance(
    app, run_flow, forked, decide, called
):
    nodes = [step(name, "v") for name in ("before", "pay", "refuse", "join", "last")]
    edges = "start>before before>gate gate>pay@approved gate>refuse@rejected pay>join refuse>join join>last"
    parent = await run_flow(flow([node("gate", "human_approval"), *nodes], edges))
    with pytest.raises(Conflict, match="has not ended"):
        await forked(parent, "last")
    await app.approve(parent.id)
    run = await forked(await sealed_run(app, parent.id), "last")
    assert (run.status, calls[run.id]) == ("awaiting_approval", [])
    await getattr(app, decide)(run.id)
    await sealed_run(app, run.id)
    assert [name for name, _ in calls[run.id]] == called


async def test_a_call_that_was_signed_off_and_made_is_not_made_again(app, run_flow, forked):
    tool(name="fork_pay", mutating=True)(lambda: "paid")
    parent = await run_flow(chain(call("pay", "fork_pay"), step("last", "{{steps.pay}}")))
    await app.approve(parent.id)
    run = await forked(await sealed_run(app, parent.id), "last")
    assert (run.output, run.of("tool_authorized")) == ("paidlast", [])


async def test_a_model_is_not_asked_or_paid_for_again(run_flow, forked, settings):
    async with model_server("Hello") as server:
        await settings(**server.settings)
        parent = await run_flow(
            chain(node("ask", "llm_completion", prompt="Hi"), step("last", "{{steps.ask.content}}"))
        )
        run = await forked(parent, "last")
    assert (run.output, len(server.requests), run.of("model_usage")) == ("Hellolast", 1, [])


async def test_a_node_that_is_unknown_or_never_ran_starts_nothing(run_flow, forked):
    broken.add(("a", "1"))
    parent = await run_flow(chain(*STEPS), {"x": "1"})
    with pytest.raises(Invalid, match="did you mean 'start'"):
        await forked(parent, "stat")
    with pytest.raises(Conflict, match="'c' did not run"):
        await forked(parent, "c")


async def test_replay_reports_inherited_results_and_refuses_invented_ones(app, run_flow, forked):
    async def replayed(trace):
        return await replay(trace, verify(trace, KEYS), app.runtime.services.resources)

    parent = await run_flow(chain(*STEPS), {"x": "1"})
    run = await forked(parent, "b")
    assert list((await replayed(run.trace)).unchecked.values()) == [2]
    for trace, change in ((run.trace, {"output": "other"}), (parent.trace, {"inherited": True})):
        forgery = Forgery(trace)
        forgery.find("node_complete", "a").update(change)
        with pytest.raises(Diverged, match="node 'a'"):
            await replayed(forgery.signed())


async def test_retry_node_continues_a_failed_run_of_its_own_flow(api):
    broken.add(("b", "1a"))
    flow_id, other = await api.save(chain(*STEPS)), await api.save(chain())
    failed = await api.finished(await api.start(flow_id, {"x": "1"}))
    broken.clear()
    order = {"executionId": failed["id"], "nodeId": "b"}
    run = await api.finished((await api.ok("POST", f"/api/workflows/{flow_id}/retry-node", order))["newExecutionId"])
    assert (run["output"], run["workflow_id"], len(calls[run["id"]])) == ("1ab1c", flow_id, 2)
    assert (await api.send("POST", f"/api/workflows/{other}/retry-node", order)).status == 404
    path, order = f"/api/workflows/executions/{failed['id']}/fork", {"nodeId": "b", "definition": chain(*STEPS)}
    assert (await api.acting(tenant="another").send("POST", path, order)).status == 404
    assert (await (await signed_in(api, "forker", "runner", "viewer")).send("POST", path, order)).status == 403


def duplicates_in(run):
    return {
        event.get("path") or event["nodeId"]: event["output"]["duplicate"]
        for event in run.of("node_complete")
        if event["nodeType"] == "dedup"
    }


async def test_a_fork_has_seen_the_keys_of_the_nodes_that_it_inherits_and_no_others(run_flow, forked):
    def seen(node_id, **settings):
        return node(node_id, "dedup", key="the same", **settings)

    parent = await run_flow(
        chain(
            seen("brief", ttlSeconds=0.001), node("nap", "wait", duration=5, unit="ms"), seen("first"), seen("second")
        )
    )
    expected = {"brief": False, "first": False, "second": True}
    run = parent
    for from_node in ("second", "second", "first"):
        run = await forked(run, from_node)
        assert duplicates_in(run) == duplicates_in(parent) == expected


async def test_a_forks_loop_sees_the_keys_of_the_items_that_it_kept(run_flow, forked):
    nodes = [node("each", "loop", iterateOver="{{trigger.items}}"), node("seen", "dedup", key="{{item}}")]
    parent = await run_flow(
        flow([*nodes, node("last", "text")], "start>each each>seen each>last@done"), {"items": ["a", "b"]}
    )
    run = await forked(parent, "last", run_input={"items": ["a", "c", "a", "b"]})
    assert list(duplicates_in(run).values()) == [False, False, True, False]


async def test_a_runner_cannot_run_an_unpublished_flow_by_forking_its_trial(api):
    flow_id, runner = await api.save(chain()), await signed_in(api, "forker", "runner", "viewer")
    trial = await api.ok("POST", f"/api/workflows/{flow_id}/trial", {"definition": chain(node("draft", "text"))})
    path, order = f"/api/workflows/executions/{trial['execution']['id']}/fork", {"nodeId": "draft", "input": {"n": 1}}
    assert [(await client.send("POST", path, order)).status for client in (runner, api)] == [403, 200]
