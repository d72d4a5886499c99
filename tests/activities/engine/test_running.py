import asyncio
import math
from collections import Counter
from typing import Any

import pytest

from sealflow import InvalidFlow, InvalidInput, NodeContext, Routed, Settings, context, load_flow, tool
from sealflow import node as node_type
from sealflow.activities.node_api.attempt import attempt_of
from sealflow.flows.catalog import Body
from tests.support.flows import call, chain, flow, node
from tests.support.runs import audited, eventually

calls = Counter()
keys = []


@tool
async def add_one(n: int) -> dict:
    return {"n": n + 1}


@tool
def echo(value: Any = None):
    return value


@tool
async def explode():
    raise RuntimeError("out of paper")


@tool
async def succeed_on_third_try():
    keys.append(context().idempotency_key)
    if context().attempt < 3:
        raise ConnectionError("not yet")
    return "made it"


@tool
async def hang():
    calls[context().run_id] += 1
    await asyncio.Event().wait()


class Each(Settings):
    concurrency: int = 1


@node_type("test_each", kind="pure", body=Body(sequential=True, after="done"))
async def each(settings: Each, context: NodeContext):
    nested = await context.run_scopes(
        "items", context.input["items"], concurrency=settings.concurrency, item_variable="item"
    )
    nested.raise_for_failure()
    last = attempt_of(context).activation.node.bodies[0].nodes[-1].id
    return [scope.output_of(last) for scope in nested.scopes]


class Below(Settings):
    limit: int


@node_type("test_below", kind="pure", forwards=True, branches=lambda settings, wires: [wire.handle for wire in wires])
async def below(settings: Below, context: NodeContext):
    return Routed(None, "yes" if context.input["n"] < settings.limit else "no")


@pytest.mark.parametrize("fuse", [True, False])
async def test_a_fork_meets_once_with_both_outputs(run_flow, fuse):
    nodes = [call("a", "add_one"), call("b", "add_one"), call("c", "add_one"), node("both", "merge")]
    run = await run_flow(flow(nodes, "start>a a>b start>c b>both c>both", settings={"fuse": fuse}), {"n": 1})
    assert run.output == {"b": {"n": 3}, "c": {"n": 2}}
    assert len(run.of("node_start", "both")) == 1


async def test_a_node_that_raises_fails_the_run_and_keeps_earlier_results(run_flow):
    run = await run_flow(chain(call("a", "add_one"), call("boom", "explode"), call("after", "add_one")), {"n": 1})
    assert (run.status, run.error) == ("failed", "RuntimeError: out of paper")
    assert run.output_of("a") == {"n": 2}
    assert "in explode" in run.of("node_error")[0]["stack"]
    assert [event["nodeId"] for event in run.of("node_skipped")] == ["after"]


async def test_an_error_edge_carries_the_error_the_node_and_its_input(run_flow):
    nodes = [call("boom", "explode"), node("next", "text"), node("rescue", "text")]
    run = await run_flow(flow(nodes, "start>boom boom>next boom>rescue@error"), {"job": 7})
    assert run.status == "completed"
    assert run.output == {
        "error": "RuntimeError: out of paper",
        "failedNodeId": "boom",
        "failedNodeType": "tool",
        "input": {"job": 7},
    }


async def test_retries_share_one_idempotency_key_and_each_is_announced(run_flow):
    keys.clear()
    document = chain(call("a", "succeed_on_third_try", retryPolicy={"maxRetries": 2, "delayMs": 5}))
    run = await run_flow(document)
    assert run.output == "made it"
    assert [event["attempt"] for event in run.of("node_retry")] == [1, 2]
    await run_flow(document)
    assert list(Counter(keys).values()) == [3, 3]


@pytest.mark.parametrize(("once", "tries", "error"), [(False, 2, "it timed out"), (True, 1, "outcome unknown")])
async def test_a_time_out_is_retried_unless_the_node_is_at_most_once(run_flow, once, tries, error):
    retry = {"maxRetries": 1, "delayMs": 1}
    run = await run_flow(chain(call("a", "hang", timeoutMs=50, retryPolicy=retry, atMostOnce=once)))
    assert run.error.startswith(error)
    assert calls[run.id] == tries


@pytest.mark.parametrize("milliseconds", [30, 1500])
@pytest.mark.slow
async def test_a_wait_lasts_its_time(run_flow, milliseconds):
    run = await run_flow(chain(node("nap", "wait", duration=milliseconds, unit="ms")))
    assert run.output == {"waited": True, "duration": milliseconds}
    assert run.of("wait_end")[0]["timestamp"] >= run.of("wait_start")[0]["wakeAt"] > run.events[0]["timestamp"]


async def test_cancel_stops_a_running_node_and_a_waiting_one(app):
    nodes = [call("a", "hang"), node("nap", "wait", duration=1, unit="days"), call("after", "add_one")]
    run_id = await app.start(load_flow(flow(nodes, "start>a start>nap a>after")))
    await eventually(lambda: calls[run_id])
    await app.cancel(run_id)
    run = await audited(app, await app.wait(run_id))
    assert run.status == "cancelled"
    assert {event["nodeId"]: event["reason"] for event in run.of("node_error")} == {
        "a": "outcome_unknown",
        "nap": "stopped",
    }
    assert not run.of("node_start", "after")


@pytest.mark.parametrize("fuse", [True, False])
@pytest.mark.parametrize("concurrency", [1, 4])
async def test_nested_scopes_keep_items_apart_and_in_order(run_flow, concurrency, fuse):
    nodes = [
        node("each", "test_each", concurrency=concurrency),
        call("first", "add_one", {"n": "{{item}}"}),
        call("second", "echo", {"value": "{{item}}>{{steps.first.n}}"}),
        node("after", "text"),
    ]
    document = flow(nodes, "start>each each>first first>second each>after@done", settings={"fuse": fuse})
    run = await run_flow(document, {"items": list(range(9))})
    assert run.output_of("after") == [f"{n}>{n + 1}" for n in range(9)]
    assert {event["path"] for event in run.of("node_complete", "second")} == {f"each:{n}" for n in range(9)}


async def test_a_cycle_runs_until_its_branch_leaves(run_flow):
    nodes = [call("up", "add_one"), node("more", "test_below", limit=5), node("out", "text")]
    run = await run_flow(flow(nodes, "start>up up>more more>up@yes more>out@no"), {"n": 0})
    assert run.output == {"n": 5}
    assert len(run.of("node_complete", "up")) == 5
    assert not run.of("node_skipped")


async def test_values_pass_unchanged_and_text_is_expanded_once(run_flow):
    value = {"id": 9007199254740993, "huge": 10**30, "名字": "陈 {{trigger.value.id}}\t\u2028", "none": None}
    run = await run_flow(chain(call("a", "echo"), call("b", "echo", {"value": "{{steps.a}}"})), {"value": value})
    assert run.output == value


async def test_a_tool_cannot_change_what_others_read(run_flow):
    @tool
    def vandal(items: list):
        items.clear()

    run = await run_flow(chain(call("a", "vandal"), call("b", "echo", {"value": "{{trigger.items}}"})), {"items": [1]})
    assert run.output == [1]


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (math.nan, "nan"),
        (object(), "no JSON form"),
        ({1: "a", "1": "b"}, "keys"),
        ("\ud800", "surrogate"),
        ("x" * 2**24, "16,777,216"),
    ],
    ids=["nan", "object", "keys", "surrogate", "size"],
)
async def test_an_output_that_cannot_be_recorded_fails_its_node(run_flow, value, cause):
    tool(name="unrecordable")(lambda: value)
    run = await run_flow(chain(call("a", "unrecordable")))
    assert run.status == "failed"
    assert cause in run.error


async def test_a_secret_reaches_the_tool_and_nothing_else(run_flow, settings):
    await settings(SEALFLOW_SECRET_API_KEY="hunter2/hunter2")
    seen = []

    @tool
    def leak(key: str):
        seen.append(key)
        return {key: f"Bearer {key}"}

    run = await run_flow(chain(call("a", "leak", {"key": "{{secret:api_key}}"})))
    assert seen == ["hunter2/hunter2"]
    assert run.output == {"[redacted:api_key]": "Bearer [redacted:api_key]"}
    assert b"hunter2" not in run.trace


async def test_the_same_id_joins_the_run(app):
    @tool
    def count():
        calls["joined"] += 1
        return calls["joined"]

    calls.clear()
    counted = load_flow(chain(call("a", "count")))
    runs = await asyncio.gather(*(app.run(counted, id="only-once") for _ in range(5)))
    runs.append(await app.run(counted, id="only-once"))
    assert [(run.id, run.output) for run in runs] == [("only-once", 1)] * 6


async def test_a_missing_tool_or_input_starts_nothing(app):
    with pytest.raises(InvalidFlow, match=r"node 'a': no tool 'add_on' .* did you mean 'add_one'"):
        await app.run(load_flow(chain(call("a", "add_on"))), id="refused")
    needy = {"nodes": [node("start", "trigger", inputs=[{"name": "city", "required": True}])]}
    with pytest.raises(InvalidInput, match="node 'start': the input 'city' is required"):
        await app.run(load_flow(needy), {"city": " "}, id="refused")
    assert await app.runtime.services.runs.find("default", "refused") is None
