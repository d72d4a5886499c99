"""Holds back the long lists among a script's variables, so that a loop does not send a whole list on each pass."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from sealflow.flows.long_lists import long_lists_in

Path = tuple[str, ...]


def held_back(value: Any, may_hold: Callable[[Path], bool] = lambda path: True) -> tuple[Any, dict[Path, list[Any]]]:
    """The value with None in the place of its long lists, and those lists by their paths."""
    lists = {path: found for path, found in long_lists_in(value) if may_hold(path)}
    for path in lists:
        value = _without(value, path)
    return value, lists


def _without(value: Any, path: Path) -> Any:
    return {**value, path[0]: _without(value[path[0]], path[1:])} if path else None


class Fetcher:
    """Answers the JavaScript sandbox when its code reads what was not sent. `realm.js` does the asking."""

    def __init__(self, variables: Mapping[str, Any], *, holds_lists: bool) -> None:
        self._variables, self._holds_lists = variables, holds_lists
        self._lists: dict[Path, list[Any]] = {}

    def sent_for(self, value: Any, place: Path = ()) -> dict[str, Any]:
        value, lists = held_back(value) if self._holds_lists else (value, {})
        self._lists |= {(*place, *path): found for path, found in lists.items()}
        return {"value": value, "lists": [[path, len(found)] for path, found in lists.items()]}

    def fetch(self, place: Sequence[Any]) -> Any:
        """A place ends in an inherited member's name, in a position in a long list, or in None for all of that list."""
        *path, last = place
        if isinstance(last, str):
            return self.sent_for(self._variables[path[0]][last], tuple(place))
        members = self._lists[tuple(path)]
        return members if last is None else members[last]
