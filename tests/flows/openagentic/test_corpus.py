"""Flows that were recorded on OpenAgentic's own engine, or written for its documented behaviour."""

import json

import jsonschema_rs
import pytest

from sealflow import InvalidInput, load_flow
from sealflow.activities.registry import DEFAULT
from sealflow.flows.limits import Limits
from sealflow.flows.openagentic.schema import flow_schema
from sealflow.service.loading.reading import preflight
from tests.support.flows import chain
from tests.support.shared import SHARED, needs_shared

pytestmark = needs_shared
CORPUS = SHARED / "corpus" / "openagentic"
CASES = json.loads((CORPUS / "cases.json").read_bytes()) if CORPUS.is_dir() else []
exported = pytest.mark.parametrize("path", sorted(CORPUS.glob("flows/*.json")), ids=lambda path: path.stem)


def part_like(found, expected):
    """`found` without the members, at any depth, that `expected` does not mention."""
    if isinstance(found, dict) and isinstance(expected, dict):
        return {name: part_like(found[name], member) for name, member in expected.items() if name in found}
    if isinstance(found, list) and isinstance(expected, list) and len(found) == len(expected):
        return list(map(part_like, found, expected))
    return found


@pytest.mark.parametrize("fuse", [True, False], ids=["fused", "unfused"])
@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
async def test_a_case_gives_its_expected_result_and_replays(temporal, run_flow, case, fuse):
    expected = case["expect"]
    document = case["definition"] | {"settings": case["definition"].get("settings", {}) | {"fuse": fuse}}
    try:
        run = await run_flow(document, case["input"])
        status, events = run.status, run.events
    except InvalidInput:
        status, events = "failed", []  # Such an input is refused before there is a run.
    results = [event for event in events if event["type"] in ("node_complete", "node_fallback")]
    outputs = {event["nodeId"]: event.get("output", event.get("fallbackResult")) for event in results}
    completed = [event["nodeId"] for event in results if event["type"] == "node_complete"]
    found = {
        "status": status,
        "nodeOutputs": part_like(outputs, expected["nodeOutputs"]),
        "ran": {node_id: completed.count(node_id) for node_id in expected["ran"]},
    }
    # As text, where true is not 1.
    assert json.dumps(found, indent=1, sort_keys=True) == json.dumps(expected, indent=1, sort_keys=True)


@exported
def test_an_exported_flow_loads(path):
    document = json.loads(path.read_bytes())
    drawn = document["definition"]["nodes"]
    problems = preflight(document, path.stem, Limits(), DEFAULT)[1]
    assert [problem for problem in problems if problem.fails_preflight or not problem.warning] == []
    assert {node.id for node in load_flow(path).graph.all_nodes()} == {node["id"] for node in drawn}
    jsonschema_rs.validate(flow_schema(DEFAULT.drawable_types()), document)


@exported
async def test_the_javascript_of_an_exported_flow_runs(run_flow, path):
    for drawn in json.loads(path.read_bytes())["definition"]["nodes"]:
        if drawn["type"] == "transform":
            run = await run_flow(chain(drawn), {"content": "Thinking. <h2>Report</h2>"})
            assert run.status == "completed", run.error
            assert "{{" not in json.dumps(run.output)
