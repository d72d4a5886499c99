"""The code of the guide to graph flows runs as it is written there, but for its imports."""

import re
import sys
from types import ModuleType

import pytest

from sealflow import tool
from tests.support.registry import borrowed_names
from tests.support.runs import audited
from tests.support.shared import SHARED, needs_shared
from tests.support.stand_ins.models import calls, model_server

pytestmark = needs_shared
_STATEMENT = re.compile(r"^(?:from |class |async def |register_flow\().*\n(?:(?:[ )].*)?\n)*", re.MULTILINE)
LEFT_TO_THE_READER = """
from sealflow.graph import BaseNode, NodeResult, mock_bridge, mock_context

class AutoFix(BaseNode):
    async def run(self, ctx):
        return NodeResult(output={"fixed": True})
"""


@pytest.fixture(scope="module")
def guide():
    text = (SHARED / "seeds" / "python-graph-flows.txt").read_text(encoding="utf-8") + "\n"
    code = re.sub(r"autocom_agent\.graphs\.(engine|nodes\.base)", "sealflow.graph", "".join(_STATEMENT.findall(text)))
    module = sys.modules["quality_guide"] = ModuleType("quality_guide")
    with borrowed_names():
        exec(LEFT_TO_THE_READER + re.sub(r"autocom_agent\.graphs\.flows\.\w+", "quality_guide", code), vars(module))

        @tool(name="orders.get")
        def get_order(id: str):
            return {"id": id, "order_number": "A-17", "items": [1, 2]}

        yield module
    del sys.modules["quality_guide"]


async def test_its_unit_test_passes_on_the_mock_bridge(guide):
    await guide.test_fetch_order_routes_to_check()
    assert guide.mock_bridge.calls == [("orders.get", {"id": "test-123"})]


async def run_quality_check(api):
    order = {"flow_type": "order_quality_check", "input_data": {"order_id": "17"}}
    return await api.ok("POST", "/api/v1/ai/agent/graph/run", order)


async def test_its_agent_has_the_tenants_model_and_tools(guide, tenant, settings):
    api = tenant.api
    await api.ok("PUT", "/api/admin/settings", {"agentTools": ["orders.get"]})
    async with model_server(calls(orders_get={"id": "18"}), '{"quality": "good"}') as server:
        await settings(**server.settings)
        reply = await run_quality_check(api)
    assert reply["status"] == "completed", reply["error"]
    assert list(reply["results"]) == ["FetchOrder", "CheckQuality", "RouteByQuality"]
    assert "- Order: A-17" in server.requests[0].texts[-1] and '"id":"18"' in server.requests[1].tool_results[0]


async def test_its_review_parks_the_run_until_a_valid_answer(guide, app, api, settings):
    async with model_server('{"quality": "critical", "issues": ["No address"]}') as server:
        await settings(**server.settings)
        reply = await run_quality_check(api)
    assert reply["status"] == "awaiting_input" and reply["results"]["RouteByQuality"] == {"action": "review"}
    (request,) = (await audited(app, await app.get(reply["run_id"]))).of("needs_input")
    assert request["description"].endswith("- No address")
    path = f"/api/workflows/executions/{reply['run_id']}/data-requests/{request['requestId']}"
    assert (await api.send("POST", path, {"values": {"decision": "maybe"}})).status == 400
    await api.ok("POST", path, {"values": {"decision": "fix"}})
    output = (await audited(app, await app.wait(reply["run_id"]))).output
    assert output["ManualReview"] == {"reviewed": True, "decision": "fix"} and output["AutoFix"] == {"fixed": True}
