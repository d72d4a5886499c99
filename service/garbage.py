"""By default a busy process walks all its objects many times a minute, and every run and stream stalls meanwhile."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_ALLOCATIONS = 20_000


@contextmanager
def collecting_seldom() -> Iterator[None]:
    """A program that has turned collection off, or down further, keeps its own setting."""
    before = gc.get_threshold()
    if not 0 < before[0] < _ALLOCATIONS:
        yield
        return
    gc.set_threshold(_ALLOCATIONS, 20, 20)
    try:
        yield
    finally:
        gc.set_threshold(*before)
