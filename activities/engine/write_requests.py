"""Lets one process append to a run that another is busy with.

A worker that commits without pause wins every race, so a cancel from another process would never get in. That
process therefore requests write access, and the worker holds its next commit back until the journal has moved.
"""

import asyncio
from contextlib import suppress

from sealflow.flows.errors import Unavailable
from sealflow.store.journal.log import Journal
from sealflow.store.runs.records import RunRecord

_REQUEST_SECONDS = 2
"""A request lapses after this long, in case its process has died."""
_NOTICE_SECONDS = 0.1
"""Time for the worker to notice a request."""
_POLL_SECONDS = 0.02


class WriteRequests:
    """Makes this process's requests for write access to one run, and yields to those of other processes."""

    def __init__(self, journal: Journal, record: RunRecord) -> None:
        self._journal = journal
        self._record = record
        self._is_requested = False
        self.may_be_wanted = False
        """Another process has touched the run since this one last looked for a request."""

    async def request(self) -> None:
        self._is_requested = True
        await self._journal.request_write_access(self._record, _REQUEST_SECONDS)
        await asyncio.sleep(_NOTICE_SECONDS)

    async def withdraw(self) -> None:
        if self._is_requested:
            self._is_requested = False
            await self._journal.request_write_access(self._record, 0)

    def notice(self) -> None:
        self.may_be_wanted = True

    async def wait_for_others(self, seq: int) -> None:
        """Wait until no other process requests write access, or the journal has event `seq`."""
        self.may_be_wanted = False
        journal, record = self._journal, self._record
        with suppress(Unavailable):
            while await journal.is_write_access_requested(record) and not await journal.read(record, seq):
                await asyncio.sleep(_POLL_SECONDS)
