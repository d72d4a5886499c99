"""What a node adds to a call of an operator, an MCP tool or a procedure: `python -m benchmarks.connectors`."""

import tempfile
import time
from pathlib import Path

import aiohttp
import psycopg
import uvloop
from mcp import Client, StdioServerParameters

from sealflow import Sealflow, load_flow
from sealflow.service.api.listening import listen
from sealflow.service.api.server import serving
from tests.support import http
from tests.support.connections import Tenant
from tests.support.flows import chain, node
from tests.support.processes import SETTINGS
from tests.support.servers.postgres import running_postgres
from tests.support.stand_ins.mcp_server import COMMAND
from tests.support.stand_ins.services import recording

CALLS = 300
PROCEDURE = "CREATE PROCEDURE public.twice(n int, OUT doubled int) LANGUAGE sql AS $$ SELECT 2 * n $$"


async def compare(app, title, directly, kind, **data):
    """Milliseconds for each of a row of calls: made directly, and as a chain of nodes, each with its commit."""
    flow = load_flow(chain(*(node(f"n{number}", kind, **data) for number in range(CALLS))))

    async def as_nodes():
        run = await app.run(flow, {})
        assert run.status == "completed", run.error

    async def in_a_row():
        for _ in range(CALLS):
            await directly()

    timings = []
    for work in (in_a_row, as_nodes):
        await work()
        began = time.perf_counter()
        await work()
        timings.append((time.perf_counter() - began) / CALLS * 1000)
    print(f"{title}: {timings[0]:.2f} ms directly, {timings[1]:.2f} ms as a node")


async def measure(app, tenant):
    async with recording() as service, aiohttp.ClientSession() as session:
        await tenant.connect("crm", kind="http", baseUrl=service.url, auth={"type": "bearer", "token": "a-token"})
        method = {"name": "get", "request": {"path": "/things/{{id}}"}, "outputSchema": {"type": "object"}}
        await tenant.api.ok("PUT", "/api/operators/crm", {"connection": "crm", "methods": [method]})

        async def get():
            await (await session.get(f"{service.url}/things/1")).json()

        await compare(app, "an operator", get, "operator", operator="crm", method="get", arguments={"id": 1})
    async with Client(StdioServerParameters(command=COMMAND["command"], args=COMMAND["args"])) as client:
        await tenant.connect("inventory", **COMMAND)
        data = {"toolServer": "inventory", "toolName": "stock", "arguments": {"sku": "a"}}
        await compare(app, "an MCP tool", lambda: client.call_tool("stock", {"sku": "a"}), "mcp_tool", **data)
    async with running_postgres() as server, await psycopg.AsyncConnection.connect(server.url, autocommit=True) as db:
        server.sql(PROCEDURE)
        await tenant.connect("db", **server.connection, procedures=["public"])
        data = {"procedure": "public.twice", "arguments": {"n": 1}}
        await compare(app, "a procedure", lambda: db.execute("CALL twice(%s, NULL)", [1]), "procedure", **data)


async def main():
    with tempfile.TemporaryDirectory(prefix=".benchmark-", dir=Path(__file__).parent) as folder:
        async with (
            Sealflow(folder, settings=SETTINGS) as app,
            serving(app.runtime, listen("127.0.0.1", 0)) as endpoint,
            http.new_session() as session,
        ):
            await measure(app, Tenant(http.Client(session, endpoint.url)))


if __name__ == "__main__":
    uvloop.run(main())
