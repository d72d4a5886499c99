from typing import Any, Literal

from pydantic import Field

from sealflow.activities.errors import NodeError
from sealflow.activities.node_api.context import NodeContext
from sealflow.activities.node_api.registry import node
from sealflow.activities.node_api.required_values import render_required
from sealflow.activities.node_support.bookkeeping import begun_keys
from sealflow.activities.node_support.stored_state import count_call
from sealflow.activities.node_support.surroundings import require_check_after
from sealflow.flows.catalog import Settings
from sealflow.flows.durations import WholeSeconds
from sealflow.tracing import clock


class RateLimiter(Settings):
    """Lets a number of calls through in each window of time, counted over all the tenant's runs and workers."""

    key: str = Field(min_length=1, description="Calls with the same key share a window.")
    max_calls: int = Field(10, ge=1, le=100_000)
    window_seconds: WholeSeconds = Field(60, ge=1, le=86_400)
    on_limit: Literal["block", "drop", "error"] = Field(
        "block", description="Wait for a window with room, go on with `allowed` false, or fail."
    )
    scope: str | None = Field(None, description="Accepted, and has no effect: a window is always the tenant's.")


@node("rate_limiter", version=2, earlier_versions=(1,), group="Control", primary="allowed")
async def rate_limiter(settings: RateLimiter, context: NodeContext) -> dict[str, Any]:
    if not (key := render_required(context, "key", settings.key)).strip():
        raise NodeError("its key is blank", permanent=True)
    waits = begun_keys(context)
    calls, ends_at = await count_call(context, key, settings.window_seconds)
    allowed = calls <= settings.max_calls
    if not allowed and settings.on_limit == "error":
        message = f"the rate limit of {settings.max_calls} calls in {settings.window_seconds} s is reached for '{key}'"
        raise NodeError(message, retryAfter=ends_at - clock.now())
    if not allowed and settings.on_limit == "drop":
        require_check_after(context, f"the rate limit is reached for '{key}'")
    if not allowed and settings.on_limit == "block":
        await context.sleep(f"window {len(waits) + 1}", ends_at - clock.now())
    return {
        "allowed": allowed,
        "limited": bool(waits) or not allowed,
        "key": key,
        "calls": min(calls, settings.max_calls),
        "maxCalls": settings.max_calls,
        "windowSeconds": settings.window_seconds,
        "waitedMs": round((clock.now() - context.now().timestamp()) * 1000) if waits else 0,
    }
