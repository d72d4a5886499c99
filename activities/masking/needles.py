"""Finds known values in a text, however they are encoded, in time that grows only with the text."""

import re
import threading
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from sealflow.activities.masking.decoding import View, decodings, endings, unescapings

FEW = 64
"""Up to this many values are sought one after another, which is quicker than an index."""
SHORTEST = 4
"""Anything shorter would be found all over ordinary text, so it is sought only as a word."""
_WORD = re.compile(rb"(?<![\w.])\w{1,3}(?!\w|\.\d)")
_WINDOW = 1024 * 1024
"""A long text is decoded a window at a time, which bounds the memory."""
_MOST_GROWTH = 64
"""Windows overlap by this many times the longest value, for what its encodings add."""


LEARNING = threading.RLock()
"""Held while a value is added to what is sought. A large result is masked on a thread, while other calls go on."""


class Span(NamedTuple):
    """Where a value is, in bytes."""

    start: int
    end: int
    value: str


@lru_cache(maxsize=1024)
def _forms(value: str) -> frozenset[bytes]:
    """The byte strings that a value may become when the text around it is decoded."""
    raw = value.encode()
    if value.isascii() and value.isalnum():
        return frozenset([raw])
    # `\xe9` and `%E9` decode to one byte. A part of the value that looks like an escape is decoded with the text.
    forms = {raw.strip(), b"".join(one.encode("latin-1" if one < "\u0100" else "utf-8") for one in value)}
    forms |= {view.data for form in (raw, *forms) for view in unescapings(View(form))}
    forms |= {form.replace(b" ", b"+") for form in forms}
    return frozenset(form for form in forms if len(form) >= max(SHORTEST, min(8, len(value.strip()))) or form == raw)


class Needles:
    """Values to look for. Adding one costs the same however many there are."""

    def __init__(self) -> None:
        self.shortest, self.longest = _WINDOW, 0
        self._values: dict[bytes, str] = {}
        self._words: dict[bytes, str] = {}
        self._unindexed: list[bytes] = []
        self._grams: dict[int, dict[bytes, tuple[tuple[int, int], ...]]] = {}
        """The n-gram index, by size and n-gram: its offset in each form that has it, and that form's length."""
        self._ordered: list[bytes] = []
        self._first_bytes: set[int] = set()

    def __bool__(self) -> bool:
        return bool(self._values or self._words)

    def add(self, value: str) -> None:
        if len(value) < SHORTEST:
            self._words[value.encode()] = value
            return
        for form in _forms(value):
            if form not in self._values:
                self._values[form] = value
                self._unindexed.append(form)
                self._first_bytes.add(form[0])
                self.shortest, self.longest = min(self.shortest, len(form)), max(self.longest, len(form))

    def words_in(self, data: bytes) -> Iterator[Span]:
        for word in _WORD.finditer(data) if self._words else ():
            if word[0] in self._words:
                yield Span(*word.span(), self._words[word[0]])

    def within(self, data: bytes) -> Iterator[Span]:
        if len(self._values) > FEW:
            yield from self._by_index(data)
            return
        for form, value in self._values.copy().items():
            at = data.find(form)
            while at >= 0:
                yield Span(at, at + len(form), value)
                at = data.find(form, at + len(form))

    def _by_index(self, data: bytes) -> Iterator[Span]:
        """Search by n-grams.

        A text that is cut into pieces of n bytes has a whole piece within any 2n - 1 bytes, so only the end of each
        form is indexed.
        """
        for size, grams in self._index().items():
            pieces = re.findall(b"(?s).{%d}" % size, data)
            for number, piece in () if grams.keys().isdisjoint(pieces) else enumerate(pieces):
                for offset, length in grams.get(piece, ()):
                    start = number * size - offset
                    if start >= 0 and (value := self._values.get(data[start : start + length])):
                        yield Span(start, min(start + length, len(data)), value)

    def _index(self) -> dict[int, dict[bytes, tuple[tuple[int, int], ...]]]:
        with LEARNING:
            while self._unindexed:
                form = self._unindexed.pop()
                size = 8 if len(form) >= 15 else 4 if len(form) >= 7 else 2
                grams = self._grams.setdefault(size, {})
                for offset in range(len(form) - 2 * size + 1, len(form) - size + 1):
                    gram, position = form[offset : offset + size], (offset, len(form))
                    if position not in (positions := grams.get(gram, ())):
                        grams[gram] = (*positions, position)
            return self._grams.copy()

    def opening(self, data: bytes) -> int | None:
        """The position at which a sought value begins, if `data` ends in the middle of one."""
        if len(self._ordered) < len(self._values):
            self._ordered = sorted(self._values)
        if self._first_bytes.isdisjoint(data):
            return None
        for start in range(max(0, len(data) - self.longest + 1), len(data)):
            if data[start] in self._first_bytes:
                rest = data[start:]
                after = bisect_left(self._ordered, rest + b"\0")
                if after < len(self._ordered) and self._ordered[after].startswith(rest):
                    return start
        return None


def find(data: bytes, sought: Sequence[Needles]) -> list[Span]:
    """Every place that spells one of the values, in order. Of two that overlap, the second keeps what is left of it."""
    found = [span for needles in sought for span in needles.words_in(data)]
    if longest := max((needles.longest for needles in sought), default=0):
        shortest, overlap = min(needles.shortest for needles in sought), longest * _MOST_GROWTH
        step = max(_WINDOW, 4 * overlap)
        for offset in range(0, len(data), step):
            for view in decodings(View(data[offset : offset + step + overlap]), shortest):
                for span in (span for needles in sought for span in needles.within(view.data)):
                    start, end = view.origin(span.start, span.end)
                    found.append(Span(offset + start, offset + end, span.value))
    spans: list[Span] = []
    for span in sorted(found, key=lambda span: (span.start, -span.end)):
        if not spans or span.start >= spans[-1].end:
            spans.append(span)
        elif span.end > spans[-1].end:
            spans.append(span._replace(start=spans[-1].end))
    return spans


def undecided_from(data: bytes, sought: Sequence[Needles]) -> int:
    """The position from which a text that may go on could still turn out to spell one of the values."""
    offset = max(0, len(data) - _MOST_GROWTH * max(needles.longest for needles in sought))
    starts = [len(data) - offset]
    for view in endings(View(data[offset:]), starts.append):
        for needles in sought:
            if (start := needles.opening(view.data)) is not None:
                starts.append(view.origin(start, start + 1)[0])
    return offset + min(starts)
