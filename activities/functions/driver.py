"""Drives a function in one attempt at its node: feeds it the journal's results, and has its new steps worked on."""

import asyncio
from collections.abc import Sequence
from typing import Any

from sealflow.activities.errors import NodeError
from sealflow.activities.functions import keys
from sealflow.activities.functions.execution import Execution
from sealflow.activities.functions.works import Backlog, Works
from sealflow.activities.node_api.attempt import attempt_of
from sealflow.activities.node_api.context import NodeContext
from sealflow.activities.node_api.units import Parked
from sealflow.flows.scheduler.state import Unit

_RESULTS_AT_ONCE = 100
"""A long replay lets other runs go on after this many."""
_QUIET_SECONDS = 0.05
"""How long a step whose nested steps all wait may take to ask for another, before it is stopped."""


class Driver:
    """Joins an `Execution`, which decides, with the `Works`, which act."""

    def __init__(self, context: NodeContext, execution: Execution, backlog: Backlog) -> None:
        self._attempt = attempt_of(context)
        self._execution = execution
        self._works = Works(context, execution, backlog)
        self._durable = 0
        """How many of the node's settled units are known to be committed."""

    async def run(self) -> Any:
        """The function's result. Raises Parked once it can only wait, and Drift."""
        execution, works = self._execution, self._works
        execution.values.attach(self._attempt)
        try:
            while True:
                await self._catch_up()
                self._record_patches()
                works.follow_function()
                if self._has_news():
                    continue
                if works.running:
                    await self._wait()
                elif execution.is_done and not execution.units_of:
                    return execution.result(self._settled)
                elif await self._commit():
                    self._park()
        finally:
            await works.stop()
            execution.values.attach(None)

    @property
    def _settled(self) -> Sequence[Unit]:
        return self._attempt.activation.settled or ()

    def _has_news(self) -> bool:
        return len(self._settled) > self._execution.fed or self._works.has_news()

    async def _catch_up(self) -> None:
        execution, attempt = self._execution, self._attempt
        while True:
            execution.notice(attempt.activation)
            if not execution.run():
                await asyncio.sleep(0)
            elif execution.fed == len(settled := self._settled):
                return execution.require_all_asked()
            elif not self._next_keeps_its_place():
                await self._commit()
            else:
                execution.feed(unit := settled[execution.fed])
                await self._works.note_settled(unit)
                if not execution.fed % _RESULTS_AT_ONCE:
                    await asyncio.sleep(0)

    def _next_keeps_its_place(self) -> bool:
        """Whether no other result can get ahead of the next one in the journal.

        Another process may commit an answer first, and what is uncommitted here then comes after it. So while
        something waits, a result is committed before the function sees it. Otherwise it shares the next step's commit.
        """
        return self._execution.fed < self._durable or not self._execution.waits

    async def _commit(self) -> bool:
        """Returns whether nothing has happened meanwhile."""
        activation = self._attempt.activation
        count = len(self._settled)
        await self._attempt.host.committed()
        if self._attempt.activation is not activation:
            return False
        self._durable = count
        return not self._has_news()

    def _record_patches(self) -> None:
        attempt, names = self._attempt, self._execution.new_patches
        while names and self._works.may_start:
            if (key := keys.patch(names.pop())) not in attempt.activation.units:
                number = attempt.activation.attempt
                attempt.emit({"type": "call_start", "unit": key, "name": "patched", "attempt": number})
                attempt.emit({"type": "call_complete", "unit": key, "result": True})

    async def _wait(self) -> None:
        works = self._works
        if not works.waits_for_others:
            await works.changed()
            return
        waits = [asyncio.ensure_future(one) for one in (works.changed(), self._attempt.host.until(self._has_news))]
        try:
            seconds = _QUIET_SECONDS if works.are_all_blocked() else None
            done, _ = await asyncio.wait(waits, timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for wait in waits:
                wait.cancel()
        for wait in done:
            wait.result()
        if not (done or self._has_news()) and works.are_all_blocked():
            works.suspend()

    def _park(self) -> None:
        """All that the function has been fed is committed by now, so it fits every later copy of the run."""
        if self._works.has_unstarted:
            raise Parked
        if self._execution.units_of or self._works.waits_for_others:
            raise Parked(after=self._execution.fed)
        raise NodeError("its function waits for something that is no step, and so can never come", permanent=True)
