"""Finds the long lists in a value. Code that runs on each pass of a loop is given their members one by one."""

from collections.abc import Iterator
from typing import Any

LONG_LIST = 1000
_DEEPEST = 4
_MOST_MEMBERS = 100
"""An object with more members is not searched, as the search must cost far less than a copy."""


def long_lists_in(value: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], list[Any]]]:
    """Yield each long list with its path. Only objects are searched."""
    if isinstance(value, list) and len(value) >= LONG_LIST:
        yield path, value
    elif isinstance(value, dict) and len(path) < _DEEPEST and len(value) <= _MOST_MEMBERS:
        for name, member in value.items():
            yield from long_lists_in(member, (*path, name))
