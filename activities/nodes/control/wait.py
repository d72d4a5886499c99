from typing import Any, Literal

from pydantic import Field

from sealflow.activities.node_api.context import NodeContext
from sealflow.activities.node_api.registry import node
from sealflow.flows.catalog import Settings
from sealflow.flows.scheduler.codes import Reason

_MILLISECONDS = {"ms": 1, "milliseconds": 1, "seconds": 1000, "minutes": 60_000, "hours": 3_600_000, "days": 86_400_000}
_LONG_MS = 30_000


class Wait(Settings):
    """Waits for a length of time. The wait holds no worker, and survives restarts."""

    duration: float = Field(0, ge=0, le=1e12)
    unit: Literal["ms", "milliseconds", "seconds", "minutes", "hours", "days"] = "seconds"


@node("wait", kind="wait", group="Control")
async def wait(settings: Wait, context: NodeContext) -> dict[str, Any]:
    duration = settings.duration * _MILLISECONDS[settings.unit]
    if duration:
        await context.sleep("wait", duration / 1000, pause_reason=Reason.WAIT_NODE if duration >= _LONG_MS else None)
    return {"waited": True, "duration": int(duration) if duration == int(duration) else duration}
