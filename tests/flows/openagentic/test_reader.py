import copy
from contextlib import suppress
from random import Random

import pytest

from sealflow import InvalidFlow, load_flow
from sealflow.activities.registry import DEFAULT
from sealflow.flows.errors import TooLarge
from sealflow.flows.limits import Limits
from sealflow.service.loading.reading import preflight
from tests.support.flows import call, chain, flow, node


def findings(document):
    problems = preflight(document, "flow", Limits(), DEFAULT)[1]
    return {
        (problem.code, problem.node or problem.edge, "warning" if problem.warning else "error") for problem in problems
    }


def note(node_id):
    return node(node_id, "webhook_response")


@pytest.mark.parametrize(
    "wrap",
    [
        lambda graph: graph | {"name": "n", "viewport": {}},
        lambda graph: {
            "slug": "s",
            "name": "n",
            "template": True,
            "meta": {},
            "defaultInputs": {},
            "definition": graph,
        },
        lambda graph: {"workflow": graph | {"id": "1", "name": "n", "tags": None, "status": "active"}},
        lambda graph: {"workflow": {"name": "n", "definition": graph}},
    ],
)
def test_every_wrapper_gives_the_same_flow(wrap):
    assert load_flow(wrap(chain(note("a")))).digest == load_flow(chain(note("a"), name="n")).digest


def test_canvas_leftovers_change_nothing_and_draw_no_warning():
    document = chain(node("a", "webhook_response", icon="i", color="red", notes="{{steps.x}}", executionOutput={}))
    document["nodes"][1] |= {"position": {"x": 1, "y": 2}, "selected": True, "width": 9, "style": {}, "dragging": False}
    document["edges"][0] |= {"animated": True, "targetHandle": None, "sourceHandle": "output", "type": "smooth"}
    assert not findings(document)
    assert load_flow(document).digest == load_flow(chain(note("a"))).digest


def test_every_problem_is_found_in_one_pass():
    nodes = [
        node("typo", "regx"),
        node("bad", "rerank", query=" ", topN=0, onError="shrug"),
        node("early", "webhook_response", bodyTemplate="{{steps.late.x}} {{steps.ghost}}", extra=1),
        call("late", "no_such_tool_anywhere"),
        node("leak", "webhook_response", bodyTemplate="{{secret:KEY}}"),
        *map(note, ["twice", "twice", "island", "x", "y", ""]),
    ]
    document = flow(nodes, "start>typo typo>bad bad>early early>late late>leak leak>twice twice>gone start>x x>y y>x")
    document["edges"].append({"id": "e0", "target": "x"})
    assert findings(document) >= {
        ("UNKNOWN_NODE_TYPE", "typo", "error"),
        ("MISSING_QUERY", "bad", "error"),
        ("INVALID_TOPN", "bad", "error"),
        ("INVALID_ONERROR", "bad", "error"),
        ("NON_UPSTREAM_REF", "early", "warning"),
        ("INVALID_NODE_REF", "early", "warning"),
        ("UNKNOWN_SETTING", "early", "warning"),
        ("MISSING_TOOL", "late", "error"),
        ("SECRET_IN_DATA", "leak", "error"),
        ("DUPLICATE_NODE_ID", "twice", "error"),
        ("MISSING_NODE_ID", None, "error"),
        ("UNREACHABLE_NODE", "island", "warning"),
        ("DANGLING_EDGE_TARGET", "e6", "error"),
        ("DANGLING_EDGE_SOURCE", "e0", "error"),
        ("DUPLICATE_EDGE_ID", "e0", "error"),
        ("CYCLE_DETECTED", "x", "error"),
    }


def test_a_wrong_field_of_the_flow_hides_no_problem_of_its_nodes():
    document = chain(
        node("a", "regx"), node("b", "end", reply="{{vars.v}}"), chatVariables=[{"name": "v", "type": "?"}]
    )
    assert findings(document) == {("INVALID_CHATVARIABLES", None, "error"), ("UNKNOWN_NODE_TYPE", "a", "error")}


def test_too_many_nodes_are_refused_before_any_is_read():
    with pytest.raises(TooLarge, match="SEALFLOW_MAX_FLOW_NODES"):
        load_flow({"nodes": [None] * 10_001})


def test_a_flow_needs_nodes_and_a_start():
    assert findings({"nodes": []}) == {("EMPTY_WORKFLOW", None, "error")}
    assert findings({"nodes": [note("a")]}) == {("NO_TRIGGER", None, "error")}


@pytest.mark.parametrize(
    ("document", "meant"),
    [
        (chain(node("a", "text_splitter", chunkSzie=9)), "chunkSize"),
        (chain(node("a", "text_splitter", chunkoverlap=9)), "chunkOverlap"),
        (chain(node("a", "select_data", fields=["x"], mdoe="omit")), "mode"),
        (chain(node("a", "text", retryPolicy={"maxRetires": 2})), "maxRetries"),
        (chain(node("a", "text", retryPollicy={})), "retryPolicy"),
        (chain(node("a", "start", inputs=[{"name": "n", "requird": True}])), "required"),
        (chain(settings={"fues": False}), "fuse"),
        ({"nodes": [node("a", "trigger")], "edgs": []}, "edges"),
        (chain(note("a")) | {"edges": [{"source": "start", "target": "a", "sourceHandel": "error"}]}, "sourceHandle"),
    ],
)
def test_a_misspelt_setting_does_not_fall_back_to_its_default(document, meant):
    with pytest.raises(InvalidFlow, match=f"did you mean '{meant}'"):
        load_flow(document)


def test_a_field_that_was_left_blank_on_the_canvas_takes_its_default():
    blank = node("a", "rerank", query="q", topN="", onError="", timeoutMs=" ", retryPolicy=None)
    assert load_flow(chain(blank)).digest == load_flow(chain(node("a", "rerank", query="q"))).digest


def test_a_stray_setting_beside_the_real_one_is_only_a_warning():
    assert findings(chain(node("a", "select_data", fields=["x"], field="y"))) == {("UNKNOWN_SETTING", "a", "warning")}


def test_an_output_that_will_not_be_saved_as_asked_is_warned_of():
    searching = node("a", "rag_query", query="q", filter={"kind": "md"})
    assert findings(chain(searching)) == {("UNKNOWN_SETTING", "a", "warning")}
    assert findings(chain(node("a", "text", persistToMilvus=True))) == {("UNKNOWN_SETTING", "a", "warning")}
    assert not findings(chain(node("a", "text", persistToMilvus=False)))


def test_a_count_past_the_limit_is_refused_before_a_run():
    assert findings(chain(node("a", "loop", count=10**12), note("b"))) == {("OVER_LIMIT", "a", "error")}


def test_a_cycle_is_legal_if_it_has_a_way_out_or_waits():
    choice = node("b", "selector", branches=[{"name": "again", "conditions": [{"left": 1, "operator": "empty"}]}])
    assert not findings(flow([note("a"), choice], "start>a a>b b>a@again"))
    assert not findings(flow([note("a"), note("b")], "start>a a>a a>b@error"))
    assert not findings(flow([note("a"), node("b", "wait", duration=60)], "start>a a>b b>a"))
    assert findings(flow([note("a"), node("b", "merge")], "start>a a>b b>a")) == {("CYCLE_DETECTED", "a", "error")}


def test_a_member_of_the_input_may_share_its_name_with_a_later_node():
    assert not findings(chain(node("a", "webhook_response", bodyTemplate="{{summary}}"), note("summary")))


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


@pytest.mark.slow
def test_no_damage_to_a_document_crashes_the_reader():
    nodes = [
        node("a", "start", inputs=[{"name": "n", "type": "list<number>", "default": [1]}]),
        node("b", "selector", branches=[{"name": "x", "conditions": [{"left": "{{steps.a}}", "operator": "empty"}]}]),
        node("c", "variable_assignment", assignments=[{"variable": "v", "value": 1}], retryPolicy={"maxRetries": 1}),
        node("d", "loop", iterateOver="{{a.n}}", label="D", maxIterations=2),
        node("e", "end", outputs={"o": "{{vars.v}}"}, inputVariables={"i": "{{c.v}}"}),
    ]
    original = flow(nodes, "start>b a>b b>c@x b>d@else d>c c>b d>e@done c>e@error", chatVariables=[{"name": "v"}])
    junk = [None, "", "a", "d", "start", "merge", "{{steps.e}}", 0, -1.5, True, [], [[]], {}, {"x": None}]
    random = Random(6)
    for _ in range(1500):
        document = copy.deepcopy(original)
        for _ in range(random.randint(1, 3)):
            owner, key = random.choice(list(places(document)))
            owner[key] = copy.deepcopy(random.choice(junk))
        with suppress(InvalidFlow):
            assert load_flow(document).digest


@pytest.mark.parametrize(
    ("edges", "stated", "warns"),
    [
        ("start>if start>other if>join@true other>join join>pay", None, True),
        ("start>if start>join if>join@true if>other@false join>pay", None, True),
        ("start>if start>other if>join@true other>join join>pay", False, False),
        ("start>if start>other if>join@true other>join join>pay", True, False),
        ("start>if start>other if>join@true if>join@false other>join join>pay", None, False),
        ("start>if start>other if>join@true other>join other>pay", None, False),
        ("start>if if>join@true if>other@true other>join join>pay", None, False),
        ("start>top top>if@true top>other@false if>join@true other>join join>pay", None, False),
    ],
)
def test_a_merge_that_would_pay_past_a_false_condition_is_warned_of(edges, stated, warns):
    checks = [node(name, "condition", condition="input.ok") for name in ("top", "if")]
    pay = node("pay", "http_request", url="https://bank.example")
    document = flow([*checks, note("other"), node("join", "merge", requireAll=stated), pay], edges)
    assert (("MERGE_PASSES_CHECK", "join", "warning") in findings(document)) == warns
