"""Keeps long scripts from taking the processor away from the worker, and from quick scripts."""

import asyncio
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from sealflow.supervision.fair_share import TENANT

_LOOK_SECONDS = 0.05
_LOOK_AGAIN_SECONDS = 0.5
_LONG_TICKS = 5
"""Hundredths of a second of processor time. Elapsed time would make a quick script look long on a busy machine."""
_LOWEST = 19

_with_a_long_script: set[str] = set()
"""The tenants that have one running at the usual priority."""


class Priority:
    """Of one script's processes. A tenant's first long script keeps it, so that it gets on even on a busy machine."""

    def __init__(self, pid: int, on_long: Callable[[], None] = lambda: None) -> None:
        self._on_long = on_long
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

    def _look_later(self, first: int | None, seconds: float = _LOOK_SECONDS) -> None:
        self._timer = asyncio.get_running_loop().call_later(seconds, self._look, first)

    def _look(self, first: int | None) -> None:
        processes = [*_family_of(self._pid)]
        ticks = sum(map(_ticks_of, processes))
        if not self.is_lowered and (first is None or ticks - first < _LONG_TICKS):
            self._look_later(ticks if first is None else first)
            return
        self._on_long()
        if self.is_lowered or self._tenant in _with_a_long_script:
            self.is_lowered = True
            for pid in processes:
                _lower(pid)
            # A shell may start more, and in a new session.
            if len(processes) > 1:
                self._look_later(first, _LOOK_AGAIN_SECONDS)
        else:
            _with_a_long_script.add(self._tenant)
            self._is_kept = True


def _family_of(pid: int) -> Iterator[int]:
    yield pid
    with suppress(OSError):  # The process has ended, or the system has no /proc.
        for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
            yield from _family_of(int(child))


def _ticks_of(pid: int) -> int:
    """The processor time of a process, and of its children that have ended."""
    with suppress(OSError):
        return sum(map(int, Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].split()[11:15]))
    return 0


def _lower(pid: int) -> None:
    with suppress(OSError):
        for thread in os.listdir(f"/proc/{pid}/task"):
            os.setpriority(os.PRIO_PROCESS, int(thread), _LOWEST)
        # Linux shares the processor among sessions before it looks at the priorities within one.
        if os.getsid(pid) == pid:
            Path(f"/proc/{pid}/autogroup").write_text(str(_LOWEST))
