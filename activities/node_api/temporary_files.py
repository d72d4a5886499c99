"""Temporary files for libraries that need a path. A node waits for room for them, as it does for the store."""

import asyncio
import errno
import logging
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import ExitStack, asynccontextmanager
from itertools import count
from pathlib import Path

from sealflow.flows.errors import Unavailable
from sealflow.store.db.database import RETRY_ON_OUTAGE

_log = logging.getLogger(__name__)
_RETRY_SECONDS = 0.5


@asynccontextmanager
async def temporary_file(fill: Callable[[Path], Awaitable[object]]) -> AsyncIterator[Path]:
    """Yield a file that `fill` has written. On a full disk the file is deleted, and `fill` gets a new one later."""
    for tries in count():
        with ExitStack() as stack:
            try:
                path = Path(stack.enter_context(tempfile.NamedTemporaryFile(prefix="sealflow-")).name)
                await fill(path)
            except OSError as error:
                if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                    raise
                if not RETRY_ON_OUTAGE.get():
                    raise Unavailable(f"there is no room for a temporary file: {error.strerror}") from None
                if not tries:
                    _log.warning("a node is waiting for room in %s: %s", tempfile.gettempdir(), error.strerror)
            else:
                yield path
                return
        await asyncio.sleep(_RETRY_SECONDS)
