"""MCP's published reference server, on the TypeScript SDK. It is fetched once, into the user's cache."""

import asyncio
import fcntl
import socket
import subprocess
from contextlib import asynccontextmanager

from sealflow.activities.programs import cache_folder
from sealflow.service.page.bundling import install_packages
from sealflow.service.page.files import find_node
from sealflow.settings.config import Config
from tests.support.processes import free_port
from tests.support.runs import eventually

PACKAGE, VERSION = "@modelcontextprotocol/server-everything", "2026.8.31"
_ON_LOOPBACK = (
    "data:text/javascript,import net from 'node:net'; const {listen} = net.Server.prototype;"
    "net.Server.prototype.listen = function (port, ...rest) { return listen.call(this, +port, '127.0.0.1', ...rest) }"
)
"""The server has no setting for its address, and would listen on all of them."""


def _installed(node):
    folder = cache_folder(Config.load()) / f"server-everything-{VERSION}"
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "complete").exists():
            install_packages(node, folder, "--prefix", ".", f"{PACKAGE}@{VERSION}")
            (folder / "complete").touch()
    return folder / "node_modules" / PACKAGE / "dist" / "index.js"


@asynccontextmanager
async def everything(transport):
    """Gives the settings of a connection to it, over `stdio`, `http` or `sse`."""
    node = await find_node(Config.load())
    script = await asyncio.to_thread(_installed, node)
    if transport == "stdio":
        yield {"kind": "mcp", "command": str(node), "args": [str(script), "stdio"]}
        return
    port, (mode, path) = free_port(), {"http": ("streamableHttp", "mcp"), "sse": ("sse", "sse")}[transport]

    def listens():
        assert process.poll() is None, "the server has exited"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    command = [node, "--import", _ON_LOOPBACK, script, mode]
    with subprocess.Popen(command, env={"PORT": str(port)}, stdout=subprocess.DEVNULL) as process:
        try:
            await eventually(listens)
            yield {"kind": "mcp", "url": f"http://127.0.0.1:{port}/{path}", "transport": transport}
        finally:
            process.kill()
