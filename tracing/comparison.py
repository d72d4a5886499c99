"""Compares two events or two runs, ignoring times, salts and the order of parallel work."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import msgspec

from sealflow.tracing.lines import ENDING_TYPES

Event = dict[str, Any]
NODE_RESULTS = frozenset(("node_complete", "node_fallback", "node_error"))
_NONDETERMINISTIC = frozenset(
    ("seq", "executionId", "timestamp", "salt", "nodeType", "executionTimeMs", "stack", "delay", "wakeAt", "expiresAt")
)
"""Fields that the clock, chance or the journal fill in, and not the node."""
_PUBLIC_OUTCOME = ("branch", "errorNodeId")
_OUTCOME = (*_PUBLIC_OUTCOME, "input", "output", "fallbackResult", "error")
_ABSENT = msgspec.Raw(b"nothing")


def excerpt(value: Any, most: int = 200) -> str:
    text = msgspec.json.encode(value).decode()
    return text if len(text) <= most else f"{text[:most]}… ({len(text):,} characters)"


def same(one: Any, other: Any) -> bool:
    """Equal as JSON, in which 1, 1.0 and true all differ, and the order of keys does not count."""
    encode = msgspec.json.encode
    return one == other and (
        encode(one) == encode(other) or encode(one, order="sorted") == encode(other, order="sorted")
    )


def _narrow(name: str, one: Any, other: Any) -> tuple[str, Any, Any]:
    """Return the first member in which two values differ, so that an excerpt of a large value shows the difference."""
    while type(one) is type(other) and isinstance(one, dict | list):
        ours, theirs = (value if isinstance(value, dict) else dict(enumerate(value)) for value in (one, other))
        key = next(key for key in ours | theirs if not same(ours.get(key, _ABSENT), theirs.get(key, _ABSENT)))
        name, one, other = f"{name}.{key}", ours.get(key, _ABSENT), theirs.get(key, _ABSENT)
    return name, one, other


def difference(
    expected: Event, found: Event, names: Iterable[str] | None = None, wording: str = "expected {}, found {}"
) -> str | None:
    """Describe how two events differ, in the named fields or else in all deterministic fields."""
    if expected["type"] != found["type"]:
        return wording.format(_kind_of(expected), _kind_of(found))
    for name in (expected | found) if names is None else names:
        if name not in _NONDETERMINISTIC and not same(expected.get(name), found.get(name)):
            member, one, other = _narrow(name, expected.get(name), found.get(name))
            return wording.format(f"{member} {excerpt(one)}", excerpt(other))
    return None


def _kind_of(event: Event) -> str:
    return f"{event['type']} ({excerpt(event['error'])})" if event.get("error") else event["type"]


class Place(NamedTuple):
    """One execution of one node. The run's start and its ending have no node, and the numbers 0 and 1."""

    path: str
    node_id: str
    number: int

    def __str__(self) -> str:
        if not self.node_id:
            return "the run's ending" if self.number else "the run's start"
        where = "/".join(filter(None, (self.path, self.node_id)))
        return f"node '{where}'" + (f", pass {self.number + 1}" if self.number else "")


START, ENDING = Place("", "", 0), Place("", "", 1)


def outcomes_of(events: Iterable[Event]) -> dict[Place, Event]:
    """Return a run's start, each node's result and its ending, in the order in which they were recorded."""
    outcomes = {}
    passes: Counter[tuple[str, str]] = Counter()
    for event in events:
        if event["type"] in NODE_RESULTS:
            node = str(event.get("path", "")), str(event.get("nodeId"))
            outcomes[Place(*node, passes[node])] = event
            passes[node] += 1
        elif event["type"] == "execution_start" or event["type"] in ENDING_TYPES:
            outcomes[ENDING if outcomes else START] = event
    return outcomes


class Divergence(NamedTuple):
    place: Place
    cause: str
    seqs: tuple[int | None, int | None]


def divergences(one: dict[Place, Event], other: dict[Place, Event], names: tuple[str, str]) -> Iterator[Divergence]:
    """Yield each place at which two runs differ, earliest first. A redacted event is compared by its public part."""
    wording = f"{{}} in {names[0]}, {{}} in {names[1]}"
    for place in sorted(one | other, key=lambda place: (place == ENDING, (one.get(place) or other[place])["seq"])):
        ours, theirs = one.get(place), other.get(place)
        if ours and theirs:
            hidden = "redacted" in ours or "redacted" in theirs
            cause = difference(ours, theirs, _PUBLIC_OUTCOME if hidden else _OUTCOME, wording)
        else:
            cause = f"only in {names[0] if ours else names[1]}"
        if cause:
            yield Divergence(place, cause, (ours["seq"] if ours else None, theirs["seq"] if theirs else None))
