"""A run that lacks a connection, an operator, an MCP server or a procedure is refused before it starts."""

import pytest

from tests.support.documents.scripts import js
from tests.support.flows import chain, flow, node
from tests.support.processes import sealflow
from tests.support.shared import SHARED, needs_shared

METHOD = {"name": "get", "request": {"method": "GET", "path": "/"}}


@pytest.mark.parametrize(
    ("kind", "settings", "cause"),
    [
        ("operator", {"operator": "crm", "method": "get"}, "no operator 'crm'"),
        ("mcp_tool", {"toolName": "stock", "serverName": "shop"}, "no MCP server 'shop'"),
        ("procedure", {"procedure": "shop.echo"}, "no database connection lets flows call shop.echo"),
        ("procedure", {"procedure": "shop.echo", "connection": "db"}, "no connection 'db'"),
        ("builtin_tool", {"tool": "read_web_page", "connection": "reader"}, "no connection 'reader'"),
        ("k8s_sandbox_run", {"operation": "cleanup", "namespaceSelector": "a"}, "no connection 'kubernetes'"),
        ("agent_single", {"task": "Go", "tools": ["mcp:shop.stock"]}, "no MCP server 'shop'"),
        ("agent_single", {"task": "Go", "tools": [{"source": "operator", "name": "crm.get"}]}, "no operator 'crm'"),
        ("agent_single", {"task": "Go", "tools": ["builtin:web_search"]}, "no connection 'web_search'"),
    ],
)
async def test_a_node_that_always_runs_refuses_the_run_with_the_cause_and_the_fix(tenant, kind, settings, cause):
    refusal = await tenant.refusal_of(kind, **settings)
    assert all(words in refusal for words in ("node 'it'", cause, "`sealflow "))


async def test_a_node_that_may_not_run_is_warned_of(tenant):
    nodes = [js("fine", "return 1"), node("rare", "operator", operator="crm", method="get")]
    run = await tenant.run(flow(nodes, "start>fine fine>rare@error"))
    assert run.status == "completed"
    assert "node 'rare': there is no operator 'crm'" in run.of("execution_start")[0]["warnings"][0]


async def test_validation_reports_an_operator_until_it_is_there(tenant, service):
    saved = await tenant.api.save(chain(node("it", "operator", operator="crm", method="get")))

    async def issues():
        found = await tenant.api.ok("POST", f"/api/workflows/{saved}/validate")
        return [issue["code"] for issue in found["runtime"]["issues"]]

    assert await issues() == ["MISSING_OPERATOR"]
    await tenant.connect("crm", kind="http", baseUrl=service.url)
    await tenant.api.ok("PUT", "/api/operators/crm", {"connection": "crm", "methods": [METHOD]})
    assert await issues() == []


@needs_shared
async def test_a_flow_whose_every_branch_lacks_a_procedure_is_refused(tmp_path):
    path, given = SHARED / "seeds/order-support.json", '{"request": "Help", "request_type": "other", "order_id": "1"}'
    ran = await sealflow(tmp_path / "data", "run", path, "--input", given)
    checked = await sealflow(tmp_path / "data", "validate", path)
    assert (ran.returncode, checked.returncode) == (2, 0)
    for words in ("LOOKUP_ORDER", "CHECK_RETURN_ELIGIBILITY", "--app"):
        assert words.encode() in ran.stderr and words.encode() in checked.stderr
