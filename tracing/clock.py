"""The time of day, as runs see it. A test can give the thread that it runs sealflow on a clock of its own."""

import threading
import time
from collections.abc import Callable


class _Clock(threading.local):
    read: Callable[[], float] | None = None


THIS_THREAD = _Clock()


def now() -> float:
    """Seconds since the epoch."""
    return (THIS_THREAD.read or time.time)()
