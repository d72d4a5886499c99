"""Notices when the event loop is held up, as by an `async` tool that blocks or by a thread that holds the GIL.

Every run and probe of the process waits meanwhile, and afterwards all of them look well.
"""

import asyncio
import logging
import sys
import threading
import time
import traceback
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from sealflow.supervision.supervisor import Supervisor

_log = logging.getLogger(__name__)
_LOOK_SECONDS = 0.5
_PAUSE_SECONDS = 2
_FRAMES = 3


@contextmanager
def watching_pauses(supervisor: Supervisor, count: Callable[[float], None]) -> Iterator[None]:
    """Log each pause of the running loop, and give its seconds to `count`."""
    loop, loop_thread, stopping = asyncio.get_running_loop(), threading.get_ident(), threading.Event()
    answered_at = time.monotonic()

    def look() -> None:
        nonlocal answered_at
        answered, places = threading.Event(), Counter[str]()
        loop.call_soon_threadsafe(answered.set)
        while not (answered.wait(_LOOK_SECONDS) or stopping.is_set()):
            places[_place_of(loop_thread)] += 1
        before, answered_at = answered_at, time.monotonic()
        if (seconds := answered_at - before - _LOOK_SECONDS) >= _PAUSE_SECONDS:
            count(seconds)
            cause = "a tool held the GIL, or the process got no processor time"
            if places.total() > 1:  # One look alone was taken after this thread, too, had been held up.
                cause = f"its event loop was in {places.most_common(1)[0][0]}"
            _log.warning("every run and request of this process waited for %.0f s: %s", seconds, cause)

    supervisor.repeat_on_thread("pauses", look, _LOOK_SECONDS, stopping)
    try:
        yield
    finally:
        stopping.set()


def _place_of(thread: int) -> str:
    frames = traceback.extract_stack(sys._current_frames()[thread], _FRAMES)
    return ", called by ".join(f"{frame.name} ({frame.filename}:{frame.lineno})" for frame in reversed(frames))
