"""Tells which members of a reply are credentials: by their names, or by the paths that a node or tool declares."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache, lru_cache
from typing import Any
from urllib.parse import parse_qsl, unquote

import re2  # type: ignore[import-untyped]

from sealflow.activities.masking.embedded import DEEPEST, opens_json
from sealflow.activities.masking.replacing import Scalar
from sealflow.flows.templates.rendering import MISSING, read_json
from sealflow.flows.values import decode, is_number

_CERTAIN = (
    "(?:access|refresh|id|identity|session|auth|oauth|authorization|authentication|bearer|api|security|client|jwt"
    "|login|private|subject|vault)[_.-]?token|(?:client|api|app|token|consumer|signing|webhook)[_.-]?secret"
    "|(?:api|secret|secret[_.-]?access|private|session)[_.-]?key"
)
"""How the names of credentials end."""
_LIKELY = "token|secret|jwt"
"""Names that ordinary data has too, so the value must also look like a credential."""
_IS_CERTAIN = re.compile(rf"(?:\A|[^A-Za-z]|(?<=[a-z])(?=[A-Z]))(?i:{_CERTAIN})\Z")
_IS_LIKELY = re.compile(rf"(?i:{_LIKELY})")
_IS_PASSWORD = re.compile(r"(?i:password)\Z")
_PAGING = re.compile(r"(?i)pag(?:e|in)|cursor|continuation|has_?more|\Anext")
_SCHEME = re.compile(r"(?i)\A(?:bearer|basic|token) +")
_NO_VALUE = re.compile(
    r"[A-Za-z][a-z]{1,10}|[A-Z]{1,11}|[*•.xX]+|<.*>|\$?\{.*\}|\[(?:secret|redacted):.*|[A-Za-z_.]+(?:[,)]+|\(.*\),?)"
)
"""A word, a blanked value, a template or code, as documents and error replies have under these names."""
_HEX_ADDRESS = re.compile(r"0x[0-9a-fA-F]+")
_NAMES = f"{_CERTAIN}|password|\\b(?:{_LIKELY})"
_STEMS = (b"token", b"secret", b"key", b"password", b"jwt")

Found = tuple[str, Scalar]
"""A name and a value."""


@cache
def _mention() -> Any:
    return re2.compile(rf"""(?i)(?:{_NAMES}|\\[nrt](?:{_LIKELY}))\\*["']?\s*[:=>]""".encode())


def mentions_credential(data: bytes) -> bool:
    """A quick test of JSON or other text, which spares nearly every value the search."""
    # Calling RE2 costs more than looking through a small value does.
    return (len(data) > 1024 or any(map(data.lower().__contains__, _STEMS))) and bool(_mention().search(data))


@lru_cache(maxsize=256)
def _pairs(names: str) -> Any:
    """A pattern for `name: value` pairs with these names. It uses RE2, which takes linear time on any text."""
    values = r"""["']\s*:\s*(?:("(?:[^"\\]|\\.)*")|'([^'\\]*)'|(-?[0-9][0-9.]*))|=([^\s&;#"'<>\[\\]+)|>([^\s<>]+)</"""
    return re2.compile(rf"(?i)([\w.-]*(?:{names}))(?:{values})".encode())


def _pairs_in(text: str, names: str) -> Iterator[Found]:
    """Named values in a form, a URL, XML, or JSON that other text surrounds."""
    for found in _pairs(names).finditer(text.encode()):
        name, literal, quoted, number, parameter, element = (group and group.decode() for group in found.groups())
        with suppress(ValueError):
            yield (
                name,
                decode(literal) if literal else unquote(parameter) if parameter else quoted or number or element or "",
            )


@lru_cache(maxsize=4096)
def _least_length(name: str) -> int | None:
    """The minimum length of a credential under this name, or None if it is not a credential's name."""
    if _IS_CERTAIN.search(name):
        return 4
    return 8 if _IS_PASSWORD.search(name) else 16 if _IS_LIKELY.fullmatch(name) else None


def _credential(name: str, value: str, around: Sequence[str]) -> Iterator[Found]:
    least = _least_length(name[-64:])
    if least is None or len(value := _SCHEME.sub("", value)) < least or _NO_VALUE.fullmatch(value) or value == name:
        return
    if least == 16 and (_HEX_ADDRESS.fullmatch(value) or any(map(_PAGING.search, around))):
        return
    if len(value.split()) == 1 or value.startswith("-----BEGIN"):
        yield name, value


def credentials_in(value: Any, name: str = "", depth: int = 0) -> Iterator[Found]:
    """Yield the credentials that are recognised by their names, also in forms and in JSON that is given as text."""
    if isinstance(value, dict):
        for key, member in value.items():
            if isinstance(member, str) and _least_length(key[-64:]):
                yield from _credential(key, member, (name, *value))
            if isinstance(member, dict | list | str):
                yield from credentials_in(member, key, depth)
    elif isinstance(value, list):
        for item in value:
            yield from credentials_in(item, name, depth)
    elif isinstance(value, str) and len(value) > 12 and mentions_credential(value.encode()):
        if depth < DEEPEST and opens_json(value) and (inner := read_json(value)) is not MISSING:
            yield from credentials_in(inner, name, depth + 1)
            return
        for key, member in _pairs_in(value, _NAMES):
            yield from _credential(key, str(member), (name,))


def declared_in(value: Any, path: Sequence[str], name: str = "") -> Iterator[Found]:
    """Every text and number at or under a path. `*` is any member, and a list is passed through."""
    if isinstance(value, str) and set(path) - {"*"}:
        inner = read_json(value) if opens_json(value) else dict(parse_qsl(value))
        yield from declared_in(inner, path, name)
    elif isinstance(value, dict):
        for key in value if not path or path[0] == "*" else value.keys() & {path[0]}:
            yield from declared_in(value[key], path[1:], key)
    elif isinstance(value, list):
        step = path[0] if path else "*"
        for item in value[int(step) : int(step) + 1] if step.isdecimal() else value:
            yield from declared_in(item, path[1:] if step == "*" or step.isdecimal() else path, name)
    elif (isinstance(value, str) or is_number(value)) and set(path) <= {"*"}:
        yield name, value


def declared_in_text(text: str, paths: Sequence[str]) -> Iterator[Found]:
    """Find declared values in an error that quotes a reply.

    Only each path's last name is sought, anywhere in the text.
    """
    ends = (next((step for step in reversed(path.split(".")) if step != "*"), "") for path in paths)
    if names := set(filter(None, ends)):
        yield from (pair for pair in _pairs_in(text, "|".join(map(re2.escape, sorted(names)))) if pair[0] in names)
