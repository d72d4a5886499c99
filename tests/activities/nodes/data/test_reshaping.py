from random import Random

import pytest

from sealflow.activities.nodes.data.comparisons import equal, member_of
from tests.support.documents.versions import at_version_1
from tests.support.flows import chain, node
from tests.support.nodes import error_of, output_of

BIG = 2**53 + 1
VALUES = [1, 1.5, True, "1", "10 items", None, [1], [True], BIG]


def sets(**values):
    return [{"op": "set", "target": target, "value": value} for target, value in values.items()]


async def test_set_values_are_paths_javascript_text_or_literals(run_flow):
    operations = sets(
        id="{{trigger.id}}",
        tags="{{ steps.start.tags }}",
        next="{{ input.id + 1n }}",
        both="{{trigger.名前}} and {{input.next}}",
        fallback="{{ input.zero || 5 }}",
        default='{{trigger.absent || "none"}}',
        shape="{{ ({a: {b: input.tags.length}}) }}",
        zero="{{ input.absent }}",
        literal={"kept": "{{as written}}"},
    )
    given = {"id": BIG, "tags": ["a"], "名前": "{{trigger.id}}", "zero": 0}
    assert await output_of(run_flow, "transform", given, operations=operations) == {
        "id": BIG,
        "tags": ["a"],
        "名前": "{{trigger.id}}",
        "next": BIG + 1,
        "both": f"{{{{trigger.id}}}} and {BIG + 1}",
        "fallback": 5,
        "default": "none",
        "shape": {"a": {"b": 1}},
        "literal": {"kept": "{{as written}}"},
    }


async def test_a_transform_wraps_what_is_not_a_list_or_an_object(run_flow):
    assert await output_of(run_flow, "transform", 4, transformType="map", expression="input * 2;") == [8]
    assert await output_of(run_flow, "transform", 4, operations=sets(n="{{input.input + 1}}")) == {"input": 4, "n": 5}


async def test_an_expression_that_throws_fails_its_node_except_in_extract(run_flow):
    assert "the value for 'a' failed" in await error_of(run_flow, "transform", {}, operations=sets(a="{{input.x.y}}"))
    assert "ReferenceError" in await error_of(run_flow, "transform", [1], transformType="filter", expression="nope")
    run = await run_flow(chain(node("it", "transform", expression="nope.x")), {"a": 1})
    assert run.output == {"a": 1}
    assert "the whole input was passed on" in run.of("node_warning")[0]["message"]


@pytest.mark.parametrize(
    ("operator", "value", "kept"),
    [
        ("eq", 1, [1]),
        ("eq", [1], [[1]]),
        ("eq", "{{trigger.big}}", [BIG]),
        ("eq", "{{trigger.yes}}", [True]),
        ("gt", 1, [1.5, BIG]),
        ("lte", "{{trigger.one}}", [1]),
        ("contains", "{{trigger.one}}", ["1", "10 items", [1]]),
        ("starts_with", "{{trigger.one}}", ["1", "10 items"]),
        ("matches_regex", r"^\d+(?= )", ["10 items"]),
        ("matches_regex", r"^\d*$", ["1"]),
        ("in", "{{trigger.some}}", [True, "1"]),
        ("not_in", [1, 1.5, "{{trigger.big}}", None, [1], [True]], [True, "1", "10 items"]),
        ("exists", None, [value for value in VALUES if value is not None]),
    ],
)
async def test_version_1_of_a_filter_never_converts_types(run_flow, operator, value, kept):
    given = {"rows": [{"v": one} for one in VALUES], "big": str(BIG), "yes": "true", "one": "1", "some": [True, "1"]}
    document = chain(node("it", "filter_data", items="{{rows}}", field="v", operator=operator, value=value))
    output = (await run_flow(at_version_1(document), given)).output
    assert repr([row["v"] for row in output["filtered"]]) == repr(kept)


@pytest.mark.parametrize(
    ("operator", "value", "kept"),
    [
        ("gt", 100, ["500", 120]),
        ("lte", "{{limit}}", ["50", " 9 "]),
        ("eq", 500, ["500"]),
        ("eq", "120", [120]),
        ("neq", "{{limit}}", ["500", 120, " 9 ", "", None, "absent"]),
        ("in", [50, "120"], ["50", 120]),
        ("not_in", ["{{limit}}", 500, "", None], [120, " 9 ", "absent"]),
        ("starts_with", 5, ["50", "500"]),
        ("contains", "2", [120]),
        ("matches_regex", r"^\d{3}$", ["500", 120]),
        ("exists", None, ["50", "500", 120, " 9 ", ""]),
    ],
)
async def test_a_filter_compares_as_a_selector_does(run_flow, operator, value, kept):
    given = {"rows": [*({"v": cell} for cell in ("50", "500", 120, " 9 ", "", None)), {}], "limit": 50}
    output = await output_of(
        run_flow, "filter_data", given, items="{{rows}}", field="v", operator=operator, value=value
    )
    assert [row.get("v", "absent") for row in output["filtered"]] == kept


async def test_a_filter_needs_a_list(run_flow):
    assert "an object, not a list" in await error_of(run_flow, "filter_data", {}, field="v", operator="exists")


async def test_select_keeps_nesting_and_leaves_its_input_alone(run_flow):
    ship = {"name": None, "spec": {"tons": 0, "crew": 4}, "ports": [{"id": 1, "fee": 2}, {"id": 3}]}
    fields = ["name", "spec.tons", "ports[0].fee", "absent.deep"]
    picked = await output_of(run_flow, "select_data", [ship, 7], fields=fields)
    assert picked == [{"name": None, "spec": {"tons": 0}, "ports": [{"fee": 2}]}, 7]
    omit = node("omit", "select_data", fields=fields, mode="omit")
    run = await run_flow(chain(omit, node("again", "extract_key", input="{{trigger}}", path="spec.tons")), ship)
    assert run.output_of("omit") == {"spec": {"crew": 4}, "ports": [{"id": 1}, {"id": 3}]}
    assert run.output == {"value": 0, "found": True}


async def test_parse_json_keeps_digits_and_follows_its_own_on_error(run_flow):
    assert (await output_of(run_flow, "parse_json", f'\ufeff{{"id": {10**30}}}'))["parsed"] == {"id": 10**30}
    assert "not valid JSON" in await error_of(run_flow, "parse_json", '{"a": NaN}')
    assert "nested too deeply" in await error_of(run_flow, "parse_json", "[" * 100_000)
    refusal = {"parsed": None, "parseError": "its input is a number, not JSON text"}
    assert await output_of(run_flow, "parse_json", 5, onError="null") == refusal


async def test_data_that_is_filled_into_json_stays_a_value(run_flow):
    given = {"name": '", "admin": true, "x": "\n', "raw": '1, "admin": true', "n": 2}
    template = '{"name": "Dr {{name}}", "raw": {{raw}}, "n": {{n}}}'
    output = await output_of(run_flow, "parse_json", given, input=template)
    assert output["parsed"] == given | {"name": f"Dr {given['name']}"}


async def test_a_webhook_response_has_headers_that_data_cannot_split(run_flow):
    data = {"headers": '{"X-Name": "{{name}}"}', "contentType": "text/html", "statusCode": "{{status}}"}
    output = await output_of(run_flow, "webhook_response", {"name": 'a"b', "status": 201}, **data)
    assert (output["statusCode"], output["resolvedHeaders"]) == (201, {"X-Name": 'a"b', "Content-Type": "text/html"})
    assert "line break" in await error_of(run_flow, "webhook_response", {"name": "a\r\nb: c", "status": 200}, **data)
    assert "'statusCode'" in await error_of(run_flow, "webhook_response", {"name": "a", "status": 999}, **data)


async def test_context_updates_are_not_part_of_an_output(run_flow):
    assert await output_of(run_flow, "transform", {}, expression="({a: 1, __contextUpdates: {b: 2}})") == {"a": 1}


def test_looking_in_a_long_list_gives_what_comparing_each_item_does():
    values = [*VALUES, 1.0, 0, False, float(2**53), {"a": 1, "b": [2]}, {"b": [2.0], "a": 1}, {"a": True, "b": [2]}]
    dice = Random(1)
    for _ in range(100):
        items = dice.sample(values, 4)
        assert list(map(member_of(items), values)) == [any(equal(item, one) for item in items) for one in values]


async def test_a_formatter_refuses_a_text_past_the_limit_before_it_is_built(run_flow):
    error = await error_of(run_flow, "text_formatter", [0] * 100_000, delimiter="-" * 1_000_000)
    assert "SEALFLOW_MAX_VALUE_BYTES" in error
