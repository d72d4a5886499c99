"""What the protocol allows a server and the SDK's own server never does."""

import pytest
from aiohttp import web

from tests.support.http import stand_in
from tests.support.stand_ins.models import calls, model_server

READS = {"inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": True}}


class Server:
    """Streamable HTTP with sessions, in version 2025-06-18. `pages` maps each cursor to its tools and the next."""

    def __init__(self):
        self.pages = {None: (["look"], None)}
        self.session, self.tokens, self.called, self.faults = 0, 0, [], []
        self.needs_token, self.fault_headers = False, {}

    async def handle(self, request):
        if request.path == "/token":
            self.tokens += 1
            return web.json_response({"access_token": f"token-{self.tokens}", "expires_in": 3600})
        if request.method != "POST":
            return web.Response(status=405)
        if self.needs_token and request.headers.get("Authorization") != f"Bearer token-{self.tokens}":
            return web.Response(status=401)
        message = await request.json()
        method, params = message["method"], message.get("params") or {}
        if method == "initialize":
            self.session += 1
            about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "strict", "version": "1"}}
            return self.reply(message, about | {"protocolVersion": "2025-06-18"})
        if (session := request.headers.get("Mcp-Session-Id")) != str(self.session):
            return web.Response(status=404 if session else 400)
        if "id" not in message:
            return web.Response(status=202)
        if method == "tools/list":
            names, cursor = self.pages[params.get("cursor")]
            tools = [{"name": name, **READS} for name in names]
            return self.reply(message, {"tools": tools} | ({} if cursor is None else {"nextCursor": cursor}))
        if self.faults:
            status = self.faults.pop(0)
            return web.Response(status=status, headers=self.fault_headers)
        self.called.append(params["name"])
        return self.reply(message, {"content": [{"type": "text", "text": params["name"]}]})

    def reply(self, message, result):
        body = {"jsonrpc": "2.0", "id": message["id"], "result": result}
        return web.json_response(body, headers={"Mcp-Session-Id": str(self.session)})


@pytest.fixture
async def server(tenant):
    server = Server()
    async with stand_in(server.handle) as server.origin:
        await tenant.connect("strict", kind="mcp", url=f"{server.origin}/mcp", trustAnnotations=True)
        yield server


async def called(tenant, name="look"):
    return (await tenant.output_of("mcp_tool", toolServer="strict", toolName=name))["content"]


async def test_every_page_of_tools_is_read_even_behind_an_empty_cursor(tenant, server):
    server.pages = {None: (["first"], "more"), "more": ([], ""), "": (["last"], None)}
    assert await called(tenant, "last") == "last"


async def test_a_server_that_ends_its_list_with_an_empty_cursor_is_not_asked_for_ever(tenant, server):
    server.pages = dict.fromkeys((None, ""), (["look"], ""))
    assert await called(tenant) == "look"


async def test_a_session_that_has_expired_is_opened_again(tenant, server):
    await called(tenant)
    server.session += 1
    assert (await called(tenant), server.called) == ("look", ["look", "look"])


async def test_an_access_token_that_is_revoked_early_is_replaced(tenant, server):
    auth = {"type": "oauth2", "tokenUrl": f"{server.origin}/token", "clientId": "id", "clientSecret": "the-secret"}
    await tenant.connect("strict", kind="mcp", url=f"{server.origin}/mcp", auth=auth, trustAnnotations=True)
    server.needs_token = True
    await called(tenant)
    server.tokens += 1
    assert (await called(tenant), server.tokens) == ("look", 3)


async def test_a_read_is_sent_again_after_a_passing_fault(tenant, server):
    server.faults = [503]
    assert await called(tenant) == "look"


@pytest.mark.parametrize(
    ("reads", "status", "waits", "calls"), [(True, 429, 1, ["look"]), (False, 429, 0, ["look"]), (False, 503, 0, [])]
)
async def test_a_throttled_call_is_sent_again_when_the_server_says(tenant, server, reads, status, waits, calls):
    url = f"{server.origin}/mcp"
    await tenant.connect("strict", kind="mcp", url=url, trustAnnotations=reads, unattendedTools=["look"])
    server.faults, server.fault_headers = [status], {"Retry-After": "1"}
    run = await tenant.run_node("mcp_tool", toolServer="strict", toolName="look")
    assert (server.called, len(run.of("wait_start"))) == (calls, waits), run.error


async def test_a_throttled_sign_in_is_waited_out(tenant, server, service):
    service.answers((429, "", {"Retry-After": "1"}), {"access_token": "token-0"})
    auth = {"type": "oauth2", "tokenUrl": service.url, "clientId": "id", "clientSecret": "the-secret"}
    await tenant.connect("strict", kind="mcp", url=f"{server.origin}/mcp", auth=auth, trustAnnotations=True)
    run = await tenant.run_node("mcp_tool", toolServer="strict", toolName="look")
    assert (server.called, len(run.of("wait_start"))) == (["look"], 1), run.error


async def test_tools_whose_names_no_provider_takes_are_offered_under_others(tenant, server):
    names = ["files.read", "files_read", "3d/view", "x" * 100 + "a", "x" * 100 + "b"]
    server.pages = {None: (names, None)}
    async with model_server(lambda asked: calls(**{name: {} for name in asked.tools}), "Done") as model:
        aimed = {"model": "small", "url": model.url}
        run = await tenant.run_node("agent_single", task="Go", tools=["mcp:strict"], model=aimed)
    assert sorted(server.called) == sorted(names), run.error
    assert sorted(event["metadata"]["toolName"] for event in run.of("tool.execution")) == sorted(names)
    assert all(name.isidentifier() and len(name) <= 64 for name in model.requests[0].tools)
