"""Calls a function of the user's, and turns whatever it raises into an ordinary failure of that call."""

import inspect
from collections.abc import Callable
from types import FunctionType
from typing import Any

from sealflow.activities.errors import Escaped, is_failure
from sealflow.activities.user_code.threads import call_on_thread


def _is_async(function: Callable[..., Any]) -> bool:
    if type(function) is FunctionType and function.__code__.co_flags & inspect.CO_COROUTINE:
        return True  # The usual case needs none of the unwrapping that `inspect` does.
    return inspect.iscoroutinefunction(function)


async def call_python(function: Callable[..., Any], /, *arguments: Any, **named: Any) -> Any:
    """A function that is not async runs on a thread, so that it holds up no other run."""
    try:
        if _is_async(function):
            return await function(*arguments, **named)
        result = await call_on_thread(function, arguments, named)
        return await result if inspect.isawaitable(result) else result
    except Exception:
        raise
    except BaseException as error:
        # asyncio would pass SystemExit and KeyboardInterrupt on to the event loop, and so end the process.
        if is_failure(error):
            raise Escaped.of(error) from error
        raise
