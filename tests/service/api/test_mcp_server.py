from contextlib import asynccontextmanager

import httpx2
import pytest
from mcp import Client, MCPError
from mcp.client.streamable_http import streamable_http_client

from tests.support.flows import chain, node
from tests.support.people import new_tenant, signed_in
from tests.support.runs import events_in

DOUBLE = chain(node("double", "transform", transformExpression="({twice: input.n * 2})"))
DOUBLE["nodes"][0]["data"] = {"inputs": [{"name": "n", "type": "number", "required": True}]}


@asynccontextmanager
async def mcp_client(user, mode="auto"):
    async with (
        httpx2.AsyncClient(headers={"Authorization": f"Bearer {user.token}"}, timeout=None, trust_env=False) as http,
        Client(streamable_http_client(f"{user.url}/api/mcp", http_client=http), mode=mode) as client,
    ):
        yield client


@pytest.fixture
async def runner(tenant):
    return await signed_in(tenant.api, "rita", "runner")


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_a_saved_flow_is_a_tool_that_runs_as_its_caller(tenant, runner, mode):
    await tenant.api.save(DOUBLE, "Double it!")
    async with mcp_client(runner, mode) as client:
        tools = {tool.name: tool for tool in (await client.list_tools()).tools}
        result, refused = await client.call_tool("double-it", {"n": 21}), await client.call_tool("double-it", {})
    assert tools["double-it"].input_schema["required"] == ["n"]
    assert (result.content[0].text, result.structured_content["output"]) == ('{"twice":42}', {"twice": 42})
    started = events_in(await tenant.api.trace(result.structured_content["executionId"]))[0]
    assert (started["startedBy"]["userId"], started["trigger"]) == ("rita", "mcp")
    assert refused.is_error
    assert "'n' is required" in refused.content[0].text


async def test_a_caller_needs_the_role_and_sees_only_its_tenants_flows_and_runs(api, tenant):
    run_id = await tenant.api.start(await tenant.api.save(DOUBLE, "double"), {"n": 1})
    assert (await tenant.api.acting(token=None).send("POST", "/api/mcp", {})).status == 401
    assert (await (await signed_in(tenant.api, "vic", "viewer")).send("POST", "/api/mcp", {})).status == 403
    async with mcp_client(await signed_in(new_tenant(api), "olga", "admin")) as client:
        assert [tool.name for tool in (await client.list_tools()).tools] == ["get_execution"]
        assert (await client.call_tool("get_execution", {"executionId": run_id})).is_error
        with pytest.raises(MCPError, match="no tool 'double'"):
            await client.call_tool("double", {"n": 1})


async def test_a_failed_run_is_an_error_and_a_repeated_key_joins_the_first_run(tenant, runner):
    await tenant.api.save(chain(node("it", "code", code="throw new Error('no luck')")), "unlucky")
    async with mcp_client(runner) as client:
        first, second = [await client.call_tool("unlucky", meta={"sealflow/idempotencyKey": "k"}) for _ in range(2)]
    assert first.is_error
    assert "no luck" in first.content[0].text
    assert first.structured_content["executionId"] == second.structured_content["executionId"]


async def test_a_draft_is_no_tool_and_a_name_that_models_refuse_gives_way_to_the_id(tenant, runner):
    await tenant.api.ok("POST", "/api/workflows", {"name": "draft", "definition": DOUBLE, "draft": True})
    saved = await tenant.api.save(DOUBLE, "加倍")
    async with mcp_client(runner) as client:
        assert [tool.name for tool in (await client.list_tools()).tools] == ["get_execution", saved]
        assert not (await client.call_tool(saved, {"n": 1})).is_error
        with pytest.raises(MCPError):
            await client.call_tool("draft", {"n": 1})


async def test_a_run_that_waits_for_a_person_is_handed_back_by_its_id(tenant, runner):
    await tenant.api.save(chain(node("gate", "human_approval", message="Go?", approvers=["tester"])), "gated")
    async with mcp_client(runner) as client:
        waiting = (await client.call_tool("gated")).structured_content
        assert waiting["status"] == "awaiting_approval"
        events = events_in(await tenant.api.trace(waiting["executionId"]))
        (approval,) = (event["approvalId"] for event in events if event["type"] == "approval_required")
        await tenant.api.ok("POST", f"/api/workflows/approvals/{approval}/approve", {})
        ended = await client.call_tool("get_execution", {"executionId": waiting["executionId"]})
    assert ended.structured_content["status"] == "completed"


async def test_one_sealflow_calls_anothers_flow_as_an_mcp_tool(tenant, runner):
    await tenant.api.save(DOUBLE, "double")
    auth = {"type": "bearer", "token": runner.token}
    await tenant.connect("other", kind="mcp", url=f"{runner.url}/api/mcp", auth=auth, readOnlyTools=["double"])
    assert (await tenant.output_of("mcp_tool", {"n": 4}, toolServer="other", toolName="double"))["output"] == {
        "twice": 8
    }
