"""Keeps the outputs that a reader of a large run has met in a nameless temporary file, and not in memory."""

import os
import weakref
from collections.abc import Iterator
from contextlib import suppress
from tempfile import TemporaryFile
from typing import IO, Any

import msgspec

from sealflow.flows.values import LARGE_BYTES, decode

_HELD_BYTES = 1024 * 1024
"""How much JSON a reader parses and keeps, before it begins to spill."""
_SMALL_BYTES = 64
"""A value of this size takes no more memory than a reference to it would."""


class Spilled:
    """Stands for a JSON value. `encode` gives that value's JSON, and a `Reply` sends it straight from the file."""

    __slots__ = ("_spill", "_start", "size")

    def __init__(self, spill: "Spill", start: int, size: int) -> None:
        self._spill, self._start, self.size = spill, start, size

    def pieces(self) -> Iterator[bytes]:
        for done in range(0, self.size, LARGE_BYTES):
            yield self._spill.read(self._start + done, min(LARGE_BYTES, self.size - done))

    def model_dump(self) -> msgspec.Raw:
        return msgspec.Raw(self._spill.read(self._start, self.size))

    def value(self) -> Any:
        return decode(self.model_dump())


class Spill:
    """The file of one reader. It is closed once nothing refers to a value in it."""

    def __init__(self, room: int = _HELD_BYTES) -> None:
        self._room = room
        self._file: IO[bytes] | None = None
        self._end = 0

    def take(self, data: bytes | msgspec.Raw) -> Spilled | None:
        """Store a value's JSON. Returns None if the caller is to keep it, as it must when the disk is full."""
        size = len(data)
        if size <= max(self._room, _SMALL_BYTES):
            self._room -= size
            return None
        with suppress(OSError):
            if self._file is None:
                self._file = TemporaryFile(buffering=0)  # noqa: SIM115
                weakref.finalize(self, self._file.close)
            if os.pwrite(self._file.fileno(), data, self._end) == size:
                self._end += size
                return Spilled(self, self._end - size, size)
        return None

    def read(self, start: int, size: int) -> bytes:
        assert self._file
        return os.pread(self._file.fileno(), size, start)
