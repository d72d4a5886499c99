"""The large values that a run has lately recorded, to which the arguments of its effects may refer."""

from collections import deque
from collections.abc import Iterator
from typing import Any

from sealflow.flows.scheduler.state import Activation, Event
from sealflow.tracing.references import values_in

_MOST_EVENTS, _MOST_BYTES = 128, 8 * 1024 * 1024


class RecentValues:
    """It begins empty whenever a run is loaded. A value is then recorded once more, which costs only room."""

    __slots__ = ("_events", "_size")

    def __init__(self) -> None:
        self._events: deque[tuple[Event, int]] | None = None
        self._size = 0

    def note(self, event: Event, size: int) -> None:
        events = self._events = self._events or deque()
        events.append((event, size))
        self._size += size
        while len(events) > _MOST_EVENTS or (self._size > _MOST_BYTES and len(events) > 2):
            self._size -= events.popleft()[1]

    def usable_by(self, activation: Activation, durable: int) -> Iterator[Any]:
        """An event that is not yet on disk may be dropped. If it is the node's own or its source, so is the node's."""
        sources, place = (activation.started or {}).get("inputs", ()), (activation.scope.path, activation.node.id)
        for event, _ in self._events or ():
            if (
                event["seq"] < durable
                or event["seq"] in sources
                or (event.get("path", ""), event.get("nodeId")) == place
            ):
                yield from values_in(event)
