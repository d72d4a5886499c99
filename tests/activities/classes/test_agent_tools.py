"""The tools of an AgentNode that names none."""

import json

import pytest
from msgspec.structs import replace

from sealflow import tool
from sealflow.activities.registry import DEFAULT
from sealflow.graph import AgentNode, FlowDefinition, NodeResult, register_flow
from sealflow.service.access.callers import Caller
from sealflow.service.loading.reading import registered_flow
from tests.support.processes import sealflow
from tests.support.stand_ins.mcp_server import new_server, served
from tests.support.stand_ins.models import calls, model_server

USED = []


@tool
def agent_lookup():
    USED.append("lookup")


@tool
def agent_delete():
    USED.append("delete")


class Open(AgentNode):
    def build_prompt(self, ctx):
        return "Tidy up"

    def process_output(self, ctx, agent_output):
        return NodeResult({"said": agent_output})


class Named(Open):
    tools = ("agent_delete",)


OPEN = register_flow(FlowDefinition(name="open_agent", entry_node="it", nodes={"it": Open()}))
register_flow(FlowDefinition(name="named_agent", entry_node="it", nodes={"it": Named()}))


@pytest.fixture
def offered(tenant, settings):
    """Runs a flow whose model calls `agent_delete`, and gives the tools that it was offered."""

    async def run(name="open_agent"):
        USED.clear()
        async with model_server(calls(agent_delete={}), "Done") as model:
            await settings(**model.settings)
            reply = await tenant.api.ok("POST", "/api/v1/ai/agent/graph/run", {"flow_type": name, "input_data": {}})
        assert reply["status"] == "completed", reply["error"]
        return model.requests[0].tools

    return run


async def test_it_gets_none_until_the_tenant_has_chosen_some(api, tenant, offered):
    await api.acting(tenant="chooser").ok("PUT", "/api/admin/settings", {"agentTools": ["agent_delete"]})
    async with served(new_server()) as url:
        await tenant.connect("inventory", kind="mcp", url=url)
        assert (await offered(), USED) == ([], [])
        await tenant.api.ok("PUT", "/api/admin/settings", {"agentTools": ["agent_lookup", "inventory.stock"]})
        assert (await offered(), USED) == (["agent_lookup", "stock"], [])
    assert (await offered("named_agent"), USED) == (["agent_delete"], ["delete"])


async def test_a_run_that_began_under_the_earlier_default_keeps_every_tool(app, tenant, settings, monkeypatch):
    monkeypatch.setattr(DEFAULT, "tools", {name: DEFAULT.tools[name] for name in ("agent_lookup", "agent_delete")})
    flow = registered_flow(OPEN, DEFAULT)
    stored = replace(flow, graph=replace(flow.graph, nodes=(replace(flow.graph.nodes[0], version=1),)))
    async with model_server("Done") as model:
        await settings(**model.settings)
        await tenant.api.finished((await app.runtime.start(Caller(tenant.api.tenant), stored, {})).id)
    assert model.requests[0].tools == ["agent_lookup", "agent_delete"]


async def test_they_are_chosen_on_the_command_line(tmp_path):
    for change in ('{"agentTools": ["agent_lookup"]}', '{"maxConcurrentRuns": 3}'):
        assert (await sealflow(tmp_path, "settings", "set", change)).returncode == 0
    refused = await sealflow(tmp_path, "settings", "set", '{"agentTool": []}')
    assert (refused.returncode, b"agentTools" in refused.stderr) == (2, True)
    shown = json.loads((await sealflow(tmp_path, "settings", "show")).stdout)
    assert (shown["agentTools"], shown["maxConcurrentRuns"]) == (["agent_lookup"], 3)
