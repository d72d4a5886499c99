"""What commands print."""

import re
import sys
from collections.abc import Sequence
from typing import Any

import msgspec

from sealflow.flows.model import MESSAGES
from sealflow.flows.scheduler.state import Event

_CONTROLS = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")


def plain(text: object) -> str:
    """Escape control characters, so that users' text cannot move the cursor or recolour the terminal."""
    return _CONTROLS.sub(lambda found: repr(found[0])[1:-1], str(text))


def say(text: str) -> None:
    print(plain(text), file=sys.stderr, flush=True)


def as_json(value: Any) -> bytes:
    return msgspec.json.format(msgspec.json.encode(value), indent=2) + b"\n"


def print_json(value: Any) -> None:
    sys.stdout.buffer.write(as_json(value))


def print_table(rows: Sequence[Sequence[object]]) -> None:
    cells = [[plain("" if cell is None else cell).replace("\n", " ") for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        print("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())


def awaited_text(event: str | None, key: str | None, deadline: str | None) -> str:
    """What a wait is for. Without an event, that is a callback."""
    awaited = "a call to its callback address" if event is None else f"the event '{event}' with the key '{key}'"
    return awaited + (f", until {deadline}" if deadline else "")


def progress_line(event: Event) -> str | None:
    """Return one line for an event that someone watching a run wants to see."""
    node = "/".join(filter(None, (event.get("path"), event.get("nodeId"))))
    match event["type"]:
        case "execution_start":
            return "\n".join(f"warn   {warning}" for warning in event.get("warnings", ())) or None
        case "execution_queued":
            return "queued under a concurrency limit"
        case "execution_stalled":
            return f"held   until a process has {event.get('needs')}"
        case "node_start":
            return f"start  {node} ({event['nodeType']})"
        case "node_complete" if event["nodeType"] == "agentspec_output_message" and event.get("output"):
            return f"says   {node}: {event['output'][MESSAGES][0]['content']}"
        case "node_complete":
            return f"done   {node} in {event.get('executionTimeMs', 0)} ms"
        case "node_skipped":
            return f"skip   {node}"
        case "node_error":
            return f"error  {node}: {event.get('error')}"
        case "node_retry":
            return f"retry  {node}: {event.get('error', 'its worker was lost')}"
        case "node_fallback":
            return f"done   {node} by its fallback: {event.get('error')}"
        case "node_warning":
            return f"warn   {node}: {event.get('message')}"
        case "node_progress" if event.get("eventType") == "ingest":
            return "added  {node}: {done} of {total} from {source}".format(node=node, **event["payload"])
        case "wait_start":
            return f"wait   {node} until {event['wakeAt']}"
        case "event_wait":
            name = None if event.get("callback") else event["event"]
            return f"wait   {node} for {awaited_text(name, event['correlationKey'], event.get('wakeAt'))}"
        case "call_start":
            return f"call   {node}: {event['name']}"
    return None
