"""Hands events and callbacks to the nodes that wait for them."""

import asyncio
from contextlib import suppress
from typing import Any

from sealflow.activities.engine.writer import RunWriter
from sealflow.flows.errors import Conflict, NotFound
from sealflow.flows.scheduler.events.waits import EventReceived
from sealflow.flows.scheduler.state import Unit
from sealflow.service.runs.runtime import Runtime
from sealflow.store.errors import IntegrityError
from sealflow.store.triggers.callbacks import Callbacks
from sealflow.store.triggers.events import Events, Wait, take


async def wake_waiting_runs(runtime: Runtime) -> bool:
    events = Events(runtime.services.database)
    waits = await events.waits_to_check()
    await asyncio.gather(*(_deliver_event(runtime, events, wait) for wait in waits))
    return bool(waits)


async def _arrived_for(runtime: Runtime, events: Events, wait: Wait) -> tuple[str, dict[str, Any]] | None:
    """The receipt and the content of the event or the call that ends a wait, if that has come."""
    if wait.is_for_callback:
        call = await Callbacks(runtime.services.database).received_by(wait.run, wait.address)
        return ("callback", call) if call else None
    receipt = await events.receipt_for(wait)
    event = await events.find(wait.tenant, receipt) if receipt else None
    return (receipt, event.heading() | {"data": event.data}) if receipt and event else None


async def _deliver_event(runtime: Runtime, events: Events, wait: Wait) -> None:
    if not (arrived := await _arrived_for(runtime, events, wait)):
        await events.keep_waiting(wait)
        return
    receipt, event = arrived

    def deliver(run: RunWriter) -> None:
        unit = _waiting_unit(run, wait)
        received: EventReceived = {"type": "event_received", "unit": unit.key, "event": event}
        run.append(received, unit.activation.address, writes=[take(wait, receipt, run.state.count)])

    # If the node has timed out or its run has ended, the wait is over all the same.
    with suppress(Conflict, NotFound, IntegrityError):
        await (await runtime.worker()).engine.decide(wait.tenant, wait.run_id, deliver)
        return
    await events.drop(wait)


def _waiting_unit(run: RunWriter, wait: Wait) -> Unit:
    scope = run.state.progress.scopes.get(wait.path)
    activation = scope.active.get(wait.node_id) if scope and not scope.halted else None
    for unit in activation.units.values() if activation else ():
        if unit.opened["seq"] == wait.seq:
            return unit
    raise Conflict("the node no longer waits")
