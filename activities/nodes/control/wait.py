from typing import Annotated, Any, Literal

from pydantic import Field, PlainSerializer, ValidatorFunctionWrapHandler, WrapValidator

from sealflow.activities.node_api.context import NodeContext
from sealflow.activities.node_api.registry import node
from sealflow.flows.catalog import Settings
from sealflow.flows.durations import Seconds, in_unit
from sealflow.flows.scheduler.codes import Reason

_MILLISECONDS = {"ms": 1, "milliseconds": 1, "seconds": 1000, "minutes": 60_000, "hours": 3_600_000, "days": 86_400_000}
_LONG_MS = 30_000


def _keep_units(given: Any, check: ValidatorFunctionWrapHandler) -> Any:
    """Text with units stays text, so that `unit`, which a template may give later, cannot change its meaning."""
    number = check(given)
    return given if isinstance(given, str) and given.rstrip()[-1].isalpha() else number


Length = Annotated[Seconds, Field(ge=0, le=1e12), WrapValidator(_keep_units), PlainSerializer(lambda length: length)]


class Wait(Settings):
    """Waits for a length of time. The wait holds no worker, and survives restarts."""

    duration: Length = Field(0.0, description="With units of its own, as in `90s`, it ignores `unit`.")
    unit: Literal["ms", "milliseconds", "seconds", "minutes", "hours", "days"] = "seconds"


@node("wait", kind="wait", group="Control")
async def wait(settings: Wait, context: NodeContext) -> dict[str, Any]:
    length = settings.duration
    duration = in_unit("ms", length) if isinstance(length, str) else length * _MILLISECONDS[settings.unit]
    if duration:
        await context.sleep("wait", duration / 1000, pause_reason=Reason.WAIT_NODE if duration >= _LONG_MS else None)
    return {"waited": True, "duration": int(duration) if duration == int(duration) else duration}
