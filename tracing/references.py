"""Keeps an effect's arguments small, by referring to values that earlier events of the run hold.

A reference has the path of a member (`at`), and the `sha256` and the `length` of the value that belongs there. With
`start`, that value is only the first items of a list. A value that no event holds, and that is too large to record, is
known by its reference alone.
"""

from collections.abc import Iterable, Iterator, Mapping
from hashlib import sha256
from itertools import islice
from typing import Any

import msgspec

Reference = dict[str, Any]
SMALL_BYTES = 1024
"""Arguments of up to this size are recorded as they are."""
_SHORTEST_BYTES = 256
"""A shorter value is not worth a reference."""
_LONGEST_BYTES = 64 * 1024
_DEPTH, _MOST_MEMBERS = 3, 64
_FIELDS = ("input", "output", "result", "metadata", "arguments")
_encode = msgspec.json.encode


def values_in(event: Mapping[str, Any]) -> Iterator[Any]:
    """The values of an event that a later one may refer to."""
    for name in _FIELDS:
        if name in event:
            yield from _members(event[name], _DEPTH)


def _members(value: Any, depth: int) -> Iterator[Any]:
    if isinstance(value, list | dict) or (isinstance(value, str) and len(value) >= _SHORTEST_BYTES):
        yield value
    if depth and isinstance(value, dict):
        for member in islice(value.values(), _MOST_MEMBERS):
            yield from _members(member, depth - 1)


class EarlierValues:
    def __init__(self, values: Iterable[Any] = ()) -> None:
        self._by_shape: dict[tuple[type, int], list[Any]] = {}
        self._by_digest: dict[str, Any] = {}
        self.has_left_out = False
        """Whether `shortened` has met a value that is too large, and that no event holds."""
        self.add(values)

    def add(self, values: Iterable[Any]) -> None:
        for value in values:
            self._by_shape.setdefault((type(value), len(value)), []).append(value)

    def shortened(self, arguments: Any) -> tuple[Any, list[Reference]]:
        """The arguments without the members that references stand for, and those references."""
        references: list[Reference] = []
        return self._shortened(arguments, [], references), references

    def _shortened(self, value: Any, at: list[str], references: list[Reference]) -> Any:
        if not isinstance(value, str | list | dict) or len(data := _encode(value)) < _SHORTEST_BYTES:
            return value
        if self._has(value):
            references.append(_reference(at, value, data))
            return None
        if isinstance(value, dict) and len(at) < _DEPTH and len(value) <= _MOST_MEMBERS:
            return {name: self._shortened(member, [*at, name], references) for name, member in value.items()}
        if isinstance(value, list) and (start := self._longest_start(value)):
            rest = value[len(start) :]
            if len(_encode(rest)) <= _LONGEST_BYTES:
                references.append(_reference(at, start, _encode(start)) | {"start": True})
                return rest
        if len(data) <= _LONGEST_BYTES:
            return value
        self.has_left_out = True
        references.append(_reference(at, value, data))
        return None

    def _has(self, value: Any) -> bool:
        # Python takes 1, 1.0 and true for equal, and JSON does not.
        alike = self._by_shape.get((type(value), len(value)), ())
        return any(one == value and _encode(one) == _encode(value) for one in alike)

    def _longest_start(self, items: list[Any]) -> list[Any]:
        lengths = sorted((size for kind, size in self._by_shape if kind is list and size < len(items)), reverse=True)
        start = next((items[:size] for size in lengths if self._has(items[:size])), [])
        return start if len(_encode(start)) >= _SHORTEST_BYTES else []

    def restored(self, arguments: Any, references: Iterable[Reference]) -> tuple[Any, list[list[str]]]:
        """The whole arguments, and the paths of the members that are left out, as no earlier event has them."""
        missing = []
        for reference in references:
            if (found := self._find(reference)) is None:
                missing.append(reference["at"])
            arguments = _with(arguments, reference["at"], found, is_start=bool(reference.get("start")))
        return arguments, missing

    def _find(self, reference: Reference) -> Any:
        if reference["sha256"] not in self._by_digest:
            for kind in (str, list, dict):
                for value in self._by_shape.pop((kind, reference["length"]), ()):
                    self._by_digest[sha256(_encode(value)).hexdigest()] = value
        return self._by_digest.get(reference["sha256"])


def _reference(at: list[str], value: Any, data: bytes) -> Reference:
    return {"at": at, "sha256": sha256(data).hexdigest(), "length": len(value)}


def _with(value: Any, at: list[str], found: Any, *, is_start: bool) -> Any:
    if not at:
        return found + value if is_start and found is not None else found
    members = value | {at[0]: _with(value[at[0]], at[1:], found, is_start=is_start)}
    if found is None and len(at) == 1:
        del members[at[0]]
    return members
