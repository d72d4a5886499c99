import asyncio
import json
import random
from collections import Counter

import pytest

from sealflow import InvalidFlow, context, load_flow, tool
from sealflow.activities.nodes.control.items import items_in
from tests.support.documents.scripts import boom, js, ran
from tests.support.flows import call, chain, flow, node

busy, peak = Counter(), Counter()


@tool
async def dawdle(value):
    run = context().run_id
    busy[run] += 1
    peak[run] = max(peak[run], busy[run])
    await asyncio.sleep(random.Random(str(value)).random() / 200)
    busy[run] -= 1
    return value


@pytest.mark.parametrize("concurrency", [8, 1])
async def test_items_stay_apart_and_in_order_within_the_cap(run_flow, concurrency):
    items = [f"item {n}" for n in range(50)]
    nodes = [call("a", "dawdle", {"value": "{{item}}"}), call("b", "dawdle", {"value": "{{steps.a}}"})]
    run = await run_flow(chain(node("each", "map_reduce", concurrency=concurrency), *nodes), items)
    assert run.output_of("each")["output"] == items
    assert {event["path"]: event["output"] for event in run.of("node_complete", "b")} == {
        f"each:{n}": item for n, item in enumerate(items)
    }
    assert peak[run.id] == concurrency


@pytest.mark.parametrize(
    ("text", "items"),
    [
        ('```json\n["a", "b"]\n```', ["a", "b"]),
        ('As [1] says, a 5" list: [{"t": "x]"}, [2]] or [', [{"t": "x]"}, [2]]),
        ("[see [1, 2] here]", [1, 2]),
        ("nothing: []", []),
        ('{"a": 1}', [{"a": 1}]),
        ("one\r\n\r\n two \r\n", ["one", "two"]),
        ("", []),
        ('Here are the steps:\n\n```json\n["a", "b"]\n```\n\nAnything else?\nJust ask.', ["a", "b"]),
        ('Sure: ["a", "b"]\nAnything else?', ["a", "b"]),
        ("The id is:\n[7]", [7]),
        ('{"ids": [7]}', [7]),
        ("- [ ] Pay\n- [x] Book", ["- [ ] Pay", "- [x] Book"]),
    ],
)
def test_a_loop_finds_the_items_in_text(text, items):
    assert items_in(text) == items


@pytest.mark.parametrize(
    "text",
    [
        "Call the shop [1]\nPay\nBook",
        "Call the shop [1]",
        'Set d["k"]\nPay',
        "Sizes: [1, 2]\nPay\nBook",
        "[1, 2]\n[3, 4]",
    ],
)
async def test_text_that_could_be_lines_or_a_list_is_not_guessed(run_flow, text):
    def each(**settings):
        return chain(node("each", "loop", iterateOver="input.text", **settings), node("same", "text"))

    assert "set `textAs`" in (await run_flow(each(), {"text": text})).error
    assert (await run_flow(each(textAs="lines"), {"text": text})).output_of("each")["iterations"] == text.split("\n")
    assert (await run_flow(each(textAs="list"), {"text": text})).output_of("each")["iterations"][0] in (1, "k")


@pytest.mark.parametrize(("kind", "member"), [("loop", "iterations"), ("map_reduce", "mapped")])
async def test_the_named_node_gives_the_values(run_flow, kind, member):
    body = [node("odd", "condition", condition="input % 2 === 1"), js("tenfold", "return input * 10")]
    run = await run_flow(chain(node("each", kind, outputNode="tenfold"), *body), [1, 2, 3])
    assert run.output_of("each")[member] == [10, None, 30]
    for outside in ("start", "tenfodl"):
        with pytest.raises(InvalidFlow, match="is not a node of its body"):
            load_flow(chain(node("each", kind, outputNode=outside), *body))


def test_a_list_is_found_whatever_prose_surrounds_it():
    chance = random.Random(4)
    for _ in range(300):
        items = ["".join(chance.choices('[]"\\, é', k=chance.randrange(6))) for _ in range(chance.randrange(3, 6))]
        before, after = ("".join(chance.choices(["so ", '"', "]", "[1]", "\n"], k=6)) for _ in range(2))
        assert items_in(before + json.dumps(items) + after, "list") == items
    assert items_in("[x" * 100_000 + "]" * 100_000) == ["[x" * 100_000 + "]" * 100_000]


@pytest.mark.parametrize(("count", "iterations"), [(0, []), (3, [0, 10, 20]), ("{{times}}", [0, 10])])
async def test_a_counted_loop_runs_that_often_and_then_its_done_edge(run_flow, count, iterations):
    nodes = [node("each", "loop", count=count, concurrency=2), js("body", "return input * 10")]
    run = await run_flow(
        flow([*nodes, js("after", "return input.iterations")], "start>each each>body@item each>after@done"),
        {"times": 2},
    )
    assert run.output_of("after") == iterations


async def test_a_failure_stops_a_loop_before_its_next_edge_and_item(run_flow):
    nodes = [node("each", "loop"), js("first", "if (input === 2) throw 'two'; return input"), js("second")]
    run = await run_flow(flow(nodes, "start>each each>first each>second"), [1, 2, 3])
    assert (run.status, ran(run)) == ("failed", ["first", "second"])
    assert run.error == "node 'first' failed: two"


async def test_a_handler_that_also_serves_the_rest_of_the_flow_handles_each_item(run_flow):
    nodes = [js("load"), node("each", "loop"), js("work", "if (input % 2) throw 'odd'; return input")]
    nodes += [js("note", "return [input.failedNodeId, input.input]"), js("after", "return input.iterations")]
    edges = "start>load load>each each>work each>after@done load>note@error work>note@error"
    run = await run_flow(flow(nodes, edges), [1, 2, 3])
    assert [event["output"] for event in run.of("node_complete", "note")] == [["work", 1], ["work", 3]]
    assert run.output_of("after") == [None, 2, None]


async def test_nested_loops_see_both_items(run_flow):
    nodes = [node("rows", "loop", itemVariable="row"), node("cells", "loop", iterateOver="row.cells")]
    nodes += [js("cell", "return name + input", inputVariables={"name": "{{row.name}}"})]
    run = await run_flow(chain(*nodes), [{"name": "a", "cells": [1, 2]}, {"name": "b", "cells": [3]}])
    assert [row["iterations"] for row in run.output_of("rows")["iterations"]] == [["a1", "a2"], ["b3"]]


@pytest.mark.slow
async def test_a_long_loop_can_read_its_list_and_does_not_copy_it(run_flow):
    rows = [{"id": n, "text": "x" * 1000} for n in range(100)]
    nodes = [node("each", "loop", iterateOver="input.rows"), js("copy", "return {...input, first: input.rows[0].id}")]
    nodes += [js("again", "return {...input, n: input.rows.length}")]
    nodes += [node("last", "code", language="python", code="return [input['unit'], input['n'], len(input['rows'])]")]
    run = await run_flow(chain(*nodes), {"rows": rows, "unit": "kg"})
    assert run.output == ["kg", 100, 100]
    assert len(run.trace) < 20 * len(json.dumps(rows))
    assert ["'rows'" in warning["message"] for warning in run.of("node_warning")] == [True]
    short = await run_flow(chain(*nodes), {"rows": rows[:3], "unit": "kg"})
    assert short.output_of("copy")["rows"] == rows[:3]


@pytest.mark.parametrize(
    ("reduce", "values", "expected"),
    [
        ("sum", [2**53, "1", {"total": 2}], 2**53 + 3),
        ("avg", [1, 2], 1.5),
        ("avg", [], 0),
        ("min", [], None),
        ("max", ["1e3", 5], 1000),
        ("count", [None, 1], 2),
        ("concat", [[1], [2, 3]], [1, 2, 3]),
        ("concat", ["a", [1], 2], "a[1]2"),
    ],
)
async def test_reducers(run_flow, reduce, values, expected):
    each = node("each", "map_reduce", items="{{values}}", reduce=reduce)
    run = await run_flow(chain(each, js("same", "return input?.item ?? input")), {"values": values})
    assert run.output_of("each")["output"] == expected


@pytest.mark.parametrize(("given", "error"), [([1, "nan"], "position 1 is not a number"), ({}, "not a list")])
async def test_map_reduce_refuses_what_it_cannot_reduce(run_flow, given, error):
    run = await run_flow(chain(node("each", "map_reduce", reduce="sum"), js("same")), given)
    assert error in run.error


async def test_parallel_blames_a_failure_on_its_own_branch_and_its_merge_runs_if_its_rate_allows(run_flow):
    nodes = [
        node("fan", "parallel", minSuccessRate=0.5),
        js("a", "return 1"),
        js("b"),
        boom("deep"),
        node("join", "merge"),
    ]
    run = await run_flow(flow(nodes, "start>fan fan>a fan>b b>deep a>join deep>join"))
    assert [branch["status"] for branch in run.output_of("fan")["branches"]] == ["fulfilled", "rejected"]
    assert (run.status, run.output["a"], run.output["deep"]["_failedBranch"]) == ("completed", 1, True)


async def test_parallel_fails_below_its_success_rate_once_every_branch_is_done(run_flow):
    nodes = [node("fan", "parallel", minSuccessRate=1), boom("a"), node("nap", "wait", duration=20, unit="ms"), js("b")]
    run = await run_flow(flow(nodes, "start>fan fan>a fan>nap nap>b"))
    assert run.of("node_error", "fan")[0]["failedAssertion"] == "parallel_min_success_rate"
    assert "jammed" in run.error
    assert ran(run) == ["nap", "b"]


async def test_a_loops_time_out_covers_its_body(run_flow):
    run = await run_flow(chain(node("each", "loop", timeoutMs=50), node("nap", "wait", duration=1, unit="days")))
    assert run.of("node_error", "each")[0]["reason"] == "timeout"
