"""Ties the life of a child process to this one's, and keeps the signal that stops a service from failing its work."""

import asyncio
import fcntl
import os
import signal
import sys
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TypeVar

T = TypeVar("T")

STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)
"""A service manager sends one of these to every process of a service at once."""
_MOST_RESTARTS = 3


@contextmanager
def dying_with_us(pid: int) -> Iterator[None]:
    """Have Linux kill a process if this one dies within the block, even by `kill -9`. A negative id is a group's.

    When one end of a pipe closes, the kernel signals the owner of the other. We hold both ends, and name the child as
    the owner of both. Unlike PR_SET_PDEATHSIG, this needs no code in the child, which may be a library's to start.
    """
    ends = os.pipe()
    try:
        if sys.platform == "linux":
            with suppress(ProcessLookupError):
                for end in ends:
                    fcntl.fcntl(end, fcntl.F_SETOWN, pid)
                    fcntl.fcntl(end, fcntl.F_SETSIG, signal.SIGKILL)
                    fcntl.fcntl(end, fcntl.F_SETFL, os.O_ASYNC)
        yield
    finally:
        for end in ends:
            fcntl.fcntl(end, fcntl.F_SETFL, 0)
        for end in ends:
            os.close(end)


async def run_module(module: str, argument: str, given: bytes) -> tuple[int, bytes]:
    """Run one of our modules as a program, and return its status and output. It ends if the caller is cancelled."""
    # The child process gets none of this process's environment, which holds keys.
    env = {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)), "OPENBLAS_NUM_THREADS": "1"}
    command, pipe = [sys.executable, "-P", "-m", module, argument], asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(
        *command, stdin=pipe, stdout=pipe, stderr=asyncio.subprocess.DEVNULL, env=env, start_new_session=True
    )
    try:
        with dying_with_us(process.pid):
            output, _ = await process.communicate(given)
    finally:
        if process.returncode is None:
            process.kill()
        status = await process.wait()
    return status, output


class Interrupted(Exception):
    """A stop signal ended a child before it had finished. `failure` is the error to give if that keeps happening."""

    def __init__(self, failure: Exception) -> None:
        self.failure = failure


async def restarting(work: Callable[[], Awaitable[T]], idle: int = 0) -> T:
    """Do work that has no effects, from the start again if it is interrupted.

    If this process is stopping too, the work finishes within the drain or is resumed by another worker. `idle` is the
    most processes that a pool keeps: the signal ended those too, which may show only as each is tried.
    """
    for _ in range(_MOST_RESTARTS + idle):
        with suppress(Interrupted):
            return await work()
    try:
        return await work()
    except Interrupted as interrupted:
        raise interrupted.failure from None
