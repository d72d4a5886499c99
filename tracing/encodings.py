"""Files reach an auditor in UTF-8, or in UTF-16 with a byte-order mark, which is how Windows PowerShell saves text."""

import codecs
from collections.abc import Iterator
from functools import partial
from io import BufferedReader, RawIOBase
from itertools import chain
from typing import Any, BinaryIO, cast

from sealflow.tracing.lines import InvalidTrace

UTF16_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_PIECE_BYTES = 64 * 1024


def as_text(data: bytes) -> str:
    """Raises ValueError."""
    try:
        return data.decode("utf-16" if data.startswith(UTF16_MARKS) else "utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ValueError(f"line {line} is not text in UTF-8 or UTF-16: save the file as UTF-8") from None


def as_utf8(start: bytes, rest: BinaryIO) -> BinaryIO:
    """Convert a stream of UTF-16 as it is read. `start` is what has already been taken from it."""
    pieces = chain([start], iter(partial(rest.read, _PIECE_BYTES), b""))
    return cast(BinaryIO, BufferedReader(_Encoded(codecs.iterdecode(pieces, "utf-16"))))


class _Encoded(RawIOBase):
    def __init__(self, texts: Iterator[str]) -> None:
        self._texts, self._unread = texts, memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            unread = self._unread or memoryview(next(self._texts, "").encode())
        except UnicodeError as error:
            raise InvalidTrace("line", f"the file begins as UTF-16, and does not go on so: {error}") from None
        count = min(len(buffer), len(unread))
        buffer[:count], self._unread = unread[:count], unread[count:]
        return count
