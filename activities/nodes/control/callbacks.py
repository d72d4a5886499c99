from operator import attrgetter
from typing import Any

from pydantic import Field

from sealflow.activities.errors import NodeError
from sealflow.activities.node_api.context import NodeContext
from sealflow.activities.node_api.registry import node
from sealflow.activities.node_api.required_values import render_required
from sealflow.activities.node_support.callbacks import await_call, new_address
from sealflow.flows.catalog import Settings
from sealflow.flows.durations import Seconds
from sealflow.flows.scheduler.codes import Reason


class CallbackAddress(Settings):
    """Makes a single-use `url`, for an outside service to call when it is done. `wait_for_callback` waits on it."""


# The flow's input or the loop's item tells one address from another when the nodes around it run again.
@node("callback_address", group="Control", primary="url", acts_on=attrgetter("scope_input"))
async def callback_address(settings: CallbackAddress, context: NodeContext) -> dict[str, str]:
    return {"url": await new_address(context)}


class WaitForCallback(Settings):
    """Waits until a callback address is called, unless it already has been. The wait holds no worker."""

    address: str = Field(min_length=1, description="The `url` of a `callback_address`, as in `{{steps.ID.url}}`.")
    timeout: Seconds | None = Field(None, gt=0, description="After this long the node fails, and the address closes.")


@node("wait_for_callback", kind="wait", group="Control", primary="data", asks=True)
async def wait_for_callback(settings: WaitForCallback, context: NodeContext) -> dict[str, Any]:
    address = render_required(context, "address", settings.address)
    # A retry after a time-out waits anew. An attempt that was lost with its worker does not.
    call = await await_call(context, f"callback {context.failures}", address, settings.timeout)
    if call is None:
        raise NodeError(f"its callback address was not called in {settings.timeout:g} s", reason=Reason.TIMEOUT)
    return call
