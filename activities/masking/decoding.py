"""Undoes the encodings in which a value may be written, and knows where each decoded byte came from.

It is not known which part of a text is encoded, or how. So all of it is decoded, in each way. Most of the result is
noise, in which no secret turns up by chance.
"""

import binascii
import re
from bisect import bisect_right
from collections.abc import Callable, Iterator
from functools import cached_property, lru_cache
from html.entities import html5
from itertools import accumulate
from string import ascii_letters, digits

_MOST_ESCAPINGS = 6
_ESCAPE = re.compile(
    rb"""(
        \\(?: u[dD][89abAB]HEX{2}\\u[dD][c-fC-F]HEX{2} | uHEX{4} | U00HEX{6} | [ux]\{HEX{1,6}\} | xHEX{2}
            | [0-3][0-7]{2} | [abfnrtv!-$'-/:-@\[-`{-~] )
      | %(?: HEX{2} | u[dD][89abAB]HEX{2}%u[dD][c-fC-F]HEX{2} | uHEX{4} )
      | &(?: \#[0-9]{1,7};? | \#[xX]HEX{1,6};? | [A-Za-z][A-Za-z0-9]{1,31}; )
    )""".replace(b"HEX", b"[0-9a-fA-F]"),
    re.VERBOSE,
)
_UNFINISHED_ESCAPE = re.compile(
    rb"(?:[\\%]u[dD][89abAB]\w\w(?:[\\%](?:u\w{0,3})?)?"
    rb"|\\(?:u\w{0,3}|U\w{0,7}|[ux]\{\w{0,6}|x\w?|[0-3][0-7]?)?|%(?:\w|u\w{0,3})?|&#?\w{0,32})\Z"
)
_LONGEST_ESCAPE = 40
_CONTROLS = dict(zip(b"abfnrtv", b"\a\b\f\n\r\t\v", strict=True))
_LINE_BREAK = re.compile(rb"([\r\n]\s*)")
_BASE64 = (ascii_letters + digits + "+/-_").encode()
_IS_BASE64 = bytes(byte in _BASE64 for byte in range(256))
_TO_STANDARD = bytes(byte if byte in _BASE64 else ord("A") for byte in range(256)).translate(
    bytes.maketrans(b"-_", b"+/")
)
"""Any other byte becomes zero bits, so that positions are kept."""
_SHORTEST_NESTED_RUN = 16


class View:
    """A text, or what a decoder made of one."""

    def __init__(self, data: bytes) -> None:
        self.data = data

    def origin(self, start: int, end: int) -> tuple[int, int]:
        """The part of the original text that spells these bytes."""
        return start, end


class _Substituted(View):
    def __init__(self, source: View, pattern: re.Pattern[bytes], decode: Callable[[bytes], bytes]) -> None:
        self._source, self._written = source, pattern.split(source.data)
        self._decoded = self._written.copy()
        self._decoded[1::2] = map(decode, self._written[1::2])
        self.data = b"".join(self._decoded)

    @cached_property
    def _offsets(self) -> tuple[list[int], list[int]]:
        return [0, *accumulate(map(len, self._written))], [0, *accumulate(map(len, self._decoded))]

    def origin(self, start: int, end: int) -> tuple[int, int]:
        written, decoded = self._offsets
        first, last = bisect_right(decoded, start) - 1, bisect_right(decoded, end - 1) - 1
        # Odd pieces are escapes, which count whole.
        return self._source.origin(
            written[first] + (0 if first % 2 else start - decoded[first]),
            written[last + 1] if last % 2 else written[last] + end - decoded[last],
        )


class _FromBase64(View):
    def __init__(self, source: View, start: int) -> None:
        self._source, self._start = source, start
        letters = source.data[start:].translate(_TO_STANDARD)
        self.data = binascii.a2b_base64(letters + b"A" * (-len(letters) % 4))[: len(letters) * 3 // 4]

    def origin(self, start: int, end: int) -> tuple[int, int]:
        return self._source.origin(self._start + start * 4 // 3, self._start - (-end * 4 // 3))


@lru_cache(maxsize=65_536)
def _unescape(escape: bytes) -> bytes:
    opener, rest = escape[:1], escape[1:]
    if opener == b"&":
        if not rest.startswith(b"#"):
            return html5.get(rest.decode(), escape.decode()).encode()
        number = rest.strip(b"#;")
        return _character(int(number[1:], 16) if number[0] in b"xX" else int(number)) or escape
    if len(rest) == 1:
        return bytes([_CONTROLS.get(rest[0], rest[0])])
    if len(rest) == 11:
        return bytes.fromhex((rest[1:5] + rest[7:]).decode()).decode("utf-16-be").encode()
    if len(rest) > 3:
        return _character(int(rest[1:].strip(b"{}"), 16)) or escape
    return bytes([int(rest, 8) if len(rest) == 3 and rest.isdigit() else int(rest[-2:], 16)])


def _character(code: int) -> bytes:
    return chr(code).encode(errors="ignore") if code < 0x110000 else b""


def unescapings(view: View, on_unfinished: Callable[[int], object] | None = None) -> Iterator[View]:
    """A text, and then that text with each further layer of backslash, percent and HTML escapes undone.

    With `on_unfinished` the text may go on. An escape that it ends in is then left out, and its position reported.
    """
    for _ in range(_MOST_ESCAPINGS + 1):
        yield view
        if on_unfinished and (found := _UNFINISHED_ESCAPE.search(view.data, len(view.data) - _LONGEST_ESCAPE)):
            on_unfinished(view.origin(*found.span())[0])
            view.data = view.data[: found.start()]
            yield view
        if not any(opener in view.data for opener in b"\\%&"):
            return
        source, view = view, _Substituted(view, _ESCAPE, _unescape)
        if view.data == source.data:
            return


def _unwrapped(view: View) -> View:
    return _Substituted(view, _LINE_BREAK, lambda _: b"") if b"\n" in view.data or b"\r" in view.data else view


def decodings(view: View, shortest: int, depth: int = 2) -> Iterator[View]:
    """Each reading of a text in which a value of `shortest` bytes or more could be found."""
    for view in unescapings(view):  # noqa: B020
        yield view
    if depth and b"\1" * (shortest * 4 // 3) in (view := _unwrapped(view)).data.translate(_IS_BASE64):
        for start in range(4):
            yield from decodings(_FromBase64(view, start), max(shortest, _SHORTEST_NESTED_RUN * 3 // 4), depth - 1)


def endings(view: View, on_unfinished: Callable[[int], object], depth: int = 2) -> Iterator[View]:
    """Each reading of the end of a text that may go on."""
    for view in unescapings(view, on_unfinished):  # noqa: B020
        yield view
    if depth:
        view = _unwrapped(view)
        run = len(view.data.rstrip(_BASE64))
        for start in range(run, min(run + 4, len(view.data) - 1)):
            yield from endings(_FromBase64(view, start), on_unfinished, depth - 1)
