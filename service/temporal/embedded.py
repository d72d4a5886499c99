"""A Temporal server on the data folder, for as long as any sealflow process uses that folder.

Whoever holds the folder's lock runs the server. Other processes use it, and wait for the lock: when its
owner exits, or the server is killed, the next holder starts it again on the same port.
"""

import asyncio
import fcntl
import os
import re
import signal
import socket
import subprocess
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import IO

from sealflow.activities.programs import find_program
from sealflow.flows.errors import Unavailable
from sealflow.settings.config import Config
from sealflow.supervision.supervisor import Supervisor

_HOST = "127.0.0.1"
_START_SECONDS = 60
TEMPORAL_PROGRAM = ("temporal", "temporalio-cli>=1.7,<2")
TUNING = {
    "system.enableActivityEagerExecution": "true",
    "history.transferProcessorMaxPollRPS": "1000",
    "history.timerProcessorMaxPollRPS": "1000",
    "matching.numTaskqueueReadPartitions": "1",
    "matching.numTaskqueueWritePartitions": "1",
    "matching.enableFairness": "true",
    "matching.enableMigration": "true",
    "frontend.enableServerVersionCheck": "false",
    "system.forceSearchAttributesCacheRefreshOnRead": "false",
}
# Go would otherwise spin on every core, and compete with the event loop. With only one core, it stalls for 100 ms every
# second or so.
_GO_SETTINGS = {"GOGC": "200", "GOMAXPROCS": str(max(2, (os.cpu_count() or 1) - 1))}
# The shell execs the server. A background subshell kills the process group when our end of its stdin closes, which the
# kernel does however this process dies.
_DIE_WITH_PARENT = 'exec 3<&0; (read _ <&3; kill -9 0) & exec "$@" </dev/null 3<&-'


class EmbeddedTemporal:
    """Runs the data folder's Temporal server, or joins the one that another process runs."""

    def __init__(self, config: Config, supervisor: Supervisor | None = None) -> None:
        self._config = config
        self._supervisor = supervisor or Supervisor()
        self._folder = config.data_dir / "temporal"
        self._server: subprocess.Popen[bytes] | None = None
        self._watchdog: asyncio.Task[None] | None = None
        self._lock: IO[str] | None = None

    async def start(self) -> str:
        """Start or join the server, and return its address once it listens."""
        self._program = await find_program(self._config, *TEMPORAL_PROGRAM)
        self._folder.mkdir(mode=0o700, exist_ok=True)
        self._lock = (self._folder / "lock").open("w")
        try:
            async with asyncio.timeout(_START_SECONDS):
                while not (port := await self._own_or_join()):
                    await asyncio.sleep(0.02)
        except TimeoutError:
            raise Unavailable(f"Temporal did not start: see {self._folder / 'server.log'}") from None
        self._watchdog = self._supervisor.repeat("embedded_temporal", partial(self._launch_if_gone, port), 0.1)
        return f"{_HOST}:{port}"

    async def _own_or_join(self) -> int | None:
        port_file = self._folder / "port"
        known = int(port_file.read_text() or 0) if port_file.exists() else 0
        if not self._take_lock():
            return known if known and _listens(known) else None
        port_file.write_text("")
        port = _free_port(known)
        await self._launch(port)
        port_file.write_text(str(port))
        return port

    def _take_lock(self) -> bool:
        assert self._lock
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return True

    async def _launch_if_gone(self, port: int) -> None:
        if (self._server is None or self._server.poll() is not None) and self._take_lock():
            await self._launch(port)
            (self._folder / "port").write_text(str(port))

    async def _launch(self, port: int) -> None:
        database = self._folder / "temporal.db"
        # A kill while the file is first filled can leave it unusable. Temporal holds nothing that the journal
        # does not, so a file that never served is simply made again. So is one of another version, whose schema
        # the server would not migrate.
        created, version = self._folder / "created", await asyncio.to_thread(self._server_version)
        if not created.exists() or created.read_text() != version:
            created.unlink(missing_ok=True)
            for leftover in self._folder.glob("temporal.db*"):
                leftover.unlink()
        self._kill()
        server = self._server = self._spawn(database, port)
        while not _listens(port):
            if server.poll() is not None:
                said = (self._folder / "server.log").read_text(errors="replace").strip().rpartition("\n")[2]
                raise Unavailable(f"Temporal stopped as it started: {said}")
            await asyncio.sleep(0.01)
        if not created.exists():
            created.write_text(version)

    def _server_version(self) -> str:
        """Such as `1.31`. Releases that only patch it keep its schema."""
        said = subprocess.run(
            [self._program, "--version"], capture_output=True, text=True, env={"HOME": str(self._folder)}
        )
        return found[1] if (found := re.search(r"Server (\d+\.\d+)", said.stdout)) else said.stdout

    def _spawn(self, database: Path, port: int) -> "subprocess.Popen[bytes]":
        assert self._lock
        command = [str(self._program), "server", "start-dev", "--headless", "--ip", _HOST, "--port", str(port)]
        command += ["--db-filename", str(database), "--log-level", "error"]
        command += ["--sqlite-pragma=journal_mode=WAL", "--sqlite-pragma=synchronous=FULL"]
        command += [f"--dynamic-config-value={name}={value}" for name, value in TUNING.items()]
        with (self._folder / "server.log").open("wb") as log:
            return subprocess.Popen(
                ["/bin/sh", "-c", _DIE_WITH_PARENT, "sh", *command],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                # The server inherits the lock, so no second server can open the file before this one has exited.
                pass_fds=[self._lock.fileno()],
                start_new_session=True,
                env={"HOME": str(self._folder), **_GO_SETTINGS},
            )

    def _kill(self) -> None:
        if server := self._server:
            self._server = None
            # The watching subshell is still in the group, so the group's id cannot have been reused.
            with suppress(ProcessLookupError):
                os.killpg(server.pid, signal.SIGKILL)
            server.communicate()

    async def stop(self) -> None:
        if self._watchdog:
            self._watchdog.cancel()
            await asyncio.wait([self._watchdog])
        self._kill()
        if self._lock:
            self._lock.close()


def _listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((_HOST, port)) == 0


def _free_port(preferred: int) -> int:
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind((_HOST, preferred))
        except OSError:
            probe.bind((_HOST, 0))
        return int(probe.getsockname()[1])
