import asyncio
import json
import os
import signal
import sys

import pytest

from sealflow.activities.connections.kinds import McpConnection
from sealflow.supervision.fair_share import FairShare
from tests.support.connections import Tenant
from tests.support.people import new_tenant
from tests.support.processes import is_running
from tests.support.runs import eventually
from tests.support.stand_ins.mcp_server import COMMAND, new_server, served

TOKEN = "a-token-of-the-inventory"


@pytest.fixture(scope="module")
async def inventory():
    server = new_server()
    async with served(server, token=TOKEN) as url:
        server.connection = {"kind": "mcp", "url": url, "auth": {"type": "bearer", "token": TOKEN}}
        yield server


@pytest.fixture
async def call(tenant, inventory):
    inventory.reserved.clear()
    await tenant.connect("inventory", **inventory.connection, trustAnnotations=True)

    def call(tool, arguments=None, run_input=None, **data):
        data = {"toolServer": "inventory", "toolName": tool, "arguments": arguments} | data
        return tenant.run_node("mcp_tool", run_input, **data)

    return call


async def test_structured_fields_are_lifted_and_text_becomes_the_declared_type(call):
    output = (await call("stock", {"sku": "{{sku}}", "shelves": "{{n}}"}, {"sku": 12, "n": "3"})).output
    assert (output["sku"], output["count"]) == ("12", 21)
    assert json.loads(output["content"]) == output["structuredContent"]
    assert (await call("greet", {"name": "{{name}}"}, {"name": "{{sku}}"})).output["content"] == "Hello, {{sku}}"


async def test_an_argument_may_be_javascript_and_empty_ones_come_from_the_input(call):
    script = "{{ (() => { return input.skus.length; })() }}"
    assert (await call("stock", {"sku": "{{a}}-{{a}}", "shelves": script}, {"a": "x", "skus": [1, 2]})).output[
        "count"
    ] == 14
    assert (await call("stock", {"sku": ""}, {"sku": "from-input", "other": 1})).output["sku"] == "from-input"


@pytest.mark.parametrize("server", ["inventory-mcp", "openagentic_inventory", ""])
async def test_a_server_is_found_by_its_other_spellings_or_by_its_tool(call, server):
    assert (await call("greet", {"name": "x"}, toolServer=server)).status == "completed"


@pytest.mark.parametrize(
    ("tool", "data", "cause"),
    [
        ("refuse", {"arguments": {"politely": False}}, "the shelf is on fire"),
        ("refuse", {"arguments": {"politely": True}}, "the shelf is locked"),
        ("stok", {}, "did you mean 'stock'"),
    ],
)
async def test_a_failure_names_its_cause(call, tool, data, cause):
    assert cause in (await call(tool, **data)).error


@pytest.mark.parametrize(("decision", "reserved"), [("approve", ["a"]), ("reject", [])])
async def test_a_tool_not_known_to_be_read_only_waits_for_sign_off(call, tenant, inventory, decision, reserved):
    waiting = await call("reserve", {"sku": "a"})
    assert not inventory.reserved
    await tenant.decide(waiting, decision)
    assert inventory.reserved == reserved


async def test_an_administrator_says_which_tools_need_sign_off(call, tenant, inventory):
    await tenant.connect("inventory", **inventory.connection, unattendedTools=["res*"])
    assert (await call("greet", {"name": "x"})).status == "awaiting_approval"
    assert len((await call("reserve", {"sku": "a"})).output["key"]) == 32


async def test_trust_that_was_stored_only_as_the_earlier_default_does_not_count(app, call, tenant, inventory):
    services, earlier = app.runtime.services, McpConnection(**inventory.connection, trustAnnotations=True).revealed()
    await services.database.write(services.vault.put(tenant.api.tenant, "connection/inventory", earlier))
    shown = (await tenant.api.ok("GET", "/api/connections/inventory"))["connection"]
    assert shown["trustAnnotations"] is False
    assert (await tenant.decide(await call("greet", {"name": "x"}))).output["content"] == "Hello, x"


async def test_a_server_that_is_silent_forbidden_or_refusing_fails_the_node(call, tenant, inventory, settings):
    await tenant.connect("inventory", **inventory.connection | {"auth": None})
    assert "HTTP 401" in (await call("greet", {"name": "x"})).error
    await tenant.connect("inventory", **inventory.connection, trustAnnotations=True, timeoutMs=1500)
    assert "timed out after 1500 ms" in (await call("dawdle")).error
    await settings(SEALFLOW_ALLOW_HOSTS="")
    assert "SEALFLOW_ALLOW_HOSTS" in (await call("greet", {"name": "x"})).error


async def test_a_reply_past_the_limit_is_refused_as_it_arrives(call, tenant, service):
    service.answers((200, b" " * 40 * 2**20, {"Content-Type": "application/json"}))
    await tenant.connect("inventory", kind="mcp", url=service.url)
    assert "SEALFLOW_MAX_VALUE_BYTES" in (await call("greet", {"name": "x"})).error


async def test_the_palette_lists_a_tenants_tools_and_says_which_server_is_down(api, call, tenant):
    script = "import os, sys; sys.exit('bad key ' + os.environ['KEY'])"
    await tenant.connect("broken", kind="mcp", command=sys.executable, args=["-c", script], env={"KEY": TOKEN})
    palette = await tenant.api.ok("GET", "/api/tools")
    tools = {tool["name"]: tool for tool in palette["tools"]}
    assert (tools["inventory.stock"]["needsSignOff"], tools["inventory.reserve"]["needsSignOff"]) == (False, True)
    assert "bad key [redacted:broken]" in palette["unreachable"]["broken"]
    node = tools["inventory.stock"]["node"]
    assert (await tenant.output_of(node["type"], {"sku": "a"}, **node["data"]))["count"] == 7
    assert "there is no MCP server" in await Tenant(new_tenant(api)).refusal_of(node["type"], **node["data"])


async def test_a_command_is_started_once_with_its_credentials_and_again_when_it_dies(call, tenant, tmp_path):
    await tenant.connect(
        "inventory", **COMMAND, env={"TOKEN": TOKEN}, plainEnv={"REGION": "north"}, unattendedTools=["*"]
    )
    runs = await asyncio.gather(*(call("about") for _ in range(4)))
    (pid,) = {run.output["pid"] for run in runs}
    assert runs[0].output["env"] == {"TOKEN": "[redacted:inventory]", "REGION": "north", "PYTEST_CURRENT_TEST": None}

    os.kill(pid, signal.SIGKILL)
    await eventually(lambda: not is_running(pid))
    notes, retry = tmp_path / "notes", {"maxRetries": 2, "delayMs": 1}
    assert "outcome unknown" in (await call("note_and_die", {"path": str(notes)}, retryPolicy=retry)).error
    assert notes.read_text() == "called\n"


@pytest.mark.parametrize("sku", ["{{trigger.sku}}", "{{ input['sku'] }}"])
async def test_nobody_is_asked_to_sign_off_a_call_whose_argument_has_no_value(call, sku):
    run = await call("reserve", {"sku": sku}, {"SKU": "a"})
    assert (run.of("node_error")[0]["reason"], run.of("approval_required")) == ("missing_value", [])


async def test_a_command_that_is_stopped_by_a_signal_while_it_starts_is_started_again(call, tenant, tmp_path):
    script = '[ -e "$0" ] || { touch "$0"; kill -TERM $$; }; exec "$@"'
    arguments = ["-c", script, str(tmp_path / "stopped"), COMMAND["command"], *COMMAND["args"]]
    await tenant.connect("inventory", **COMMAND | {"command": "sh", "args": arguments})
    assert (await call("greet", {"name": "Ada"})).output["content"] == "Hello, Ada"
    assert (tmp_path / "stopped").exists()


async def test_an_idle_session_takes_its_tenants_share_and_one_beyond_that_is_closed(call, tenant, monkeypatch):
    places = FairShare(1)
    monkeypatch.setattr("sealflow.activities.tools.mcp.sessions.idle_sessions", lambda: places)
    assert (await call("greet", {"name": "Ada"})).status == "completed"
    await eventually(lambda: not places.idle)

    await tenant.connect("another", **COMMAND)
    pid = (await call("about", toolServer="another")).output["pid"]
    await eventually(lambda: not is_running(pid))
