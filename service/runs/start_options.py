"""What whoever starts a run may ask for, besides its flow and its input."""

from typing import Any, Self

from pydantic import Field, model_validator

from sealflow.flows.durations import Seconds
from sealflow.flows.labels import Labels
from sealflow.flows.values import instant
from sealflow.service.runs.options import Moment, Options
from sealflow.tracing.lines import timestamp

_LONGEST_DELAY = 10 * 366 * 86_400


class StartOptions(Options):
    labels: Labels = Field({}, description="Names and values by which the run can be found.")
    priority: int = Field(0, ge=-1000, le=1000, description="Among queued runs, a higher one starts first.")
    start_at: Moment | None = Field(None, alias="startAt", description="Start no sooner. Without an offset it is UTC.")
    delay: Seconds | None = Field(None, ge=0, le=_LONGEST_DELAY, description="Start after this long, such as `3d`.")

    @model_validator(mode="after")
    def _has_one_start(self) -> Self:
        if self.start_at and self.delay is not None:
            raise ValueError("give either `startAt` or `delay`")
        if self.start_at and instant(self.start_at) > timestamp(_LONGEST_DELAY):
            raise ValueError("`startAt` may be at most ten years away")
        return self

    def facts(self) -> dict[str, Any]:
        """The fields of `execution_start` that differ from their defaults."""
        start_at = timestamp(self.delay) if self.delay else self.start_at and instant(self.start_at)
        facts = {"labels": self.labels, "priority": self.priority, "startAt": start_at}
        return {name: fact for name, fact in facts.items() if fact}
