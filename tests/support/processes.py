"""sealflow as real processes."""

import asyncio
import os
import re
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import aiohttp

from tests.support.http import SERVICE_KEY, Client, new_session
from tests.support.runs import eventually
from tests.support.shared import ROOT

SIGNING_SECRET = "a-signing-secret-that-only-tests-use"
SETTINGS = {"SIGNING_SECRET": SIGNING_SECRET, "SEALFLOW_SERVICE_KEY": SERVICE_KEY, "SEALFLOW_ALLOW_HOSTS": "127.0.0.1"}
_PYTHONPATH = os.pathsep.join(map(str, (ROOT, ROOT / "tests/support/replies/startup")))
COMMAND = [sys.executable, "-m", "sealflow"]


def environment(data_dir, **settings):
    """An empty value unsets a variable."""
    return os.environ | SETTINGS | {"SEALFLOW_DATA_DIR": str(data_dir), "PYTHONPATH": _PYTHONPATH} | settings


async def sealflow(data_dir, *arguments, stdin=b"", **settings):
    """Runs one command to its end, without blocking stand-ins that it may call."""
    command = [*COMMAND, *map(str, arguments)]
    options = {"env": environment(data_dir, **settings), "input": stdin, "capture_output": True, "timeout": 200}
    return await asyncio.to_thread(subprocess.run, command, **options)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def children_of(pid):
    """The running processes that a process has started itself."""
    found = []
    for status in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            state, parent = status.read_text().rpartition(") ")[2].split()[:2]
            if int(parent) == pid and state != "Z":
                found.append(int(status.parent.name))
    return found


def lease_keepers_of(pid):
    return [child for child in children_of(pid) if b"lease_keeper" in Path(f"/proc/{child}/cmdline").read_bytes()]


def descendants(pid):
    return [found for child in children_of(pid) for found in (child, *descendants(child))]


def is_running(pid):
    with suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    return False


class Server:
    """`sealflow serve`, which can be killed and started again on the same folder and port."""

    def __init__(self, data_dir, *apps, options=(), **settings):
        self.options = options
        self.data_dir, self.apps, self.settings = Path(data_dir), apps, settings
        self.port = free_port()
        self.log = self.data_dir.with_name(f"server-{self.port}.log")

    async def __aenter__(self):
        self.api = Client(new_session(), f"http://127.0.0.1:{self.port}")
        await self.start()
        return self

    async def __aexit__(self, *_):
        self.kill()
        await self.api.session.close()

    async def start(self):
        command = [*COMMAND, "serve", "--port", str(self.port), *self.options, *(f"--app={app}" for app in self.apps)]
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                command, env=environment(self.data_dir, **self.settings), stdout=log, stderr=log
            )
        await eventually(self._healthy)

    async def _healthy(self):
        assert self.process.poll() is None, self.log.read_text()
        with suppress(aiohttp.ClientError):
            return (await self.api.send("GET", "/health")).status == 200
        return False

    def kill(self):
        self.process.kill()
        self.process.wait()

    def temporal_pids(self):
        found = []
        for pid in children_of(self.process.pid):
            with suppress(OSError):
                if b"start-dev" in Path(f"/proc/{pid}/cmdline").read_bytes():
                    found.append(pid)
        return found

    def kill_temporal(self):
        for pid in self.temporal_pids():
            os.kill(pid, signal.SIGKILL)

    async def restart(self):
        self.kill()
        await self.start()


class WorkerProcess:
    """`sealflow worker`, which can be killed and started again."""

    def __init__(self, data_dir, *options, **settings):
        self.data_dir, self.options, self.settings = Path(data_dir), options, settings
        self.log = self.data_dir.with_name(f"worker-{id(self)}.log")

    async def __aenter__(self):
        await self.start()
        return self

    async def __aexit__(self, *_):
        self.kill()

    async def start(self):
        with self.log.open("ab") as log:
            before = log.tell()
            command = [*COMMAND, "worker", *map(str, self.options)]
            self.process = subprocess.Popen(
                command, env=environment(self.data_dir, **self.settings), stdout=log, stderr=log
            )

        def ready():
            assert self.process.poll() is None, self.log.read_text()
            return re.search(rb"worker (\w+) is ready", self.log.read_bytes()[before:])

        self.id = (await eventually(ready))[1].decode()

    def kill(self):
        self.process.kill()
        self.process.wait()


def stored_bytes(app):
    """All that is in a living data folder. Another process reads it: closing a file here would drop SQLite's locks."""
    files = [
        Path(top, name) for top, _, names in os.walk(app.runtime.config.data_dir, followlinks=True) for name in names
    ]
    # A worker's file may go meanwhile, so the exit status says nothing.
    content = subprocess.run(["cat", *files], capture_output=True).stdout
    assert b"SQLite format 3" in content
    return content
