"""Keeps work on a large value from holding up the event loop."""

import asyncio
from collections.abc import Callable
from typing import TypeVar, TypeVarTuple

from sealflow.supervision.fair_share import FairThreads

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")

_THREADS = FairThreads(2, "large-values")
"""More would only compete with the loop for the GIL, and each holds several copies of its value."""


async def aside_if(is_large: bool, work: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
    """Call `work`: on a thread if its value is large, and otherwise at once."""
    if not is_large:
        return work(*arguments)
    return await asyncio.get_running_loop().run_in_executor(_THREADS, work, *arguments)
