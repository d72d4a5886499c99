"""The systems that are compared. Each module has `start(work, folder, variant)`, an async context manager.

It gives a Contender. Every node of every system is the same function, which adds one to a number, and
every system has it on disk, with fsync, before the node that follows it starts.
"""

import asyncio
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Literal, NamedTuple


class Work(NamedTuple):
    shape: Literal["chain", "fan-out", "loop", "agent"]
    nodes: int
    at_once: int

    def __str__(self) -> str:
        return f"{self.shape} of {self.nodes:,}, {self.at_once} at once"


def on_threads(work: Work, run: Callable[[], int]) -> Callable[[], Awaitable[int]]:
    threads = ThreadPoolExecutor(work.at_once)
    return lambda: asyncio.wrap_future(threads.submit(run))


class Contender(NamedTuple):
    run: Callable[[], Awaitable[int]]
    """Does one whole run, and gives the number of nodes that its result shows to have run."""
