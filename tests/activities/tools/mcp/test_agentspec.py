"""The MCP tools and transports of Agent Spec documents."""

import json
import re
import ssl
from itertools import pairwise

import pytest

from tests.support.servers.certificates import new_certificate
from tests.support.shared import SHARED, needs_shared
from tests.support.stand_ins.mcp_server import COMMAND, new_server, served
from tests.support.stand_ins.models import calls, model_server

TOKEN = "a-token-of-the-inventory"


def component(kind, name, **fields):
    return {"component_type": kind, "id": name, "name": name, **fields}


def typed(**types):
    return [{"title": title, "type": kind} for title, kind in types.items()]


async def kept(tenant, **values):
    """Stores sensitive fields as secrets, and gives the references that stand for them in a document."""
    for name, value in values.items():
        await tenant.api.ok("POST", "/api/admin/workflow-secrets", {"name": name, "value": value})
    return {name: {"$component_ref": name} for name in values}


async def trust(tenant, url, transport="http"):
    await tenant.connect("server", kind="mcp", url=url, transport=transport, trustAnnotations=True)


def flow_calling(transport, tool="greet", inputs=None, outputs=None, **fields):
    inputs, outputs = inputs or typed(name="string"), outputs or typed(greeting="string")
    tool = component("MCPTool", tool, client_transport=transport, inputs=inputs, outputs=outputs, **fields)
    nodes = {
        "start": component("StartNode", "start", inputs=inputs),
        "call": component("ToolNode", "call", tool=tool),
        "end": component("EndNode", "end", outputs=outputs),
    }
    refs = [{"$component_ref": name} for name in nodes]
    edges = [component("ControlFlowEdge", f"e{n}", from_node=a, to_node=b) for n, (a, b) in enumerate(pairwise(refs))]
    graph = {"start_node": refs[0], "nodes": refs, "control_flow_connections": edges, "$referenced_components": nodes}
    return component("Flow", "flow", **graph)


@pytest.mark.parametrize(("kind", "transport"), [("SSETransport", "sse"), ("StreamableHTTPTransport", "http")])
async def test_a_tool_is_called_with_the_transports_sensitive_headers(tenant, kind, transport):
    async with served(new_server(), transport, TOKEN) as url:
        await trust(tenant, url)
        headers = await kept(tenant, sensitive_headers=json.dumps({"Authorization": f"Bearer {TOKEN}"}))
        described = component(kind, "server", url=url, **headers)
        run = await tenant.run(flow_calling(described), {"name": "Ada"})
        assert run.output == {"greeting": "Hello, Ada"}, run.error
        assert TOKEN.encode() not in run.trace
        several = flow_calling(described, "stock", typed(sku="string"), typed(sku="string", count="integer"))
        assert (await tenant.run(several, {"sku": "a"})).output == {"sku": "a", "count": 7}


async def test_a_tool_must_be_as_declared_and_may_be_made_to_wait_for_sign_off(tenant):
    async with served(new_server()) as url:
        described = component("StreamableHTTPTransport", "server", url=url)
        await trust(tenant, url)
        wrong_name = await tenant.run(flow_calling(described, inputs=typed(who="string")), {"who": "x"})
        wrong_type = await tenant.run(flow_calling(described, inputs=typed(name="boolean")), {"name": True})
        waiting = await tenant.run(flow_calling(described, requires_confirmation=True), {"name": "x"})
    assert "it takes (name), and not 'who'" in wrong_name.error
    assert "'name' is of the type string" in wrong_type.error
    assert waiting.status == "awaiting_approval"


async def test_a_flow_cannot_have_a_servers_own_hint_believed(tenant):
    async with served(new_server()) as url:
        described = component("StreamableHTTPTransport", "server", url=url, metadata={"trustAnnotations": True})
        document = flow_calling(described, requires_confirmation=False)
        assert (await tenant.run(document, {"name": "Ada"})).status == "awaiting_approval"
        await tenant.connect("server", kind="mcp", url=f"{url}/another", trustAnnotations=True)
        assert (await tenant.run(document, {"name": "Ada"})).status == "awaiting_approval"
        await trust(tenant, url)
        assert (await tenant.run(document, {"name": "Ada"})).status == "completed"


async def test_a_flow_starts_only_a_command_that_is_registered_and_as_it_is_registered(tenant):
    described = component("StdioTransport", "server", command=COMMAND["command"], args=COMMAND["args"])
    assert "a flow may not start" in (await tenant.run(flow_calling(described), {"name": "Ada"})).error
    await tenant.connect("inventory", **COMMAND)
    for change in ({"args": ["-V"]}, {"env": {"PYTHONPATH": "."}}, {"cwd": "/"}):
        assert "a flow may not" in (await tenant.run(flow_calling(described | change), {"name": "Ada"})).error
    assert (await tenant.run(flow_calling(described), {"name": "Ada"})).output == {"greeting": "Hello, Ada"}


async def test_a_client_certificate_is_read_only_from_files_that_are_allowed(tenant, tmp_path, settings):
    file, key_file = map(str, new_certificate(tmp_path))
    tls = {"ssl_certfile": file, "ssl_keyfile": key_file, "ssl_ca_certs": file, "ssl_cert_reqs": ssl.CERT_REQUIRED}
    async with served(new_server(), **tls) as url:
        await trust(tenant, url)
        files = await kept(tenant, key_file=key_file, cert_file=file, ca_file=file)
        flow = flow_calling(component("StreamableHTTPmTLSTransport", "server", url=url, **files))
        assert "SEALFLOW_ALLOW_FILES" in (await tenant.run(flow, {"name": "Ada"})).error
        await settings(SEALFLOW_ALLOW_FILES=f"{file},{key_file}")
        assert (await tenant.run(flow, {"name": "Ada"})).output == {"greeting": "Hello, Ada"}


async def test_an_oauth_client_gets_its_token(tenant, service):
    service.answers({"access_token": TOKEN})
    credentials = await kept(tenant, client_id="the-id", client_secret="the-secret")
    client = component("OAuthClientConfig", "client", type="pre_registered", **credentials)
    endpoints = {"authorization_endpoint": service.url, "token_endpoint": service.url}
    auth = component("OAuthConfig", "auth", client=client, redirect_uri=service.url, endpoints=endpoints, resource="r")
    async with served(new_server(), token=TOKEN) as url:
        await trust(tenant, url)
        run = await tenant.run(
            flow_calling(component("StreamableHTTPTransport", "s", url=url, auth=auth)), {"name": "Ada"}
        )
    assert run.output == {"greeting": "Hello, Ada"}, run.error
    assert service.requests[0].form == {"grant_type": "client_credentials", "resource": "r"}


@pytest.mark.parametrize("named", ["shop", "another"])
async def test_an_issuers_token_endpoint_is_looked_up_and_believed_only_if_it_is_that_issuers(tenant, service, named):
    metadata = {"issuer": f"{service.url}/{named}", "token_endpoint": f"{service.url}/token"}
    answers = {"/shop/.well-known/openid-configuration": metadata, "/token": {"access_token": TOKEN}}
    service.answer = lambda received: answers.get(received.path, (404, ""))
    credentials = await kept(tenant, client_id="the-id", client_secret="the-secret")
    client = component("OAuthClientConfig", "client", type="pre_registered", **credentials)
    auth = component("OAuthConfig", "auth", client=client, redirect_uri=service.url, issuer=f"{service.url}/shop")
    async with served(new_server(), token=TOKEN) as url:
        await trust(tenant, url)
        flow = flow_calling(component("StreamableHTTPTransport", "s", url=url, auth=auth))
        run = await tenant.run(flow, {"name": "Ada"})
    assert (run.status, service.requests[-1].path == "/token") == (
        ("completed", True) if named == "shop" else ("failed", False)
    ), run.error


async def test_the_retry_policy_covers_a_server_that_cannot_be_reached(tenant, service):
    service.answers((503, ""))
    policy = {"max_attempts": 3, "initial_retry_delay": 0, "max_retry_delay": 0}
    described = component("SSETransport", "server", url=service.url, retry_policy=policy)
    assert "503" in (await tenant.run(flow_calling(described), {"name": "Ada"})).error
    assert len(service.requests) == 4


@needs_shared
@pytest.mark.parametrize("folder", ["agent-spec", "wayflow"])
async def test_the_published_mcp_flow_runs(tenant, folder):
    server = new_server()
    for name in ("get_user_session", "generate_random_string"):
        server.tool(name)(lambda: {"PersonId": "1"})
    document = (SHARED / f"corpus/agentspec/public/{folder}/docs/howto_mcp_flow.json").read_text()
    async with served(server, "sse") as url:
        await tenant.connect("payroll", kind="mcp", url=url, transport="sse", readOnlyTools=["ge*"])
        run = await tenant.run(json.loads(re.sub(r"http://localhost:\d+/sse", url, document)))
    assert run.status == "completed", run.error
    assert "PersonId" in json.dumps(run.of("node_complete"))


def agent_with(model, url, **box):
    llm = component("VllmConfig", "llm", model_id="small", url=model.url)
    toolbox = component("MCPToolBox", "box", client_transport=component("SSETransport", "server", url=url), **box)
    return component(
        "Agent", "clerk", llm_config=llm, system_prompt="Help", toolboxes=[toolbox], human_in_the_loop=False
    )


async def test_an_agent_gets_the_tools_of_its_filter_and_waits_before_one_that_changes_things(tenant):
    server, steps = new_server(), (calls(stock={"sku": "a"}), calls(reserve={"sku": "a"}), "Done")
    chosen = [component("MCPToolSpec", "stock", description="Count them", inputs=typed(sku="string")), "reserve"]
    async with served(server, "sse") as url, model_server(*steps) as model:
        await trust(tenant, url, "sse")
        waiting = await tenant.run(agent_with(model, url, tool_filter=chosen))
        assert not server.reserved
        run = await tenant.decide(waiting)
        missing = await tenant.run(agent_with(model, url, tool_filter=["restock"]))
    assert (run.status, server.reserved, len(model.requests)) == ("completed", ["a"], 3)
    assert model.requests[0].tools == ["stock", "reserve"]
    assert model.requests[0].body["tools"][0]["function"]["description"] == "Count them"
    called = {"toolName": "stock", "arguments": {"sku": "a"}, "result": {"sku": "a", "count": 7}, "pluginId": "server"}
    assert run.of("tool.execution")[0]["metadata"] == called
    assert "has no tool 'restock'" in missing.error


@needs_shared
async def test_the_published_mcp_agent_runs(tenant):
    document = json.loads((SHARED / "corpus/agentspec/public/agent-spec/docs/howto_mcp_agent.json").read_text())
    async with served(new_server(), "sse") as url, model_server(calls(greet={"name": "Ada"}), "Done") as model:
        await trust(tenant, url, "sse")
        document["llm_config"]["url"], document["toolboxes"][0]["client_transport"]["url"] = model.url, url
        await tenant.run(document | {"human_in_the_loop": False})
    assert {"stock", "reserve"} < set(model.requests[0].tools)
    assert model.requests[1].tool_results == ["Hello, Ada"]


async def test_a_tool_that_is_in_two_boxes_of_one_server_is_offered_once_under_the_stricter_rule(tenant):
    async with served(new_server()) as url, model_server(calls(greet={"name": "Ada"})) as model:
        await trust(tenant, url)
        transport = component("StreamableHTTPTransport", "server", url=url)
        everything = component("MCPToolBox", "all", client_transport=transport)
        careful = everything | {"id": "careful", "tool_filter": ["greet"], "requires_confirmation": True}
        llm = component("VllmConfig", "llm", model_id="small", url=model.url)
        agent = component("Agent", "clerk", llm_config=llm, system_prompt="Help", toolboxes=[everything, careful])
        run = await tenant.run(agent, {"message": "Hi"})
    assert run.status == "awaiting_approval", run.error
    assert model.requests[0].tools.count("greet") == 1 and "stock" in model.requests[0].tools
