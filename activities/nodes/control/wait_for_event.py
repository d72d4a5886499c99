from typing import Any

from pydantic import Field

from sealflow.activities.errors import NodeError
from sealflow.activities.node_api.context import NodeContext
from sealflow.activities.node_api.registry import node
from sealflow.activities.node_api.required_values import require_unmasked, require_values
from sealflow.flows.catalog import Settings
from sealflow.flows.durations import Seconds
from sealflow.flows.scheduler.codes import Reason


class WaitForEvent(Settings):
    """Waits for a published event with this name and correlation key. The wait holds no worker."""

    event: str = Field(min_length=1, description="The event's name.")
    correlation_key: str = Field(min_length=1, description="What ties the event to this run, such as an order's id.")
    timeout_seconds: Seconds | None = Field(None, gt=0, description="After this long the node fails.")
    look_back_seconds: Seconds = Field(
        300, ge=0, le=1e9, description="An event from this long before the wait counts, as do all since the run began."
    )


@node("wait_for_event", kind="wait", version=2, earlier_versions=(1,), group="Control", primary="data", asks=True)
async def wait_for_event(settings: WaitForEvent, context: NodeContext) -> Any:
    require_values(context, event=settings.event, correlationKey=settings.correlation_key)
    name, key = context.render(settings.event), context.render(settings.correlation_key)
    if not key.strip():
        raise NodeError("its correlation key is blank, so no event could be told from another", permanent=True)
    require_unmasked(context, {"event": name, "correlationKey": key})
    # A retry after a time-out waits anew. An attempt that was lost with its worker does not.
    event = await context.expect(
        f"event {context.failures}",
        name,
        key,
        look_back_seconds=settings.look_back_seconds,
        seconds=settings.timeout_seconds,
    )
    if event is None:
        raise NodeError(f"no event '{name}' came for '{key}' in {settings.timeout_seconds:g} s", reason=Reason.TIMEOUT)
    return event
