"""A run with its trace, which has been verified and replayed."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from sealflow.activities.services import Resources
from sealflow.flows.scheduler.state import Event
from sealflow.flows.values import decode
from sealflow.replay.replaying import replay
from sealflow.service.app import Run, Sealflow
from sealflow.tracing import verify


def events_in(trace: bytes) -> list[Event]:
    return [decode(line) for line in trace.split(b"\n") if b"\t" in line]


@dataclass
class VerifiedRun:
    id: str
    status: str
    output: Any
    error: str | None
    trace: bytes

    @cached_property
    def events(self) -> list[Event]:
        return events_in(self.trace)

    def of(self, kind: str, node_id: str | None = None) -> list[Event]:
        """The events of one type, of all nodes or of one."""
        return [event for event in self.events if event["type"] == kind and node_id in (None, event.get("nodeId"))]

    def output_of(self, node_id: str) -> Any:
        """What a node gave when it last completed."""
        if not (completed := self.of("node_complete", node_id)):
            raise LookupError(f"node '{node_id}' has not completed in run '{self.id}'")
        return completed[-1]["output"]


async def verified(app: Sealflow, run: Run, resources: Resources | None = None) -> VerifiedRun:
    """What `app.run`, `app.wait` or `app.get` returned, with its trace verified and replayed."""
    trace, services = await app.trace(run.id), app.runtime.services
    is_open = run.status not in ("completed", "failed", "cancelled")
    await replay(
        trace, verify(trace, services.keys, allow_open=is_open), resources or services.resources, services.limits
    )
    return VerifiedRun(run.id, run.status, run.output, run.error, trace)
