"""Tasks that nobody awaits."""

import asyncio
import logging
from collections.abc import Coroutine
from typing import Any

_log = logging.getLogger(__name__)
_running: set[asyncio.Task[None]] = set()
"""The event loop holds tasks weakly, so without this set a task could be collected before it ends."""


def spawn(name: str, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
    """Start a task whose error is logged as soon as it fails. A loop belongs to the `Supervisor` instead."""
    task = asyncio.create_task(work, name=name)
    _running.add(task)
    task.add_done_callback(_report)
    return task


def _report(task: asyncio.Task[None]) -> None:
    _running.discard(task)
    if not task.cancelled() and (error := task.exception()):
        _log.error("the background task '%s' failed: %s", task.get_name(), error, exc_info=error)
