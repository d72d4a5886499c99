"""A list of records that one step keeps in its run's journal, each as a finished call."""

import asyncio
from collections import deque
from collections.abc import Iterator, Mapping
from typing import Any

from sealflow.activities.functions.values import Values
from sealflow.activities.node_api.attempt import attempt_of
from sealflow.activities.node_api.context import NodeContext
from sealflow.activities.node_api.units import result_in
from sealflow.flows.scheduler.state import Unit


def _key_of(step_key: str, number: int) -> str:
    return f"{step_key} record {number}"


def records_in(units: Mapping[str, Unit], step_key: str, values: Values) -> Iterator[Any]:
    number = 1
    while unit := units.get(_key_of(step_key, number)):
        number += 1
        yield values.resolved(result_in(unit.result or {}))


class Records:
    """Serves one run of the step's work from the top, and must be made in that work's task."""

    def __init__(self, context: NodeContext, step_key: str, values: Values) -> None:
        self._attempt, self._step_key, self.values = attempt_of(context), step_key, values
        self._loop, self._task = asyncio.get_running_loop(), asyncio.current_task()
        self._count = 0
        self._unwritten: deque[tuple[str, Any]] = deque()

    def read(self) -> Iterator[Any]:
        """The records so far. They must be read before any is appended."""
        for record in records_in(self._attempt.activation.units, self._step_key, self.values):
            self._count += 1
            yield record

    def append(self, name: str, record: Any) -> None:
        """Works on any thread, and does not wait: the event loop may itself be waiting for that thread."""
        self._unwritten.append((name, record))
        if asyncio._get_running_loop() is not self._loop:
            self._loop.call_soon_threadsafe(self._write)

    async def commit(self) -> None:
        if asyncio.get_running_loop() is self._loop:
            self._write()
            await self._attempt.host.committed()

    def _write(self) -> None:
        """What a graph makes of being stopped is not recorded. A record that fails stays, and fails the next commit."""
        attempt = self._attempt
        while self._unwritten and self._task and not (self._task.cancelling() or self._task.done()):
            (name, record), key = self._unwritten[0], _key_of(self._step_key, self._count + 1)
            result = self.values.as_json(record, "the graph's state")
            attempt.emit({"type": "call_start", "unit": key, "name": name, "attempt": attempt.activation.attempt})
            attempt.emit({"type": "call_complete", "unit": key, "result": result})
            self._unwritten.popleft()
            self._count += 1
