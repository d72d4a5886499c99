"""Tracks which events were derived from which. Only public fields are read, so this works on a redacted trace too.

A start event and the run's ending name the events that they took values from in `inputs`: edges, kept outputs and slots
alike. A node is also derived from its own earlier events, and from the scopes that it opened.
"""

from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import unquote


def owners_of(path: str) -> Iterator[tuple[str, str]]:
    """Yield the path and id of each node that a scope lies inside, innermost first."""
    while path:
        path, _, scope = path.rpartition("/")
        yield path, unquote(scope.rpartition(":")[0])


class Lineage:
    """Follows some chosen events through a run, to everything that may hold their values."""

    def __init__(self) -> None:
        self._events: set[int] = set()
        self._nodes: set[tuple[str, str]] = set()
        """The path and id of each node whose current execution has seen a chosen value."""

    def follow(self, event: Mapping[str, Any], *, chosen: bool) -> bool:
        """Take the next event. Returns whether it is chosen, or derived from one that was."""
        if not (chosen or self._events):
            return False
        path = event.get("path", "")
        place = path, event.get("nodeId", "")
        if event["type"] == "node_start":
            self._nodes.discard(place)
        if not (chosen or place in self._nodes or not self._events.isdisjoint(event.get("inputs", ()))):
            return False
        self._events.add(event["seq"])
        if "nodeId" in event and event["type"] != "node_skipped":
            self._nodes.update((place, *owners_of(path)))
        return True

    @property
    def has_chosen(self) -> bool:
        return bool(self._events)

    def reaches(self, path: str, node_id: str) -> bool:
        return (path, node_id) in self._nodes
