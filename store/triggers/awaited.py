"""The events and callbacks that a run is waiting for."""

from typing import Any

from sealflow.flows.scheduler.state import Event
from sealflow.flows.values import decode
from sealflow.store.db.database import Database
from sealflow.store.runs.records import RunRecord
from sealflow.tracing.lines import timestamp

_COMMIT_WITH = "SELECT first_seq, lines FROM journal WHERE run = ? AND first_seq <= ? ORDER BY first_seq DESC LIMIT 1"


async def awaited_in(database: Database, run: RunRecord) -> list[Any]:
    """Return the first 100 of a run's open waits, as `AwaitedEvent`s. Their names and keys are only in the journal."""
    if run.ended_at:
        return []
    sql = (
        "SELECT seq FROM event_waits WHERE run = ? AND receipt IS NULL AND (due_at IS NULL OR due_at > ?) "
        "ORDER BY seq LIMIT 100"
    )
    awaited, first, lines = [], 0, list[bytes]()
    for (seq,) in await database.read(sql, (run.key, timestamp())):
        if seq >= first + len(lines):
            ((first, commit),) = await database.read(_COMMIT_WITH, (run.key, seq))
            lines = commit.split(b"\n")
        awaited.append(_describe(run, decode(lines[seq - first])))
    return awaited


def _describe(run: RunRecord, wait: Event) -> dict[str, Any]:
    is_callback = wait.get("callback", False)
    return {
        "kind": "callback" if is_callback else "event",
        "id": f"{run.id}/{wait['seq']}",
        "executionId": run.id,
        "nodeId": wait["nodeId"],
        "path": wait.get("path", ""),
        **{name: None if is_callback else wait[name] for name in ("event", "correlationKey")},
        "createdAt": wait["timestamp"],
        "expiresAt": wait.get("wakeAt"),
    }
