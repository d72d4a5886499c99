"""How an agent's code runs: in the function, with no threads and a recorded clock; in a step, with the real ones.

Pydantic AI has no public switches for these. Its own engine for Temporal uses the same two.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime

from pydantic_ai._utils import _disable_threads, override_now_utc
from pydantic_ai.durable_exec import durable_unit_scope, replay_scope


@contextmanager
def in_function(clock: Callable[[], datetime]) -> Iterator[None]:
    with _threads(allowed=False), override_now_utc(clock), replay_scope():
        yield


@contextmanager
def in_step() -> Iterator[None]:
    with _threads(allowed=True), override_now_utc(lambda: datetime.now(UTC)), durable_unit_scope():
        yield


@contextmanager
def _threads(*, allowed: bool) -> Iterator[None]:
    token = _disable_threads.set(not allowed)
    try:
        yield
    finally:
        _disable_threads.reset(token)
