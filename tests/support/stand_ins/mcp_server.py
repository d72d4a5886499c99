"""An MCP server on the official SDK. Run as a script it speaks over stdio; `served` puts it on a loopback port."""

import asyncio
import os
import sys
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

import uvicorn
from mcp.server.mcpserver import Context, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations

READS = ToolAnnotations(read_only_hint=True)
COMMAND = {"kind": "mcp", "command": sys.executable, "args": ["-P", __file__], "trustAnnotations": True}


def new_server():
    server = MCPServer("inventory", log_level="CRITICAL")
    server.reserved = []

    @server.tool(annotations=READS)
    def stock(sku: str, shelves: int = 1) -> dict[str, Any]:
        """How many are in stock."""
        return {"sku": sku, "count": 7 * shelves}

    @server.tool(annotations=READS)
    def greet(name: str) -> str:
        return f"Hello, {name}"

    @server.tool(annotations=READS)
    def about() -> dict[str, Any]:
        return {
            "pid": os.getpid(),
            "env": {name: os.environ.get(name) for name in ("TOKEN", "REGION", "PYTEST_CURRENT_TEST")},
        }

    @server.tool(annotations=READS)
    def refuse(politely: bool) -> dict[str, Any]:
        if politely:
            return {"success": False, "error": "the shelf is locked"}
        raise ToolError("the shelf is on fire")

    @server.tool()
    def reserve(sku: str, context: Context) -> dict[str, Any]:
        """Put one aside."""
        server.reserved.append(sku)
        return {"reserved": sku, "key": context.request_context.meta["sealflow/idempotencyKey"]}

    @server.tool()
    def note_and_die(path: str) -> str:
        with Path(path).open("a") as notes:
            notes.write("called\n")
        os._exit(1)

    @server.tool(annotations=READS)
    async def dawdle() -> str:
        await asyncio.Event().wait()

    return server


@asynccontextmanager
async def served(server, transport="http", token=None, **tls):
    """Gives the URL of an MCPServer. With a `token`, it refuses requests that lack it."""
    from sealflow.service.api.listening import listen
    from tests.support.runs import eventually

    application = server.sse_app() if transport == "sse" else server.streamable_http_app()

    async def guarded(scope, receive, send):
        if token and scope["type"] == "http" and (b"authorization", f"Bearer {token}".encode()) not in scope["headers"]:
            await send({"type": "http.response.start", "status": 401})
            await send({"type": "http.response.body"})
        else:
            await application(scope, receive, send)

    listener = listen("127.0.0.1", 0)
    http = uvicorn.Server(uvicorn.Config(guarded, log_config=None, timeout_graceful_shutdown=0.01, **tls))
    running = asyncio.create_task(http._serve([listener]))
    await eventually(lambda: http.started)
    try:
        scheme, path = "https" if tls else "http", "sse" if transport == "sse" else "mcp"
        yield f"{scheme}://127.0.0.1:{listener.getsockname()[1]}/{path}"
    finally:
        http.should_exit = True
        await running


if __name__ == "__main__":
    new_server().run()
