"""An address that a function gives to an outside service, and then waits on."""

from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar, overload

from sealflow.activities.durations import Duration, seconds_in
from sealflow.activities.functions.steps import Step, call_result, current_steps
from sealflow.activities.functions.waits import event_data
from sealflow.activities.node_api.context import NodeContext
from sealflow.activities.node_support.callbacks import await_call, new_address

T = TypeVar("T")


@dataclass(frozen=True)
class Callback:
    url: str

    @overload
    async def wait(self, *, timeout: Duration | None = None) -> Any: ...
    @overload
    async def wait(self, data: type[T], *, timeout: Duration | None = None) -> T: ...
    async def wait(self, data: Any = Any, *, timeout: Duration | None = None) -> Any:
        """Wait for the call to `url`, and return what was sent. Raises Expired."""
        seconds = None if timeout is None else max(seconds_in(timeout), 0)

        async def begin(context: NodeContext, key: str) -> None:
            await await_call(context, key, self.url, seconds)

        read = partial(event_data, "wait_for_callback", "the callback did not come in time", data)
        return await current_steps("wait()").perform(Step("wait_for_callback", self.url, begin, read))


async def callback() -> Callback:
    """Make an address that can be called once, with no other credential."""

    async def begin(context: NodeContext, key: str) -> None:
        await context.call(key, partial(new_address, context), name="callback", arguments=key, final=True)

    return await current_steps("callback()").perform(Step("callback", None, begin, partial(call_result, Callback)))
