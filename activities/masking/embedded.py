"""Texts that hold values of their own: JSON, a form, and a URL's query.

A secret is masked and resolved inside such a value, so the text stays well formed and each value keeps its meaning.
"""

import re
from collections.abc import Callable
from typing import Any, NamedTuple
from urllib.parse import quote, unquote_plus

import msgspec

from sealflow.flows.values import decode, encode

DEEPEST = 4
"""The deepest nesting of texts that is parsed. A deeper text is taken as plain."""
_OPENS_JSON = re.compile(r"\s*[\[{]")
_JSON_SCALAR = re.compile(r'("(?:[^"\\]++|\\.)*+"|-?[0-9][0-9.eE+-]*)')
_ENDS_A_KEY = re.compile(r"\s*:")
_HAS_QUERY = re.compile(r"(?:https?://|/)[^\s?#]*+[?#]\S*+|[^\s=&]++=[^\s&]*+&\S++")
_QUERY_VALUE = re.compile(r"((?:\A(?!https?://|/)|[?&#])[^=?&#]*+=)([^&#]*+)")
_QUOTED_MARK = re.compile(r"%5B((?:secret|redacted)%3A(?:[\w.-]|%3A)+)%5D")


class Embedded(NamedTuple):
    """A text split into pieces. The pieces at odd positions are the written form of `values`."""

    pieces: list[str]
    names: list[str | None]
    """What each value is a member or parameter of. None for one that is itself a key."""
    values: list[Any]
    is_json: bool

    def with_values(self, values: list[Any]) -> str:
        """The text with other values. Those that are the same keep their spelling."""
        pieces = self.pieces.copy()
        spell: Callable[[Any], str] = _as_json if self.is_json else _as_parameter
        for index, (old, new) in enumerate(zip(self.values, values, strict=True)):
            if new != old:
                pieces[2 * index + 1] = spell(str(new) if self.names[index] is None else new)
        return "".join(pieces)


def _as_json(value: Any) -> str:
    return encode(value).decode()


def _as_parameter(value: Any) -> str:
    return _QUOTED_MARK.sub(lambda mark: f"[{mark[1].replace('%3A', ':')}]", quote(str(value), safe=""))


def opens_json(text: str) -> bool:
    return _OPENS_JSON.match(text) is not None


def embedded_in(text: str) -> Embedded | None:
    if opens_json(text):
        return _in_json(text)
    if not _HAS_QUERY.fullmatch(text):
        return None
    parts = _QUERY_VALUE.split(text)
    pieces = [parts[-1]] * (len(parts) // 3 * 2 + 1)
    pieces[:-1:2], pieces[1::2] = map(str.__add__, parts[:-1:3], parts[1::3]), parts[2::3]
    names: list[str | None] = [unquote_plus(name.strip("?&#=")) for name in parts[1::3]]
    return Embedded(pieces, names, list(map(unquote_plus, parts[2::3])), is_json=False)


def _in_json(text: str) -> Embedded | None:
    try:
        msgspec.json.decode(text, type=msgspec.Raw)
        pieces = _JSON_SCALAR.split(text)
        values = decode(f"[{','.join(pieces[1::2])}]")
    except (ValueError, RecursionError):
        return None
    names: list[str | None] = []
    key = ""
    for value, after in zip(values, pieces[2::2], strict=True):
        is_key = _ENDS_A_KEY.match(after)
        key = value if is_key else key
        names.append(None if is_key else key)
    return Embedded(pieces, names, values, is_json=True)
