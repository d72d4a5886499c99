from typing import Any, Literal

from pydantic import Field

from sealflow.activities.errors import NodeError
from sealflow.activities.node_api.context import NodeContext
from sealflow.activities.node_api.registry import node
from sealflow.activities.node_api.required_values import render_required
from sealflow.activities.node_support.stored_state import claim_key
from sealflow.activities.node_support.surroundings import require_check_after
from sealflow.activities.nodes.data.operands import Filled
from sealflow.flows.catalog import Settings
from sealflow.flows.durations import Seconds


class Dedup(Settings):
    """Says whether a key has been seen before. Of any runs that race for a key, exactly one is first."""

    key: Filled
    scope: Literal["execution", "global"] = Field("execution", description="This run, or every run of the tenant.")
    ttl_seconds: Seconds = Field(0, ge=0, le=1e10, description="How long a key is remembered; 0 is for ever.")
    on_duplicate: Literal["drop", "error"] = Field(
        "drop",
        description="`drop` sets `duplicate` for a condition to read, and fails if an effect follows directly.",
    )


def _claim(settings: Dedup, output: dict[str, Any]) -> dict[str, Any] | None:
    if settings.scope != "execution" or not output["firstSeen"]:
        return None
    at = output["firstSeenAt"]
    return {
        "key": output["key"],
        "at": at,
        "until": at + round(settings.ttl_seconds * 1000) if settings.ttl_seconds else None,
    }


@node("dedup", version=2, earlier_versions=(1,), group="Data", claims=_claim)
async def dedup(settings: Dedup, context: NodeContext) -> dict[str, Any]:
    key = render_required(context, "key", settings.key)
    if not key.strip():
        raise NodeError("its key is blank", permanent=True)
    seen = await claim_key(context, key, settings.ttl_seconds, in_run=settings.scope == "execution")
    if not seen.is_first and settings.on_duplicate == "error":
        raise NodeError(f"the key '{key[:200]}' is a duplicate")
    if not seen.is_first:
        require_check_after(context, f"the key '{key[:200]}' is a duplicate")
    return {
        "duplicate": not seen.is_first,
        "firstSeen": seen.is_first,
        "key": key,
        "passthrough": context.input,
        "firstSeenAt": seen.first_seen_at,
    }
