"""Limits on how much of a node's work overlaps, and on how long a part of it may take."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from typing import TypeVar

from sealflow.activities.errors import NodeError
from sealflow.activities.node_api.context import NodeContext
from sealflow.flows.scheduler.codes import Reason

T = TypeVar("T")


async def in_parallel(context: NodeContext, works: Sequence[Callable[[], Awaitable[T]]], at_once: int) -> list[T]:
    """Run `at_once` works at a time, and return their results in order.

    After a failure no more are begun, and it is raised once the others have stopped.
    """
    slots, failures = asyncio.Semaphore(at_once), list[Exception]()

    async def do(work: Callable[[], Awaitable[T]]) -> T:
        async with slots:
            if failures:
                raise failures[0]
            try:
                return await work()
            except Exception as error:
                failures.append(error)
                raise

    return await context.gather(map(do, works))


@asynccontextmanager
async def within(milliseconds: float, subject: str) -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(milliseconds / 1000) as limit:
            yield
    except TimeoutError:
        if not limit.expired():
            raise
        raise NodeError(f"{subject} timed out after {milliseconds:g} ms", reason=Reason.TIMEOUT) from None
