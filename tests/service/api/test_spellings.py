"""Requests as other people's clients write them."""

import json

import pytest
import yaml

from tests.support.flows import chain, node

GREETING = chain(node("greet", "transform", operations=[{"op": "set", "target": "said", "value": "hello"}]))


async def test_a_final_slash_is_served_without_a_redirect(api):
    saved = await api.send("POST", "/api/workflows/", {"name": "slash", "definition": GREETING}, allow_redirects=False)
    assert saved.status == 201
    assert (await api.send("GET", "/api/workflows/?limit=1", allow_redirects=False)).json["limit"] == 1


@pytest.mark.parametrize("write", [json.dumps, yaml.safe_dump])
async def test_a_definition_may_be_text(api, write):
    flow_id = await api.save(write(GREETING))
    assert (await api.finished(await api.start(flow_id)))["output"] == {"said": "hello"}
    unsaved = await api.ok("POST", "/api/workflows/test", {"definition": write(GREETING)})
    assert unsaved["execution"]["output"] == {"said": "hello"}


async def test_broken_text_is_refused_with_its_place(api):
    refused = await api.send("POST", "/api/workflows", {"name": "broken", "definition": '{"nodes": '})
    assert refused.status == 400
    assert "the definition is not valid JSON: Expecting value: line 1" in refused.json["error"]


async def test_a_null_input_is_no_input(api):
    reply = await api.ok("POST", f"/api/workflows/{await api.save(GREETING)}/execute", {"input": None})
    assert (reply["execution"]["status"], reply["execution"]["input"]) == ("completed", {})


async def test_validation_gives_the_size_of_the_flow(api):
    checked = await api.ok("POST", f"/api/workflows/{await api.save(GREETING)}/validate")
    assert checked["compilation"]["metadata"] == {"nodeCount": 2, "edgeCount": 1}


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ([1], "the request is not a JSON object"),
        ({"name": "x", "definition": {"nodes": [5], "edges": []}}, "'nodes.0': Input should be an object."),
    ],
)
async def test_a_wrong_shape_is_described_in_the_terms_of_json(api, body, cause):
    refused = await api.send("POST", "/api/workflows", body)
    assert (refused.status, cause in refused.json["error"]) == (400, True)
