import io
import re

import pytest

from sealflow import tool
from tests.support.flows import call, chain, node

runs_counted = []


@tool
async def api_count(label: str = "") -> str:
    runs_counted.append(label)
    return f"counted {label}"


COUNTING = chain(call("count", "api_count"))


async def test_a_saved_flow_runs_and_is_read_back(api):
    saved = await api.send("POST", "/api/workflows", {"name": "counting", "definition": COUNTING})
    assert saved.status == 201
    flow_id = saved.json["workflow"]["id"]
    execution = (await api.ok("POST", f"/api/workflows/{flow_id}/execute", {"input": {"label": "a"}}))["execution"]
    assert (execution["status"], execution["output"], execution["error"]) == ("completed", "counted a", None)
    assert execution["node_outputs"]["count"]["output"] == "counted a"
    assert await api.execution(execution["id"]) == execution


async def test_a_new_version_is_what_later_runs_use(api):
    flow_id = await api.save(COUNTING)
    await api.ok(
        "PUT", f"/api/workflows/{flow_id}", {"definition": chain(call("count", "api_count", {"label": "new"}))}
    )
    assert (await api.finished(await api.start(flow_id)))["output"] == "counted new"


async def test_runs_are_listed_newest_first_and_paged(api):
    flow_id = await api.save(COUNTING)
    ids = [await api.start(flow_id) for _ in range(5)]
    page = await api.ok("GET", f"/api/workflows/{flow_id}/executions?limit=2&offset=1")
    assert ([run["id"] for run in page["executions"]], page["total"]) == ([ids[3], ids[2]], 5)


async def test_an_idempotency_key_gives_one_run(api):
    runs_counted.clear()
    flow_id, headers = await api.save(COUNTING), {"Idempotency-Key": "order 7812"}
    first = await api.start(flow_id, {"label": "once"}, headers=headers)
    await api.finished(first)
    assert await api.start(flow_id, {"label": "once"}, headers=headers) == first
    assert runs_counted.count("once") == 1
    other = await api.send("POST", f"/api/workflows/{await api.save(COUNTING)}/execute", {}, headers)
    assert other.status == 409


@pytest.mark.parametrize(
    ("change", "status"), [({"token": None}, 401), ({"token": "guess"}, 401), ({"tenant": None}, 400)]
)
async def test_the_api_needs_a_key_and_a_tenant(api, change, status):
    reply = await api.acting(**change).send("GET", "/api/workflows")
    assert reply.status == status
    assert reply.json["error"]


async def test_another_tenant_gets_what_it_would_for_an_unknown_id(api):
    flow_id = await api.save(COUNTING)
    run_id = await api.start(flow_id)
    stranger = api.acting(tenant="stranger")
    for method, path in [
        ("GET", flow_id),
        ("POST", f"{flow_id}/execute"),
        ("GET", f"{flow_id}/executions"),
        *(("GET", f"executions/{run_id}{part}") for part in ("", "/stream", "/trace")),
        ("POST", f"executions/{run_id}/cancel"),
    ]:
        assert (await stranger.send(method, f"/api/workflows/{path}")).status == 404, path


async def test_a_bad_flow_is_refused_with_every_node_cause_and_fix(api):
    document = chain(node("a", "wiat"), node("b", "wait", unit="weeks"), node("c", "tool"))
    reply = await api.send("POST", "/api/workflows", {"name": "bad", "definition": document})
    assert reply.status == 400
    errors = {error["nodeId"]: error for error in reply.json["errors"]}
    assert {name: error["code"] for name, error in errors.items()} == {
        "a": "UNKNOWN_NODE_TYPE",
        "b": "INVALID_UNIT",
        "c": "MISSING_TOOL",
    }
    assert errors["a"]["fix"] == "did you mean 'wait'?"


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        (b'{"input": {}}', 400, "'city' is required"),
        (b'{"input": {"city": NaN}}', 400, "nan"),
        (b'{"input": {"city": 1, "city": 2}}', 400, "twice"),
        (b'{"input": {"city": "\\ud800"}}', 400, "surrogate"),
        (b'{"input": ', 400, "not valid JSON"),
        (b"\xff", 400, "not UTF-8"),
        (b"[]", 400, "not a JSON object"),
        (b'{"input": {"city": %b1%b}}' % (b"[" * 300, b"]" * 300), 413, "SEALFLOW_MAX_JSON_DEPTH"),
        (b"[" * 100_000, 400, "deep"),
        (b" " * (2**24 + 1), 413, "SEALFLOW_MAX_VALUE_BYTES"),
    ],
    ids=range(10),
)
async def test_a_bad_input_starts_nothing(api, body, status, cause):
    flow_id = await api.save({"nodes": [node("start", "trigger", inputs=[{"name": "city", "required": True}])]})
    reply = await api.send("POST", f"/api/workflows/{flow_id}/execute", data=io.BytesIO(body))
    assert (reply.status, cause in reply.json["error"]) == (status, True), reply.json
    assert (await api.ok("GET", f"/api/workflows/{flow_id}/executions"))["total"] == 0


async def test_the_description_covers_the_routes_and_its_references_resolve(api):
    reply = await api.acting(token=None).send("GET", "/openapi.json")
    assert {"/health", "/api/workflows/{id}/execute"} <= reply.json["paths"].keys()
    named = set(re.findall(r'"#/components/schemas/(\w+)"', reply.body.decode()))
    assert named <= reply.json["components"]["schemas"].keys()
