import pytest

from sealflow import InvalidFlow, load_flow
from sealflow.activities.registry import DEFAULT
from sealflow.flows.errors import TooLarge
from sealflow.flows.limits import Limits
from sealflow.service.loading.reading import prepare
from tests.support.documents.agentspec import component, control, data, line, properties, ref, tool_node

TEXT = {"text": "string"}


def problems_of(document):
    with pytest.raises(InvalidFlow) as refusal:
        load_flow(document)
    return [problem for problem in refusal.value.problems if not problem.warning]


def warnings_of(document):
    return {problem.code for problem in prepare(document, "flow", Limits(), DEFAULT).warnings}


def around(node, inputs=TEXT, outputs=None, **fields):
    return line("f", inputs, [node], outputs or {}, **fields)


def say(message="hello", **fields):
    return component("OutputMessageNode", "say", message=message, **fields)


def nested(kind, outputs=TEXT, **fields):
    return component(kind, "outer", subflow=line("inner", outputs, [], outputs), **fields)


def api(**fields):
    return component("ApiNode", "call", **{"url": "https://shop.example/", "http_method": "GET"} | fields)


FAULTS = {
    "UNKNOWN_COMPONENT_TYPE": (around(component("Toolnode", "say")), "did you mean 'ToolNode'"),
    "PLUGIN_COMPONENT": (around(component("PluginRegexNode", "say")), "PluginRegexNode 'say'"),
    "MISSING_FIELD": (around(component("ToolNode", "say")), "lacks 'tool'"),
    "INVALID_FIELD": (around(say(["a list"])), "'message' that is not text"),
    "UNRESOLVED_REFERENCE": (around(say(ref("greeting"))), "--components"),
    "CIRCULAR_REFERENCE": (around(component("FlowNode", "again", subflow=ref("again"))), "again -> again"),
    "WRONG_COMPONENT": (around(component("ToolNode", "use", tool=ref("f_end"))), "EndNode 'f_end' in 'tool'"),
    "DUPLICATE_ID": (around(component("ToolNode", "use", tool=component("ServerTool", "use"))), "the id 'use'"),
    "DUPLICATE_REFERENCE": (around(say(**{"$referenced_components": {"f_end": 1}})), "'f_end'"),
    "INVALID_VERSION": (around(say(), agentspec_version="25.3.9"), "25.3.9"),
    "INVALID_PROPERTY": (around(say(), {"n": {"type": "integer", "default": "one"}}), "its default"),
    "UNEXPECTED_PROPERTY": (around(say(inputs=properties(**TEXT))), "declares 'text'"),
    "MISSING_PROPERTY": (around(say("{{ text }}", inputs=[])), "leaves 'text' out"),
    "INVALID_BRANCHES": (around(say(branches=["next", "next"])), "each once"),
    "UNKNOWN_BRANCH": (around(say(), edges=[control("say", "f_end", "later")]), "'later'"),
    "FORKED_BRANCH": (around(say(), edges=[control("f_start", "f_end")]), "second edge"),
    "INVALID_EDGE": (around(say(), edges=[control("f_end", "say")]), "leaves EndNode"),
    "DANGLING_EDGE": (around(nested("FlowNode"), edges=[control("outer", "inner_end")]), "not among the nodes"),
    "UNKNOWN_PROPERTY": (around(say("{{a}}"), data_flow_connections=[data("f_start:txet", "say:a")]), "'text'"),
    "INCOMPATIBLE_TYPES": (
        around(say(), outputs={"n": "integer"}, data_flow_connections=[data("f_start:text", "f_end:n")]),
        "takes integer",
    ),
    "MISSING_OUTPUT": (around(say()) | {"outputs": properties(**TEXT)}, "does not give"),
    "INVALID_START": (around(say()) | {"control_flow_connections": [control("say", "f_end")]}, "no edge out"),
    "INVALID_END": (around(say()) | {"control_flow_connections": [control("f_start", "say")]}, "no edge in"),
    "INVALID_REDUCER": (around(nested("MapNode", reducers={"text": "sum"})), "sum of 'text'"),
    "MISSING_DEFAULT": (around(nested("CatchExceptionNode")), "output 'text'"),
    "RESERVED_NAME": (around(nested("CatchExceptionNode", {"caught_exception_info": "string"})), "rename"),
    "DUPLICATE_OUTPUT": (
        around(component("ParallelFlowNode", "both", subflows=[line(name, TEXT, [], TEXT) for name in "ab"])),
        "give 'text'",
    ),
    "INVALID_RETRY_POLICY": (around(api(retry_policy={"initial_retry_delay": 9})), "max_retry_delay"),
    "DUPLICATE_HEADER": (around(api(headers={"X-A": "1"}, sensitive_headers={"x-a": "2"})), "both"),
}


@pytest.mark.parametrize("code", FAULTS)
def test_a_fault_is_named_with_its_component_and_no_other(code):
    document, words = FAULTS[code]
    (problem,) = problems_of(document)
    assert problem.code == code and words in str(problem)


def test_every_problem_is_reported_at_once():
    nodes = [component("ExtendedLlmNode", "plugin"), component("ToolNode", "bare"), nested("CatchExceptionNode"), say()]
    document = line("f", TEXT, nodes, {}, [control("say", "f_end", "later")], agentspec_version="1.0.0")
    found = {problem.code for problem in problems_of(document)}
    assert found == {"PLUGIN_COMPONENT", "MISSING_FIELD", "MISSING_DEFAULT", "UNKNOWN_BRANCH", "INVALID_VERSION"}


def test_loose_ends_and_a_newer_version_are_only_warned_of():
    route = component("BranchingNode", "route", mapping={"a": "unwired"})
    found = warnings_of(around(route, agentspec_version="27.1.0"))
    assert found == {"UNWIRED_BRANCH", "UNWIRED_INPUT", "UNKNOWN_BRANCH", "NEWER_VERSION"}


def test_any_field_may_be_supplied_from_outside_and_that_value_wins():
    document = around(say(ref("greeting")))
    document["$referenced_components"]["greeting"] = "its own"
    flow = load_flow(document, components={"$referenced_components": {"greeting": "Hello {{text}}"}})
    assert flow.graph.nodes[1].settings["message"] == "Hello {{text}}"


def test_data_that_looks_like_a_component_stays_data():
    body = {"component_type": "bolt"}
    flow = load_flow(around(api(data=body, metadata={"component_type": "anything"})))
    assert flow.graph.nodes[1].settings["request"]["data"] == body


def test_components_without_ids_get_the_same_ones_every_time():
    node = tool_node("use", "some_tool", TEXT, {})
    del node["id"], node["tool"]["id"]
    assert load_flow(node).digest == load_flow(node).digest


def test_no_secret_reaches_the_stored_flow():
    server = component("StdioTransport", "server", command="serve", env={"GITHUB_TOKEN": "hush-1", "MODE": "fast"})
    call = api(
        headers={"Authorization": "Bearer hush-2", "Accept": "text/plain"},
        query_params={"api_key": "hush-3"},
        sensitive_headers=ref("call.sensitive_headers"),
    )
    document = line("f", {}, [call, tool_node("use", "search", {}, {}, "MCPTool", client_transport=server)], {})
    stored = load_flow(document, components={"call.sensitive_headers": {"X-Key": "hush-4"}}).attachment
    assert b"hush" not in stored and b"text/plain" in stored and b"fast" in stored


def test_references_that_double_at_each_level_are_refused_without_being_written_out():
    entries = {f"level{n}": [ref(f"level{n + 1}")] * 2 for n in range(60)} | {"level60": "x"}
    with pytest.raises(TooLarge, match="references written out"):
        load_flow(api(data=ref("level0"), **{"$referenced_components": entries}))


def test_a_very_long_chain_of_references_is_refused():
    entries = {f"link{n}": ref(f"link{n + 1}") for n in range(5000)} | {"link5000": "x"}
    assert problems_of(say(ref("link0"), **{"$referenced_components": entries}))[0].code == "TOO_DEEP"
