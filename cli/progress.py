"""Words for what a run is doing."""

from sealflow.flows.model import MESSAGES
from sealflow.flows.scheduler.state import Event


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
