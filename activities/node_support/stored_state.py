"""What nodes keep in our own store, beyond their run: seen keys, rate windows and memories."""

from typing import Any

from sealflow.activities.node_api.attempt import attempt_of
from sealflow.activities.node_api.context import NodeContext
from sealflow.store.access.visibility import Visibility
from sealflow.store.node_state.dedup import DedupKeys, DedupResult
from sealflow.store.node_state.memories import Memories
from sealflow.store.node_state.rate_windows import RateWindows
from sealflow.tracing import clock


async def claim_key(context: NodeContext, key: str, seconds: float, *, in_run: bool) -> DedupResult:
    """Claim a key for this execution, among those of its run or else of its tenant. 0 seconds are for ever."""
    attempt = attempt_of(context)
    if in_run and (seen := _seen_in_parent(context, key)):
        return seen
    record, keys = attempt.host.record, DedupKeys(attempt.host.services.database)
    return await keys.claim(record.tenant, record.key if in_run else None, key, attempt.key_for(""), seconds)


def _seen_in_parent(context: NodeContext, key: str) -> DedupResult | None:
    state = attempt_of(context).host.state
    for claim in state.inheritance.claims_on(key, state.progress.scopes) if state.inheritance else ():
        if claim["until"] is None or clock.now() * 1000 < claim["until"]:
            return DedupResult(is_first=False, first_seen_at=claim["at"])
    return None


async def count_call(context: NodeContext, key: str, window_seconds: int) -> tuple[int, float]:
    """Count this try in the tenant's window for `key`. Returns the calls in the window, and when it ends."""
    attempt = attempt_of(context)
    # A try after a wait or a failure is a new call. One after a crash is not.
    call_id = attempt.key_for(f"count {len(attempt.activation.units)} {context.failures}")
    return await RateWindows(attempt.host.services.database).count(context.tenant, key, window_seconds, call_id)


def memories_of(context: NodeContext) -> Memories:
    """The memories that the run's starter may see."""
    host = attempt_of(context).host
    database = host.services.database
    return Memories(database, Visibility.of_starter(database, context.tenant, host.state.start))


def add_memory(context: NodeContext, name: str, message: dict[str, Any]) -> None:
    """The message is stored, masked, in the commit of the node's result."""
    attempt = attempt_of(context)
    attempt.writes.append(
        memories_of(context).adding(attempt.host.record, context.node_id, name, context.masked(message))
    )


def clear_memory(context: NodeContext, name: str) -> None:
    """The messages are deleted in the commit of the node's result."""
    attempt_of(context).writes.append(memories_of(context).clearing(name))


async def own_memories(context: NodeContext, most: int) -> list[dict[str, Any]]:
    """The messages that the run's starter wrote, newest first."""
    return [] if attempt_of(context).host.record.started_by is None else await memories_of(context).own(most)


async def recent_runs(context: NodeContext, most: int) -> list[dict[str, Any]]:
    """The latest other runs of the run's starter, as messages."""
    host = attempt_of(context).host
    run = host.record
    if run.started_by is None:
        return []
    runs, _ = await host.services.runs.page(run.tenant, limit=most + 1, started_by=run.started_by)
    others = [other for other in runs if other.key != run.key]
    return [{"content": f"{other.flow_name}: {other.status}", "timestamp": other.started_at} for other in others]
