from itertools import count
from typing import Any

from pydantic import AliasChoices, Field

from sealflow.activities.errors import NodeError
from sealflow.activities.node_api.context import NodeContext
from sealflow.activities.node_api.registry import node
from sealflow.activities.node_support.bookkeeping import is_in_doubt
from sealflow.activities.nodes.control.branches import run_body, targets
from sealflow.flows.backoff import Backoff
from sealflow.flows.catalog import Body, Settings
from sealflow.flows.durations import Milliseconds


class RetryWithBackoff(Settings):
    """Runs its branches, and all of them again after a growing delay if anything in them fails.

    An effect whose arguments are unchanged keeps its idempotency key, and a finished `atMostOnce` one its result.
    """

    max_retries: int = Field(3, ge=0, le=50)
    base_delay_ms: Milliseconds = Field(
        500, ge=0, le=600_000, validation_alias=AliasChoices("baseDelayMs", "initialDelay")
    )
    max_delay_ms: Milliseconds = Field(
        30_000, ge=0, le=3_600_000, validation_alias=AliasChoices("maxDelayMs", "maxDelay")
    )
    backoff_factor: float = Field(2, ge=1, le=10, validation_alias=AliasChoices("backoffFactor", "backoffMultiplier"))
    jitter: bool = Field(True, description="Wait between half and all of each delay.")

    def backoff(self) -> Backoff:
        return Backoff(self.base_delay_ms, self.max_delay_ms, self.backoff_factor, "equal" if self.jitter else None)


@node(
    "retry_with_backoff",
    kind="wait",
    group="Control",
    version=2,
    earlier_versions=(1,),
    primary="result",
    body=Body(sequential=True),
)
async def retry_with_backoff(settings: RetryWithBackoff, context: NodeContext) -> dict[str, Any]:
    if not (firsts := targets(context)):
        raise NodeError("it has nothing to retry: connect it to a node that nothing else leads to", permanent=True)
    waited = 0
    for retries in count():
        nested = await run_body(context, f"attempt {retries + 1}", repeats=context.version > 1)
        try:
            nested.raise_for_failure()
            break
        except NodeError as error:
            if error.permanent or (context.version > 1 and is_in_doubt(context)):
                raise
            if retries == settings.max_retries:
                raise NodeError(f"all {retries + 1} attempts failed; in the last, {error}") from None
        delay = round(settings.backoff().delay(retries, context.random))
        waited += delay
        await context.sleep(f"delay {retries + 1}", delay / 1000)
    result = nested.scopes[0].output_of(firsts[-1])
    return {"ok": True, "attempts": retries + 1, "retries": retries, "totalDelayMs": waited, "result": result}
