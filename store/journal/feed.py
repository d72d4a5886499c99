"""Hands each commit to the viewers in this process, so that they share one copy and one read of it."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Collection, Iterator
from contextlib import contextmanager
from typing import NamedTuple

_RECENT_BYTES = 1024 * 1024
_LONG_LINE_BYTES = 1024
_MIN_INTERVAL_SECONDS, _INTERVAL_SECONDS_PER_RUN, _MAX_INTERVAL_SECONDS = 0.002, 0.0005, 0.02


class Chunk(NamedTuple):
    """The events of one commit."""

    first_seq: int
    end_seq: int
    mac: bytes
    lines: bytes

    def split(self) -> list[bytes]:
        """Its lines. `bytes.split` looks at each byte in turn, which is many times slower where lines are long."""
        if len(self.lines) <= _LONG_LINE_BYTES * (self.end_seq - self.first_seq):
            return self.lines.split(b"\n")
        lines, start = [], 0
        while (end := self.lines.find(b"\n", start)) >= 0:
            lines.append(self.lines[start:end])
            start = end + 1
        return [*lines, self.lines[start:]]


class FeedUpdate(NamedTuple):
    """Events that a viewer has not had, and how the run stands after them."""

    chunks: list[Chunk]
    status: str | None = None
    """The run's status, or None if more events are already waiting."""
    seal: bytes | None = None


class Channel:
    """Buffers the latest commits of one run. A viewer that falls behind the buffer reads the database instead."""

    def __init__(self) -> None:
        self.viewers = 0
        self.changes = 0
        self._latest = FeedUpdate([])
        self._recent: deque[Chunk] = deque()
        self._bytes = 0
        self._reading: tuple[tuple[int, int], asyncio.Future[FeedUpdate]] | None = None
        self._waiters: set[asyncio.Future[None]] = set()

    def publish(self, update: FeedUpdate | None) -> None:
        """Wake the viewers after a commit. Without `update`, they must read the commit from the database."""
        self._latest = update or FeedUpdate([])
        if not (self._latest.chunks and self._recent and self._recent[-1].end_seq == self._latest.chunks[0].first_seq):
            self._recent.clear()
            self._bytes = 0
        for chunk in self._latest.chunks:
            self._recent.append(chunk)
            self._bytes += len(chunk.lines)
        while self._bytes > _RECENT_BYTES and len(self._recent) > 1:
            self._bytes -= len(self._recent.popleft().lines)
        self.changes += 1
        for waiter in self._waiters:
            _wake(waiter)

    async def updates_since(self, seq: int, read: Callable[[], Awaitable[FeedUpdate]]) -> FeedUpdate:
        """Return the events from `seq` on: from the buffer, or else by one `read` shared by all viewers at that seq."""
        found = []
        for chunk in reversed(self._recent):
            if chunk.end_seq <= seq:
                break
            found.append(chunk)
        if found and found[-1].first_seq <= seq:
            return self._latest._replace(chunks=found[::-1])
        place = seq, self.changes
        if self._reading is None or self._reading[0] != place or self._reading[1].done():
            self._reading = place, asyncio.ensure_future(read())
        return await asyncio.shield(self._reading[1])

    async def wait(self, changes: int, seconds: float) -> None:
        """Wait until there has been a commit since `changes` was read, or for at most `seconds`."""
        if self.changes == changes:
            loop = asyncio.get_running_loop()
            waiter = loop.create_future()
            timer = loop.call_later(seconds, _wake, waiter)
            self._waiters.add(waiter)
            try:
                await waiter
            finally:
                timer.cancel()
                self._waiters.remove(waiter)


def _wake(waiter: asyncio.Future[None]) -> None:
    if not waiter.done():
        waiter.set_result(None)


class Feed:
    """Holds a `Channel` for each run that has viewers in this process."""

    def __init__(self) -> None:
        self._channels: dict[int, Channel] = {}

    @property
    def delivery_interval(self) -> float:
        """The minimum time between deliveries to a viewer. Sending each commit of a busy run would slow all runs."""
        return min(_MIN_INTERVAL_SECONDS + _INTERVAL_SECONDS_PER_RUN * len(self._channels), _MAX_INTERVAL_SECONDS)

    def publish(self, run_key: int, update: FeedUpdate | None = None) -> None:
        if channel := self._channels.get(run_key):
            channel.publish(update)

    def publish_remote(self, run_keys: Collection[int] | None) -> None:
        for run_key in self._channels if run_keys is None else run_keys:
            self.publish(run_key)

    @contextmanager
    def listen(self, run_key: int) -> Iterator[Channel]:
        channel = self._channels.get(run_key) or self._channels.setdefault(run_key, Channel())
        channel.viewers += 1
        try:
            yield channel
        finally:
            channel.viewers -= 1
            if not channel.viewers:
                del self._channels[run_key]
