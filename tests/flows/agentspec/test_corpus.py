"""The reference cases and the published documents."""

import inspect
import json
import runpy
from contextlib import suppress
from random import Random

import pytest
from msgspec.structs import replace

from sealflow import InvalidFlow, InvalidInput, load_flow, tool
from sealflow.activities.registry import DEFAULT
from sealflow.flows.limits import Limits
from sealflow.service.loading.reading import read_document
from sealflow.workflows.compiler import compile_flow
from tests.support.processes import sealflow
from tests.support.registry import borrowed_names
from tests.support.shared import SHARED, needs_shared

pytestmark = needs_shared
ROUNDS = 10
CORPUS = SHARED / "corpus" / "agentspec"


def listed(path):
    return json.loads(path.read_text(encoding="utf-8")) if path.exists() else []


@pytest.fixture(scope="module")
def corpus_tools():
    with borrowed_names():
        for function in runpy.run_path(str(CORPUS / "tools.py")).values():
            if inspect.isfunction(function):
                tool(function)
        yield


def strictly(value):
    """In a form in which 3 equals 3.0, and true does not equal 1."""
    if isinstance(value, dict):
        return {key: strictly(member) for key, member in value.items()}
    return [strictly(item) for item in value] if isinstance(value, list) else (isinstance(value, bool), value)


@pytest.mark.parametrize("fuse", [True, False], ids=["fused", "unfused"])
@pytest.mark.parametrize("case", listed(CORPUS / "cases.json"), ids=lambda case: case["name"])
async def test_a_reference_case_gives_its_expected_result(temporal, run_flow, corpus_tools, case, fuse):
    flow = compile_flow(replace(load_flow(CORPUS / case["file"]), fuse=fuse), DEFAULT.node_types)
    try:
        run = await run_flow(flow, case["input"])
    except InvalidInput:
        assert case["expect"]["status"] == "failed"
        return
    assert run.status == case["expect"]["status"], run.error
    if run.status == "completed":
        assert strictly(run.output) == strictly(case["expect"]["output"])


FAULTY = {
    "howto_a2aagent.json": "connection_config",
    "howto_disaggregated_main_config.json": "llm_config",
    "pyagentspec_example_config.json": "DataFlowEdge 'data_edge_3'",
    "pyagentspec_example_config.yaml": "VLLMConfig 'LLama 3.1 8b'",
    "example_serialized_llm_node_as_nested_reference_with_incorrect_version.yaml": "20.99.99",
    "flow_with_multiple_levels_of_references_with_repeated_key.yaml": "promptnode2",
    "self_referencing_flow.yaml": "contains itself",
    "flow_with_all_references_at_root.yaml": "second edge on the branch 'next' of FlowNode 'Complex Flow node'",
}


@pytest.mark.parametrize("entry", listed(CORPUS / "public" / "index.json"), ids=lambda entry: entry["file"])
def test_a_published_document_is_read_or_refused_by_name(entry):
    path = CORPUS / "public" / entry["file"]
    culprits = entry["plugin_component_types"]
    if path.name in FAULTY and entry["file"].startswith("agent-spec/"):
        culprits = [FAULTY[path.name]]
    elif entry["not_loaded_because"] == "unfilled template marker in url":
        culprits = ["has a 'url' that is not text"]
    if not culprits:
        assert load_flow(path).name
        return
    with pytest.raises(InvalidFlow) as refusal:
        load_flow(path)
    assert all(culprit in str(refusal.value) for culprit in culprits)


def places_in(value):
    keys = list(value) if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    return [place for key in keys for place in ((value, key), *places_in(value[key]))]


@pytest.mark.slow
def test_a_damaged_document_is_read_or_refused_and_never_crashes_the_reader():
    random = Random(7)
    odd = [None, True, -1, 2.5, "", "x", "{{x}}", [], [None], [[]], {}, {"a": {}}, {"$component_ref": "start"}]
    public = [entry for entry in listed(CORPUS / "public" / "index.json") if entry["pyagentspec_loads"]]
    for path in [*sorted((CORPUS / "flows").iterdir()), *(CORPUS / "public" / entry["file"] for entry in public)]:
        document = read_document(path, Limits())
        places = places_in(document)
        for _ in range(ROUNDS):
            holder, key = random.choice(places)
            before, holder[key] = holder[key], random.choice(odd)
            with suppress(InvalidFlow):
                load_flow(document)
            holder[key] = before


def test_a_disaggregated_document_is_read_with_its_components():
    docs = CORPUS / "public" / "agent-spec" / "docs"
    components = docs / "howto_disaggregated_component_config.json"
    flow = load_flow(docs / "howto_disaggregated_main_config.json", components=components)
    assert b"llm-model_1" in flow.attachment and b"get_weather" in flow.attachment


ORDER_TOOLS = """
from sealflow import tool

@tool
def lookup_order(order_id: str) -> str:
    return {"7812": "OUT_FOR_DELIVERY"}[order_id]

@tool
def check_return_eligibility(order_id: str) -> str:
    return f"Order {order_id} is eligible for return within 30 days of delivery."
"""


@pytest.mark.parametrize(
    ("request_type", "response"),
    [
        ("where_is_order", "OUT_FOR_DELIVERY"),
        ("start_return", "Order 7812 is eligible for return within 30 days of delivery."),
    ],
)
async def test_the_order_support_flow_runs_unchanged_on_its_tool_paths(tmp_path, request_type, response):
    (tmp_path / "order_tools.py").write_text(ORDER_TOOLS)
    given = {"request": "Help", "request_type": request_type, "order_id": "7812"}
    pairs = json.dumps([{"name": name, "value": value} for name, value in given.items()])
    flow = SHARED / "seeds" / "order-support.json"
    done = await sealflow(tmp_path / "data", "run", flow, "--app", tmp_path / "order_tools.py", "--input", pairs)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == {"response": response}
