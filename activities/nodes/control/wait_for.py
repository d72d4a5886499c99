from collections.abc import Iterator
from datetime import datetime
from typing import Any

from pydantic import Field

from sealflow.activities.errors import NodeError
from sealflow.activities.node_api.context import NodeContext
from sealflow.activities.node_api.registry import node
from sealflow.activities.node_support.bookkeeping import begun_keys, ended_at
from sealflow.activities.node_support.surroundings import is_nested, next_nodes, registry_of
from sealflow.activities.sandbox.checks import FALSE_WORDS, PlainText, decide, is_truth_word, undecided
from sealflow.activities.sandbox.expressions import source_of
from sealflow.activities.sandbox.syntax import HasJavaScript, Source
from sealflow.flows.durations import Seconds
from sealflow.flows.templates.rendering import MISSING


class WaitFor(HasJavaScript):
    """Tests a condition at once, and again at intervals until it holds or its time is up. It holds no worker."""

    condition: str = Field(
        min_length=1, description="JavaScript over `input`. `Date` and `{{now}}` are the poll's time."
    )
    poll_interval_seconds: Seconds = Field(5, ge=1)
    timeout_seconds: Seconds = Field(300, ge=1)
    fail_on_timeout: bool | None = Field(
        None, description="Unset, a time-out fails it unless all that follows is a check, which can read `timedOut`."
    )

    def sources(self) -> Iterator[Source]:
        if not is_truth_word(self.condition):
            yield Source("condition", source_of(self.condition))


@node("wait_for", kind="wait", version=2, earlier_versions=(1,), group="Control", primary="satisfied")
async def wait_for(settings: WaitFor, context: NodeContext) -> dict[str, Any]:
    # Only the latest poll is made on each call: the earlier ones are known to have failed.
    pauses, moment = begun_keys(context), context.now()
    if pauses:
        await context.sleep(pauses[-1], 0)
        moment = ended_at(context, pauses[-1])
    elapsed = (moment - context.now()).total_seconds()
    value = await _poll(settings.condition, context, moment)
    satisfied = value.strip().lower() not in (*FALSE_WORDS, "") if isinstance(value, str) else value not in (0, None)
    if not satisfied and elapsed < settings.timeout_seconds:
        seconds = min(settings.poll_interval_seconds, settings.timeout_seconds - elapsed)
        await context.sleep(f"poll {len(pauses) + 2}", seconds)
    if not satisfied and _fails_on_timeout(settings, context):
        raise NodeError(f"its condition did not hold within {settings.timeout_seconds:g} s", permanent=True)
    return {
        "satisfied": satisfied,
        "polls": len(pauses) + 1,
        "durationMs": round(elapsed * 1000),
        "lastValue": value,
        "timedOut": not satisfied,
    }


def _fails_on_timeout(settings: WaitFor, context: NodeContext) -> bool:
    if settings.fail_on_timeout is not None or context.version == 1:
        return bool(settings.fail_on_timeout)
    following = next_nodes(context)
    if not following:
        # At the end of a body, what follows is outside it.
        return is_nested(context)
    return any(one.bypass or registry_of(context).node_types[one.type].branches is None for one in following)


async def _poll(condition: str, context: NodeContext, moment: datetime) -> Any:
    context.templates.now = lambda: moment
    value = await decide(context, "condition", condition, may_be_text=is_truth_word(condition), now=moment)
    if value is MISSING and context.version > 1:
        raise undecided(f"its condition has no value: {condition[:200]}")
    return value.text if isinstance(value, PlainText) else None if value is MISSING else value
