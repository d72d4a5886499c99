"""When Python's collector runs. It goes by the number of objects: too often for small runs, too seldom for large."""

import asyncio
import gc
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from sealflow.store.journal.log import Journal
    from sealflow.supervision.supervisor import Healthy

_ALLOCATIONS = 20_000
_JOURNAL_BYTES = 64 * 1024 * 1024
_LOOK_SECONDS = 0.5


@contextmanager
def collecting_seldom() -> Iterator[None]:
    """Every run and stream stalls during a collection. A program that has turned it down further keeps its setting."""
    before = gc.get_threshold()
    if not 0 < before[0] < _ALLOCATIONS:
        yield
        return
    gc.set_threshold(_ALLOCATIONS, *before[1:])
    try:
        yield
    finally:
        gc.set_threshold(*before)


async def collect_by_size(journal: "Journal", healthy: "Healthy") -> None:
    """For ever. The state of a run that waits or has loops holds its data in cycles, in however few objects."""
    collected_at = 0
    while True:
        await asyncio.sleep(_LOOK_SECONDS)
        if journal.bytes_moved - collected_at > _JOURNAL_BYTES and gc.isenabled():
            collected_at = journal.bytes_moved
            gc.collect()
        healthy()
