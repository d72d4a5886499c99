import asyncio
import json
import runpy
from typing import Any

import pytest
import yaml

from sealflow import InvalidFlow, InvalidInput, load_flow, tool
from sealflow.activities.user_code.current import CURRENT
from tests.support.documents.agentspec import component, control, line, list_of, properties, tool_node
from tests.support.runs import audited, eventually
from tests.support.shared import ROOT
from tests.support.stand_ins.models import model_server

N, TEXT = {"n": "integer"}, {"text": "string"}
hanging = []


@tool
def spec_echo(value: Any):
    return value


@tool
def spec_total(row: list[int]):
    return sum(row)


@tool
async def spec_fail_or_hang(n: int):
    if n:
        hanging.append(n)
        await asyncio.Event().wait()
    await eventually(lambda: hanging)
    raise ValueError("zero")


@tool
async def spec_heard():
    return [message["content"] for message in CURRENT.get()[0].activation.scope.conversation()]


@tool(name="billing.Get_Total")
def spec_procedure(n: int):
    return n * 2


def say(name, message):
    return component("OutputMessageNode", name, message=message)


def echo(outputs):
    return tool_node("echo", "spec_echo", {"value": {}}, outputs)


def each(body, inputs, outputs, kind="MapNode", **fields):
    return line("f", inputs, [component(kind, "each", subflow=body, **fields)], outputs)


async def answer(api, run, values):
    request = run.of("needs_input")[-1]["requestId"]
    await api.ok("POST", f"/api/workflows/executions/{run.id}/data-requests/{request}", {"values": values})


async def test_inputs_come_as_an_object_or_a_list_and_are_cast(run_flow):
    flow = line("f", TEXT, [], TEXT)
    assert (await run_flow(flow, [{"name": "text", "value": 7812}])).output == {"text": "7812"}


@pytest.mark.parametrize("given", [{}, {"n": "5"}, {"n": None}, {"n": 1, "m": 2}, [{"name": "n", "value": 1}] * 2])
async def test_a_wrong_input_starts_nothing(run_flow, given):
    with pytest.raises(InvalidInput):
        await run_flow(line("f", N, [], N), given)


@pytest.mark.parametrize(
    ("outputs", "returned", "expected"),
    [
        (N, {"n": 4}, {"n": 4}),
        ({"n": "object"}, {"n": 4}, {"n": {"n": 4}}),
        (N | {"m": {"type": "integer", "default": 9}}, {"n": 4, "extra": 0}, {"n": 4, "m": 9}),
        ({}, "ignored", {}),
    ],
)
async def test_a_tool_result_becomes_its_outputs(run_flow, outputs, returned, expected):
    assert (await run_flow(echo(outputs), {"value": returned})).output == expected


@pytest.mark.parametrize(("returned", "words"), [({"n": 1}, "'text' has no value"), (3, "must return a dict")])
async def test_a_tool_result_that_does_not_suit_fails_the_node(run_flow, returned, words):
    assert words in (await run_flow(echo(N | TEXT), {"value": returned})).error


async def test_a_registered_function_stands_in_for_a_procedure(run_flow):
    procedure = {"tool_type": "plsql_exec", "configuration": {"package_name": "BILLING", "procedure_name": "GET_TOTAL"}}
    assert (await run_flow(tool_node("use", "other", N, N, "BuiltinTool", **procedure), {"n": 4})).output == {"n": 8}


async def test_a_branch_without_an_edge_fails_the_run_that_takes_it(run_flow):
    route = component("BranchingNode", "route", inputs=properties(**TEXT), mapping={"go": "next"})
    flow = line("f", TEXT, [route], TEXT)
    assert (await run_flow(flow, {"text": "go"})).status == "completed"
    assert "'route' has no edge" in (await run_flow(flow, {"text": "stay"})).error


async def test_a_map_over_lists_tells_one_item_from_many_by_the_declared_depth(run_flow):
    row = {"row": list_of("integer")}
    body = line("b", row | N, [tool_node("sum", "spec_total", row, {"total": "integer"})], {"total": "integer"})
    totals = {"collected_total": list_of("integer")}
    shared = each(body, {"iterated_row": list_of("integer"), "iterated_n": list_of("integer")}, totals)
    walked = each(body, {"iterated_row": list_of(list_of("integer")), "iterated_n": "integer"}, totals)
    assert (await run_flow(shared, {"iterated_row": [], "iterated_n": [1, 2]})).output == {"collected_total": [0, 0]}
    assert (await run_flow(walked, {"iterated_row": [], "iterated_n": 1})).output == {"collected_total": []}
    assert (await run_flow(walked, {"iterated_row": [[1, 2], [4]], "iterated_n": 1})).output == {
        "collected_total": [3, 4]
    }


@pytest.mark.parametrize(
    ("reducer", "items", "default", "expected"),
    [
        ("sum", [], {}, 0),
        ("max", [], {"default": -1}, -1),
        ("min", [], {}, None),
        ("average", [1, 2], {}, 1),
        ("average", [10**30 + 1] * 3, {}, 10**30 + 1),
    ],
)
async def test_reducers_at_their_edges(run_flow, reducer, items, default, expected):
    outputs = properties(collected_n={"type": "integer", **default})
    node = component("MapNode", "each", subflow=line("b", N, [], N), reducers={"n": reducer}, outputs=outputs)
    assert (await run_flow(node, {"iterated_n": items})).output == (
        None if expected is None else {"collected_n": expected}
    )


async def test_a_large_single_value_does_not_count_against_the_limit_once_for_each_item(run_flow):
    node = component("MapNode", "each", subflow=line("b", N | TEXT, [], N))
    run = await run_flow(node, {"iterated_n": list(range(17)), "iterated_text": "x" * 2**20})
    assert run.output == {"collected_n": list(range(17))}


def test_a_map_without_inputs_is_refused_when_it_is_read():
    with pytest.raises(InvalidFlow, match="no list to walk"):
        load_flow(component("MapNode", "each", subflow=line("b", {}, [say("hi", "Hello")], {})))


@pytest.mark.parametrize("written", [json.dumps, yaml.safe_dump])
def test_a_flow_and_its_components_may_be_given_as_text(written):
    document = say("hi", {"$component_ref": "greeting"})
    assert load_flow(written(document), written({"greeting": "a/b"})) == load_flow(document, {"greeting": "a/b"})


@pytest.mark.parametrize(
    ("schema", "reply", "value"),
    [
        ({"type": "integer"}, "8", 8),
        ({"type": "integer"}, '{"value": 8}', 8),
        ({"type": "boolean", "default": True}, "false", False),
        (list_of("string"), '```json\n["red"]\n```', ["red"]),
        ({"type": "object", "default": {}}, '{"city": "Ulm"}', {"city": "Ulm"}),
        ({"type": "object"}, '{"value": {"city": "Ulm"}}', {"city": "Ulm"}),
        (list_of("integer"), "I cannot tell [1]", None),
    ],
)
async def test_a_single_output_may_be_given_bare(run_flow, schema, reply, value):
    async with model_server(lambda request: reply) as server:
        model = component("OpenAiCompatibleConfig", "m", model_id="any", url=server.url)
        ask = component("LlmNode", "ask", llm_config=model, prompt_template="Say", outputs=properties(value=schema))
        assert (await run_flow(ask)).output == (None if value is None else {"value": value})


async def test_a_map_with_nothing_to_walk_fails(run_flow):
    run = await run_flow(component("MapNode", "each", subflow=line("b", N, [], N)), {"iterated_n": 3})
    assert "none of its inputs is a list" in run.error


async def test_one_failure_stops_the_other_parallel_runs_and_is_the_one_that_is_caught(run_flow):
    body = line("b", N, [tool_node("work", "spec_fail_or_hang", N, {})], {})
    items = {"iterated_n": list_of("integer")}
    catch = component("CatchExceptionNode", "catch", subflow=each(body, items, {}, "ParallelMapNode"))
    info = {"caught_exception_info": "string"}
    flow = line("top", items, [catch], info, [control("catch", "top_end", "caught_exception_branch")])
    run = await run_flow(flow, {"iterated_n": [1, 2, 0]})
    assert run.output == {"caught_exception_info": "node 'work' failed: ValueError: zero"}


@pytest.mark.parametrize(("kind", "within"), [("MapNode", ["hi", "1", "2"]), ("ParallelMapNode", ["hi", "2"])])
async def test_nested_flows_share_one_conversation_in_item_order(run_flow, kind, within):
    heard = {"heard": list_of("string")}
    body = line("b", N, [say("count", "{{n}}"), tool_node("listen", "spec_heard", {}, heard)], heard)
    nodes = [say("greet", "hi"), component(kind, "each", subflow=body), tool_node("last", "spec_heard", {}, heard)]
    flow = line("f", {"iterated_n": list_of("integer")}, nodes, heard | {"collected_heard": "array"})
    output = (await run_flow(flow, {"iterated_n": [1, 2]})).output
    assert output["heard"] == ["hi", "1", "2"] and output["collected_heard"][1] == within


async def test_a_question_parks_the_run_even_inside_a_catch_and_text_is_expanded_once(app, api, run_flow):
    heard = {"heard": {"type": "array", "default": []}}
    ask = component("InputMessageNode", "ask", message="Who is {{text}}?")
    inner = line(
        "b", TEXT, [ask, say("repeat", "{{user_input}}!"), tool_node("listen", "spec_heard", {}, heard)], heard
    )
    run = await run_flow(component("CatchExceptionNode", "catch", subflow=inner), {"text": "{{text}}"})
    assert run.status == "awaiting_input" and run.of("needs_input")[0]["description"] == "Who is {{text}}?"
    await answer(api, run, {"user_input": "Ada"})
    run = await audited(app, await app.wait(run.id))
    assert run.output == {"heard": ["Who is {{text}}?", "Ada", "Ada!"], "caught_exception_info": None}


async def test_a_client_tool_shows_its_call_and_resumes_with_the_result(app, api, run_flow):
    inputs = {"city": {"type": "string", "default": "Oslo"}}
    run = await run_flow(tool_node("use", "forecast", inputs, {"degrees": "number"}, "ClientTool"))
    (request,) = run.of("needs_input")
    assert (request["toolName"], request["arguments"]) == ("forecast", {"city": "Oslo"})
    await answer(api, run, {"degrees": -3.5})
    assert (await audited(app, await app.wait(run.id))).output == {"degrees": -3.5}


async def test_a_document_with_nothing_to_run_is_read_and_cannot_be_started(run_flow):
    flow = load_flow({"$referenced_components": {"greeting": "hello"}})
    with pytest.raises(InvalidFlow, match="nothing to run"):
        await run_flow(flow)


async def test_the_example_prices_its_parcels(run_flow):
    example = ROOT / "examples" / "shipping-quote"
    runpy.run_path(str(example / "tools.py"))
    run = await run_flow(example / "flow.yaml", json.loads((example / "input.json").read_text()))
    assert run.output == {"collected_cents": 9100}
