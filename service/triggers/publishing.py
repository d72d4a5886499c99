"""Publishes an event, and starts the flows that listen for it."""

from contextlib import suppress

from sealflow.flows.errors import QueueFull
from sealflow.service.access.callers import Caller
from sealflow.service.replies.triggers import EventReceipt, RefusedRun, StartedRun
from sealflow.service.runs.runtime import Runtime
from sealflow.service.triggers.firings import fire, run_id_of
from sealflow.store.triggers.events import Events, Published


async def publish(runtime: Runtime, caller: Caller, event: Published, correlation_key: str | None) -> EventReceipt:
    database = runtime.services.database
    receipt = await Events(database).publish(caller.tenant, event, correlation_key)
    executions: list[StartedRun] = []
    refusals: list[RefusedRun] = []
    hidden = await caller.visibility(database).hidden_among(firing.flow_id for firing in receipt.firings)
    for firing in receipt.firings:
        # If this process dies here, the firing is still pending in the store.
        refusal = None
        with suppress(QueueFull):  # The firing stays pending too, until the queue has room.
            refusal = await fire(runtime, firing) if runtime.serves_all else None
        if firing.flow_id in hidden:
            continue
        if refusal:
            # The cause may quote the first event with this id, which someone else may have published.
            is_told = not receipt.duplicate or caller.has("viewer")
            refusals.append({"workflowId": firing.flow_id, "error": refusal if is_told else "the flow refused it"})
        else:
            executions.append({"workflowId": firing.flow_id, "executionId": run_id_of(firing)})
    return {"eventId": event.id, "duplicate": receipt.duplicate, "executions": executions, "refusals": refusals}
