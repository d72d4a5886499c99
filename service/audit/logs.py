"""A run's log. The log is read from the journal, so it is masked, signed and erased together with the events."""

import hashlib
from collections.abc import Callable
from contextlib import aclosing
from typing import get_args

from sealflow.activities.services import Services
from sealflow.flows.scheduler.state import Event
from sealflow.service.audit.large_reads import turn_to_read
from sealflow.service.audit.traces import events_of
from sealflow.service.replies.runs import Level, LogEntry
from sealflow.store.runs.records import RunRecord

NodeLocation = tuple[str, str | None]
_LEVELS: tuple[Level, ...] = get_args(Level)
_ENVELOPE = ("seq", "type", "executionId", "timestamp", "salt", "nodeId", "inputs", "unit", "nonce", "code", "worker")
_BULK = ("input", "output", "result", "items", "fallbackResult", "resumeInput", "metadata", "schema", "fields")
"""These large fields are in the stream and the trace, so the log leaves them out."""


_UNREAD = frozenset(_BULK) - {"metadata"}


def _by(event: Event, field: str = "by") -> str:
    user_id = event.get(field, {}).get("userId")
    return f" by {user_id}" if user_id else ""


def _tool_call(event: Event) -> str:
    metadata = event.get("metadata", {})
    return f"tool '{metadata.get('toolName')}' " + (
        f"failed: {metadata['error']}" if "error" in metadata else "returned"
    )


_ENTRIES: dict[str, tuple[Level, Callable[[Event], str]]] = {
    "execution_start": ("info", lambda event: f"run started{_by(event, 'startedBy')}"),
    "execution_queued": ("info", lambda event: "run queued under a concurrency limit"),
    "execution_admitted": ("info", lambda event: "run left the queue"),
    "execution_paused": ("info", lambda event: f"paused{_by(event)} ({event.get('reason')})"),
    "execution_resumed": ("info", lambda event: f"resumed{_by(event)}"),
    "execution_stopping": ("warn", lambda event: f"run stopped{_by(event)} ({event['reason']})"),
    "execution_complete": ("info", lambda event: "run completed"),
    "execution_error": ("error", lambda event: f"run failed: {event.get('error')}"),
    "execution_cancelled": ("warn", lambda event: "run cancelled"),
    "execution_stalled": ("warn", lambda event: f"waiting for a process that has {event.get('needs')} (see --app)"),
    "code_changed": ("warn", lambda event: f"resumed on other code for: {', '.join(event.get('code', ()))}"),
    "node_start": ("info", lambda event: f"{event['nodeType']} node started"),
    "node_complete": ("info", lambda event: f"node completed in {event.get('executionTimeMs', 0)} ms"),
    "node_skipped": ("debug", lambda event: "node skipped"),
    "node_error": ("error", lambda event: f"node failed: {event.get('error')}"),
    "node_retry": ("warn", lambda event: f"node will be tried again: {event.get('error', 'its worker was lost')}"),
    "node_fallback": ("warn", lambda event: f"node fell back: {event.get('error')}"),
    "node_warning": ("warn", lambda event: str(event.get("message"))),
    "wait_start": ("info", lambda event: f"waiting until {event['wakeAt']}"),
    "call_start": ("debug", lambda event: f"calling {event['name']}"),
    "tool.execution": ("info", _tool_call),
    "effect_requested": ("debug", lambda event: f"effect requested: {event.get('tool') or event['via']}"),
    "tool_authorized": ("info", lambda event: "sign-off waived" if event.get("waived") else "call signed off"),
    "model_usage": ("info", lambda event: f"model {event.get('model')} called"),
    "budget_extended": ("warn", lambda event: "budget extended"),
    "approval_required": ("info", lambda event: f"approval required: {event.get('message')}"),
    "approval_received": ("info", lambda event: ("approved" if event["approved"] else "rejected") + _by(event)),
    "approval_escalated": ("warn", lambda event: f"approval escalated{_by(event)}"),
    "input_escalated": ("warn", lambda event: "request for input escalated"),
    "request_reminded": ("info", lambda event: f"reminder {event['number']}"),
    "request_delegated": ("info", lambda event: f"delegated to {event.get('to')}{_by(event)}"),
    "needs_input": ("info", lambda event: f"input needed: {event.get('title')}"),
    "input_received": ("info", lambda event: f"answered{_by(event)}"),
}


def _hex_id(digits: int, *parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:digits]


def trace_id_of(run: RunRecord) -> str:
    return _hex_id(32, run.tenant, run.id)


def location_of(event: Event) -> NodeLocation:
    return event.get("path", ""), event.get("nodeId")


def span_id_of(trace_id: str, location: NodeLocation = ("", None), start: int | None = None) -> str:
    """Return the span id of the node at `location` that began with the event `start`, or else of the run itself."""
    return _hex_id(16, trace_id, *location, start)


async def logs_of(
    services: Services,
    run: RunRecord,
    *,
    limit: int,
    after: int = -1,
    level: Level = "debug",
    node_id: str | None = None,
) -> list[LogEntry]:
    """Return entries at `level` or above, in order. An entry's `id` is its event's seq.

    The run is one trace, and each execution of a node one span, with ids in the W3C Trace Context's sizes.
    """
    trace_id, wanted = trace_id_of(run), _LEVELS[_LEVELS.index(level) :]
    starts: dict[NodeLocation, int] = {}
    entries: list[LogEntry] = []
    async with turn_to_read(services, run), aclosing(events_of(services, run, without=_UNREAD)) as events:
        async for event in events:
            kind, location = event["type"], location_of(event)
            if kind == "node_start":
                starts[location] = event["seq"]
            if kind not in _ENTRIES or event["seq"] <= after or node_id not in (None, event.get("nodeId")):
                continue
            usual, message = _ENTRIES[kind]
            found: Level = "error" if event.get("failed") else usual
            if found not in wanted:
                continue
            entries.append(
                {
                    "id": event["seq"],
                    "execution_id": run.id,
                    "node_id": event.get("nodeId"),
                    "level": found,
                    "message": f"{kind} (erased)" if "redacted" in event else message(event),
                    "data": {"event": kind} | {name: event[name] for name in event if name not in _ENVELOPE + _BULK},
                    "trace_id": trace_id,
                    "span_id": span_id_of(trace_id, location, starts.get(location)),
                    "timestamp": event["timestamp"],
                }
            )
            if len(entries) == limit:
                break
    return entries
