"""The examples on the pages about models, agents, MCP, operators and Agent Spec do what their pages say."""

import json
import runpy
from functools import partial

import pytest

from tests.support.connections import Tenant
from tests.support.documents.agentspec import component, properties
from tests.support.flows import chain
from tests.support.http import stand_in
from tests.support.pages import Page
from tests.support.processes import Server
from tests.support.shared import ROOT
from tests.support.stand_ins.mcp_server import COMMAND
from tests.support.stand_ins.models import calls, model_server
from tests.support.stand_ins.oci import FINGERPRINT, TENANCY, USER, oci_server, pem, rsa_key

TOOLS = """
from sealflow import tool

@tool
def lookup_order(order_id: str) -> str:
    return f"{order_id} has shipped"
"""


def answer(request):
    if request.tools and not request.tool_results:
        return calls(lookup_order={"order_id": "7812"})
    if "JSON Schema" in request.texts[0]:
        return json.dumps({"priority": "HIGH", "title": "Checkout is down"})
    return request.texts[-1]


@pytest.fixture(scope="module")
async def server(tmp_path_factory):
    """With a default model that calls `lookup_order` if it can, and says back what it was told last."""
    folder = tmp_path_factory.mktemp("manuals")
    (folder / "tools.py").write_text(TOOLS)
    apps = folder / "tools.py", ROOT / "examples/shipping-quote/tools.py"
    async with model_server(answer) as model, Server(folder / "data", *apps, **model.settings) as server:
        server.page, server.tenant = partial(Page, folder=folder, **model.settings), Tenant(server.api)
        yield server


async def test_the_page_on_models(server):
    page = server.page("docs/reference/models.md", SEALFLOW=server.api.url)
    run = await server.tenant.run(chain(page.data("Summarise")), {"text": "this"})
    assert run.output["content"] == "Summarise this"
    administrator = await server.api.ok("POST", "/api/admin/tokens", {"userId": "ada", "roles": ["admin"]})
    changes = {"$TOKEN": administrator["token"], '"..."': '"a-key-of-the-tenant"', "models/default": "models/claude"}
    await page.sh("curl -X PUT", changes)
    [saved] = (await server.api.ok("GET", "/api/models"))["models"]
    assert (saved["provider"], saved["hasKey"]) == ("anthropic", True)


async def test_the_example_of_a_model_on_oci(tenant, settings, tmp_path):
    ids = {"user_ocid": USER, "tenancy_ocid": TENANCY, "compartment_ocid": "shop", "fingerprint": FINGERPRINT}
    secret = {"name": "OCI_KEY", "value": json.dumps(ids | {"private_key": pem(rsa_key())})}
    await tenant.api.ok("POST", "/api/admin/workflow-secrets", secret)
    async with oci_server(settings, tmp_path, "Hello") as oci:
        model = Page("docs/reference/models.md", tmp_path).data("OCI_KEY") | {"url": oci.origin}
        assert (await tenant.output_of("llm_completion", prompt="Hi", model=model))["content"] == "Hello"


async def test_the_pages_on_mcp_and_agents(server):
    page = server.page("docs/reference/mcp.md")
    launcher = "command: fastmcp\nargs: [run, -t, stdio, /opt/mcps/oap-prometheus-mcp/server.py]"
    ours = f"command: {COMMAND['command']}\nargs: {json.dumps(COMMAND['args'])}\ntrustAnnotations: true"
    assert "stock" in await page.sh("connections set prometheus", {launcher: ours})
    asking = page.data('"mcp_tool"', {"prometheus_query": "greet", '"query":': '"name":'})
    assert (await server.tenant.run(chain(asking), {"query": "up"})).output["content"] == "Hello, up"

    page = server.page("docs/reference/agents.md")
    agent = page.data('"agent_single"', {"mcp:github": "mcp:prometheus"})
    assert (await server.tenant.run(chain(agent), {"question": "Where?"})).output["content"] == "7812 has shipped"
    lookup = component("ServerTool", "lookup_order", inputs=properties(order_id="string"))
    llm = component("OpenAiConfig", "llm", model_id="gpt-4.1-mini")
    document = component("Agent", "clerk", llm_config=llm, system_prompt="Help", tools=[lookup])
    (page.folder / "agent.json").write_text(json.dumps(document))
    assert json.loads(await page.sh("sealflow run agent.json")) == {"response": "7812 has shipped"}


async def test_the_page_on_operators(server):
    page = server.page("docs/reference/operators.md")
    desk = runpy.run_path(ROOT / "examples/escalation/helpdesk.py")["Helpdesk"]()
    async with stand_in(desk.handle) as url:
        connection = page.folder / "examples/escalation/connection.json"
        connection.write_text(json.dumps(json.loads(connection.read_text()) | {"baseUrl": url}))
        await page.sh("cd examples/escalation", {"python helpdesk.py &": ""}, status=3)
        await server.api.ok("PUT", "/api/operators/lookup", page.data("name: getCustomer"))
        asked = {"operator": "lookup", "method": "getCustomer"}
        found = await server.tenant.output_of("operator", {"customerId": "c-0"}, **asked)
        assert (found, desk.tickets) == ({"found": False, "customer": None}, {})
        await server.tenant.connect("library", kind="http", baseUrl=url)
    books = {"get": {"operationId": "listBooks"}, "post": {"operationId": "addBook"}, "delete": {"operationId": "burn"}}
    (page.folder / "openapi.yaml").write_text(json.dumps({"openapi": "3.1.0", "paths": {"/books": books}}))
    await page.sh("operators import")
    shown = json.dumps(await server.api.ok("GET", "/api/operators/library"))
    assert "addBook" in shown and "burn" not in shown
    await page.sh('"brave"', {'"..."': '"a-search-key"'})
    await server.tenant.connect(
        "orders", **page.data('"postgresql"', {'"..."': '"a-password"', "db.example.com": "127.0.0.1"})
    )


async def test_the_page_on_agent_spec(server):
    assert json.loads(await server.page("docs/reference/agent-spec.md").sh("shipping-quote"))
