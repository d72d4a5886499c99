"""When a request to a model, an HTTP service or an MCP server is sent again. Times are in seconds."""

from random import Random
from typing import Literal, Self

from pydantic import Field, model_validator

from sealflow.flows.backoff import Backoff
from sealflow.flows.catalog import Settings
from sealflow.flows.durations import Seconds


class RetryPolicy(Settings):
    max_attempts: int = Field(2, ge=0, description="Retries after the first try.")
    request_timeout: Seconds | None = Field(None, gt=0)
    initial_retry_delay: Seconds = Field(1, ge=0)
    max_retry_delay: Seconds = Field(8, ge=0)
    backoff_factor: float = Field(2, gt=0, le=1000)
    jitter: Literal["full", "equal", "decorrelated", "full_and_equal_for_throttle"] | None = (
        "full_and_equal_for_throttle"
    )
    service_error_retry_on_any_5xx: bool = True
    recoverable_statuses: dict[str, list[str]] = {"409": [], "429": []}

    @model_validator(mode="after")
    def _cap_is_not_smaller(self) -> Self:
        if self.max_retry_delay < self.initial_retry_delay:
            raise ValueError("`max_retry_delay` is less than `initial_retry_delay`")
        return self

    def covers(self, status: int, body: str) -> bool:
        """Whether a reply with this status is worth another try."""
        if status in (400, 401, 403, 422):
            return False
        if self.service_error_retry_on_any_5xx and status >= 500 and status != 501:
            return True
        codes = self.recoverable_statuses.get(str(status))
        return codes is not None and (not codes or any(code in body for code in codes))

    def delay(self, retries: int, status: int | None, random: Random) -> float:
        """How long to wait when `retries` have been made already."""
        jitter = self.jitter
        if jitter == "full_and_equal_for_throttle":
            jitter = "equal" if status and status < 500 else "full"
        backoff = Backoff(self.initial_retry_delay, self.max_retry_delay, self.backoff_factor, jitter)
        return backoff.delay(retries, random)
