"""What a run is waiting for: people, and the clock."""

import heapq

from sealflow.flows.scheduler.approvals import Ballot
from sealflow.flows.scheduler.codes import RunStatus
from sealflow.flows.scheduler.state import Phase, Unit

REQUESTS = {
    "approval_required": ("approvalId", RunStatus.AWAITING_APPROVAL),
    "needs_input": ("requestId", RunStatus.AWAITING_INPUT),
}
"""Events that ask a person: the field that holds the request's id, and the status of a run that waits."""


def _is_open(unit: Unit) -> bool:
    is_current = unit.activation.phase is not Phase.ENDED and unit.activation.units.get(unit.key) is unit
    return unit.result is None and not unit.timed_out and is_current


class Waits:
    """The open requests to people, by id, and the open timers, by deadline."""

    def __init__(self) -> None:
        self.requests: dict[str, Unit] = {}
        self._timers: list[tuple[str, int, Unit]] = []
        self._chases: list[tuple[str, int, int, Unit]] = []

    def open(self, unit: Unit) -> None:
        event = unit.opened
        if request := REQUESTS.get(event["type"]):
            self.requests[event[request[0]]] = unit
            self.schedule_chase(unit)
        if "wakeAt" in event:
            heapq.heappush(self._timers, (event["wakeAt"], event["seq"], unit))

    def close(self, unit: Unit) -> None:
        if request := REQUESTS.get(unit.opened["type"]):
            self.requests.pop(unit.opened[request[0]], None)

    def next_timer(self) -> Unit | None:
        while self._timers:
            unit = self._timers[0][2]
            if _is_open(unit):
                return unit
            heapq.heappop(self._timers)
        return None

    def schedule_chase(self, unit: Unit) -> None:
        if due := Ballot.of(unit).chase_at:
            heapq.heappush(self._chases, (due, unit.opened["seq"], len(unit.notes), unit))

    def next_chase(self) -> tuple[str, Unit] | None:
        """The time of the next reminder or escalation, and its request."""
        while self._chases:
            due, *_, unit = self._chases[0]
            if _is_open(unit) and not unit.activation.scope.halted and due == Ballot.of(unit).chase_at:
                return due, unit
            heapq.heappop(self._chases)
        return None

    @property
    def status(self) -> RunStatus:
        for unit in self.requests.values():
            return REQUESTS[unit.opened["type"]][1]
        return RunStatus.WAITING
