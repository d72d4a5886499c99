"""How a run ends, once all its nodes have."""

from sealflow.flows.scheduler.codes import Reason
from sealflow.flows.scheduler.events.runs import Ending, ExecutionError
from sealflow.flows.scheduler.state import Event, Scope


def ending_of(root: Scope, stopping: Event | None) -> Ending:
    if stopping:
        reason, inputs, error = stopping["reason"], [stopping["seq"]], stopping.get("error")
        if reason == Reason.CANCELLED:
            return {"type": "execution_cancelled", "reason": reason, "inputs": inputs, "error": error}
        return {"type": "execution_error", "reason": reason, "inputs": inputs, "error": error}
    if root.failures:
        failure = root.failures[0]
        failed: ExecutionError = {
            "type": "execution_error",
            "errorNodeId": failure.node_id,
            "inputs": [failure.seq],
            "error": failure.error,
        }
        if root.graph.jumps:
            # The output holds each node's by name, so a partial one is still useful.
            failed["inputs"] += [stored.seq for stored in root.results().values()]
            failed["output"] = root.output()
        return failed
    inputs = [stored.seq for stored in root.results().values()]
    return {"type": "execution_complete", "inputs": inputs, "output": root.output()}
