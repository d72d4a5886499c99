"""Calls users' functions without holding up the event loop."""

import asyncio
import contextvars
import inspect
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

# Threads are made on demand. With asyncio's small default pool, a few slow tools would hold up all the rest.
_THREADS = ThreadPoolExecutor(256, "sealflow-tool")
calls_on_threads: set[Future[Any]] = set()


async def call_python(function: Callable[..., Any], /, *arguments: Any, **named: Any) -> Any:
    """Call users' code. What is not async runs on a thread, so that it holds up no other run."""
    if inspect.iscoroutinefunction(function):
        return await function(*arguments, **named)
    call = _THREADS.submit(contextvars.copy_context().run, function, *arguments, **named)
    calls_on_threads.add(call)
    call.add_done_callback(calls_on_threads.discard)
    result = await asyncio.wrap_future(call)
    return await result if inspect.isawaitable(result) else result
