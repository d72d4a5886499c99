"""Where an agent's functions that are not async run. Pydantic AI has no public switch for this."""

from collections.abc import Iterator
from contextlib import contextmanager

from pydantic_ai._utils import _disable_threads


@contextmanager
def using_threads(allowed: bool) -> Iterator[None]:
    """A flow's function has no threads, so hooks run inline there. A step must not block the worker, so it has them."""
    token = _disable_threads.set(not allowed)
    try:
        yield
    finally:
        _disable_threads.reset(token)
