"""Publishes an event, and starts the flows that listen for it."""

import uuid
from contextlib import suppress
from typing import Any, Literal, Self

from pydantic import AliasChoices, ConfigDict, Field, model_validator

from sealflow.flows.errors import Invalid, Problem, QueueFull
from sealflow.flows.spelling import near_miss, spellings
from sealflow.service.access.callers import Caller
from sealflow.service.replies.triggers import EventReceipt, RefusedRun, StartedRun
from sealflow.service.runs.options import Options
from sealflow.service.runs.runtime import Runtime
from sealflow.service.triggers.firings import fire, run_id_of
from sealflow.store.triggers.events import Events, Published


class Publication(Options):
    """An event. A CloudEvent's `type` is its name, and its `subject` its correlation key."""

    model_config = ConfigDict(coerce_numbers_to_str=True, extra="allow")

    name: str = Field(min_length=1, max_length=200, validation_alias=AliasChoices("name", "type", "event"))
    data: Any = {}
    data_base64: str | None = None
    id: str | None = Field(None, min_length=1, max_length=500, description="With `source`, what tells a repeat.")
    source: str = Field("", max_length=500)
    correlation_key: str | None = Field(
        None, validation_alias=AliasChoices("correlationKey", "correlation_key", "correlationkey", "subject")
    )
    datacontenttype: str = "application/json"
    specversion: Literal["1.0"] | None = None

    @model_validator(mode="after")
    def _drops_nothing(self) -> Self:
        """Refuse extra fields except in a CloudEvent. Elsewhere they are misplaced data or a misspelt key."""
        if self.model_extra and not self.specversion:
            name = min(self.model_extra)[:80]
            meant = near_miss(name, spellings(Publication))
            fix = f"did you mean '{meant}'?" if meant else "put the event's content in `data`"
            raise Invalid(Problem("UNKNOWN_FIELD", f"an event has no field '{name}'", fix, field=name))
        return self

    def event(self, user_id: str | None, default_id: str | None = None) -> Published:
        data = {} if self.data is None else self.data
        return Published(self.source, self.id or default_id or str(uuid.uuid4()), self.name, data, user_id)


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
