import pytest

from sealflow import InvalidFlow, load_flow
from sealflow.flows.values import encode
from tests.support.flows import chain, flow, node

VARIABLES = [
    {"name": "count", "type": "Integer", "default": 10},
    {"name": "seen", "type": "List<String>"},
    {"name": "变量名", "type": "string"},
    {"name": "error", "type": "string", "default": "none"},
]
REPORT = node("end", "end", outputs={"n": "{{vars.count}}", "seen": "{{seen}}", "text": "{{变量名}}/{{vars.error}}"})


def assign(node_id, *assignments, **data):
    fields = ("variable", "operation", "value")
    listed = [dict(zip(fields, assignment, strict=False)) for assignment in assignments]
    return node(node_id, "variable_assignment", assignments=listed, **data)


async def test_variables_begin_with_their_defaults(run_flow):
    run = await run_flow(chain(REPORT, chatVariables=VARIABLES), {})
    assert run.output == {"n": 10, "seen": [], "text": "/none"}


async def test_later_nodes_read_what_was_assigned_and_other_runs_do_not(run_flow):
    document = chain(
        assign("one", ("count", "add", "{{trigger.by}}"), ("seen", "append", "a"), ("seen", "extend", ["b"])),
        assign("two", ("变量名", "set", "值 {{vars.count}}"), ("error", "set", "some"), ("变量名", "append", 1)),
        assign("three", ("error", "clear")),
        REPORT,
        chatVariables=VARIABLES,
    )
    for _ in range(2):
        assert (await run_flow(document, {"by": 5})).output == {"n": 15, "seen": ["a", "b"], "text": "值 151/none"}


@pytest.mark.parametrize("fuse", [True, False])
async def test_parallel_updates_lose_nothing(run_flow, fuse):
    names = [f"n{index}" for index in range(6)]
    updates = [assign(name, ("count", "add", 1), ("seen", "append", name)) for name in names]
    edges = " ".join(f"start>{name} {name}>end" for name in names)
    run = await run_flow(flow([*updates, REPORT], edges, chatVariables=VARIABLES, settings={"fuse": fuse}), {})
    assert (run.output["n"], sorted(run.output["seen"])) == (16, names)


async def test_a_value_of_the_wrong_type_changes_no_variable(run_flow):
    wrong = assign("wrong", ("error", "set", "some"), ("count", "set", "{{trigger.n}}"), onError="continue")
    run = await run_flow(chain(wrong, REPORT, chatVariables=VARIABLES), {"n": "many"})
    assert "the variable 'count' cannot take that value" in run.of("node_error")[0]["error"]
    assert run.output == {"n": 10, "seen": [], "text": "/none"}


def test_a_variable_must_be_declared():
    with pytest.raises(InvalidFlow, match=r"no chat variable 'cuont'.*did you mean 'count'"):
        load_flow(chain(assign("one", ("cuont", "set", 1)), chatVariables=VARIABLES))


async def test_the_items_of_a_parallel_loop_share_variables(run_flow):
    nodes = [node("each", "map_reduce", concurrency=8), assign("sum", ("count", "add", "{{item}}")), REPORT]
    run = await run_flow(flow(nodes, "start>each each>sum each>end@done", chatVariables=VARIABLES), list(range(50)))
    assert run.output["n"] == 10 + sum(range(50))


def appending_loop(*after):
    text = "{{item}} " + "x" * 500
    add = assign("add", ("seen", "append", text), ("变量名", "append", text), ("count", "add", 1))
    nodes = [node("each", "loop", count="{{trigger.n}}"), add, *after]
    return flow(nodes, f"start>each each>add each>{after[0]['id']}@done", chatVariables=VARIABLES)


async def test_the_journal_grows_with_what_is_appended_and_later_nodes_get_the_whole(run_flow):
    outputs = {"seen": "{{vars.seen}}", "text": "{{变量名}}", "last": "{{steps.add.seen.length}}", "n": "{{count}}"}
    sizes = []
    for count in (30, 120):
        run = await run_flow(appending_loop(node("end", "end", outputs=outputs)), {"n": count})
        items = [f"{item} " + "x" * 500 for item in range(count)]
        assert run.output == {"seen": items, "text": "".join(items), "last": count, "n": 10 + count}
        sizes.append(len(encode(run.events)))
    assert sizes[1] < 4 * sizes[0]


async def test_the_node_after_an_append_to_a_long_variable_gets_all_of_it(run_flow, app):
    first, second = assign("one", ("seen", "append", "x" * 5000)), assign("two", ("seen", "extend", ["a", "b"]))
    run = await run_flow(chain(first, second, node("end", "end"), chatVariables=VARIABLES), {})
    assert run.output == {"seen": ["x" * 5000, "a", "b"]}
    assert run.of("node_complete")[-2]["output"] == {"__appended": {"seen": ["a", "b"]}}


@pytest.mark.parametrize(
    ("declared", "value", "error"),
    [
        ({"type": "list<string>", "default": ["x" * 5000]}, 1, "cannot take that value"),
        ({"default": "x" * 5000, "maxLength": 5002}, "abc", "longer than 5002 characters"),
        ({"default": "x" * 5000}, "{{trigger.text}}", "the variable 'long' is 24,002, over the limit of 20,000"),
    ],
)
async def test_a_long_variable_keeps_its_type_and_its_limits(run_flow, settings, declared, value, error):
    await settings(SEALFLOW_MAX_VALUE_BYTES="20000")
    document = chain(assign("add", ("long", "append", value)), chatVariables=[{"name": "long", **declared}])
    assert error in (await run_flow(document, {"text": "y" * 19_000})).error
