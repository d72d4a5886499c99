"""`serve --reload`: replaces the server's processes whenever the Python of `--app` is edited."""

import asyncio
import sys
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from importlib.util import cache_from_source
from pathlib import Path

from watchfiles import PythonFilter, awatch

from sealflow.supervision.processes import NotStarted


async def follow_edits(
    apps: Sequence[str], restart: Callable[[], Awaitable[object]], announce: Callable[[str], None]
) -> None:
    """Watch the folder of each file in `apps`, and the working folder for each module, until cancelled."""
    folders = {Path(app).absolute().parent if app.endswith(".py") else Path.cwd() for app in apps}
    is_watching = False
    # The first, empty round shows that the watch is set up, so that no edit after the announcement is missed.
    rounds = awatch(
        *folders, watch_filter=PythonFilter(), ignore_permission_denied=True, rust_timeout=500, yield_on_timeout=True
    )
    async for changes in rounds:
        if not is_watching:
            is_watching = True
            announce(f"sealflow reloads when Python changes in {', '.join(sorted(map(str, folders)))}")
        if edited := sorted({path for _, path in changes}):
            announce(f"{Path(edited[0]).name} has changed: {await _reload(apps, edited, restart)}")


async def _reload(apps: Sequence[str], edited: Sequence[str], restart: Callable[[], Awaitable[object]]) -> str:
    for path in edited:
        # Python takes its compiled copy for current if an edit keeps the file's size and falls in the same second.
        with suppress(OSError):
            Path(cache_from_source(path)).unlink()
    if not await _can_be_imported(apps):
        return "the new code cannot be imported, so the old code goes on serving"
    try:
        await restart()
    except NotStarted:
        return "the new code did not start, so requests wait for the next edit"
    return "sealflow has reloaded"


async def _can_be_imported(apps: Sequence[str]) -> bool:
    """`schema` is a command that imports `--app`, says what is wrong with it, and touches no data."""
    command = [sys.executable, "-P", "-m", "sealflow", "schema", *(f"--app={app}" for app in apps)]
    process = await asyncio.create_subprocess_exec(*command, stdout=asyncio.subprocess.DEVNULL)
    try:
        return await process.wait() == 0
    finally:
        with suppress(ProcessLookupError):
            process.kill()
