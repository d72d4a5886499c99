"""Keeps several processes of one command running, and replaces any that ends.

The supervisor and each process share a pair of sockets. The supervisor sends one line of orders, and the process
answers with one line when it is ready. It exits as soon as the supervisor's end closes, however that has died.
"""

import asyncio
import json
import logging
import math
import os
import socket
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from sealflow.flows.backoff import Backoff

_log = logging.getLogger(__name__)
_BACKOFF = Backoff(0.1, 10)
_STABLE_SECONDS = 30
"""A process that has lasted this long is replaced without a pause."""


class NotStarted(Exception):
    """A process exited before it was ready, and has printed why."""

    def __init__(self, status: int) -> None:
        self.status = status


def usable_cores() -> int:
    """The cores that this process may use, which in a container can be fewer than the machine has."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    with suppress(OSError, ValueError):
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
        return min(cores, math.ceil(quota / period))
    return cores


class Processes:
    """`command` gets the number of its socket as a last argument, and inherits the open files in `shared`."""

    def __init__(self, command: Sequence[str], shared: Sequence[int], orders: Callable[[int], Any]) -> None:
        self._command, self._shared, self._orders = command, shared, orders
        self._running: dict[asyncio.subprocess.Process, asyncio.StreamWriter] = {}
        self._keepers: list[asyncio.Task[None]] = []

    async def add(self, place: int) -> Any:
        """Start one more, and return what it says when it is ready. From then on it is replaced whenever it ends."""
        process, said = await self._start(place)
        self._keepers.append(asyncio.create_task(self._keep(place, process)))
        return said

    async def _start(self, place: int) -> tuple[asyncio.subprocess.Process, Any]:
        ours, theirs = socket.socketpair()
        with theirs:
            reader, writer = await asyncio.open_connection(sock=ours)
            try:
                process = await asyncio.create_subprocess_exec(
                    *self._command, str(theirs.fileno()), pass_fds=(*self._shared, theirs.fileno())
                )
            except BaseException:
                writer.close()
                raise
        self._running[process] = writer
        writer.write(_line(self._orders(place)))
        with suppress(ConnectionError):
            if said := await reader.readline():
                return process, json.loads(said)
        raise NotStarted(await self._ended(process))

    async def _ended(self, process: asyncio.subprocess.Process) -> int:
        status = await process.wait()
        self._running.pop(process).close()
        return status

    async def _keep(self, place: int, process: asyncio.subprocess.Process) -> None:
        pauses = _BACKOFF.delays()
        while True:
            began = time.monotonic()
            status = await self._ended(process)
            _log.warning("process %d ended with status %d, and is being replaced", process.pid, status)
            if time.monotonic() - began > _STABLE_SECONDS:
                pauses = _BACKOFF.delays()
            for pause in pauses:
                await asyncio.sleep(pause)
                try:
                    process, _ = await self._start(place)
                    break
                except (NotStarted, OSError) as error:
                    _log.error("its replacement did not start, and will be tried again: %r", error)

    async def stop(self) -> None:
        """Send each process SIGTERM, and wait for it to exit."""
        for keeper in self._keepers:
            keeper.cancel()
        await asyncio.gather(*self._keepers, return_exceptions=True)
        self._keepers = []
        for process in self._running:
            with suppress(ProcessLookupError):
                process.terminate()
        await asyncio.gather(*map(self._ended, list(self._running)))


class Supervised:
    """A process's own side of `Processes`."""

    def __init__(self, descriptor: int) -> None:
        self._socket = socket.socket(fileno=descriptor)
        self._socket.set_inheritable(False)
        with self._socket.makefile("rb") as lines:
            self.orders = json.loads(lines.readline())
        threading.Thread(target=self._exit_with_supervisor, name="sealflow-supervised", daemon=True).start()

    def _exit_with_supervisor(self) -> None:
        with suppress(OSError):
            self._socket.recv(1)
        os._exit(1)

    def ready(self, said: Any) -> None:
        self._socket.sendall(_line(said))


def _line(value: Any) -> bytes:
    return json.dumps(value).encode() + b"\n"
