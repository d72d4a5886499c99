"""Restate: its server with one partition, and a service under granian with HTTP/2, all on loopback.

At its start the server asks GitHub for its latest release, and has no setting against that. `unshare -n` prevents it.
"""

import asyncio
import subprocess
import sys
from contextlib import ExitStack, asynccontextmanager, suppress

import aiohttp

from benchmarks.contenders import Contender
from sealflow.service.page.bundling import install_packages
from sealflow.service.page.files import find_node
from sealflow.settings.config import Config
from tests.support.processes import free_port
from tests.support.runs import eventually
from tests.support.shared import ROOT

_PACKAGE = "@restatedev/restate-server@1.7.12"


async def _program(folder):
    home = ROOT / ".venv-restate"
    if not (home / "node_modules").exists():
        home.mkdir(exist_ok=True)
        (home / "package.json").write_text("{}")
        await asyncio.to_thread(install_packages, await find_node(Config.load(folder)), home, _PACKAGE)
    return next(home.glob("node_modules/@restatedev/restate-server-*/bin/restate-server"))


def _run(stack, command, **options):
    process = stack.enter_context(subprocess.Popen(command, stdout=subprocess.DEVNULL, **options))
    stack.callback(process.terminate)


@asynccontextmanager
async def start(work, folder, variant):
    """`variant` is the number of the service's processes."""
    ingress, admin, peers, service = (free_port() for _ in range(4))
    settings = {
        "RESTATE_DISABLE_TELEMETRY": "true",
        "RESTATE_LOG_FILTER": "error",
        "RESTATE_BASE_DIR": folder,
        "RESTATE_LISTEN_MODE": "tcp",
        "RESTATE_DEFAULT_NUM_PARTITIONS": "1",
        "RESTATE_BIND_IP": "127.0.0.1",
        "RESTATE_BIND_ADDRESS": f"127.0.0.1:{peers}",
        "RESTATE_ADVERTISED_ADDRESS": f"http://127.0.0.1:{peers}/",
        "RESTATE_INGRESS__BIND_ADDRESS": f"127.0.0.1:{ingress}",
        "RESTATE_ADMIN__BIND_ADDRESS": f"127.0.0.1:{admin}",
    }
    granian = [sys.executable, "-m", "granian", "--interface=asgi", "--http=2", "--loop=uvloop", "--no-ws", "--no-log"]
    application = f"benchmarks.contenders.restate_{'agent' if work.shape == 'agent' else 'chain'}:app"
    with ExitStack() as stack:
        _run(stack, [await _program(folder)], env=settings)
        _run(stack, [*granian, "--host=127.0.0.1", f"--port={service}", f"--workers={variant}", application], cwd=ROOT)
        async with aiohttp.ClientSession() as session:

            async def post(port, path, body):
                async with session.post(f"http://127.0.0.1:{port}{path}", json=body, raise_for_status=True) as reply:
                    return await reply.json()

            async def is_ready():
                with suppress(aiohttp.ClientError):
                    await post(admin, "/deployments", {"uri": f"http://127.0.0.1:{service}"})
                    return await post(ingress, "/work/run", work.nodes) == work.nodes

            await eventually(is_ready)
            yield Contender(lambda: post(ingress, "/work/run", work.nodes))
