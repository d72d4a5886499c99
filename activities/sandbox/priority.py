"""Keeps long scripts from taking the processor away from the worker, and from quick scripts."""

import asyncio
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from sealflow.supervision.fair_share import TENANT

_LOOK_SECONDS = 0.05
_LONG_TICKS = 5
"""Hundredths of a second of processor time. Elapsed time would make a quick script look long on a busy machine."""
_LOWEST = 19

_with_a_long_script: set[str] = set()
"""The tenants that have one running at the usual priority."""


class Priority:
    """Of one script's process. A tenant's first long script keeps it, so that it gets on even on a busy machine."""

    def __init__(self, pid: int) -> None:
        self.is_lowered = False
        """Only root can raise it again, so the process must not be used for another script."""
        self._pid, self._tenant, self._is_kept = pid, TENANT.get(), False

    @contextmanager
    def watched(self) -> Iterator[None]:
        self._look_later(None)
        try:
            yield
        finally:
            self._timer.cancel()
            if self._is_kept:
                _with_a_long_script.remove(self._tenant)

    def _look_later(self, first: int | None) -> None:
        self._timer = asyncio.get_running_loop().call_later(_LOOK_SECONDS, self._look, first)

    def _look(self, first: int | None) -> None:
        with suppress(OSError):  # The process has ended, or the system has no /proc.
            ticks = sum(map(int, Path(f"/proc/{self._pid}/stat").read_text().rpartition(") ")[2].split()[11:13]))
            if first is None or ticks - first < _LONG_TICKS:
                self._look_later(ticks if first is None else first)
            elif self._tenant in _with_a_long_script:
                os.setpriority(os.PRIO_PROCESS, self._pid, _LOWEST)
                self.is_lowered = True
            else:
                _with_a_long_script.add(self._tenant)
                self._is_kept = True
