"""The event loop of the `sealflow` command."""

import asyncio
from collections.abc import Coroutine
from typing import Any, TypeVar

import uvloop

T = TypeVar("T")


class _Loop(uvloop.Loop):
    def run_until_complete(self, future: Any) -> Any:
        """asyncio ends the loop if any task raises one of these two, such as a task that a user's tool has started.

        Whoever awaits that task gets the exception too, so the loop can go on. Ctrl-C first cancels the main task.
        """
        task = asyncio.ensure_future(future, loop=self)
        while True:
            try:
                return super().run_until_complete(task)
            except (SystemExit, KeyboardInterrupt):
                if task.done() or not isinstance(task, asyncio.Task) or task.cancelling():
                    raise


def run(main: Coroutine[Any, Any, T]) -> T:
    with asyncio.Runner(loop_factory=_Loop) as runner:
        return runner.run(main)
