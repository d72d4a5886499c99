import pytest

from sealflow import InvalidFlow, InvalidInput, load_flow
from tests.support.flows import chain, flow, node
from tests.support.nodes import error_of, output_of

INPUTS = [
    {"name": "城市", "type": "text", "required": True, "maxLength": 5},
    {"name": "size", "type": "select", "options": ["S", "L"], "default": "S"},
    {"name": "counts", "type": "List<Integer>"},
]


def started(*nodes):
    document = chain(*nodes)
    document["nodes"][0] = node("start", "start", inputs=INPUTS)
    return document


def selecting(*branches):
    names = [branch["name"] for branch in branches] + ["else"]
    ends = [node(name, "end", outputs={"took": name, "input": "{{input}}"}) for name in names]
    edges = " ".join(["start>pick", *(f"pick>{name}@{name}" for name in names)])
    return flow([node("pick", "selector", branches=branches), *ends], edges)


def branch(name, *conditions, **more):
    listed = [dict(zip(("left", "operator", "right"), condition, strict=False)) for condition in conditions]
    return {"name": name, "conditions": listed, **more}


async def test_an_end_gives_its_outputs_and_a_reply_that_names_them(run_flow):
    end = node(
        "end", "end", outputs={"变量名": "{{trigger.城市}}", "n": "{{counts}}"}, reply="{{变量名}} {{size}} {{n.0}}"
    )
    run = await run_flow(started(end), {"城市": "北京", "counts": [2**64]})
    assert run.output == {"变量名": "北京", "n": [2**64], "reply": f"北京 S {2**64}"}


async def test_every_wrong_input_is_refused_before_the_run(run_flow):
    with pytest.raises(InvalidInput) as refusal:
        await run_flow(started(), {"城市": " ", "size": "M", "counts": [1, "2"]})
    assert [problem.code for problem in refusal.value.problems] == ["MISSING_INPUT", "INVALID_INPUT", "INVALID_INPUT"]
    with pytest.raises(InvalidInput, match="did you mean 'size'"):
        await run_flow(started(), {"城市": "a", "szie": "L"})


async def test_only_ends_make_the_output_and_one_must_be_reached(run_flow):
    document = selecting(branch("big", ("{{n}}", "gt", 5)))
    document["nodes"].append(node("aside", "text"))
    document["edges"][2] = {"source": "start", "target": "aside"}
    assert (await run_flow(document, {"n": 6})).output == {"took": "big", "input": {"n": 6}}
    assert "without reaching an end" in (await run_flow(document, {"n": 5})).error


@pytest.mark.parametrize(("given", "took"), [({"n": 50, "vip": True}, "a"), ({"n": 50}, "b"), ({"n": 1}, "else")])
async def test_a_selector_takes_the_first_branch_that_holds(run_flow, given, took):
    a = branch("a", ("{{n}}", "gt", 10), ("{{vip || false}}", "eq", True))
    b = branch("b", ("{{n}}", "lt", 0), ("{{n}}", "gte", 50), logic="or")
    assert (await run_flow(selecting(a, b), given)).output == {"took": took, "input": given}


async def test_a_selector_compares_as_a_person_would(run_flow):
    true = [
        ("10", "gt", "9"),
        ("2024-02-01", "gt", "2024-01-31"),
        ("5", "eq", 5),
        ("007", "neq", "7"),
        (1, "neq", True),
        (2**53 + 1, "neq", str(2**53)),
        (["1", "b"], "contains", 1),
        ("refund", "not_contains", "fee"),
        ("b", "in", ["a", "b"]),
        (1234, "starts_with", 12),
        ("AB-1", "matches_regex", r"^\w+-\d$"),
        ("{{absent}}", "empty"),
        (0, "not_empty"),
    ]
    false = [("{{absent || 1}}", "lt", 1), ("a", "eq", "A"), ([], "not_empty"), ("c", "in", ["a"])]
    run = await run_flow(selecting(branch("wrong", *false, logic="or"), branch("right", *true)), {})
    assert run.output["took"] == "right"
    assert 'cannot compare the text "x"' in (await run_flow(selecting(branch("a", ("x", "gt", 1))), {})).error


def test_an_edge_that_could_never_be_taken_is_refused():
    document = selecting(branch("large", (1, "eq", 1)))
    document["edges"][1]["sourceHandle"] = "larg"
    document["edges"].append({"source": "else", "target": "large"})
    with pytest.raises(InvalidFlow, match=r"(?s)did you mean 'large'.*it is an end"):
        load_flow(document)


async def test_a_formatter_joins_variables_which_come_before_nodes_of_the_same_name(run_flow):
    data = {"template": "{{start}}: {{列表}}", "delimiter": "、"}
    variables = {"start": "{{who}}", "列表": "{{trigger.items}}"}
    output = await output_of(
        run_flow, "text_formatter", {"who": "A", "items": ["x", 2]}, inputVariables=variables, **data
    )
    assert output == {"output": "A: x、2"}


async def test_a_formatter_splits_at_any_of_its_delimiters(run_flow):
    data = {"mode": "split", "delimiter": [".", "..", "\n"]}
    assert await output_of(run_flow, "text_formatter", "a.. b\n.c", **data) == {"output": ["a", " b", "", "c"]}
    assert await output_of(run_flow, "text_formatter", "a.. b\n.c", trim=True, **data) == {"output": ["a", "b", "c"]}


@pytest.mark.parametrize(
    ("language", "code"),
    [
        ("python", "def main(价格, n):\n    return {'total': 价格 * n, 'scratch': 1}"),
        ("javascript", "return {total: 价格 * n, scratch: 1}"),
    ],
)
async def test_a_script_takes_variables_and_gives_its_declared_outputs(run_flow, language, code):
    outputs = [{"name": "total", "type": "integer"}, {"name": "note", "default": "none"}]
    data = {"language": language, "code": code, "inputVariables": {"价格": "{{price}}", "n": 3}, "outputs": outputs}
    assert await output_of(run_flow, "script", {"price": 2}, **data) == {"total": 6, "note": "none"}
    assert "the output 'total' is wrong" in await error_of(run_flow, "script", {"price": 0.5}, **data)


async def test_a_script_must_return_an_object(run_flow):
    assert "returned a number" in await error_of(run_flow, "script", {}, code="return 1")
