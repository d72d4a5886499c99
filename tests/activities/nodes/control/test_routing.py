from itertools import product

import pytest

from sealflow.activities.registry import DEFAULT
from sealflow.flows.limits import Limits
from sealflow.service.loading.reading import preflight
from tests.support.documents.scripts import js, ran
from tests.support.flows import chain, flow, node


def routed(router, wires):
    """The router, with a node `0`, `1`... on each wire. A wire is "handle", ":label", or "" for a bare edge."""
    names = [str(position) for position in range(len(wires))]
    document = flow([router, *(node(name, "text") for name in names)], "start>r")
    for name, wire in zip(names, wires, strict=True):
        handle, _, label = wire.partition(":")
        document["edges"].append(
            {"source": "r", "target": name, "sourceHandle": handle or None, "label": label or None}
        )
    return document


@pytest.mark.parametrize(
    ("value", "wires", "taken"),
    [
        (True, ["false", "true", ":Yes"], "12"),
        (0, [":Yes", ":No"], "1"),
        ("false", ["true", "false"], "1"),
        ("bob", ["false", "true"], "1"),
        ([], ["false", "true"], "1"),
        (None, ["false", "true"], "0"),
        ("Gold", ["true", "gold", "false"], "1"),
        ("silver", ["gold", "bronze"], ""),
        (False, ["output"], ""),
        (False, [":no"], "0"),
        (True, ["false"], ""),
        (True, ["output", "output"], "0"),
        (False, ["output", "output"], "1"),
        (False, ["", ""], "1"),
        (False, [":High risk", ":Low risk"], "1"),
        (False, ["output:true", "output"], ""),
    ],
)
async def test_a_condition_takes_the_edges_that_its_result_names(run_flow, value, wires, taken):
    run = await run_flow(routed(node("r", "condition", condition="input.v"), wires), {"v": value})
    assert "".join(ran(run)[1:]) == taken
    assert all(run.output_of(name) == {"v": value} for name in taken)


@pytest.mark.parametrize(
    ("expression", "error"),
    [
        ("input.absent", "condition_expression_evaluated"),
        pytest.param("/(a+)+$/.test('a'.repeat(60) + '!')", "timed out", marks=pytest.mark.slow),
    ],
)
async def test_a_condition_without_a_result_fails_and_takes_no_edge(run_flow, expression, error):
    run = await run_flow(routed(node("r", "condition", condition=expression), ["true", "false"]))
    assert error in run.error
    assert ran(run) == []


@pytest.mark.parametrize(
    ("value", "taken"), [("2024-01", "01"), ("007", "2"), (2, "3"), ("input.v", "4"), ("other", "4")]
)
async def test_a_switch_compares_values_and_runs_every_edge_of_its_case(run_flow, value, taken):
    cases = [{"value": "2024-01", "label": "Jan"}, {"value": "007"}, {"value": 2}, {"value": "default"}]
    router = node("r", "switch", expression="{{v}}", cases=cases)
    run = await run_flow(routed(router, ["2024-01", "output:Jan", "007", "2", "default", "stray"]), {"v": value})
    assert "".join(ran(run)[1:]) == taken
    assert run.output_of("r")["switchValue"] == str(value)


async def test_a_switch_without_a_matching_case_takes_no_edge(run_flow):
    run = await run_flow(routed(node("r", "switch", expression="'b'", cases=[{"value": "a"}]), ["a"]))
    assert (run.status, ran(run), run.output_of("r")["matched"]) == ("completed", ["r"], "none")


async def test_branches_of_unequal_length_meet_once_and_see_both_outputs(run_flow):
    steps = [js(name, f"return (input.trail ?? '') + '{name}'") for name in ("a", "b", "c", "d", "e")]
    join = js("join", "return left + right", inputVariables={"left": "{{steps.b}}", "right": "{{steps.e}}"})
    run = await run_flow(flow([*steps, join], "start>a a>b b>join start>c c>d d>e e>join"))
    assert (run.output, ran(run).count("join")) == ("be", 1)


@pytest.mark.parametrize(("left", "right"), list(product([True, False], repeat=2)))
async def test_a_join_after_two_conditions_waits_for_just_the_paths_taken(run_flow, left, right):
    nodes = [node("l", "condition", condition="input.left"), node("r", "condition", condition="input.right")]
    nodes += [node("nap", "wait", duration=20, unit="ms"), node("join", "merge", mergeStrategy="array")]
    nodes += [js(name, f"return '{name}'") for name in ("lt", "lf", "rt", "rf")]
    edges = "start>l start>r l>nap@true nap>lt l>lf@false r>rt@true r>rf@false lt>join lf>join rt>join rf>join"
    run = await run_flow(flow(nodes, edges), {"left": left, "right": right})
    assert run.output == ["lt" if left else "lf", "rt" if right else "rf"]
    assert ran(run).count("join") == 1


async def test_an_endless_cycle_ends_at_the_limit_on_executions(run_flow, settings):
    await settings(SEALFLOW_MAX_NODE_EXECUTIONS="300")
    nodes = [js("again"), node("always", "condition", condition="true")]
    run = await run_flow(flow(nodes, "start>again again>always always>again@true"))
    assert "SEALFLOW_MAX_NODE_EXECUTIONS" in run.error
    run = await run_flow(chain(node("each", "loop", count="{{times}}"), js("body")), {"times": 10**12})
    assert "SEALFLOW_MAX_NODE_EXECUTIONS" in run.error


@pytest.mark.parametrize(("written", "warned"), [(None, True), (" ", True), (False, False), ("input.ok", False)])
def test_a_condition_node_without_a_condition_is_warned_of(written, warned):
    read, problems = preflight(chain(node("check", "condition", condition=written)), "flow", Limits(), DEFAULT)
    assert read is not None
    assert [(problem.code, problem.node) for problem in problems] == [("EMPTY_CONDITION", "check")] * warned
