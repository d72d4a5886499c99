"""Keeps the lease of a process whose threads cannot run, as when a tool holds the GIL in one long call.

A thread sends a pulse to a child process. While the pulse is silent, and the parent exists and is not stopped, the
child renews the lease. So a process that is dead, frozen or cut off from the database still loses it.
"""

import os
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

from sealflow.flows.errors import Unavailable
from sealflow.flows.values import encode
from sealflow.settings.config import Config
from sealflow.supervision.supervisor import Supervisor

_PULSES_PER_LEASE = 10
_PROGRAM = Path(__file__).with_name("lease_keeper_process.py")


class LeaseKeeper:
    """Runs the child until `stop`, and replaces it if it ends."""

    def __init__(self, config: Config, worker: str, supervisor: Supervisor) -> None:
        url = config.database_url.value if config.database_url else None
        # The URL holds a password, so it goes through the pipe, and not on the command line.
        self._orders = encode(
            [[*map(str, sys.path)], url, str(config.data_dir), worker, config.lease_seconds, os.getpid()]
        )
        self._stopping = threading.Event()
        self._start_child()
        seconds = config.lease_seconds / _PULSES_PER_LEASE
        self._thread = supervisor.repeat_on_thread("lease_keeper", self._pulse, seconds, self._stopping)

    def _start_child(self) -> None:
        command = [sys.executable, "-P", "-S", str(_PROGRAM)]
        self._child = subprocess.Popen(command, bufsize=0, stdin=subprocess.PIPE, start_new_session=True)
        self._send(self._orders + b"\n")

    def _send(self, data: bytes) -> None:
        assert self._child.stdin
        with suppress(BrokenPipeError):
            self._child.stdin.write(data)

    def _pulse(self) -> None:
        if (status := self._child.poll()) is not None:
            self._end_child()
            self._start_child()
            raise Unavailable(f"the process that keeps the lease ended with status {status}")
        self._send(b".")

    def _end_child(self) -> None:
        with self._child:
            self._child.kill()

    def stop(self) -> None:
        self._stopping.set()
        self._thread.join()
        self._end_child()
