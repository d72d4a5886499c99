"""Notices a forgotten `await` in a flow's function, of a step or of any coroutine that might take one.

Python only warns of it. Here the lost call may be the approval of a payment, so no further step may begin.
"""

import asyncio
import gc
import sys
import threading
import warnings
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from types import CoroutineType, FrameType
from typing import Any

ORIGIN_DEPTH = 2
"""A coroutine is to remember the line that made it, and the line which called that function."""

_collector = threading.local()


@cache
def watch_for_forgotten_awaits() -> None:
    """Python calls this function of `warnings` when it frees a coroutine that has never been started."""
    members = vars(warnings)
    members["_warn_unawaited_coroutine"] = partial(_note_freed, members["_warn_unawaited_coroutine"])
    gc.callbacks.append(lambda phase, _: setattr(_collector, "is_running", phase == "start"))


def _note_freed(warn: Callable[[Any], None], coroutine: "CoroutineType[Any, Any, Any]") -> None:
    forgotten = getattr(asyncio._get_running_loop(), "forgotten", None)
    origin = [(file, line) for file, line, _ in coroutine.cr_origin or ()]
    if forgotten is not None and origin and _is_dropped_by(sys._getframe(1), origin):
        call = "the call" if "." in coroutine.__qualname__ else f"the call of '{coroutine.__qualname__}'"
        forgotten.append(f"{call} at {place(*origin[0])} is not awaited: write `await` before it")
    else:
        warn(coroutine)


def _is_dropped_by(frame: FrameType, origin: list[tuple[str, int]]) -> bool:
    """Whether a coroutine is being freed on the line that made it, or as that line's function returns.

    One that an exception or a cancel leaves behind is freed elsewhere, and the collector may free that of another run.
    """
    is_incidental = getattr(_collector, "is_running", False) or frame.f_globals is vars(asyncio.events)
    return not is_incidental and (frame.f_code.co_filename, frame.f_lineno) in origin


def place(file: str, line: int) -> str:
    return f"{Path(file).name}:{line}"
